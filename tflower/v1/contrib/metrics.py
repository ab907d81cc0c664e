"""`tf.contrib.metrics`, from tf-slim."""

from tflower.v1.alias.views import names_of_guest

_NAMES = names_of_guest("tf_slim.metrics")
globals().update(_NAMES)
__all__ = list(_NAMES)
