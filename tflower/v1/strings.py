"""`tf.strings`."""

from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, raw
from tflower.runtime import dtypes
from tflower.v1.framework.composites import dispatching
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.framework.wrapping import apply, as_list, either, wrap
from tflower.v1.ops.arrays import reshape
from tflower.v1.ops.reductions import all_axes
from tflower.v1.ragged.tensors import RaggedTensor, as_ragged_or_dense
from tflower.v1.ragged.text import (
    bytes_split,
    ngrams,
    split_each,
    unicode_decode,
    unicode_decode_with_offsets,
    unicode_encode,
    unicode_split,
    unicode_split_with_offsets,
)

__all__ = [
    "as_string", "bytes_split", "format", "join", "length", "lower", "ngrams", "reduce_join", "regex_full_match",
    "regex_replace", "split", "strip", "substr", "to_hash_bucket", "to_hash_bucket_fast", "to_hash_bucket_strong",
    "to_number", "unicode_decode", "unicode_decode_with_offsets", "unicode_encode", "unicode_script", "unicode_split",
    "unicode_split_with_offsets", "unicode_transcode", "unsorted_segment_join", "upper",
]  # fmt: skip

as_string = wrap("AsString", "input", precision=-1, scientific=False, shortest=False, width=-1, fill="")
join = wrap("StringJoin", "inputs", separator="")
strip = wrap("StringStrip", "input")
lower = wrap("StringLower", "input", encoding="")
upper = wrap("StringUpper", "input", encoding="")
regex_full_match = wrap("RegexFullMatch", "input pattern")
regex_replace = wrap("RegexReplace", "input pattern rewrite", replace_global=True)
to_hash_bucket_fast = wrap("StringToHashBucketFast", "input num_buckets")
to_hash_bucket_strong = wrap("StringToHashBucketStrong", "input num_buckets key")
unsorted_segment_join = wrap("UnsortedSegmentJoin", "inputs segment_ids num_segments", separator="")
unicode_script = wrap("UnicodeScript", "input")
unicode_transcode = wrap(
    "UnicodeTranscode",
    "input input_encoding output_encoding",
    errors="replace",
    replacement_char=0xFFFD,
    replace_control_characters=False,
)


@dispatching
def length(input: Any, name: str | None = None, unit: str = "BYTE") -> Tensor:
    return apply("StringLength", input, unit=unit, name=name)


@dispatching
def substr(input: Any, pos: Any, len: Any, name: str | None = None, unit: str = "BYTE") -> Tensor:
    return apply("Substr", input, pos, len, unit=unit, name=name)


@dispatching
def to_number(
    string_tensor: Any = None, out_type: Any = dtypes.float32, name: str | None = None, input: Any = None
) -> Tensor:
    return apply("StringToNumber", either(string_tensor=string_tensor, input=input), out_type=out_type, name=name)


@dispatching
def to_hash_bucket(
    string_tensor: Any = None, num_buckets: Any = None, name: str | None = None, input: Any = None
) -> Tensor:
    strings = either(string_tensor=string_tensor, input=input)
    return apply("StringToHashBucket", strings, num_buckets=num_buckets, name=name)


@dispatching
def reduce_join(
    inputs: Any,
    axis: Any = None,
    keep_dims: bool | None = None,
    separator: str = "",
    name: str | None = None,
    reduction_indices: Any = None,
    keepdims: bool | None = None,
) -> Tensor:
    x, axis = convert_to_tensor(inputs), either(axis=axis, reduction_indices=reduction_indices)
    keep = either(keepdims=keepdims, keep_dims=keep_dims)
    axis = all_axes(x)[::-1] if axis is None else axis  # The first axis listed varies fastest.
    return apply("ReduceJoin", x, axis, keep_dims=keep, separator=separator, name=name)


def _as_result(parts: Any, result_type: str) -> Any:
    if result_type not in ("SparseTensor", "RaggedTensor"):
        raise ValueError(f"`result_type` must be 'SparseTensor' or 'RaggedTensor', but is {result_type!r}")
    return SparseTensor(*parts) if result_type == "SparseTensor" else RaggedTensor.from_sparse(SparseTensor(*parts))


def split(
    input: Any = None,
    sep: Any = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: Any = None,
    name: str | None = None,
) -> Any:
    """As Python splits: `sep` is one separator, and by default any run of white space."""

    def pieces(strings: Tensor) -> Any:
        parts = raw.StringSplitV2(strings, "" if sep is None else sep, maxsplit=maxsplit, name=name)
        return _as_result(parts, result_type)

    x = as_ragged_or_dense(either(input=input, source=source), dtypes.string)
    if result_type == "RaggedTensor" and x.shape.rank is not None:
        return split_each(x, lambda strings: [pieces(strings)])[0]
    if result_type == "SparseTensor" and (x.shape.rank or 0) > 1:
        return split(x, sep, maxsplit, "RaggedTensor", name=name).to_sparse()
    return pieces(reshape(x, [1]) if x.shape.rank == 0 else x)


def string_split(
    source: Any,
    sep: Any = None,
    skip_empty: bool = True,
    delimiter: Any = None,
    result_type: str = "SparseTensor",
    name: str | None = None,
) -> Any:
    """Each character of `sep` separates; if it is empty, the strings fall into bytes."""
    sep = either(sep=sep, delimiter=delimiter)
    return _as_result(
        raw.StringSplit(source, " " if sep is None else sep, skip_empty=skip_empty, name=name), result_type
    )


def format(template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None) -> Tensor:
    inputs = as_list(inputs)
    if template.count(placeholder) != len(inputs):
        raise ValueError(f"The template has {template.count(placeholder)} placeholders, for {len(inputs)} tensors")
    return apply("StringFormat", inputs, template=template, placeholder=placeholder, summarize=summarize, name=name)
