"""Each method of the FFT, against NumPy. A transform's error is a few roundings of its largest result."""

import engines
import numpy as np
import pytest

from tflower.driver.executable import Executable, State


def noise(dtype, *shape):
    parts = np.random.default_rng(shape).normal(size=(2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def assert_near(got, expected):
    assert got.shape == expected.shape
    assert np.abs(got - expected).max() <= 6 * np.finfo(got.dtype).eps * np.abs(expected).max()


def run(name, x, *lengths):
    inputs = [x, *([np.array(lengths, np.int32)] if lengths else [])]
    return engines.run_native(engines.op_module(name, inputs, constants=[1]), x)[0]


@pytest.mark.parametrize(
    "size", [37, 8 * 7 * 3, 13 * 11, 263], ids=["matrix", "butterflies", "products", "convolution"]
)
def test_fixed_lengths(size):
    x = noise(np.complex64, 3, size)
    assert_near(run("FFT", x), np.fft.fft(x.astype(complex)))


def test_an_axis_before_the_last_is_transformed_where_it_lies():
    x = noise(np.complex64, 2, 22, 13)
    assert_near(run("IFFT2D", x), np.fft.ifft2(x.astype(complex)))


def test_real_signals_are_halved_both_ways():
    x, spectrum = noise(np.float32, 3, 200), noise(np.complex64, 3, 101)
    assert_near(run("RFFT", x, 200), np.fft.rfft(x.astype(float)))
    assert_near(run("IRFFT", spectrum, 200), np.fft.irfft(spectrum.astype(complex)))


def test_a_nan_stays_in_its_own_row():
    x = noise(np.float32, 2, 526)
    x[0, 5] = np.nan
    assert_near(run("RFFT", x, 526)[1], np.fft.rfft(x[1].astype(float)))


def for_any_shape(name, *inputs):
    return Executable(engines.lower_for(engines.op_module(name, inputs), inputs, True), State(None))


LENGTHS = (*range(1, 140), 256, 257, 1024, 1030, 2048, 8192, 100_003)


def test_one_version_takes_every_real_length():
    transform = for_any_shape("RFFT", noise(np.float32, 2, 8), np.int32([8]))
    for size in LENGTHS:
        x = noise(np.float32, size % 5 + 1, size)
        assert_near(transform(x, np.int32([size]))[0], np.fft.rfft(x.astype(float)))
    assert transform(noise(np.float32, 2, 0), np.int32([0]))[0].shape == (2, 0)
    assert transform(noise(np.float32, 0, 6), np.int32([6]))[0].shape == (0, 4)


@pytest.mark.parametrize(
    ("name", "dtype", "reference"), [("FFT", np.complex64, np.fft.fft), ("IFFT", np.complex128, np.fft.ifft)]
)
def test_one_version_takes_every_complex_length(name, dtype, reference):
    transform = for_any_shape(name, noise(dtype, 2, 8))
    for size in LENGTHS:
        x = noise(dtype, size % 3 + 1, size)
        assert_near(transform(x)[0], reference(x.astype(np.clongdouble)))
    assert transform(noise(dtype, 2, 0))[0].shape == (2, 0)
    x = noise(dtype, 2, 100)
    x[0, 5] = np.nan
    assert_near(transform(x)[0][1], reference(x[1].astype(np.clongdouble)))
