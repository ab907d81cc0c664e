"""Between strings and code points. The host decodes what is not UTF-8."""

from functools import partial
from typing import Any

from tflower.compiler import core
from tflower.compiler.ir.nodes import Type, Value
from tflower.compiler.ops.common.imperative import Buffer, Locals, as_index, each, repeat, when
from tflower.compiler.ops.common.row_splits import bounds, checked_splits, splits_of
from tflower.compiler.ops.common.strings.scanning import between, byte, is_within, one_of
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

REPLACEMENT = 0xFFFD
_LAST_POINT = 0x10FFFF
_FIRST_PRINTABLE = 0x20


def read_character(string: Value, start: Value) -> tuple[Value, Value]:
    """The code point at a position of UTF-8, and where it ends. A bad one is -1, and ends where it goes wrong."""
    lead = byte(string, start)
    at = Locals(point=lead, stop=start + 1)
    with when(lead >= 0x80):
        more = 1 + as_index(lead >= 0xE0) + as_index(lead >= 0xF0)
        low = core.select(core.equal(lead, 0xE0), 0xA0, core.select(core.equal(lead, 0xF0), 0x90, 0x80))
        high = core.select(core.equal(lead, 0xED), 0x9F, core.select(core.equal(lead, 0xF4), 0x8F, 0xBF))
        wanted = Locals(low=core.select(is_within(lead, 0xC2, 0xF4), low, 0x100), high=high)
        at.point = lead & (0x3F >> more)

        def goes_on() -> Value:
            code = byte(string, at.stop)
            return (at.stop <= start + more) & (code >= wanted.low) & (code <= wanted.high)

        with repeat(goes_on):
            at.point, at.stop = (at.point << 6) | (byte(string, at.stop) & 0x3F), at.stop + 1
            wanted.low, wanted.high = 0x80, 0xBF
        at.point = core.select(at.stop > start + more, at.point, -1)
    return at.point, at.stop


def _check_rules(errors: str, replacement: int) -> None:
    one_of(errors, "errors", "strict", "replace", "ignore")
    core.require(0 <= replacement <= _LAST_POINT, "replacement_char {} is not a code point", replacement)


def _decode(
    with_offsets: bool,
    x: Value,
    *,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = REPLACEMENT,
    replace_control_characters: bool = False,
    Tsplits: DType = dtypes.int64,
) -> list[Value]:
    _check_rules(errors, replacement_char)
    if input_encoding.lower().replace("-", "").replace("_", "") != "utf8":
        types = [Type(dtype, (None,)) for dtype in (dtypes.int64, dtypes.int32, dtypes.int64)]
        attrs: dict[str, Any] = {"encoding": input_encoding, "errors": errors, "replacement": replacement_char}
        ends, *found = core.host_call("UnicodeDecode", [x], types, control=replace_control_characters, **attrs)
        return [core.convert(ends, Tsplits), *found[: 1 + with_offsets]]
    room, made = core.reduce(core.string_size(x), "sum"), Locals(count=0)
    points, offsets = Buffer(core.zeros([room], dtypes.int32)), Buffer(core.zeros([room], dtypes.int64))
    splits = Buffer(core.zeros([core.product(x.shape) + 1], dtypes.int64))
    with each(x) as (index, string):
        at = Locals(start=0)
        with repeat(lambda: at.start < core.string_size(string)):
            point, stop = read_character(string, at.start)
            if errors == "strict":
                core.require(point >= 0, "Invalid formatting on input string {}, at byte {}", index, at.start)
            is_good = point >= (_FIRST_PRINTABLE if replace_control_characters else 0)
            with when(is_good if errors == "ignore" else True):
                points[made.count] = core.convert(core.select(is_good, point, replacement_char), dtypes.int32)
                if with_offsets:
                    offsets[made.count] = at.start
                made.count += 1
            at.start = stop
        splits[index + 1] = made.count
    found = [core.slice_axis(buffer.items, 0, 0, made.count) for buffer in (points, offsets)]
    return [core.convert(splits.items, Tsplits), *found[: 1 + with_offsets]]


_DECODED = "input: string -> row_splits: Tsplits, char_values: int32"
op("UnicodeDecode", _DECODED)(partial(_decode, False))
op("UnicodeDecodeWithOffsets", f"{_DECODED}, char_to_byte_starts: int64")(partial(_decode, True))


def _as_utf8(point: Value) -> tuple[Value, Value]:
    """A character's bytes, as a little-endian word, and how many they are. So too for the other encodings."""
    more = sum((core.convert(point >= limit, point.dtype) for limit in (0x80, 0x800, 0x10000)), 0 * point)
    tail = (((point >> 12) & 0x3F) << 8) | (((point >> 6) & 0x3F) << 16) | ((point & 0x3F) << 24) | 0x80808000
    lead = ((0xF80 >> more) | (point >> (6 * more))) & 0xFF
    return core.select(more > 0, ((tail >> (24 - 8 * more)) & 0xFFFFFF00) | lead, point), more + 1


def _swapped(unit: Value) -> Value:
    return (unit >> 8) | ((unit & 0xFF) << 8)


def _as_utf16(point: Value) -> tuple[Value, Value]:
    pair = _swapped(0xD7C0 + (point >> 10)) | (_swapped(0xDC00 | (point & 0x3FF)) << 16)
    return core.select(point > 0xFFFF, pair, _swapped(point)), core.select(point > 0xFFFF, 4, 2)


def _as_utf32(point: Value) -> tuple[Value, Value]:
    return _swapped(point >> 16) | (_swapped(point & 0xFFFF) << 16), core.full(point.shape, 4, dtypes.int64)


_ENCODERS = {"UTF-8": _as_utf8, "UTF-16-BE": _as_utf16, "UTF-32-BE": _as_utf32}


@op("UnicodeEncode", "input_values: int32, input_splits: Tsplits -> output: string", ranks=(1, 1))
def encode(
    points: Value, splits: Value, *, output_encoding: str, errors: str = "replace", replacement_char: int = REPLACEMENT
) -> Value:
    _check_rules(errors, replacement_char)
    encoder = _ENCODERS[one_of(output_encoding, "output_encoding", *_ENCODERS)]
    splits, points = checked_splits(splits, points.shape[0]), core.bitcast(points, dtypes.uint32)
    is_good = (points <= _LAST_POINT) & (points - 0xD800 >= 0x800)
    if errors == "strict":
        core.require(core.reduce(is_good, "min"), "A code point is out of range for Unicode, or a surrogate")
    words, sizes = encoder(core.select(is_good, points, replacement_char))
    sizes = core.select(is_good, as_index(sizes), 0) if errors == "ignore" else as_index(sizes)
    whole = core.to_string(core.substring(core.to_string(words), 4 * core.iota(points.shape), sizes))
    return between(whole, *bounds(core.gather(splits_of(sizes), [splits])))


@op("UnicodeTranscode", "input: string -> output: string")
def transcode(
    x: Value,
    *,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = REPLACEMENT,
    replace_control_characters: bool = False,
) -> Value:
    rules: dict[str, Any] = {"errors": errors, "replacement_char": replacement_char}
    splits, points = _decode(
        False, x, input_encoding=input_encoding, replace_control_characters=replace_control_characters, **rules
    )
    return core.reshape(encode(points, splits, output_encoding=output_encoding, **rules), x.shape)
