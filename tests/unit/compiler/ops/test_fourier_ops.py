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


def test_one_version_takes_every_length():
    inputs = [noise(np.float32, 2, 8), np.array([8], np.int32)]
    transform = Executable(engines.lower_for(engines.op_module("RFFT", inputs), inputs, True), State(None))
    for size in (1, 2, 3, 4, 8, 32, 64, 100, 257, 1024, 2048):
        x = noise(np.float32, 2, size)
        assert_near(transform(x, np.array([size], np.int32))[0], np.fft.rfft(x.astype(float)))
