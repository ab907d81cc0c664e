"""What the parser and the verifier ask of a dialect, and where each is found."""

import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tflower.compiler.ir.nodes import Kind, Op, Type, Value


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


# Dialects build on the container, so it knows them only by name, and loads one when it meets the first of its ops.
_MODULES = {"": "tflower.compiler.core.typing_rules", "tf": "tflower.compiler.ops.dialect"}


def dialect_of(name: str) -> Dialect:
    """The dialect that the prefix of an op's name, as in `tf.Add`, stands for."""
    return _load(_MODULES.get(name.rpartition(".")[0], _MODULES[""]))


@functools.cache
def _load(module: str) -> Dialect:
    dialect: Dialect = importlib.import_module(module).DIALECT
    return dialect
