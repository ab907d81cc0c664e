"""Audio, image files and summaries."""

import io
import struct
import zlib

import numpy as np
from notation import array, case, f32, f64, fails, grid, i32, i64, op, shape, string, u8, u16, values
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


def _png(depth, colour_type, count, **chunks):
    """Of 16 by 6 random pixels."""
    rows = values((6, 2 * depth * count + 1), u8, 0, 256)
    rows[:, 0] = 0, 1, 2, 3, 4, 0  # Each row's filter.
    rows[0, 1:7] = 0  # A pixel for the transparent colour to match.
    header = struct.pack(">IIBBBBB", 16, 6, depth, colour_type, 0, 0, 0)
    chunks = {"IHDR": header, **chunks, "IDAT": zlib.compress(rows.tobytes()), "IEND": b""}
    named = [kind.encode() + data for kind, data in chunks.items()]
    return array(
        b"\x89PNG\r\n\x1a\n" + b"".join((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in named)
    )


def _every_way(contents):
    return case(*(op("DecodePng", contents, **attrs) for attrs in grid(channels=(0, 1, 3, 4), dtype=(u8, u16))))


def png_conversions():
    for depth in (1, 2, 4, 8, 16):
        for key in ({}, {"tRNS": bytes(2)}):
            yield _every_way(_png(depth, 0, 1, **key))
        for key in ({}, {"tRNS": b"\7"}, {"sRGB": b"\0"}) if depth < 16 else ():
            palette = {"PLTE": values(3 << depth, u8, 0, 256).tobytes()}
            yield _every_way(_png(depth, 3, 1, **(palette | key if "tRNS" in key else key | palette)))
    for depth in (8, 16):
        for chunks in ({}, {"tRNS": bytes(6)}, {"sRGB": b"\0"}, {"gAMA": (70000).to_bytes(4)}):
            yield _every_way(_png(depth, 2, 3, **chunks))
        yield _every_way(_png(depth, 4, 2))
        yield _every_way(_png(depth, 6, 4))
    for channels in (1, 2, 3, 4):
        yield op("DecodePng", op("EncodePng", values((3, 4, channels), u16, 0, 65536)), dtype=u16)


def other_formats():
    rgba = values((5, 7, 4), u8, 0, 256)
    for mode in ("L", "P", "RGB", "RGBA"):
        contents = _file(rgba, "BMP", mode)
        yield case(*(op("DecodeImage", contents, **attrs) for attrs in grid(channels=(0, 3, 4), dtype=(u8, u16, f32))))
    frames = [Image.fromarray(np.where(np.eye(19, 26, shift)[..., None], 0, SMOOTH)) for shift in (3, 9)]
    for options in ({}, {"disposal": 2, "transparency": 5}, {"interlace": False, "optimize": False, "transparency": 9}):
        yield op("DecodeGif", _file(SMOOTH, "GIF", save_all=True, append_images=frames, **options))
    for contents in (_file(SMOOTH, "WEBP"), _file(rgba, "WEBP", lossless=True)):
        yield case(op("DecodeImage", contents), op("DecodeImage", contents, expand_animations=False))
    yield op("DecodeImage", _file(SMOOTH, "WEBP", save_all=True, append_images=frames))


def jpeg_images():
    noisy = SMOOTH + values(SMOOTH.shape, u8, 0, 60)
    for mode, options in (("RGB", {"subsampling": 1}), ("RGB", {"progressive": True}), ("L", {}), ("CMYK", {})):
        contents = _file(noisy, "JPEG", mode, **options)
        channels = (0, 3) if mode == "CMYK" else (0, 1, 3)
        for attrs in grid(dct_method=("", "INTEGER_ACCURATE"), fancy_upscaling=(True, False)):
            sizes = grid(channels=channels, ratio=(1, 2, 8))
            yield case(*(op("DecodeJpeg", contents, **attrs, **size) for size in sizes))
        yield case(op("ExtractJpegShape", contents, output_type=i64), op("DecodeImage", contents, dtype=u16))
    contents = _file(np.tile(noisy, (3, 3, 1)), "JPEG")
    for window in ([2, 3, 10, 12], [17, 33, 40, 45]):
        yield op("DecodeAndCropJpeg", contents, window)
    yield fails(op("DecodeAndCropJpeg", contents, [50, 3, 10, 12]))
    whole = contents.item()
    yield op("DecodeJpeg", whole[:-2], try_recover_truncated=True)
    noise = values((200, 200, 3), u8, 0, 256)
    for options in ({"quality": 95}, {"restart_marker_rows": 1}, {"progressive": True, "quality": 95}):
        data = _file(noise, "JPEG", **options).item()
        cuts = (data[:-lost].rstrip(b"\xff") for lost in (100, 700, 3000))  # After that byte, TensorFlow may hang.
        yield case(*(op("DecodeJpeg", cut, try_recover_truncated=True) for cut in cuts))
    yield fails(op("DecodeJpeg", whole[:-600]))
    yield op("DecodeJpeg", whole[:-2] + b"stray bytes" * 3 + whole[-2:])
    yield fails(op("DecodeJpeg", contents, channels=4))
    for attrs in ({}, {"quality": 100, "chroma_downsampling": False, "progressive": True}):
        yield case(op("EncodeJpeg", noisy, **attrs), view=_pixels)
    yield case(op("EncodeJpegVariableQuality", noisy[:, :, :1], 90), view=_pixels)
    yield fails(op("EncodeJpeg", SMOOTH[:, :, :2]))


def jpeg_edges():
    for subsampling in (0, 1, 2):
        contents = _file(values((67, 139, 3), u8, 0, 256), "JPEG", subsampling=subsampling)
        for left in (0, 16, 33):
            widths = (1, 2, 3, 17, 32, 139 - left)
            yield case(*(op("DecodeAndCropJpeg", contents, [left // 16, left, 65, width]) for width in widths))
        for ratio in (2, 4, 8):
            windows = [[3, left, 5, width] for left in (8, 9) for width in (1, 2, 7, 8)]
            yield case(*(op("DecodeAndCropJpeg", contents, window, ratio=ratio) for window in windows))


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


def _events(*arrays):
    """Without their times, and the first, which names the writer."""
    events = [protos.Event.FromString(record) for record in arrays[-1][1:]]
    return [np.array(x) for event in events for x in (event.step, len(event.graph_def), *_fields(event.summary))]


def summary_writers():
    writer, step = op("SummaryWriter", shared_name="w"), array(7, i64)
    start = op("CreateSummaryFileWriter", writer, "logs", 10, 1000, ".v2")
    summary = protos.Summary(value=[{"tag": "raw", "simple_value": 2}])
    writes = [
        op("WriteScalarSummary", writer, step, "loss", 0.5),
        op("WriteHistogramSummary", writer, step + 1, "weights", values(9)),
        op(
            "WriteSummary",
            writer,
            step,
            values((2, 2)),
            "tensor",
            protos.SummaryMetadata(display_name="t").SerializeToString(),
        ),
        op("WriteImageSummary", writer, step, "image", values((1, 2, 2, 3)), array([9, 0, 0], u8)),
        op("WriteAudioSummary", writer, step, "audio", values((1, 8)) / 2, 8000.0),
        op("WriteRawProtoSummary", writer, step, [summary.SerializeToString()] * 2),
        op("WriteGraphSummary", writer, step, protos.GraphDef(node=[{"name": "a"}]).SerializeToString()),
        op("ImportEvent", writer, protos.Event(step=3, summary=summary).SerializeToString()),
        op("FlushSummaryWriter", writer),
        op("CloseSummaryWriter", writer),
    ]
    kind = {"output_types": (string,), "output_shapes": (shape(None),)}
    records = op("TFRecordDataset", op("MatchingFiles", "logs/events.out.tfevents.*.v2"), "", array(0, i64))
    batch = op("BatchDataset", records, array(99, i64), **kind)
    yield case(start, *writes, op("DatasetToSingleElement", batch, **kind), view=_events)
    yield fails(writes[0])
