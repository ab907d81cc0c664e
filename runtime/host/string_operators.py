"""What the arithmetic and comparison ops do with strings. Both operands have one shape."""

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.host.table import Host, host_op


@host_op("StringAdd")
def string_add(host: Host, x: Array, y: Array) -> Array:
    return np.asarray(np.add(x, y), object)


@host_op("StringEqual")
def string_equal(host: Host, x: Array, y: Array) -> Array:
    return np.asarray(np.equal(x, y), bool)
