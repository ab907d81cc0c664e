"""Image files, which the host decodes and encodes."""

from typing import Any

from tflower.compiler import core
from tflower.compiler.ir.nodes import PartialShape, Type, Value
from tflower.compiler.ops.common.table import op
from tflower.runtime.dtypes import DType, float32, int32, string, uint8, uint16


def _decoded(contents: Value, rank: int | None, channels: int, dtype: DType, **attrs: Any) -> Value:
    """As in TensorFlow, the contents decide the format, whichever op is asked."""
    core.require(channels in (0, 1, 3, 4), "channels must be 0, 1, 3 or 4, but is {}", channels)
    core.require(dtype in (uint8, uint16, float32), "An image cannot be decoded as {}", dtype.name)
    shape: PartialShape = None if rank is None else (*[None] * (rank - 1), channels or None)
    types = [Type(dtype, shape)]
    return core.host_call("DecodeImage", [contents], types, rank=rank or 0, channels=channels, dtype=dtype, **attrs)[0]


@op("DecodePng", "contents: string -> image: dtype", ranks=(0,))
@op("DecodeBmp", "contents: string -> image: uint8", ranks=(0,))
def decode_still(contents: Value, *, channels: int = 0, dtype: DType = uint8) -> Value:
    return _decoded(contents, 3, channels, dtype)


@op("DecodeGif", "contents: string -> image: uint8", ranks=(0,))
def decode_gif(contents: Value) -> Value:
    return _decoded(contents, 4, 3, uint8)


@op("DecodeImage", "contents: string -> image: dtype", ranks=(0,))
def decode_image(contents: Value, *, channels: int = 0, dtype: DType = uint8, expand_animations: bool = True) -> Value:
    return _decoded(
        contents, None if expand_animations else 3, channels, dtype, frames="all" if expand_animations else "first"
    )


@op("DecodeJpeg", "contents: string -> image: uint8", ranks=(0,))
@op("DecodeAndCropJpeg", "contents: string, crop_window: int32 -> image: uint8", ranks=(0, 1))
def decode_jpeg(
    contents: Value,
    window: Value | None = None,
    *,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    dct_method: str = "",
) -> Value:
    """A cut file is an error unless it is to be recovered, whatever `acceptable_fraction` says."""
    core.require(ratio in (1, 2, 4, 8), "ratio must be 1, 2, 4 or 8, but is {}", ratio)
    core.require(dct_method in ("", "INTEGER_FAST", "INTEGER_ACCURATE"), "There is no dct_method '{}'", dct_method)
    options = {"fast": dct_method != "INTEGER_ACCURATE", "fancy": fancy_upscaling, "recover": try_recover_truncated}
    if window is None:
        return _decoded(contents, 3, channels, uint8, ratio=ratio, **options)
    core.require(channels in (0, 1, 3, 4), "channels must be 0, 1, 3 or 4, but is {}", channels)
    window = core.conform(window, [4], "crop_window has the shape {}, but must be {}")
    types = [Type(uint8, (None, None, channels or None))]
    (image,) = core.host_call("DecodeAndCropJpeg", [contents, window], types, channels=channels, ratio=ratio, **options)
    size = core.dims(window)[2:]
    core.require((size[0] > 0) & (size[1] > 0), "The size of the crop window must be positive, but is {}", size)
    return core.reshape(image, [*size, image.shape[2]])


@op("ExtractJpegShape", "contents: string -> image_shape: output_type", ranks=(0,))
def extract_jpeg_shape(contents: Value, *, output_type: DType = int32) -> Value:
    return core.convert(core.host_call("ImageShape", [contents], [Type(int32, (3,))])[0], output_type)


@op("EncodePng", "image: T -> contents: string")
def encode_png(images: Value, *, compression: int = -1) -> list[Value]:
    core.require(images.rank >= 3, "An image must have at least 3 dimensions, but has the shape {}", images.shape)
    core.require(-1 <= compression <= 9, "compression must be in [-1, 9], but is {}", compression)
    return core.host_call("EncodePng", [images], [Type(string, images.shape[:-3])], compression=compression)


@op("EncodeJpegVariableQuality", "images: uint8, quality: int32 -> contents: string", ranks=(3, 0))
def encode_jpeg_with_quality(image: Value, quality: Value) -> list[Value]:
    return core.host_call("EncodeJpeg", [image, quality], [Type(string, ())])


@op("EncodeJpeg", "image: uint8 -> contents: string", ranks=(3,))
def encode_jpeg(
    image: Value,
    *,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
) -> list[Value]:
    core.require(format in ("", "grayscale", "rgb"), "format must be '', 'grayscale' or 'rgb', not '{}'", format)
    if format:
        core.agree(
            image.shape[2:], [3 if format == "rgb" else 1], "An image of {} channels does not have the format's {}"
        )
    per_inch = 2.54 if density_unit == "cm" else 1
    return core.host_call(
        "EncodeJpeg",
        [image, core.constant(quality, int32)],
        [Type(string, ())],
        progressive=progressive,
        optimize=optimize_size,
        subsample=chroma_downsampling,
        dpi=(round(x_density * per_inch), round(y_density * per_inch)),
        xmp=xmp_metadata,
    )
