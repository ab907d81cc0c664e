"""A compiler from TensorFlow graphs to native code.

Names are imported on first use, so that `tflower.runtime` loads without the compiler.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tflower import errors, runtime
    from tflower.alias import install_as_tensorflow
    from tflower.driver.options import OptimizerOptions
    from tflower.model import Model, load
    from tflower.tracing import jit

__all__ = ["Model", "OptimizerOptions", "errors", "install_as_tensorflow", "jit", "load", "runtime"]
__version__ = "0.1.0"

_HOMES = {
    "Model": "model",
    "load": "model",
    "OptimizerOptions": "driver.options",
    "jit": "tracing",
    "install_as_tensorflow": "alias",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"tflower.{_HOMES[name]}"), name)
    if name in (*__all__, "v1"):
        return importlib.import_module(f"tflower.{name}")
    raise AttributeError(f"module 'tflower' has no attribute '{name}'")
