"""Packages that only some ops need. Each is imported on first use, so the other ops work without it."""

import importlib
from typing import Any

from tflower.runtime.errors import UnimplementedError


def import_package(module: str, needed_by: str, requirement: str) -> Any:
    """The module, or an error that says what to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnimplementedError(f"{needed_by} needs a package: pip install '{requirement}' ({error})") from error
