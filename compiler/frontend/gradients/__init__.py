"""Differentiation of graphs, and a module of gradient functions for each family of ops, which importing registers."""

import importlib
import pkgutil

from tflower.compiler.frontend.gradients.backpropagation import backpropagate
from tflower.compiler.frontend.gradients.registry import NoGradient, RegisterGradient, get_gradient_function

__all__ = ["NoGradient", "RegisterGradient", "backpropagate", "get_gradient_function"]

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
