"""`tf.contrib`. Each module or package in this folder is one of its namespaces, and is imported on first use."""

import pkgutil

from tflower.v1.framework.namespaces import on_first_use

__all__ = [module.name for module in pkgutil.iter_modules(__path__)]
__getattr__ = on_first_use(__name__, {name: f"contrib.{name}" for name in __all__})
