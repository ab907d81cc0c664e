"""The expected pixels are TensorFlow's."""

import io
import struct
import sys
import zlib

import numpy as np
import pytest
from mutations import check_mutations
from PIL import Image

from tflower.runtime import dtypes, errors
from tflower.runtime.formats.images import png
from tflower.runtime.host import find_host_op
from tflower.runtime.host.common.table import Host

NOISE = np.random.RandomState(0).randint(0, 256, (16, 16, 3), np.uint8)
GIF_HEAD = b"GIF89a\1\0\1\0\x80\0\0\xff\x80\x40\0\0\0"
GIF_FRAME, GIF_TRANSPARENT = b",\0\0\0\0\1\0\1\0\0\2\2\x44\1\0", b"!\xf9\4\x09\0\0\0\0"


def decode(data, channels=0, dtype=dtypes.uint8, **options):
    return find_host_op("DecodeImage")(
        Host(), np.array(data, object), rank=0, channels=channels, dtype=dtype, **options
    )


def saved(format, pixels=NOISE, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def one_pixel(depth, colour_type, pixel, **chunks):
    header = struct.pack(">IIBBBBB", 1, 1, depth, colour_type, 0, 0, 0)
    chunks = {"IHDR": header, **chunks, "IDAT": zlib.compress(b"\0" + pixel), "IEND": b""}
    named = [kind.encode() + data for kind, data in chunks.items()]
    return png.SIGNATURE + b"".join((len(x) - 4).to_bytes(4) + x + zlib.crc32(x).to_bytes(4) for x in named)


def test_a_jpeg_takes_the_fast_transform_unless_told_otherwise():
    data = saved("JPEG")
    accurate = np.array(Image.open(io.BytesIO(data)))
    assert np.array_equal(decode(data, fast=False), accurate)
    assert 0 < np.abs(decode(data).astype(int) - accurate).max() < 8
    assert decode(data, ratio=4).shape == (4, 4, 3)


def test_a_cut_jpeg_is_an_error_unless_it_is_to_be_recovered():
    with pytest.raises(errors.InvalidArgumentError, match="cut short"):
        decode(saved("JPEG")[:-20])
    assert decode(saved("JPEG")[:-20], recover=True).shape == NOISE.shape


@pytest.mark.parametrize(("progressive", "lost", "checksum"), [(False, 300, 4015696500), (True, 100, 3189369945)])
def test_a_recovered_jpeg_has_tensorflows_noise_after_the_cut(progressive, lost, checksum):
    data = saved("JPEG", np.tile(NOISE, (3, 3, 1)), progressive=progressive)[:-lost]
    assert zlib.crc32(decode(data, recover=True).tobytes()) == checksum
    check_mutations(saved("JPEG", NOISE[:3, :3], progressive=progressive)[:-4], lambda x: decode(x, recover=True))


@pytest.mark.parametrize(
    ("data", "channels", "expected"),
    [
        (one_pixel(8, 2, b"\1\2\3", tRNS=b"\0\1\0\2\0\3"), 0, [1, 2, 3]),
        (one_pixel(8, 2, b"\1\2\3", tRNS=b"\0\1\0\2\0\3"), 4, [1, 2, 3, 0]),
        (one_pixel(8, 2, b"\1\2\3"), 1, [1]),
        (one_pixel(8, 2, b"\0\0\xff", sRGB=b"\0"), 1, [95]),
        (one_pixel(2, 3, b"\x40", PLTE=b"\1\2\3\4\5\6", tRNS=b"\0\7"), 0, [4, 5, 6, 7]),
        (one_pixel(8, 0, b"\7", zTXt=b"a\0\0" + zlib.compress(bytes(2_000_000))), 3, [7, 7, 7]),
        (b"BM" + struct.pack("<IIIIiiHH24x", 58, 0, 54, 40, 1, 1, 1, 32) + b"\1\2\3\4", 0, [3, 2, 1, 4]),
    ],
    ids=["no alpha", "alpha", "grey", "grey light", "palette", "long text", "bmp"],
)
def test_channels(data, channels, expected):
    assert decode(data, channels).tolist() == [[expected]]


def test_a_transparent_pixel_of_a_gif_shows_the_frame_before_or_black():
    data = GIF_HEAD + GIF_TRANSPARENT + GIF_FRAME + GIF_FRAME + GIF_TRANSPARENT + GIF_FRAME + b";"
    assert decode(data).reshape(3, 3).tolist() == [[0, 0, 0], [255, 128, 64], [255, 128, 64]]


def test_only_a_png_fills_sixteen_bits():
    assert np.array_equal(decode(saved("PNG"), dtype=dtypes.uint16), NOISE * np.uint16(257))
    assert np.array_equal(decode(saved("BMP"), dtype=dtypes.uint16), NOISE * np.uint16(256))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", [dtypes.uint8, dtypes.uint16])
def test_a_png_comes_back(channels, dtype):
    pixels = np.random.RandomState(0).randint(0, dtype.max, (3, 5, channels), dtype.numpy)
    assert np.array_equal(decode(png.encode(pixels), dtype=dtype), pixels)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "BMP", "WEBP"])
def test_mutated_files(format):
    check_mutations(saved(format, NOISE[:3, :3]), decode)


def test_a_missing_package_stops_only_the_ops_that_need_it(monkeypatch):
    data = saved("JPEG")
    monkeypatch.setitem(sys.modules, "simplejpeg", None)
    with pytest.raises(errors.UnimplementedError, match="pip install 'simplejpeg'"):
        decode(data)
    assert np.array_equal(decode(saved("PNG")), NOISE)
