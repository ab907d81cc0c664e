"""`tf.manip`."""

from tflower.v1.ops.arrays import batch_to_space_nd, reshape, reverse, roll, space_to_batch_nd, tile
from tflower.v1.ops.indexing import gather_nd, scatter_nd

__all__ = ["batch_to_space_nd", "gather_nd", "reshape", "reverse", "roll", "scatter_nd", "space_to_batch_nd", "tile"]
