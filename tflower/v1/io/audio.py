"""`tf.audio`: WAV files."""

from tflower.v1.framework.wrapping import wrap

__all__ = ["decode_wav", "encode_wav"]

decode_wav = wrap("DecodeWav", "contents", desired_channels=-1, desired_samples=-1)
encode_wav = wrap("EncodeWav", "audio sample_rate")
