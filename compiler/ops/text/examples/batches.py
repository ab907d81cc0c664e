"""A batch of Examples as dense, sparse and ragged tensors."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common.imperative import item, when
from tflower.compiler.ops.common.row_splits import as_sparse, bounds, lengths_of, longest, places
from tflower.compiler.ops.common.strings.scanning import byte, is_empty
from tflower.compiler.ops.text.examples import wire
from tflower.runtime.dtypes import DType
from tflower.runtime.formats.attributes import ShapeAttr


class Features(NamedTuple):
    """Those that an op gives in one form."""

    keys: Value
    types: Sequence[DType]
    are_lists: bool = False


class _Decoded(NamedTuple):
    """The features, or the lists, of one dtype. They lie feature by feature, and within that record by record."""

    numbers: list[int]
    values: Value
    splits: Value  # Of the values.
    step_splits: Value  # Of the steps of lists. A plain feature is one step.


def _by_output(features: Iterable[Sequence[Value]]) -> list[Value]:
    """The ops give every feature's first output, then every feature's second."""
    return [value for outputs in zip(*features) for value in outputs]


def _grouped(numbers: Iterable[int], kind: Callable[[int], Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for number in numbers:
        groups[kind(number)].append(number)
    return list(groups.values())


def _rows(x: Value, numbers: Sequence[int]) -> Value:
    if list(numbers) == list(range(numbers[0], numbers[0] + len(numbers))):
        return core.slice_axis(x, 0, numbers[0], len(numbers))
    return core.gather(x, [core.vector(numbers)])


def _part(splits: Value, start: Dim, count: Dim) -> tuple[Value, Value, Value]:
    """The splits of some rows, from zero; where these rows start; and how many values they have."""
    first = item(splits, start)
    return core.slice_axis(splits, 0, start, count + 1) - first, first, item(splits, start + count) - first


def _sizes(shape: ShapeAttr, may_vary: bool) -> tuple[int, ...]:
    dims = shape.dims
    is_known = dims is not None and None not in (dims[1:] if may_vary else dims)
    core.require(is_known, "A dense feature's shape must be known")
    return tuple(-1 if size is None else size for size in dims or ())


class Batch:
    """Each method gives the outputs for one of the `Features` that the batch was parsed for. Lists come last."""

    def __init__(self, serialized: Value, *wanted: Features) -> None:
        core.require(serialized.rank <= 1, "serialized must be a scalar or a vector, not {}", serialized.shape)
        self._shape, self._count = serialized.shape, core.product(serialized.shape)
        self._types = [dtype for features in wanted for dtype in features.types]
        for dtype in self._types:
            core.require(dtype in wire.LIST_TAGS, "No feature holds {}", dtype.name)
        self._wanted, self._decoded = wanted, dict[int, _Decoded]()
        if not self._types:
            return
        keys, total = core.concat([features.keys for features in wanted]), len(self._types)
        known = [f"#{number}".encode() for number in range(total)] if keys.known is None else keys.known
        self._names = [name.decode(errors="replace") for name in known]
        self._plain = plain = sum(len(features.types) for features in wanted if not features.are_lists)
        self._messages, self._present = wire.find_features(core.flatten(serialized), keys, plain, total - plain)
        for numbers in _grouped(range(total), lambda number: (self._types[number], number >= plain)):
            self._decoded |= dict.fromkeys(numbers, self._decode(numbers))

    def _decode(self, numbers: list[int]) -> _Decoded:
        messages, dtype = _rows(self._messages, numbers), self._types[numbers[0]]
        if numbers[0] >= self._plain:
            features, records, step_splits = wire.list_steps(messages)
            lists = places(step_splits, features.shape[0])[0]
        else:
            features, records = core.flatten(messages), core.flatten(core.iota(messages.shape, 1))
            lists, step_splits = core.iota(features.shape), core.iota([features.shape[0] + 1])
        is_other = ~is_empty(features) & core.not_equal(byte(features, 0), wire.LIST_TAGS[dtype])
        self._refuse(is_other, numbers, f"Key: {{}}. Data types don't match: expected {dtype.name}", lists)
        return _Decoded(numbers, *wire.feature_values(features, records, dtype), step_splits)

    def _refuse(self, is_wrong: Value, numbers: Sequence[int], message: str, where: Value | None = None) -> None:
        """`is_wrong` has a row for each feature, or else `where` tells each element's place in such a matrix."""
        is_wrong = core.flatten(is_wrong)
        place = core.reduce(core.select(is_wrong, core.iota(is_wrong.shape) if where is None else where, -1), "max")
        with when(place >= 0):
            row, record = core.divide(place, self._count), core.remainder(place, self._count)
            for position, number in enumerate(numbers):
                core.require(core.not_equal(row, position), message + ", in record {}", self._names[number], record)

    def _numbers(self, features: Features) -> range:
        position = next(position for position, other in enumerate(self._wanted) if other is features)
        start = sum(len(other.types) for other in self._wanted[:position])
        return range(start, start + len(features.types))

    def _ragged(self, number: int) -> list[Value]:
        """The values, then the splits from the outermost in."""
        decoded = self._decoded[number]
        start, count, levels = decoded.numbers.index(number) * self._count, self._count, []
        for splits in [decoded.step_splits] * (number >= self._plain) + [decoded.splits]:
            level, start, count = _part(splits, start, count)
            levels.append(level)
        return [core.slice_axis(decoded.values, 0, start, count), *levels]

    def ragged(self, features: Features, split_types: Sequence[DType]) -> list[Value]:
        found = zip(map(self._ragged, self._numbers(features)), split_types)
        return _by_output([values, *(core.convert(x, dtype) for x in splits)] for (values, *splits), dtype in found)

    def sparse(self, features: Features) -> list[Value]:
        return _by_output(self._sparse(*self._ragged(number)) for number in self._numbers(features))

    def _sparse(self, values: Value, *splits: Value) -> list[Value]:
        indices, _, shape = as_sparse(values, splits[-1])
        if len(splits) > 1:
            steps, _, outer = as_sparse(lengths_of(splits[1]), splits[0])
            indices = core.concat(
                [core.gather(steps, [core.pick(indices, 0, 1)]), core.slice_axis(indices, 1, 1, 1)], 1
            )
            shape = core.concat([outer, core.slice_axis(shape, 0, 1, 1)])
        dropped = 1 - len(self._shape)
        rank = len(splits) + 1 - dropped
        return [core.slice_axis(indices, 1, dropped, rank), values, core.slice_axis(shape, 0, dropped, rank)]

    def _padded(self, values: Value, splits: Value, length: Dim, shape: Sequence[int], fill: Value) -> Value:
        """Rows filled up to `length` tensors of this shape. `values` is not empty."""
        starts, ends = (core.expand_dims(x, 1) for x in bounds(splits))
        positions = starts + core.iota([core.product([length, *shape])])
        filled = core.select(positions < ends, core.gather(values, [positions]), fill)
        return core.reshape(filled, (*self._shape, length, *shape))

    def _splits(self, number: int, splits: Value) -> Value:
        return core.slice_axis(splits, 0, self._decoded[number].numbers.index(number) * self._count, self._count + 1)

    def _varying(self, number: int, shape: Sequence[int], fill: Value) -> Value:
        is_single = core.same_size(core.product(fill.shape), 1)
        core.require(is_single, "The padding for '{}' must be a single element", self._names[number])
        decoded, size = self._decoded[number], core.product(shape)
        counts = lengths_of(splits := self._splits(number, decoded.splits))
        message = f"Key: {{}}. Can't parse the Example: expected a multiple of {size} values"
        self._refuse(counts % size > 0 if size else counts > 0, [number], message)
        length = core.divide(longest(counts), size) if size else 0
        return self._padded(decoded.values, splits, length, shape, core.reshape(fill, ()))

    def _fixed(self, numbers: list[int], shape: Sequence[int], defaults: list[Value]) -> list[Value]:
        """Features of one dtype and shape, all at once. An empty default makes a feature required."""
        decoded, size = self._decoded[numbers[0]], core.product(shape)
        own, whole = list(map(decoded.numbers.index, numbers)), (len(decoded.numbers), self._count)
        starts, ends = (_rows(core.reshape(x, whole), own) for x in bounds(decoded.splits))
        is_missing, given = is_empty(_rows(self._messages, numbers)), [core.product(x.shape) for x in defaults]
        for number, default, count in zip(numbers, defaults, given):
            fits: core.Condition = default.rank == len(shape)
            for found, expected in zip(default.shape, shape):
                fits = fits & core.same_size(found, expected)
            message = "The default of '{}' must have the shape {}"
            core.require(fits | core.same_size(count, 0), message, self._names[number], shape)
        message = f"Feature: {{}} ({decoded.values.dtype.name}) is required but could not be found"
        self._refuse(is_missing & core.expand_dims(core.equal(core.vector(given), 0), 1), numbers, message)
        message = f"Key: {{}}. Can't parse the Example: expected {size} values"
        self._refuse(~is_missing & core.not_equal(ends - starts, size), numbers, message)
        values = core.gather(decoded.values, [core.expand_dims(starts, 2) + core.iota([size])])
        if any(count != 0 for count in given):
            fallbacks = core.stack([core.pad(core.flatten(default), [0], [size]) for default in defaults])
            values = core.select(core.expand_dims(is_missing, 2), core.expand_dims(fallbacks, 1), values)
        return [core.reshape(core.pick(values, row), (*self._shape, *shape)) for row in range(len(numbers))]

    def dense(self, features: Features, defaults: Sequence[Value], shapes: Sequence[ShapeAttr]) -> list[Value]:
        core.require(len(shapes) == len(defaults), "There are {} shapes for {} features", len(shapes), len(defaults))
        numbers, results = self._numbers(features), dict[int, Value]()
        default, sizes = dict(zip(numbers, defaults)), {n: _sizes(s, may_vary=True) for n, s in zip(numbers, shapes)}
        for group in _grouped(numbers, lambda number: (self._types[number], sizes[number])):
            if (shape := sizes[group[0]])[:1] == (-1,):
                results |= {number: self._varying(number, shape[1:], default[number]) for number in group}
            else:
                results |= zip(group, self._fixed(group, shape, [default[number] for number in group]))
        return [results[number] for number in numbers]

    def dense_lists(self, features: Features, shapes: Sequence[ShapeAttr], may_lack: Value) -> list[Value]:
        """The lists, then their lengths."""
        numbers, results = self._numbers(features), []
        core.require(len(shapes) == len(numbers), "There are {} shapes for {} features", len(shapes), len(numbers))
        if numbers:
            message = "Feature list '{}' is required but could not be found"
            message += " (did you mean to include it in feature_list_dense_missing_assumed_empty?)"
            self._refuse(~_rows(self._present, numbers) & ~core.expand_dims(may_lack, 1), numbers, message)
        for number, shape in zip(numbers, shapes):
            sizes, decoded, (_, outer, inner) = (
                _sizes(shape, may_vary=False),
                self._decoded[number],
                self._ragged(number),
            )
            message = f"Key: {{}}. Can't parse the Example: expected {core.product(sizes)} values"
            is_wrong, lengths = core.not_equal(lengths_of(inner), core.product(sizes)), lengths_of(outer)
            self._refuse(is_wrong, [number], message, places(outer, is_wrong.shape[0])[0])
            splits = core.gather(decoded.splits, [self._splits(number, decoded.step_splits)])
            zero = core.zeros((), decoded.values.dtype)
            padded = self._padded(decoded.values, splits, longest(lengths), sizes, zero)
            results.append([padded, core.reshape(lengths, self._shape)])
        return _by_output(results)
