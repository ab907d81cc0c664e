"""Audio, image files and summaries."""

import io

import numpy as np
from notation import array, case, f32, f64, fails, grid, i32, i64, op, u8, u16, values
from PIL import Image

from tflower.runtime import protos


def audio_features():
    for attrs in grid(window_size=(16, 25), stride=(7,), magnitude_squared=(False, True)):
        for samples in (100, 3):
            yield op("AudioSpectrogram", values((samples, 2)), **attrs)
    power = values((2, 3, 129), f32, 0, 9)
    yield op("Mfcc", power, 16000)
    yield op("Mfcc", power, 8000, lower_frequency_limit=100.0, filterbank_channel_count=10, dct_coefficient_count=10)
    yield fails(op("Mfcc", power, 16000, filterbank_channel_count=5))


def wav_files():
    contents = op("EncodeWav", values((9, 2), f32, -1.2, 1.2), 8000)
    for attrs in grid(desired_channels=(-1, 1, 3), desired_samples=(-1, 4, 12)):
        yield case(contents, op("DecodeWav", contents, **attrs))
    yield fails(op("DecodeWav", b"not a sound file at all, whatever its name says"))


def _file(pixels, format, mode=None, **options):
    image, file = Image.fromarray(pixels), io.BytesIO()
    (image.convert(mode) if mode else image).save(file, format, **options)
    return array(file.getvalue())


def _pixels(contents):
    return np.array(Image.open(io.BytesIO(contents if isinstance(contents, bytes) else contents.item())))


SMOOTH = (np.indices((19, 26)).transpose(1, 2, 0) @ [[5, 1, 3], [2, 7, 3]]).astype(np.uint8)


def lossless_images():
    rgba = values((5, 7, 4), u8, 0, 256)
    for mode in ("L", "LA", "RGB", "RGBA", "P"):
        for channels in (0, 3, 4):
            yield op("DecodePng", _file(rgba, "PNG", mode), channels=channels)
    yield op("DecodePng", _file(rgba, "PNG", "1"))
    yield case(op("DecodePng", _file(rgba, "PNG"), channels=1), atol=1)
    for dtype in (u8, u16):
        yield op("DecodePng", _file(values((3, 4), u16, 0, 65536), "PNG"), dtype=dtype)
        yield op("DecodePng", _file(rgba, "PNG"), dtype=dtype)
    yield op("DecodeBmp", _file(rgba, "BMP", "RGB"))
    yield op("DecodeImage", _file(rgba, "PNG"), dtype=f32)
    animation = _file(SMOOTH, "GIF", save_all=True, append_images=[Image.fromarray(SMOOTH[::-1])])
    yield case(
        op("DecodeGif", animation), op("DecodeImage", animation), op("DecodeImage", animation, expand_animations=False)
    )
    yield fails(op("DecodePng", animation))
    yield fails(op("DecodePng", _file(rgba, "PNG").item()[:60]))
    yield fails(op("DecodeImage", b"no image"))
    for channels in (1, 2, 3, 4):
        yield case(op("EncodePng", rgba[:, :, :channels]), view=_pixels)


def jpeg_images():
    """Pillow has only libjpeg's accurate transform, which is not TensorFlow's default."""
    accurate = {"dct_method": "INTEGER_ACCURATE"}
    for mode in ("RGB", "L"):
        contents = _file(SMOOTH, "JPEG", mode)
        for attrs in grid(channels=(0, 1, 3), ratio=(1, 2, 8)):
            yield op("DecodeJpeg", contents, **attrs, **accurate)
        yield op("ExtractJpegShape", contents, output_type=i64)
    yield op("DecodeAndCropJpeg", contents, [2, 3, 10, 12], **accurate)
    yield fails(op("DecodeAndCropJpeg", contents, [12, 3, 10, 12]))
    for attrs in ({}, {"quality": 100, "chroma_downsampling": False, "progressive": True}):
        yield case(op("EncodeJpeg", SMOOTH, **attrs), view=_pixels, atol=4)
    yield case(op("EncodeJpegVariableQuality", SMOOTH[:, :, :1], 90), view=_pixels, atol=4)
    yield fails(op("EncodeJpeg", SMOOTH[:, :, :2]))


def _fields(message):
    """Every number and string in a message, with a PNG as its pixels."""
    for field, value in message.ListFields():
        yield array(field.name)
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _fields(part)
        elif field.name == "encoded_image_string":
            yield _pixels(value)
        else:
            yield array(np.float64(value) if field.type == field.TYPE_DOUBLE else value)


def _summary(node):
    return case(node, view=lambda data: list(_fields(protos.Summary.FromString(data.item()))))


def summaries():
    scalars = op("ScalarSummary", ["a", "b"], values(2, f64))
    yield _summary(scalars)
    for x in (values((9, 5)), values(9, i32), values(0)):
        yield _summary(op("HistogramSummary", "h", x))
    spoilt = np.where(values((2, 3, 4, 3)) > 1.5, np.nan, values((2, 3, 4, 3)))
    for images, most in ((values((4, 3, 2, 1), f32, 0, 5), 3), (spoilt, 1), (values((1, 2, 2, 4), u8), 2)):
        yield _summary(op("ImageSummary", "i", images, max_images=most))
    yield _summary(op("AudioSummary", "s", values((2, 5, 2)), sample_rate=8000.0, max_outputs=1))
    yield _summary(op("AudioSummaryV2", "s", values((2, 5)), 8000.0))
    yield _summary(op("TensorSummaryV2", "t", ["some", "text"], b"\n\x06\n\x04text"))
    yield _summary(op("TensorSummaryV2", "t", values((2, 2)), b""))
    yield _summary(op("MergeSummary", scalars, op("ScalarSummary", "c", 3)))
    yield fails(op("MergeSummary", scalars, scalars))
    yield fails(op("ScalarSummary", "a", values(2)))
    yield fails(op("HistogramSummary", "h", [np.nan]))
    yield fails(op("ImageSummary", "i", values((1, 2, 2, 2))))
