"""`tf.contrib.signal`, which became `tf.signal`."""

from tflower.v1.ops import signal

__all__ = list(signal.__all__)
globals().update({name: getattr(signal, name) for name in __all__})
