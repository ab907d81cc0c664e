"""Ops on strings. The host does the work; their results' shapes are stated here."""

from collections.abc import Sequence
from functools import wraps
from typing import Any

from tflower.compiler import core
from tflower.compiler.ir.nodes import Type, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

STRINGS = Type(dtypes.string, (None,))
_SPLIT = "indices: int64, values: string, shape: int64"
_REPLACEMENT = 0xFFFD


def on_each(name: str, x: Value, *others: Value, gives: DType = dtypes.string, **attrs: Any) -> Value:
    """A host op whose result has the shape of `x`, which may be a box."""
    return core.host_call(name, [x, *others], [Type(gives, x.type.shape)], **attrs)[0]


def sparse_result(name: str, operands: Sequence[Value], of: DType, rank: int = 2, **attrs: Any) -> list[Value]:
    """A host op that gives the indices, values and shape of a sparse tensor."""
    types = [Type(dtypes.int64, (None, rank)), Type(of, (None,)), Type(dtypes.int64, (rank,))]
    indices, values, shape = core.host_call(name, operands, types, **attrs)
    return [indices, core.reshape(values, indices.shape[:1]), shape]


def text(attribute: str) -> Value:
    return core.constant(attribute.encode("utf-8", "surrogateescape"), dtypes.string)


def _one_of(value: str, what: str, *choices: str) -> str:
    core.require(value in choices, "{} must be one of {}, not '{}'", what, repr(choices), value)
    return value


@op("StringLength", "input: string -> output: int32")
def length(x: Value, *, unit: str = "BYTE") -> Value:
    return on_each("StringLength", x, gives=dtypes.int32, unit=_one_of(unit, "unit", "BYTE", "UTF8_CHAR"))


@op("StringStrip", "input: string -> output: string")
def strip(x: Value) -> Value:
    return on_each("StringStrip", x)


@op("StringLower", "input: string -> output: string")
def lower(x: Value, *, encoding: str = "") -> Value:
    return on_each("StringCase", x, upper=False, unicode=bool(_one_of(encoding, "encoding", "", "utf-8")))


@op("StringUpper", "input: string -> output: string")
def upper(x: Value, *, encoding: str = "") -> Value:
    return on_each("StringCase", x, upper=True, unicode=bool(_one_of(encoding, "encoding", "", "utf-8")))


@op("Substr", "input: string, pos: T, len: T -> output: string")
def substring(x: Value, start: Value, size: Value, *, unit: str = "BYTE") -> Value:
    core.agree(start.shape, size.shape, "pos and len must have the same shape, but have {} and {}")
    return on_each("Substr", *core.broadcast_all(x, start, size), unit=_one_of(unit, "unit", "BYTE", "UTF8_CHAR"))


def _join_last_axis(x: Value, separator: str) -> Value:
    return core.host_call("JoinLastAxis", [x], [Type(dtypes.string, x.shape[:-1])], separator=separator)[0]


@op("StringJoin", "inputs: N * string -> output: string")
def join(inputs: list[Value], *, separator: str = "") -> Value:
    shape = next((x.shape for x in inputs if x.rank), ())
    parts = [core.conform(x, shape) if x.rank else core.broadcast(x, shape) for x in inputs]
    return _join_last_axis(core.stack(parts, -1), separator) if parts else text("")


@op("ReduceJoin", "inputs: string, reduction_indices: int32 -> output: string")
def reduce_join(x: Value, axes: Value, *, keep_dims: bool = False, separator: str = "") -> Value:
    """The axes are joined in the order given, so the first varies fastest."""
    joined = [core.normalize_axis(axis, x.rank) for axis in core.static_ints(axes, "reduction_indices")]
    core.require(len(set(joined)) == len(joined), "Duplicate reduction dimension in {}", joined)
    kept = [axis for axis in range(x.rank) if axis not in joined]
    shape = (*(x.shape[axis] for axis in kept), core.product(x.shape[axis] for axis in joined))
    result = _join_last_axis(core.reshape(core.transpose(x, [*kept, *reversed(joined)]), shape), separator)
    return core.expand_dims(result, *joined) if keep_dims else result


