"""The three functions by which a GeneratorDataset drives a Python generator."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph.shapes import are_compatible
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.v1.data.functions import Traced, trace
from tflower.v1.framework import nest
from tflower.v1.framework.script_ops import py_func
from tflower.v1.framework.specs import TensorSpec

_PASS = TensorSpec((), dtypes.int64)


class Passes:
    """The generator's passes that are under way, by number."""

    def __init__(self, generator: Callable[..., Iterable[Any]], specs: Any) -> None:
        self._generator, self._specs, self._flat_specs = generator, specs, nest.flatten(specs)
        self._running: dict[int, Iterator[Any]] = {}
        self._numbers = itertools.count()

    def traced(self, arguments: Sequence[Any]) -> list[Traced]:
        types = [spec.dtype for spec in self._flat_specs]
        return [
            trace("start", lambda: py_func(self._start, arguments, dtypes.int64), []),
            trace("step", lambda number: py_func(self._step, [number], types), [_PASS]),
            trace("finish", lambda number: py_func(self._finish, [number], dtypes.int64), [_PASS]),
        ]

    def _start(self, *arguments: Any) -> np.int64:
        number = next(self._numbers)
        self._running[number] = iter(self._generator(*arguments))
        return np.int64(number)

    def _step(self, number: int) -> list[Array]:
        element = next(self._running[number])
        try:
            values = nest.flatten_up_to(self._specs, element)
        except ValueError:
            raise TypeError(f"`generator` yielded {element!r}, which has not the structure of {self._specs}") from None
        return list(map(_as_component, values, self._flat_specs))

    def _finish(self, number: int) -> int:
        del self._running[number]
        return number


def _as_component(value: Any, spec: TensorSpec) -> Array:
    try:
        array = np.asarray(value, spec.dtype.numpy)
    except (TypeError, ValueError, OverflowError):
        raise TypeError(f"`generator` yielded {value!r}, which could not be converted to {spec.dtype.name}") from None
    if not are_compatible(array.shape, spec.shape.sizes):
        raise ValueError(f"`generator` yielded an element of shape {array.shape} where {spec.shape} was expected")
    return array
