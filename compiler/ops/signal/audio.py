"""The front end of speech models: WAV files, spectrograms and mel-frequency cepstral coefficients."""

import math

import numpy as np

from tflower.compiler import core
from tflower.compiler.ir.nodes import Type, Value
from tflower.compiler.ops.common.extents import quotient
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.signal import fft
from tflower.runtime.dtypes import float32, float64, int32, string


@op("DecodeWav", "contents: string -> audio: float32, sample_rate: int32", ranks=(0,))
def decode_wav(contents: Value, *, desired_channels: int = -1, desired_samples: int = -1) -> list[Value]:
    shape = tuple(None if size < 0 else size for size in (desired_samples, desired_channels))
    types = [Type(float32, shape), Type(int32, ())]
    return core.host_call("DecodeWav", [contents], types, channels=desired_channels, samples=desired_samples)


@op("EncodeWav", "audio: float32, sample_rate: int32 -> contents: string", ranks=(2, 0))
def encode_wav(audio: Value, sample_rate: Value) -> list[Value]:
    return core.host_call("EncodeWav", [audio, sample_rate], [Type(string, ())])


@op("AudioSpectrogram", "input: float32 -> spectrogram: float32", ranks=(2,))
def spectrogram(audio: Value, *, window_size: int, stride: int, magnitude_squared: bool = False) -> Value:
    """[samples, channels] to [channels, frames, frequencies], under a periodic Hann window and in double precision."""
    core.require(window_size > 1 and stride > 0, "Invalid window_size {} or stride {}", window_size, stride)
    count = quotient(core.larger(audio.shape[0] + (stride - window_size), 0), stride)
    frames = core.window(core.transpose(core.convert(audio, float64), [1, 0]), 1, [count], [window_size], [stride], [1])
    frames *= core.constant(np.hanning(window_size + 1)[:-1])
    length = 1 << (window_size - 1).bit_length()
    padded = core.pad(frames, [0, 0, 0], [*frames.shape[:2], length])
    spectrum = fft.real_transform(padded)
    power = core.real(spectrum) * core.real(spectrum) + core.imag(spectrum) * core.imag(spectrum)
    return core.convert(power if magnitude_squared else core.sqrt(power), float32)


def _mel(hertz: Value) -> Value:
    return core.log1p(hertz / 700) * 1127


@op("Mfcc", "spectrogram: float32, sample_rate: int32 -> output: float32", ranks=(3, 0))
def mfcc(
    power: Value,
    sample_rate: Value,
    *,
    upper_frequency_limit: float = 4000.0,
    lower_frequency_limit: float = 20.0,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
) -> Value:
    bins, bands, kept = power.shape[2], filterbank_channel_count, dct_coefficient_count
    core.require(0 < kept <= bands, "Cannot take {} coefficients from {} filterbank channels", kept, bands)
    core.require(0 <= lower_frequency_limit < upper_frequency_limit, "The frequency limits are out of order")
    core.require((sample_rate > 0) & (bins > 1), "Invalid sample rate {} or number of bins {}", sample_rate, bins)
    low, high = (core.constant(limit, float64) for limit in (lower_frequency_limit, upper_frequency_limit))
    hertz_per_bin = core.convert(sample_rate, float64) * 0.5 / core.scalar(bins - 1, float64)
    first, last = core.floor(1.5 + low / hertz_per_bin), core.floor(high / hertz_per_bin)
    core.require(last < core.scalar(bins, float64), "upper_frequency_limit is above half of the sample rate")

    numbers = core.convert(core.iota([bins, 1]), float64)
    places = (_mel(numbers * hertz_per_bin) - _mel(low)) / (_mel(high) - _mel(low)) * (bands + 1)
    triangles = core.maximum(1 - core.abs_(places - core.constant(np.arange(1.0, bands + 1))), 0)
    filterbank = core.select((numbers >= first) & (numbers <= last), triangles, 0)
    energies = core.log(core.maximum(core.dot(core.sqrt(core.convert(power, float64)), filterbank), 1e-12))
    cosines = np.cos(np.outer(np.arange(bands) + 0.5, np.arange(kept)) * (math.pi / bands)) * math.sqrt(2 / bands)
    return core.convert(core.dot(energies, core.constant(cosines)), float32)
