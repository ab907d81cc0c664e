"""The packages of the extra `keras`."""

import importlib
from typing import Any


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"This part of tf.keras needs {error.name}: install tflower[keras]") from error
