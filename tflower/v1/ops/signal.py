"""`tf.signal`: the transforms, and cutting sound into windowed frames."""

# ruff: noqa: F403, F405
from collections.abc import Callable
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import apply, known_ints
from tflower.v1.ops.arrays import concat, expand_dims, move_axis, rank, reshape, roll, shape, stack
from tflower.v1.ops.elementwise import cast, linspace, maximum, minimum, range_
from tflower.v1.ops.indexing import gather
from tflower.v1.ops.reductions import all_axes, cumsum, unsorted_segment_sum
from tflower.v1.ops.spectral import *
from tflower.v1.ops.spectral import dct, irfft, pad_ends, rfft

__all__ = [
    "dct", "fft", "fft2d", "fft3d", "fftshift", "frame", "hamming_window", "hann_window", "idct", "ifft", "ifft2d",
    "ifft3d", "ifftshift", "inverse_stft", "inverse_stft_window_fn", "irfft", "irfft2d", "irfft3d",
    "kaiser_bessel_derived_window", "kaiser_window", "linear_to_mel_weight_matrix", "mfccs_from_log_mel_spectrograms",
    "overlap_and_add", "rfft", "rfft2d", "rfft3d", "stft", "vorbis_window",
]  # fmt: skip

Window = Callable[..., Tensor]


