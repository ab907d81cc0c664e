"""Decoding and encoding image files."""

from typing import Any

from tflower.compiler.frontend.graph import Tensor
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import apply, wrap

_JPEG: dict[str, Any] = {
    "channels": 0,
    "ratio": 1,
    "fancy_upscaling": True,
    "try_recover_truncated": False,
    "acceptable_fraction": 1.0,
    "dct_method": "",
}

decode_jpeg = wrap("DecodeJpeg", "contents", name=None, **_JPEG)
decode_and_crop_jpeg = wrap("DecodeAndCropJpeg", "contents crop_window", name=None, **_JPEG)
decode_png = wrap("DecodePng", "contents", channels=0, dtype=dtypes.uint8)
decode_bmp = wrap("DecodeBmp", "contents", channels=0)
decode_gif = wrap("DecodeGif", "contents")
extract_jpeg_shape = wrap("ExtractJpegShape", "contents", output_type=dtypes.int32)
encode_png = wrap("EncodePng", "image", compression=-1)
encode_jpeg = wrap(
    "EncodeJpeg",
    "image",
    format="",
    quality=95,
    progressive=False,
    optimize_size=False,
    chroma_downsampling=True,
    density_unit="in",
    x_density=300,
    y_density=300,
    xmp_metadata="",
)


def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = dtypes.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """Any of the formats. A GIF has an axis of frames, unless `expand_animations` is false."""
    return apply(
        "DecodeImage",
        contents,
        channels=channels,
        dtype=dtype,
        expand_animations=expand_animations,
        name=name or "decode_image",
    )


def is_jpeg(contents: Any, name: str | None = None) -> Tensor:
    return apply("Equal", apply("Substr", contents, 0, 3), b"\xff\xd8\xff", name=name or "is_jpeg")
