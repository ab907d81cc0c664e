"""Walker's alias method for the unigram sampler, which gives a class of any distribution from two random numbers."""

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.host.common.table import Host, host_op
from tflower.runtime.os import files


def alias_table(weights: Array) -> tuple[Array, Array]:
    """For each class, the chance that it is kept once drawn, and the class that is taken otherwise.

    Many tables would do. Pairing the classes in TensorFlow's order gives its samples.
    """
    count = len(weights)
    with np.errstate(all="ignore"):  # The op reports weights that are of no use.
        shares = ((weights * np.float32(count)).astype(np.float64) / weights.sum(dtype=np.float64)).tolist()
    light, heavy = ([i for i, share in enumerate(shares) if (share < 1) == is_light] for is_light in (True, False))
    chances, aliases = np.ones(count, np.float32), np.arange(count, dtype=np.int64)
    while light and heavy:
        taker, giver = light.pop(), heavy.pop()
        chances[taker], aliases[taker] = shares[taker], giver
        shares[giver] -= 1 - shares[taker]
        (light if shares[giver] < 1 else heavy).append(giver)
    return chances, aliases


@host_op("AliasTable")
def kept_alias_table(host: Host, weights: Array, *, name: str) -> tuple[Array, Array]:
    """The weights come from a file that is read once."""
    return host.resource(f"aliases:{name}", lambda: alias_table(weights))


@host_op("Unigrams")
def unigrams(host: Host, *, path: str) -> Array:
    """The number that ends each line of a vocabulary. The file is read once."""

    def weight(field: bytes) -> np.float32:
        try:
            return np.float32(float(field))
        except ValueError:
            raise InvalidArgumentError(f"{field!r} in {path} is not the weight of a word") from None

    def read() -> Array:
        lines = filter(None, files.read_bytes(path).splitlines())
        return np.array([weight(line.rpartition(b",")[2]) for line in lines], np.float64)

    return host.resource(f"unigrams:{path}", read)
