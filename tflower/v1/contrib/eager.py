"""`tf.contrib.eager`, which only says that there is no eager mode."""

from tflower.v1.framework.devices import enable_eager_execution
from tflower.v1.framework.graphs import executing_eagerly

__all__ = ["enable_eager_execution", "executing_eagerly"]