@op(
    "UnsortedSegmentJoin",
    "inputs: string, segment_ids: Tindices, num_segments: Tnumsegments -> output: string",
    ranks=(None, None, 0),
)
def segment_join(x: Value, segments: Value, count: Value, *, separator: str = "") -> Value:
    size, rest = extents.size(count, "num_segments"), x.shape[segments.rank :]
    core.agree(x.shape[: segments.rank], segments.shape, "The shape {} of the inputs must start with {}")
    core.require_in_range(segments, size, "The segment id")
    operands = [core.reshape(x, (core.product(segments.shape), *rest)), core.flatten(segments), count]
    return core.host_call("SegmentJoin", operands, [Type(dtypes.string, (size, *rest))], separator=separator)[0]


@op("StringSplit", f"input: string, delimiter: string -> {_SPLIT}", ranks=(1, 0))
def split_at_any(x: Value, delimiters: Value, *, skip_empty: bool = True) -> list[Value]:
    return sparse_result("StringSplit", [x, delimiters], dtypes.string, skip_empty=skip_empty)


@op("StringSplitV2", f"input: string, sep: string -> {_SPLIT}", ranks=(1, 0))
def split(x: Value, separator: Value, *, maxsplit: int = -1) -> list[Value]:
    return sparse_result("StringSplitV2", [x, separator], dtypes.string, maxsplit=maxsplit)


