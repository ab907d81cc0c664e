"""What the parser and the verifier ask of a dialect, and the registry of dialects."""

import inspect
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args, get_origin

import numpy as np

from tflower.compiler.ir.nodes import Kind, Module, Op, Symbol, Type, Value
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.formats.attributes import FunctionRef, ShapeAttr


@dataclass(frozen=True)
class Dialect:
    """The functions raise `InvalidArgumentError` for an op that makes no sense."""

    kinds: Mapping[str, Kind]
    infer: Callable[[Kind, Sequence[Value], Mapping[str, Any]], Sequence[Type] | None]
    """The types of an op's results, or None if they do not follow from its operands and attributes."""
    check: Callable[[Op], None]
    check_bounds: Callable[[Op], None] = lambda op: None
    """For what need only hold of an op that can run."""
    ends_run: Callable[[Op], bool] = lambda op: False


DIALECTS: dict[str, Dialect] = {}
"""By the prefix of their ops' names. A dialect's package enters it here."""


def dialect_of(name: str) -> Dialect:
    """The dialect that the prefix of an op's name, as in `tf.Add`, stands for."""
    return DIALECTS.get(name.rpartition(".")[0]) or DIALECTS[""]


_FORMS: dict[object, tuple[str, tuple[type, ...]]] = {
    bool: ("true or false", (bool, np.bool_)),
    int: ("an integer", (numbers.Integral,)),
    float: ("a number", (numbers.Real,)),
    str: ("a string", (str, Symbol, FunctionRef)),
    Module: ("a function", (Module, str, Symbol, FunctionRef)),
    DType: ("a dtype", (DType,)),
    ShapeAttr: ("a shape", (ShapeAttr,)),
    np.ndarray: ("a tensor", (np.ndarray,)),
}


def check_attributes(attrs: Mapping[str, Any], parameters: Mapping[str, inspect.Parameter]) -> None:
    """In both dialects, an op's attributes are the keywords of a function, whose annotations give their forms."""
    for name in (name for name in parameters if name in attrs):
        annotation, value = parameters[name].annotation, attrs[name]
        annotation = int if annotation == int | Value else annotation  # Another op passes it as an input.
        is_list = get_origin(annotation) in (tuple, Sequence)
        annotation = get_args(annotation)[0] if is_list else get_origin(annotation) or annotation
        form, classes = _FORMS.get(annotation, ("", (object,)))
        items: Sequence[Any] = (value if isinstance(value, tuple | list) else [None]) if is_list else [value]
        if not all(isinstance(item, classes) and not (annotation is int and isinstance(item, bool)) for item in items):
            raise InvalidArgumentError(f"The attribute '{name}' must be {'a list, each item ' * is_list}{form}")
        if annotation is int and not all(-(2**63) <= item < 2**63 for item in items):
            raise InvalidArgumentError(f"The attribute '{name}' does not fit 64 bits")
