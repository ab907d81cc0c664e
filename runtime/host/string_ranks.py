"""Strings as numbers, so that native code can sort and match them."""

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.host.table import Host, host_op


@host_op("StringRanks")
def string_ranks(host: Host, strings: Array) -> Array:
    """For each string, how many different ones come before it in byte order."""
    ranks = {text: rank for rank, text in enumerate(sorted(set(strings.flat)))}
    return np.array([ranks[text] for text in strings.flat], np.int64).reshape(strings.shape)
