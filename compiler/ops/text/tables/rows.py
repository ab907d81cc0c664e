"""Keys and values of any dtype as rows of 64-bit words. A number is a word; a string is its size, then its bytes."""

from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common.imperative import Buffer, Growing, Locals, as_index, counting, each, item, when
from tflower.compiler.ops.common.row_splits import splits_of
from tflower.compiler.ops.common.sharing import shared
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_BITS = {2: dtypes.int16, 4: dtypes.int32, 8: dtypes.int64}


class Rows(NamedTuple):
    words: Value
    starts: Value
    sizes: Value


def words_for(size: Value) -> Value:
    return (size + 7) >> 3


@shared
def _pack_strings(x: Value) -> Rows:
    sizes = core.reduce(1 + words_for(core.string_size(x)), "sum", [1])
    packed, at = Buffer(core.zeros([core.reduce(sizes, "sum")], dtypes.int64)), Locals(end=0)
    with each(x) as (_, string):
        packed[at.end] = size = core.string_size(string)
        with counting(words_for(size)) as place:
            inside = core.minimum(8 * place, core.maximum(size - 8, 0))  # A word that fits is quicker to read.
            word = core.string_word(string, inside, dtypes.uint64) >> core.convert(
                64 * place - 8 * inside, dtypes.uint64
            )
            packed[at.end + 1 + place] = as_index(word)
        at.end += 1 + words_for(size)
    return Rows(packed.items, core.slice_axis(splits_of(sizes), 0, 0, x.shape[0]), sizes)


def pack(x: Value) -> Rows:
    """A matrix."""
    count, width = x.shape
    if x.dtype is not dtypes.string:
        words = as_index(core.bitcast(x, _BITS[x.dtype.size]) if x.dtype.is_floating else x)
        return Rows(core.flatten(words), core.iota([count]) * width, core.broadcast(core.scalar(width), [count]))
    words, *bounds = _pack_strings(x)
    return Rows(words, *(core.reshape(part, [count]) for part in bounds))


def unpack(words: Value, starts: Value, width: Dim, dtype: DType) -> Value:
    """The matrix whose rows start there. A row with a negative start holds anything."""
    if dtype is not dtypes.string:
        found = core.gather(words, [core.expand_dims(starts, 1) + core.iota([width])])
        return (
            core.bitcast(core.convert(found, _BITS[dtype.size]), dtype)
            if dtype.is_floating
            else core.convert(found, dtype)
        )
    count = starts.shape[0] * width
    copied, heads = Growing(dtypes.int64, 2 * count), Buffer(core.zeros([count], dtypes.int64))
    with each(starts) as (row, start), when(start >= 0):
        at = Locals(start=start)
        with counting(width) as column:
            heads[row * width + column], stop = copied.size, at.start + 1 + words_for(item(words, at.start))
            with counting(stop, at.start) as place:
                copied.append(item(words, place))
            at.start = stop
    strings = core.substring(
        core.to_string(copied.items), 8 * heads.items + 8, core.gather(copied.items, [heads.items])
    )
    return core.reshape(strings, (starts.shape[0], width))
