"""`tf.contrib.slim`: the package tf-slim, where TensorFlow's makers moved it, running on tflower."""

from tflower.v1.alias.views import import_guest, names_of_guest
from tflower.v1.contrib import framework, layers
from tflower.v1.framework.namespaces import on_first_use

_NAMES = names_of_guest("tf_slim") | {
    name: getattr(part, name) for part in (framework, layers) for name in part.__all__
}
_NAMES["layers"] = import_guest("tf_slim.layers.layers")
_NAMES["summaries"] = import_guest("tf_slim.summaries")
globals().update(_NAMES)

__all__ = [*_NAMES, "nets"]
__getattr__ = on_first_use(__name__, {"nets": "contrib.slim.nets"})