def _shifted(default_name: str, direction: int) -> Callable[..., Tensor]:
    def shift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
        with name_scope(name, default_name, [x]) as scope:
            x = convert_to_tensor(x)
            axes = reshape(all_axes(x) if axes is None else axes, [-1]) % rank(x)
            result: Tensor = roll(x, direction * (gather(shape(x), axes) // 2), axes, name=scope)
            return result

    return shift


fftshift, ifftshift = _shifted("fftshift", 1), _shifted("ifftshift", -1)


def _raised_cosine(default_name: str, mean: float) -> Window:
    def window(
        window_length: Any, periodic: Any = True, dtype: Any = dtypes.float32, name: str | None = None
    ) -> Tensor:
        with name_scope(name, default_name, [window_length, periodic]):
            length = convert_to_tensor(window_length, dtypes.int32)
            period = length - 1 + cast(periodic, dtypes.int32) * (1 - length % 2)  # An odd window is always symmetric.
            angles = 2 * np.pi * cast(range_(length), dtype) / cast(maximum(period, 1), dtype)
            return apply("SelectV2", length > 1, mean - (1 - mean) * apply("Cos", angles), 1)

    return window


hann_window, hamming_window = _raised_cosine("hann_window", 0.5), _raised_cosine("hamming_window", 0.54)


def vorbis_window(window_length: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    with name_scope(name, "vorbis_window", [window_length]):
        sines = apply("Sin", np.pi * (cast(range_(window_length), dtype) + 0.5) / cast(window_length, dtype))
        return apply("Sin", np.pi / 2 * sines * sines)


def kaiser_window(window_length: Any, beta: Any = 12.0, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    with name_scope(name, "kaiser_window", [window_length]):
        middle, beta = (cast(window_length, dtype) - 1) / 2, cast(beta, dtype)
        offsets = apply("DivNoNan", cast(range_(window_length), dtype) - middle, middle)
        height = beta * apply("Sqrt", 1 - offsets * offsets)
        return apply("Exp", height - beta) * apply("BesselI0e", height) / apply("BesselI0e", beta)


def kaiser_bessel_derived_window(
    window_length: Any, beta: Any = 12.0, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    with name_scope(name, "kaiser_bessel_derived_window", [window_length]):
        sums = cumsum(kaiser_window(window_length // 2 + 1, beta, dtype))
        half = apply("Sqrt", sums[:-1] / sums[-1])
        return concat([half, half[::-1]], 0)


def _frame_positions(count: Any, length: Any, step: Any) -> Tensor:
    return expand_dims(range_(count) * step, 1) + range_(length)


def frame(
    signal: Any,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: Any = -1,
    name: str | None = None,
) -> Tensor:
    """The axis becomes two: the frames, and the samples of each."""
    with name_scope(name, "frame", [signal, frame_length, frame_step]):
        x = convert_to_tensor(signal, name="signal")
        sizes, axis = shape(x), convert_to_tensor(axis) % rank(x)
        if pad_end:
            count = -(-sizes[axis] // frame_step)
            x = pad_ends(x, concat([[frame_length + frame_step * (count - 1)], sizes[axis + 1 :]], 0), pad_value)
        else:
            count = maximum(1 + (sizes[axis] - frame_length) // frame_step, 0)
        return gather(x, _frame_positions(count, frame_length, frame_step), axis=axis)


def overlap_and_add(signal: Any, frame_step: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "overlap_and_add", [signal, frame_step]):
        x = convert_to_tensor(signal, name="signal")
        count, length = shape(x)[-2], shape(x)[-1]
        positions, total = _frame_positions(count, length, frame_step), length + frame_step * (count - 1)
        return move_axis(unsorted_segment_sum(move_axis(move_axis(x, -1, 0), -1, 0), positions, total), 0, -1)


def _fft_length(given: Any, frame_length: Any) -> Tensor:
    """By default the smallest power of two that holds a frame."""
    return stack([2 ** (known_ints(frame_length, "frame_length")[0] - 1).bit_length() if given is None else given])


def stft(
    signals: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Window | None = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "stft", [signals, frame_length, frame_step]):
        frames = frame(signals, frame_length, frame_step, pad_end)
        if window_fn is not None:
            frames *= window_fn(frame_length, dtype=frames.dtype)
        return rfft(frames, _fft_length(fft_length, frame_length))


def inverse_stft(
    stfts: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Window | None = hann_window,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "inverse_stft", [stfts]):
        frames = irfft(stfts, _fft_length(fft_length, frame_length))
        frames = pad_ends(frames, stack([frame_length]))[..., :frame_length]
        if window_fn is not None:
            frames *= window_fn(frame_length, dtype=frames.dtype)
        return overlap_and_add(frames, frame_step)


def inverse_stft_window_fn(frame_step: Any, forward_window_fn: Window = hann_window, name: str | None = None) -> Window:
    """The window with which `inverse_stft` undoes `stft`."""

    def window(frame_length: Any, dtype: Any) -> Tensor:
        with name_scope(name, "inverse_stft_window_fn", [frame_step]):
            forward, phases = forward_window_fn(frame_length, dtype=dtype), range_(frame_length) % frame_step
            return forward / gather(unsorted_segment_sum(forward * forward, phases, frame_step), phases)

    return window


def linear_to_mel_weight_matrix(
    num_mel_bins: Any = 20,
    num_spectrogram_bins: Any = 129,
    sample_rate: Any = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Triangular filters, evenly spaced on HTK's mel scale."""
    nyquist = sample_rate / 2 if isinstance(sample_rate, int | float) else np.inf
    if not 0 <= lower_edge_hertz < upper_edge_hertz <= nyquist:
        raise ValueError(f"The edges {lower_edge_hertz} and {upper_edge_hertz} must rise within half the sample rate")

    def mels(hertz: Any) -> Tensor:
        return 1127.0 * apply("Log1p", cast(hertz, dtype) / 700.0)

    with name_scope(name, "linear_to_mel_weight_matrix") as scope:
        bins = expand_dims(mels(linspace(cast(0, dtype), cast(sample_rate, dtype) / 2, num_spectrogram_bins)), 1)
        edges = linspace(mels(lower_edge_hertz), mels(upper_edge_hertz), num_mel_bins + 2)
        low, middle, high = edges[:-2], edges[1:-1], edges[2:]
        return apply("Maximum", minimum((bins - low) / (middle - low), (high - bins) / (high - middle)), 0, name=scope)


def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "mfccs_from_log_mel_spectrograms", [log_mel_spectrograms]):
        x = convert_to_tensor(log_mel_spectrograms)
        return dct(x) * apply("Rsqrt", 2.0 * cast(shape(x)[-1], x.dtype))
