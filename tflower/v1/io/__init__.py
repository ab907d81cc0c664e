"""`tf.io`: files, their encodings, and CSV."""

# ruff: noqa: F403, F405
from collections.abc import Sequence
from typing import Any

from tflower.compiler.frontend.graph import Tensor, raw
from tflower.v1.framework.namespaces import on_first_use
from tflower.v1.framework.sparse_packing import *
from tflower.v1.framework.wrapping import apply, either, wrap
from tflower.v1.io import gfile
from tflower.v1.io.parsing import *
from tflower.v1.io.parsing import parse_sequence_example
from tflower.v1.io.python_io import *

__all__ = [
    "FixedLenFeature", "FixedLenSequenceFeature", "SparseFeature", "TFRecordCompressionType", "TFRecordOptions",
    "TFRecordWriter",
    "VarLenFeature", "decode_base64", "decode_compressed", "decode_csv", "decode_json_example", "decode_raw",
    "deserialize_many_sparse", "encode_base64", "gfile", "matching_files", "parse_example", "parse_sequence_example",
    "parse_single_example", "parse_single_sequence_example", "parse_tensor", "read_file", "serialize_many_sparse",
    "serialize_sparse", "serialize_tensor", "tf_record_iterator", "write_file",
]  # fmt: skip

_OF_IMAGES = "decode_and_crop_jpeg decode_bmp decode_gif decode_image decode_jpeg decode_png encode_jpeg is_jpeg"
_ELSEWHERE = {
    **{name: f"image:{name}" for name in (*_OF_IMAGES.split(), "encode_png", "extract_jpeg_shape")},
    **{name: f"io.queues:{name}" for name in ("PaddingFIFOQueue", "QueueBase", "RandomShuffleQueue")},
    **{name: f"train:{name}" for name in ("match_filenames_once", "write_graph")},
}
"""Second spellings."""
__all__ += _ELSEWHERE
__getattr__ = on_first_use(__name__, _ELSEWHERE)

read_file, write_file = wrap("ReadFile", "filename"), wrap("WriteFile", "filename contents")
serialize_tensor, parse_tensor = wrap("SerializeTensor", "tensor"), wrap("ParseTensor", "serialized out_type")
matching_files = wrap("MatchingFiles", "pattern")
encode_base64, decode_base64 = wrap("EncodeBase64", "input", pad=False), wrap("DecodeBase64", "input")
decode_compressed = wrap("DecodeCompressed", "bytes", compression_type="")
decode_json_example = wrap("DecodeJSONExample", "json_examples")


def decode_raw(
    input_bytes: Any = None,
    out_type: Any = None,
    little_endian: bool = True,
    name: str | None = None,
    bytes: Any = None,
    fixed_length: Any = None,
) -> Tensor:
    input_bytes = either(input_bytes=input_bytes, bytes=bytes)
    if input_bytes is None or out_type is None:
        raise ValueError("decode_raw needs `input_bytes` and `out_type`")
    inputs = ["DecodeRaw", input_bytes] if fixed_length is None else ["DecodePaddedRaw", input_bytes, fixed_length]
    return apply(*inputs, out_type=out_type, little_endian=little_endian, name=name)


def decode_csv(
    records: Any,
    record_defaults: Sequence[Any],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    name: str | None = None,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
) -> Any:
    """A tensor for each column. An empty default makes its column required."""
    attrs = {"field_delim": field_delim, "use_quote_delim": use_quote_delim, "na_value": na_value}
    return raw.DecodeCSV(records, record_defaults, select_cols=select_cols, name=name, **attrs)
