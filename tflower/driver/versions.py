"""Which version of a program a call gets: what it may assume of the inputs, given the calls before."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral

import numpy as np

from tflower.compiler.frontend.graph.shapes import are_compatible, merge_shapes
from tflower.compiler.ir.nodes import Type
from tflower.driver.pipeline import Specialization
from tflower.passes.core.lower import Axis, NeedsInputs
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.native.feeds import position_of
from tflower.runtime.native.program import Port

Shapes = tuple[tuple[int, ...], ...]
_STATIC_VERSIONS = 2
"""For each combination of ranks. From then on, the dimensions that have varied are left to run time."""


class History:
    def __init__(self, dtypes: Sequence[DType]) -> None:
        self._dtypes = dtypes
        self._seen: dict[Hashable, list[Shapes]] = defaultdict(list)
        self.fixed: frozenset[int] = frozenset()  # The inputs whose values decide the form of the code.
        self._sized: frozenset[int] = frozenset()  # And those whose sizes do.

    def key(self, arrays: Sequence[Array]) -> Hashable:
        """Equal for calls that are sure to get one version."""
        return *(x.shape for x in arrays), *(repr(arrays[position].tolist()) for position in sorted(self.fixed))

    def learn(self, need: NeedsInputs) -> bool:
        """Whether later versions will assume more than the one that failed."""
        is_new = not (need.values <= self.fixed and need.shapes <= self._sized)
        self.fixed, self._sized = self.fixed | need.values, self._sized | need.shapes | need.values
        return is_new

    def specialize(self, arrays: Sequence[Array]) -> Specialization:
        """Dimensions that have always been equal stay one dimension, so code need not allow for their broadcasting."""
        shapes = tuple(x.shape for x in arrays)
        seen = self._seen[tuple(map(len, shapes))]
        if (
            not seen
            or _pattern([*seen, shapes]) != _pattern(seen)
            or (len(seen) <= _STATIC_VERSIONS and shapes not in seen)
        ):
            seen.append(shapes)
        free = _pattern(seen) if shapes not in seen[:_STATIC_VERSIONS] else {}
        free = {axis: first for axis, first in free.items() if self._sized.isdisjoint((axis[0], first[0]))}
        types = [
            Type(dtype, tuple(None if (position, axis) in free else size for axis, size in enumerate(shape)))
            for position, (dtype, shape) in enumerate(zip(self._dtypes, shapes))
        ]
        ties = {axis: first for axis, first in free.items() if first[0] < axis[0]}
        return Specialization(types, {position: arrays[position].copy() for position in sorted(self.fixed)}, ties)


def stated_shapes(shapes: Mapping[str, Sequence[int | None]], inputs: Sequence[Port]) -> list[tuple[int | None, ...]]:
    """For each input: what the user says of its shape, and what the model does."""
    if not isinstance(shapes, Mapping):
        raise InvalidArgumentError(f"shapes must be a dict from inputs' names to shapes, not {shapes!r}")
    found = [port.shape for port in inputs]
    for name, shape in shapes.items():
        if not isinstance(shape, Sequence) or not all(n is None or (isinstance(n, Integral) and n >= 0) for n in shape):
            raise InvalidArgumentError(f"The shape of '{name}' must be a tuple of whole numbers or None, not {shape!r}")
        position = position_of(name, [port.name for port in inputs], "input")
        stated = tuple(size and int(size) for size in shape)
        if not are_compatible(stated, found[position]):
            raise InvalidArgumentError(f"shapes says that '{name}' is {stated}, but the model says {found[position]}")
        found[position] = merge_shapes(stated, found[position])
    if unranked := [port.name for port, shape in zip(inputs, found) if shape is None]:
        raise InvalidArgumentError(f"The rank of '{unranked[0]}' is not known: give it in shapes")
    return [shape for shape in found if shape is not None]


def fits(specialization: Specialization, arrays: Sequence[Array]) -> bool:
    """Whether a call's inputs are as a version assumes."""
    for (_, shape), x in zip(specialization.types or (), arrays):
        if shape is None or len(shape) != x.ndim or any(size not in (None, own) for size, own in zip(shape, x.shape)):
            return False
    are_tied = all(arrays[a].shape[i] == arrays[b].shape[j] for (a, i), (b, j) in specialization.ties.items())
    return are_tied and all(_are_same(x, arrays[position]) for position, x in specialization.fixed.items())


def _are_same(x: Array, y: Array) -> bool:
    return np.array_equal(x, y) if x.dtype == object else x.tobytes() == y.tobytes()


def _pattern(history: Sequence[Shapes]) -> dict[Axis, Axis]:
    """Each dimension that has varied, with the first that has always been equal to it."""
    axes = [(position, axis) for position, shape in enumerate(history[0]) for axis in range(len(shape))]
    sizes = {(position, axis): tuple(shapes[position][axis] for shapes in history) for position, axis in axes}
    first = {course: axis for axis, course in reversed(sizes.items())}
    return {axis: first[course] for axis, course in sizes.items() if len(set(course)) > 1}