@op("StringNGrams", "data: string, data_splits: Tsplits -> ngrams: string, ngrams_splits: Tsplits", ranks=(1, 1))
def ngrams(
    tokens: Value,
    splits: Value,
    *,
    separator: str,
    ngram_widths: tuple[int, ...],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> list[Value]:
    core.require(all(width > 0 for width in ngram_widths), "ngram_widths must be positive, not {}", ngram_widths)
    attrs: dict[str, Any] = {"separator": separator, "widths": ngram_widths, "pads": (left_pad, right_pad)}
    attrs |= {"pad_width": pad_width, "preserve_short": preserve_short_sequences}
    return core.host_call("StringNGrams", [tokens, splits], [STRINGS, splits.type], **attrs)


@op("RegexFullMatch", "input: string, pattern: string -> output: bool", ranks=(None, 0))
def full_match(x: Value, pattern: Value) -> Value:
    return on_each("RegexFullMatch", x, pattern, gives=dtypes.bool_)


@op("StaticRegexFullMatch", "input: string -> output: bool")
def static_full_match(x: Value, *, pattern: str) -> Value:
    return full_match(x, text(pattern))


@op("RegexReplace", "input: string, pattern: string, rewrite: string -> output: string", ranks=(None, 0, 0))
def replace(x: Value, pattern: Value, rewrite: Value, *, replace_global: bool = True) -> Value:
    return on_each("RegexReplace", x, pattern, rewrite, everywhere=replace_global)


@op("StaticRegexReplace", "input: string -> output: string")
def static_replace(x: Value, *, pattern: str, rewrite: str, replace_global: bool = True) -> Value:
    return replace(x, text(pattern), text(rewrite), replace_global=replace_global)


@op("StringToNumber", "string_tensor: string -> output: out_type")
def to_number(x: Value, *, out_type: DType = dtypes.float32) -> Value:
    core.require(out_type.kind in "iuf", "A string cannot be read as {}", out_type.name)
    return on_each("StringToNumber", x, gives=out_type, dtype=out_type)


@op("AsString", "input: T -> output: string")
def as_string(
    x: Value, *, precision: int = -1, scientific: bool = False, shortest: bool = False, width: int = -1, fill: str = ""
) -> Value:
    is_fraction, has_form = x.dtype.kind in "fc", scientific or shortest or precision >= 0
    core.require(is_fraction or not has_form, "A precision or notation is not supported for {}", x.dtype.name)
    core.require(not (scientific and shortest), "Cannot select both scientific and shortest notation")
    plain = "f" if is_fraction else "d" if x.dtype.is_integer else "s"
    letter = "e" if scientific else "g" if shortest else plain
    flags = _one_of(fill, "fill", "", " ", "+", "-", "0", "#") + (str(width) if width > 0 else "")
    flags = "" if x.dtype.is_bool else flags + (f".{precision}" if precision >= 0 else "")
    return on_each("AsString", x, format=f"%{flags}{letter}")


@op("DecodeRaw", "bytes: string -> output: out_type")
@op("DecodePaddedRaw", "input_bytes: string, fixed_length: int32 -> output: out_type", ranks=(None, 0))
def decode_raw(x: Value, *length: Value, out_type: DType, little_endian: bool = True) -> Value:
    core.require(out_type.kind != "O", "Bytes cannot be read as {}", out_type.name)
    count = extents.quotient(extents.size(length[0], "fixed_length"), out_type.size) if length else None
    type = Type(out_type, None if x.is_box else (*x.shape, count))
    return core.host_call("DecodeRaw", [x, *length], [type], dtype=out_type, little_endian=little_endian)[0]


@op("EncodeBase64", "input: string -> output: string")
def encode_base64(x: Value, *, pad: bool = False) -> Value:
    return on_each("EncodeBase64", x, pad=pad)


@op("DecodeBase64", "input: string -> output: string")
def decode_base64(x: Value) -> Value:
    return on_each("DecodeBase64", x)


@op("DecodeCompressed", "bytes: string -> output: string")
def decompress(x: Value, *, compression_type: str = "") -> Value:
    compression = _one_of(compression_type, "compression_type", "", "ZLIB", "GZIP")
    return on_each("DecodeCompressed", x, compression=compression) if compression else x


@op("DecodeCSV", "records: string, record_defaults: *OUT_TYPE -> output: *OUT_TYPE")
def decode_csv(
    records: Value,
    defaults: list[Value],
    *,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: tuple[int, ...] = (),
) -> list[Value]:
    core.require(len(field_delim) == 1, "field_delim should be only 1 char")
    ascends = all(a < b for a, b in zip((-1, *select_cols), select_cols))
    core.require(ascends, "select_cols should be strictly increasing indices, not {}", select_cols)
    types = [Type(default.dtype, records.type.shape) for default in defaults]
    attrs: dict[str, Any] = {"delimiter": field_delim, "quotes": use_quote_delim, "missing": na_value}
    return core.host_call("DecodeCSV", [records, *defaults], types, columns=select_cols, **attrs)


@op("UnicodeDecodeWithOffsets", "input: string -> row_splits: Tsplits, char_values: int32, char_to_byte_starts: int64")
def decode_with_offsets(
    x: Value,
    *,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    Tsplits: DType = dtypes.int64,
) -> list[Value]:
    types = [Type(dtype, (None,)) for dtype in (dtypes.int64, dtypes.int32, dtypes.int64)]
    attrs: dict[str, Any] = {"encoding": input_encoding, "errors": errors, "replacement": replacement_char}
    splits, points, offsets = core.host_call("UnicodeDecode", [x], types, control=replace_control_characters, **attrs)
    return [core.convert(splits, Tsplits), points, offsets]


@op("UnicodeDecode", "input: string -> row_splits: Tsplits, char_values: int32")
@wraps(decode_with_offsets)
def decode(x: Value, **attrs: Any) -> list[Value]:
    return decode_with_offsets(x, **attrs)[:2]


@op("UnicodeEncode", "input_values: int32, input_splits: Tsplits -> output: string", ranks=(1, 1))
def encode(
    points: Value, splits: Value, *, output_encoding: str, errors: str = "replace", replacement_char: int = _REPLACEMENT
) -> Value:
    encoding = _one_of(output_encoding, "output_encoding", "UTF-8", "UTF-16-BE", "UTF-32-BE")
    attrs: dict[str, Any] = {"encoding": encoding, "errors": errors, "replacement": replacement_char}
    return core.host_call("UnicodeEncode", [points, splits], [STRINGS], **attrs)[0]


@op("UnicodeTranscode", "input: string -> output: string")
def transcode(
    x: Value,
    *,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
) -> Value:
    rules: dict[str, Any] = {"errors": errors, "replacement_char": replacement_char}
    splits, points = decode(
        x, input_encoding=input_encoding, replace_control_characters=replace_control_characters, **rules
    )
    return core.reshape(encode(points, splits, output_encoding=output_encoding, **rules), x.shape)
