"""A hash table from rows of words to rows of words, itself one vector of words:

    header | buckets | records | room for more records

A bucket is empty, or removed, or holds some bits of a key's hash and the place of its record. Probing is linear.
A record is a word with the sizes of its key and its value, and then those. A value of another size gets a new record,
and the old one is left behind when the table is next rebuilt.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.array.selection import true_positions
from tflower.compiler.ops.common.imperative import (
    Buffer,
    Locals,
    as_index,
    counting,
    each,
    item,
    map_each,
    repeat,
    when,
)
from tflower.compiler.ops.common.sharing import shared
from tflower.compiler.ops.text.tables.rows import Rows
from tflower.runtime import dtypes

_MASK, _LIVE, _USED, _END, _HEADER = range(5)  # _USED counts the buckets that are not empty.
_EMPTY, _REMOVED = 0, 1
_PLACE_BITS, _SIZE_BITS = 40, 32
_PLACE, _SIZE = (1 << _PLACE_BITS) - 1, (1 << _SIZE_BITS) - 1
_KEYS_TOGETHER = 256
"""What their first visits fetch is still in the first-level cache when their probing goes on."""
_SPREAD = 0x9E3779B97F4A7C15


def new_table(count: Dim, room: Dim) -> Value:
    """For so many entries, whose records have `room` words. At most half of the buckets are ever used."""
    mask = core.smear(2 * core.scalar(count) + 1)
    end = _HEADER + mask + 1
    return core.pad(core.vector([mask, 0, 0, end]), [0], [end + room])


def room_for(keys: Rows, values: Rows) -> Value:
    return core.reduce(1 + keys.sizes + core.reshape(values.sizes, keys.sizes.shape), "sum")


def size(table: Value) -> Value:
    return item(table, _LIVE)


def _is_copy(table: Value, place: Value, words: Value, start: Value, count: Value) -> Value:
    at = Locals(differences=0)
    with counting(count) as offset:
        at.differences |= item(table, place + offset) ^ item(words, start + offset)
    return core.equal(at.differences, 0)


def _hash(words: Value, start: Value, count: Value) -> Value:
    mixed = Locals(hash=core.constant(_SPREAD, dtypes.uint64))
    with counting(start + count, start) as place:
        mixed.hash = (mixed.hash ^ core.convert(item(words, place), dtypes.uint64)) * _SPREAD
        mixed.hash ^= mixed.hash >> 32
    spread = mixed.hash * _SPREAD
    return as_index((spread ^ (spread >> 32)) >> 1)


def _tag(hash: Value) -> Value:
    return hash >> _PLACE_BITS | 1


def _visit(table: Value, hash: Value, position: Value) -> tuple[Value, Value]:
    """What a bucket holds, and the first word of its record if that may be the key's."""
    held = item(table, _HEADER + (position & item(table, _MASK)))
    return held, item(table, core.select(core.equal(held >> _PLACE_BITS, _tag(hash)), held & _PLACE, 0))


def _probe(table: Value, words: Value, start: Value, count: Value, hash: Value, *visit: Value) -> tuple[Value, Value]:
    """The bucket of a key, or an empty one for it; and its record, or 0. It may go on from an earlier `visit`."""
    position, held, sizes = visit or (hash, *_visit(table, hash, hash))
    at = Locals(position=position, held=held, sizes=sizes, record=0)
    with repeat(lambda: core.not_equal(at.held, _EMPTY) & core.equal(at.record, 0)):
        with when(core.equal(at.held >> _PLACE_BITS, _tag(hash)) & core.equal(at.sizes & _SIZE, count)):
            at.record = core.select(_is_copy(table, (at.held & _PLACE) + 1, words, start, count), at.held & _PLACE, 0)
        with when(core.equal(at.record, 0)):
            at.position += 1
            at.held, at.sizes = _visit(table, hash, at.position)
    return _HEADER + (at.position & item(table, _MASK)), at.record


def find_one(table: Value, words: Value, start: Value, count: Value, *known: Value) -> Value:
    """Where the key's value starts, or -1."""
    record = _probe(table, words, start, count, *(known or [_hash(words, start, count)]))[1]
    return core.select(record > 0, record + 1 + count, -1)


def _first_steps(table: Value, words: Value, starts: Value, sizes: Value) -> tuple[Value, Value]:
    """The keys' hashes, and where their probing goes on. All visit at once, so their misses of the cache overlap."""
    hashes = map_each(partial(_hash, words), dtypes.int64, starts, sizes)
    held = _visit(table, hashes, hashes)[0]
    return hashes, hashes + as_index(core.not_equal(held, _EMPTY) & core.not_equal(held >> _PLACE_BITS, _tag(hashes)))


def _find_together(table: Value, words: Value, starts: Value, sizes: Value) -> Value:
    hashes, positions = _first_steps(table, words, starts, sizes)
    visits = positions, *_visit(table, hashes, positions)
    return map_each(partial(find_one, table, words), dtypes.int64, starts, sizes, hashes, *visits)


