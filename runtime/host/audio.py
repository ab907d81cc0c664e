"""WAV files of 16-bit samples."""

import io
import wave

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.host.common.table import Host, host_op

_FULL_SCALE = 1 << 15


@host_op("DecodeWav")
def decode_wav(host: Host, contents: Array, *, channels: int, samples: int) -> tuple[Array, Array]:
    """A count of -1 takes the file's own. Further channels repeat the last, and further samples are silent."""
    data = contents.item()
    try:  # A recorder that streams cannot know the size that the first header asks for.
        with wave.open(io.BytesIO(data[:4] + b"\xff" * 4 + data[8:])) as file:
            header, data = file.getparams(), file.readframes(file.getnframes())
    except (wave.Error, EOFError, RuntimeError) as error:
        raise InvalidArgumentError(f"Not a WAV file that can be read: {str(error) or 'it is cut short'}") from None
    if header.sampwidth != 2:
        raise InvalidArgumentError(f"Can only read 16-bit WAV files, but this one has {8 * header.sampwidth} bits")
    if len(data) != 2 * header.nframes * header.nchannels:
        raise InvalidArgumentError("The WAV file is cut short")
    audio = np.frombuffer(data, "<i2").reshape(header.nframes, header.nchannels).astype(np.float32) / _FULL_SCALE
    if channels >= 0:
        audio = audio.take(np.arange(channels), 1, mode="clip")
    if samples >= 0:
        audio = np.pad(audio[:samples], [(0, max(samples - len(audio), 0)), (0, 0)])
    return audio, np.array(header.framerate).astype(np.int32)


def wav(audio: Array, sample_rate: int) -> bytes:
    """`audio` is [samples, channels], in [-1, 1]."""
    if not (0 < audio.shape[1] < _FULL_SCALE and 0 < sample_rate * audio.shape[1] < 1 << 31):
        raise InvalidArgumentError(f"A WAV file cannot have {audio.shape[1]} channels at the rate {sample_rate}")
    scaled = np.nan_to_num(audio.astype(np.float64)) * _FULL_SCALE
    levels = np.clip(np.trunc(scaled + np.copysign(0.5, scaled)), -_FULL_SCALE, _FULL_SCALE - 1)
    contents = io.BytesIO()
    with wave.open(contents, "wb") as file:
        file.setparams((audio.shape[1], 2, sample_rate, len(audio), "NONE", ""))
        file.writeframes(levels.astype(np.int16).tobytes())
    return contents.getvalue()


@host_op("EncodeWav")
def encode_wav(host: Host, audio: Array, sample_rate: Array) -> Array:
    return np.array(wav(audio, int(sample_rate)), object)
