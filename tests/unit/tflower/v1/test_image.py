import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import tflower.v1 as tf

PHOTO = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)


def file_of(pixels, format, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


def test_geometry_with_sizes_that_arrive_at_run_time(sess):
    x, turns = tf.placeholder(tf.uint8, [None, None, 3]), tf.placeholder(tf.int32, [])
    framed = tf.image.resize_image_with_crop_or_pad(x, 2, 8)
    assert framed.shape.as_list() == [2, 8, 3]
    fetches = [framed, tf.image.rot90(x, turns), tf.image.flip_up_down(x)]
    expected = [np.pad(PHOTO[1:3], [(0, 0), (1, 2), (0, 0)]), np.rot90(PHOTO, 3), PHOTO[::-1]]
    for found, wanted in zip(sess.run(fetches, {x: PHOTO, turns: 3}), expected):
        assert_array_equal(found, wanted)


def test_a_crop_that_cannot_fit_fails_as_soon_as_that_is_known(sess):
    with pytest.raises(ValueError, match=r"value\.shape >= size"):
        tf.random_crop(PHOTO, [5, 1, 3])
    x = tf.placeholder(tf.uint8, [None, None, 3])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"value\.shape >= size"):
        sess.run(tf.random_crop(x, [5, 1, 3]), {x: PHOTO})


def test_each_image_of_a_batch_is_flipped_on_its_own(sess):
    flipped = sess.run(tf.image.random_flip_left_right(np.stack([PHOTO] * 64), seed=1))
    kept, mirrored = ((flipped == image).all((1, 2, 3)).sum() for image in (PHOTO, PHOTO[:, ::-1]))
    assert kept + mirrored == 64
    assert 16 < kept < 48


def test_values_keep_their_meaning_across_dtypes(sess):
    floats = tf.image.convert_image_dtype(PHOTO, tf.float32)
    fetches = [floats, tf.image.convert_image_dtype(floats, tf.uint8), tf.image.adjust_brightness(PHOTO, 2.0)]
    floats, back, bright, standard = sess.run([*fetches, tf.image.per_image_standardization(PHOTO)])
    assert_allclose(floats, PHOTO / 255, 1e-6)
    assert_array_equal(back, PHOTO)
    assert (bright == 255).all()
    assert_allclose(standard, (PHOTO - PHOTO.mean()) / PHOTO.std(), atol=1e-5)


def test_files_decode_by_their_contents(sess):
    contents = tf.placeholder(tf.string, [])
    decoded, flat = tf.image.decode_png(contents, channels=3), np.full((8, 8, 3), [200, 40, 90], np.uint8)
    for data in (sess.run(tf.image.encode_png(PHOTO)), file_of(PHOTO, "BMP"), file_of(PHOTO, "GIF")):
        assert_array_equal(sess.run(decoded, {contents: data}), PHOTO)
    assert_allclose(sess.run(decoded, {contents: sess.run(tf.image.encode_jpeg(flat))}), flat, atol=2)
    animation = file_of(PHOTO, "GIF", save_all=True, append_images=[Image.fromarray(PHOTO[::-1])])
    assert_array_equal(sess.run(tf.image.decode_image(contents), {contents: animation}), [PHOTO, PHOTO[::-1]])


def test_a_damaged_file_is_an_error_that_names_the_node(sess):
    contents = tf.placeholder(tf.string, [])
    decoded = tf.image.decode_jpeg(contents, name="reader")
    for data in (
        b"",
        b"not an image",
        file_of(PHOTO, "PNG")[:60],
        file_of(PHOTO, "JPEG")[:-40],
        file_of(PHOTO, "TIFF"),
    ):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)image.*reader"):
            sess.run(decoded, {contents: data})


def test_wav_files_round_trip(sess):
    samples = np.float32([[0], [0.5], [-1]])
    audio, rate = sess.run(tf.audio.decode_wav(tf.audio.encode_wav(samples, 8000), 2, 4))
    assert (audio.tolist(), rate) == ([[0, 0], [0.5, 0.5], [-1, -1], [0, 0]], 8000)
    with pytest.raises(tf.errors.InvalidArgumentError, match="WAV"):
        sess.run(tf.audio.decode_wav(b"RIFF"))
