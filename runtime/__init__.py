"""What running compiled code needs. Nothing here imports the compiler or llvmlite."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tflower.runtime.native.library import Library, load_library

__all__ = ["Library", "load_library"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.native.library"), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
