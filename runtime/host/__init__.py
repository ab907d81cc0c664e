"""Ops on strings, tables, files and datasets, a module for each family."""

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any

from tflower.runtime.errors import NotFoundError
from tflower.runtime.host.common.table import HOST_OPS


def find_host_op(name: str) -> Callable[..., Any]:
    """The families are imported only when a program turns out to need one, and only as far as that one."""
    families = pkgutil.walk_packages(__path__, f"{__name__}.")
    while name not in HOST_OPS:
        if (family := next(families, None)) is None:
            raise NotFoundError(f"There is no host op '{name}'")
        importlib.import_module(family.name)
    return HOST_OPS[name]