@shared
def _find_in_table(table: Value, words: Value, starts: Value, sizes: Value) -> list[Value]:
    (count,) = starts.shape

    def find_some(number: Value, found: Value) -> list[Value]:
        first = number * _KEYS_TOGETHER
        taken = core.smaller(count - first, _KEYS_TOGETHER)
        keys = (core.slice_axis(x, 0, first, taken) for x in (starts, sizes))
        return [core.update(found, _find_together(table, words, *keys), [first])]

    return core.for_loop(
        (count + (_KEYS_TOGETHER - 1)) // _KEYS_TOGETHER, find_some, [core.zeros([count], dtypes.int64)]
    )


def find(table: Value, keys: Rows) -> Value:
    return core.reshape(_find_in_table(table, *keys)[0], keys.starts.shape)


def _copy(table: Buffer, place: Value, words: Value, start: Value, count: Value) -> None:
    with counting(count) as offset:
        table[place + offset] = item(words, start + offset)


@contextmanager
def _in_groups(table: Buffer, keys: Rows) -> Iterator[tuple[Value, Value, Value]]:
    """A loop over the keys, which gives each one's number, its hash and a bucket that its probing may start from."""
    (count,) = keys.starts.shape
    with counting((count + (_KEYS_TOGETHER - 1)) // _KEYS_TOGETHER) as group:
        first = group * _KEYS_TOGETHER
        taken = core.smaller(count - first, _KEYS_TOGETHER)
        hashes, positions = _first_steps(
            table.items, keys.words, *(core.slice_axis(x, 0, first, taken) for x in keys[1:])
        )
        with each(hashes) as (number, hash):
            yield first + number, hash, item(positions, number)


def put(start: Value, keys: Rows, values: Rows) -> tuple[Value, Value]:
    """A table that has room, with these entries; and the number of one that changed a value, or -1."""
    table, seen = Buffer(start), Locals(change=-1)
    with _in_groups(table, keys) as (number, hash, position):
        key, key_size, value, value_size = (item(x, number) for x in (*keys[1:], *values[1:]))
        visit = position, *_visit(table.items, hash, position)
        bucket, old = _probe(table.items, keys.words, key, key_size, hash, *visit)
        sizes, at = key_size | (value_size << _SIZE_BITS), Locals(record=old)
        fits = (old > 0) & core.equal(table[old], sizes)
        with when(old > 0):
            is_same = fits & _is_copy(table.items, old + 1 + key_size, values.words, value, value_size)
            seen.change = core.select(is_same, seen.change, number)
        with when(~fits):
            at.record = table[_END]
            table[_END] = at.record + 1 + key_size + value_size
            table[at.record] = sizes
            _copy(table, at.record + 1, keys.words, key, key_size)
        _copy(table, at.record + 1 + key_size, values.words, value, value_size)
        table[bucket] = _tag(hash) << _PLACE_BITS | at.record
        for counter in (_LIVE, _USED):
            table[counter] += as_index(core.equal(old, 0))
    return table.items, seen.change


@shared
def build(*parts: Value) -> Sequence[Value]:
    """`put` into a new table that has no room to spare. The parts are those of the keys' rows, then of the values'."""
    keys, values = Rows(*parts[:3]), Rows(*parts[3:])
    return put(new_table(keys.starts.shape[0], room_for(keys, values)), keys, values)


def entries(table: Value) -> tuple[Rows, Rows]:
    """The keys and the values, the oldest first."""
    buckets = core.slice_axis(table, 0, _HEADER, item(table, _MASK) + 1)
    records = core.gather(buckets, [true_positions(buckets > _REMOVED)]) & _PLACE
    records = core.gather(records, [core.argsort(records)])
    sizes = core.gather(table, [records])
    return Rows(table, records + 1, sizes & _SIZE), Rows(table, records + 1 + (sizes & _SIZE), sizes >> _SIZE_BITS)


def insert(table: Value, keys: Rows, values: Rows) -> Value:
    """The table doubles when it is full."""
    count, room = keys.starts.shape[0], room_for(keys, values)

    def rebuilt() -> list[Value]:
        old = entries(table)
        return [put(new_table(2 * size(table) + count, 2 * room_for(*old) + room), *old)[0]]

    is_full = (2 * (item(table, _USED) + count) > item(table, _MASK)) | (item(table, _END) + room > table.shape[0])
    return put(core.cond(is_full, rebuilt, lambda: [table])[0], keys, values)[0]


def remove(start: Value, keys: Rows) -> Value:
    table = Buffer(start)
    with counting(keys.starts.shape[0]) as number:
        key = keys.words, item(keys.starts, number), item(keys.sizes, number)
        bucket, record = _probe(table.items, *key, _hash(*key))
        with when(record > 0):
            table[bucket] = _REMOVED
            table[_LIVE] -= 1
    return table.items
