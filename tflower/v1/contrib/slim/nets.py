"""`tf.contrib.slim.nets`: the well-known image networks, from tf-slim."""

from tflower.v1.alias.views import import_guest

_NAMES = [
    "alexnet", "inception", "inception_v1", "inception_v2", "inception_v3", "overfeat", "resnet_utils", "resnet_v1",
    "resnet_v2", "vgg",
]  # fmt: skip
globals().update({name: import_guest(f"tf_slim.nets.{name}") for name in _NAMES})
__all__ = list(_NAMES)
