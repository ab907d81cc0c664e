"""What can be asked of a tensor of any rank, with no code compiled for that rank."""

from contextlib import suppress

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.host.common.table import Host, host_op
from tflower.runtime.os.forking import renewed_lock

_UPDATING = renewed_lock()
"""Held during an update of a variable of unknown rank. Native code gives up its own lock whenever it calls the host."""


@host_op("BoxShape")
def box_shape(host: Host, x: Array) -> Array:
    return np.array(x.shape, np.int64)


@host_op("BoxElements")
def box_elements(host: Host, x: Array) -> Array:
    return x.reshape(-1)


@host_op("BoxReshape")
def box_reshape(host: Host, x: Array, shape: Array) -> Array:
    return x.reshape(shape)


@host_op("BeginUpdate")
def begin_update(host: Host) -> None:
    _UPDATING.acquire()


@host_op("EndUpdate")
def end_update(host: Host) -> None:
    _UPDATING.release()


def abandon_update() -> None:
    """For a run that has failed, perhaps halfway through an update."""
    with suppress(RuntimeError):  # This thread does not hold the lock.
        _UPDATING.release()
