"""`tf.contrib.util`."""

from tflower.v1.framework.graph_defs import make_ndarray, make_tensor_proto
from tflower.v1.framework.graphs import get_static_value as constant_value

__all__ = ["constant_value", "make_ndarray", "make_tensor_proto"]
