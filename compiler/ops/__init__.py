"""TensorFlow's ops, a module for each family. Importing the package fills the table."""

import importlib
import pkgutil

from tflower.compiler.ops.table import OPS, OpDef

__all__ = ["OPS", "OpDef"]

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
