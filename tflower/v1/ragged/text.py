"""The functions of `tf.strings` that add a ragged axis or take one away."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope, raw
from tflower.runtime import dtypes
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.framework.wrapping import apply, as_list, known_rank, sizes_of
from tflower.v1.ops.arrays import reshape, size
from tflower.v1.ops.elementwise import range_
from tflower.v1.ragged.operations import with_ragged_rank
from tflower.v1.ragged.tensors import RaggedTensor, as_ragged_or_dense

_REPLACEMENT = 0xFFFD


def split_each(strings: Any, split: Callable[[Tensor], Sequence[RaggedTensor]]) -> list[Any]:
    """`split` gives tensors with a row for each string of a vector. Here the strings have any shape."""
    x = as_ragged_or_dense(strings, dtypes.string)
    rank = len(x.shape) if isinstance(x, RaggedTensor) else known_rank(x, "Splitting strings")
    if rank == 0:
        return [rows.values for rows in split(reshape(x, [1]))]
    if rank == 1:
        return list(split(x))
    x = with_ragged_rank(x, rank - 1)
    return list(map(x.with_flat_values, split(x.flat_values)))


def _on_rows(x: Any, function: Callable[[RaggedTensor], Any]) -> Any:
    """`function` takes a ragged matrix, and gives something for each row. `x` has at least two axes."""
    x = with_ragged_rank(x, 1)
    return function(x) if len(x.shape) == 2 else x.with_values(_on_rows(x.values, function))


def _dense_rows(x: Tensor, needed_by: str) -> tuple[RaggedTensor, list[Any]]:
    """The last axis as the rows of a ragged matrix, and the sizes of the other axes."""
    *outer, columns = sizes_of(x, needed_by)
    rows = apply("Prod", convert_to_tensor(outer, dtypes.int32), 0)
    return RaggedTensor(reshape(x, [-1]), range_(rows + 1) * columns), outer


def bytes_split(input: Any, name: str | None = None) -> Any:
    def split(strings: Tensor) -> list[RaggedTensor]:
        return [RaggedTensor.from_sparse(SparseTensor(*raw.StringSplit(strings, "", skip_empty=False)))]

    with name_scope(name, "StringsByteSplit"):
        return split_each(input, split)[0]


def unicode_decode_with_offsets(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> tuple[Any, Any]:
    """The code points of each string, and the bytes at which they start."""
    attrs = {"input_encoding": input_encoding, "errors": errors, "replacement_char": replacement_char}

    def decode(strings: Tensor) -> list[RaggedTensor]:
        splits, *found = raw.UnicodeDecodeWithOffsets(
            strings, replace_control_characters=replace_control_characters, **attrs
        )
        return [RaggedTensor(values, splits) for values in found]

    with name_scope(name, "UnicodeDecodeWithOffsets"):
        points, starts = split_each(input, decode)
        return points, starts


def unicode_decode(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Any:
    settings = input_encoding, errors, replacement_char, replace_control_characters
    return unicode_decode_with_offsets(input, *settings, name or "UnicodeDecode")[0]


def unicode_encode(
    input: Any, output_encoding: str, errors: str = "replace", replacement_char: int = _REPLACEMENT, name: Any = None
) -> Any:
    """A string from the code points along the last axis."""
    attrs: dict[str, Any] = {"output_encoding": output_encoding, "errors": errors, "replacement_char": replacement_char}

    def encode(rows: RaggedTensor) -> Tensor:
        return apply("UnicodeEncode", rows.values, rows.row_splits, **attrs)

    with name_scope(name, "UnicodeEncode"):
        if isinstance(points := as_ragged_or_dense(input, dtypes.int32), RaggedTensor):
            return _on_rows(points, encode)
        points.shape.with_rank_at_least(1)
        rows, outer = _dense_rows(points, "unicode_encode")
        return reshape(encode(rows), convert_to_tensor(outer, dtypes.int32))


def unicode_split_with_offsets(
    input: Any, input_encoding: str, errors: str = "replace", replacement_char: int = _REPLACEMENT, name: Any = None
) -> tuple[Any, Any]:
    """The characters of each string, in its own encoding, and the bytes at which they start."""
    with name_scope(name, "UnicodeSplitWithOffsets"):
        points, starts = unicode_decode_with_offsets(input, input_encoding, errors, replacement_char)
        flat = getattr(points, "flat_values", points)
        each = RaggedTensor(flat, range_(size(flat, out_type=dtypes.int64) + 1))
        characters = unicode_encode(each, input_encoding, errors, replacement_char)
        return characters if flat is points else points.with_flat_values(characters), starts


def unicode_split(
    input: Any, input_encoding: str, errors: str = "replace", replacement_char: int = _REPLACEMENT, name: Any = None
) -> Any:
    return unicode_split_with_offsets(input, input_encoding, errors, replacement_char, name or "UnicodeSplit")[0]


def ngrams(
    data: Any,
    ngram_width: Any,
    separator: str = " ",
    pad_values: Any = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
    name: str | None = None,
) -> Any:
    """Joins neighbours along the last axis. `pad_values` is one string, or one for each end."""
    if padding_width is not None and (pad_values is None or padding_width < 1):
        raise ValueError(f"`padding_width` must be positive and needs `pad_values`, but is {padding_width}")
    if min(widths := as_list(ngram_width)) < 1:
        raise ValueError(f"Each `ngram_width` must be positive, but they are {widths}")
    left, right = pad_values if isinstance(pad_values, list | tuple) else [pad_values or ""] * 2
    join = partial(
        raw.StringNGrams,
        separator=separator,
        ngram_widths=widths,
        left_pad=left,
        right_pad=right,
        pad_width=0 if pad_values is None else padding_width or -1,  # -1 is one less than each n-gram's width.
        preserve_short_sequences=preserve_short_sequences,
    )

    def joined(rows: RaggedTensor) -> RaggedTensor:
        return RaggedTensor(*join(rows.values, rows.row_splits))

    with name_scope(name, "StringNGrams"):
        if isinstance(data := as_ragged_or_dense(data, dtypes.string), RaggedTensor):
            return _on_rows(data, joined)
        data.shape.with_rank_at_least(1)
        rows, outer = _dense_rows(data, "ngrams")
        return reshape(joined(rows).values, [*outer, -1])
