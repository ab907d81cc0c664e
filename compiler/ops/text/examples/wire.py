"""Reading Examples off the wire. One loop finds every feature, and one more for each dtype decodes the values.

On the wire an Example is a SequenceExample with no feature lists. Like TensorFlow's parser, this one looks only into
the features that are asked for, and lets a message that claims to be longer than its parent end with the parent.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.array.selection import tally
from tflower.compiler.ops.common.imperative import Buffer, Growing, Locals, as_index, counting, each, item, repeat, when
from tflower.compiler.ops.common.row_splits import splits_of
from tflower.compiler.ops.common.strings.scanning import after, are_equal, byte
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
FIRST, SECOND, THIRD = (number << 3 | _DELIMITED for number in (1, 2, 3))
LIST_TAGS = {dtypes.string: FIRST, dtypes.float32: SECOND, dtypes.int64: THIRD}
_LONGEST_VARINT = 10
_SPREAD = 0x9E3779B97F4A7C15


class _Reader:
    """The fields of a message in the example of this number."""

    def __init__(self, message: Value, example: Value) -> None:
        self._message, self._size, self._example = message, core.string_size(message), example
        self._at = Locals(position=0)

    def require(self, condition: Value) -> None:
        core.require(condition, "Could not parse example input: record {} is damaged", self._example)

    def has_more(self) -> Value:
        return self._at.position < self._size

    def peek(self) -> Value:
        return byte(self._message, self._at.position)

    def advance(self, count: Value | int) -> None:
        self._at.position += count
        self.require(self._at.position <= self._size)

    def expect(self, tag: int) -> None:
        self.require(core.equal(self.peek(), tag))
        self._at.position += 1

    def varint(self) -> Value:
        read = Locals(value=self.peek(), count=1)
        with when(read.value >= 0x80):
            read.value, last = read.value & 0x7F, Locals(code=0x80)
            with repeat(lambda: last.code >= 0x80):
                self.require(read.count < _LONGEST_VARINT)
                last.code = byte(self._message, self._at.position + read.count)
                read.value, read.count = read.value | ((last.code & 0x7F) << (7 * read.count)), read.count + 1
        self.advance(read.count)
        return read.value

    def length(self) -> Value:
        return self.varint() & 0xFFFFFFFF

    def take(self, count: Value | int, is_whole: core.Condition = True) -> Value:
        """Unless they must be whole, there may be fewer bytes."""
        part = core.substring(self._message, self._at.position, count)
        self.advance(core.choose(is_whole, count, core.string_size(part)))
        return part

    def inner(self) -> "_Reader":
        return _Reader(self.take(self.length(), is_whole=False), self._example)


class _Keys:
    """A hash table that is made without a loop, so that it folds if the keys are constants."""

    def __init__(self, keys: Value, count: int) -> None:
        self._keys, self._bits = keys, count.bit_length() + 2
        buckets = self._bucket(keys)
        self._order, self._splits = core.argsort(buckets), splits_of(tally(buckets, 1 << self._bits))

    def _bucket(self, key: Value) -> Value:
        size = core.string_size(key)
        state, last = core.convert(size, dtypes.uint64), core.maximum(size - 4, 0)
        for start in (0, last >> 1, last):
            state = (state ^ core.convert(core.string_word(key, start, dtypes.uint32), dtypes.uint64)) * _SPREAD
        return as_index(state >> (64 - self._bits))

    @contextmanager
    def matching(self, key: Value) -> Iterator[Value]:
        """A block that runs with the number of each that equals `key`."""
        bucket = self._bucket(key)
        with counting(item(self._splits, bucket + 1), item(self._splits, bucket)) as place:
            number = item(self._order, place)
            with when(are_equal(item(self._keys, number), key)):
                yield number


def find_features(records: Value, keys: Value, plain: int, lists: int) -> tuple[Value, Value]:
    """For each key and record, the message under that key and whether there is one. The last keys name lists."""
    (count,), table = records.shape, _Keys(keys, plain + lists)
    found = Buffer(core.zeros([(plain + lists) * count], dtypes.string))
    present = Buffer(core.zeros([(plain + lists) * count], dtypes.bool_))
    with each(records) as (row, record):
        fields = _Reader(record, row)
        with repeat(fields.has_more):
            is_lists = core.equal(fields.peek(), SECOND) & (lists > 0)
            is_map, kind = core.equal(fields.peek(), FIRST) | is_lists, fields.varint() & 7
            fields.require((kind <= _DELIMITED) | core.equal(kind, _FIXED32))
            field = Locals(size=core.select(core.equal(kind, _FIXED32), 4, 8))
            with when(core.equal(kind, _VARINT) | core.equal(kind, _DELIMITED)):
                field.size = core.select(core.equal(kind, _VARINT), 0, fields.length())
            entries = _Reader(fields.take(field.size, core.not_equal(kind, _DELIMITED)), row)
            with repeat(lambda: is_map & entries.has_more()):
                entries.expect(FIRST)
                key, value = _key_and_value(entries.inner(), is_ordered=lists > 0)
                with table.matching(key) as number, when(core.equal(number >= plain, is_lists) if lists else True):
                    found[number * count + row] = value
                    if lists:
                        present[number * count + row] = True
    return core.reshape(found.items, (plain + lists, count)), core.reshape(present.items, (plain + lists, count))


def _key_and_value(entry: _Reader, is_ordered: bool) -> tuple[Value, Value]:
    """In a SequenceExample the key must come first."""
    parts = Locals(key=core.constant(b""), value=core.constant(b""))
    for tag in (FIRST, SECOND):
        is_key = core.equal(entry.peek(), FIRST)
        entry.require(core.equal(entry.peek(), tag) if is_ordered else is_key | core.equal(entry.peek(), SECOND))
        entry.advance(1)
        part = entry.take(entry.length())
        parts.key, parts.value = core.select(is_key, part, parts.key), core.select(is_key, parts.value, part)
    entry.require(~entry.has_more())
    return parts.key, parts.value


def list_steps(lists: Value) -> tuple[Value, Value, Value]:
    """The features in a matrix of feature lists, the record that each is from, and the splits of the lists."""
    steps, records = Growing(dtypes.string), Growing(dtypes.int64)
    splits = Buffer(core.zeros([core.product(lists.shape) + 1], dtypes.int64))
    with each(lists) as (index, message):
        reader = _Reader(message, record := core.remainder(index, lists.shape[1]))
        with repeat(reader.has_more):
            reader.expect(FIRST)
            steps.append(reader.take(reader.length()))
            records.append(record)
        splits[index + 1] = steps.size
    return steps.finish(), core.reshape(records.finish(), [steps.size]), splits.items


def _read_numbers(reader: _Reader, values: Growing, dtype: DType) -> None:
    """They are packed into one field, or else each has its own."""
    is_float, is_packed = dtype is dtypes.float32, core.equal(reader.peek(), FIRST)
    with when(is_packed):
        reader.advance(1)
        if is_float:
            floats = reader.take(reader.length() & ~3)
            with counting(core.string_size(floats) >> 2) as place:
                values.append(core.bitcast(core.string_word(floats, 4 * place, dtypes.uint32), dtype))
        else:
            packed = reader.inner()
            with repeat(packed.has_more):
                values.append(packed.varint())
    with repeat(lambda: ~is_packed & reader.has_more()):
        reader.expect(1 << 3 | (_FIXED32 if is_float else _VARINT))
        values.append(
            core.bitcast(core.string_word(reader.take(4), 0, dtypes.uint32), dtype) if is_float else reader.varint()
        )


def feature_values(features: Value, records: Value, dtype: DType) -> tuple[Value, Value]:
    """The values of a vector of features, with some to spare at the end, and their splits. An empty one has none."""
    values, splits = Growing(dtype, features.shape[0]), Buffer(core.zeros([features.shape[0] + 1], dtypes.int64))
    with each(features) as (index, feature):
        with when(core.string_size(feature) > 0):
            reader = _Reader(after(feature, 1), item(records, index)).inner()
            if dtype is dtypes.string:
                with repeat(reader.has_more):
                    reader.expect(FIRST)
                    values.append(reader.take(reader.length()))
            else:
                _read_numbers(reader, values, dtype)
        splits[index + 1] = values.size
    return values.items, splits.items
