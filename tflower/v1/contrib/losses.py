"""`tf.contrib.losses`, from tf-slim. These take the predictions first, unlike `tf.losses`."""

from tflower.v1.alias.views import import_guest, names_of_guest

_NAMES = names_of_guest("tf_slim.losses.loss_ops") | {"metric_learning": import_guest("tf_slim.losses.metric_learning")}
globals().update(_NAMES)
__all__ = list(_NAMES)
