"""What can be asked of a tensor of any rank, with no code compiled for that rank."""

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.host.common.table import Host, host_op


@host_op("BoxShape")
def box_shape(host: Host, x: Array) -> Array:
    return np.array(x.shape, np.int64)


@host_op("BoxElements")
def box_elements(host: Host, x: Array) -> Array:
    return x.reshape(-1)


@host_op("BoxReshape")
def box_reshape(host: Host, x: Array, shape: Array) -> Array:
    return x.reshape(shape)
