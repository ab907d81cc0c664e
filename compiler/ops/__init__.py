"""TensorFlow's ops, a folder for each family. Importing the package fills the table."""

import importlib
import pkgutil

from tflower.compiler.ops.common.table import OPS, OpDef

__all__ = ["OPS", "OpDef"]

for _family in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_family.name)
