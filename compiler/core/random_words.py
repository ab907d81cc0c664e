"""Philox 4x32 with ten rounds: TensorFlow's generator, bit for bit.

It is written with operators alone, so it serves NumPy's arrays, registers and IR values. All hold u64, so that one
multiplication gives both halves of a product.
"""

from collections.abc import Callable
from typing import Any

_ROUNDS = 10
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_LOW = 0xFFFFFFFF


def philox_word(select: Callable[..., Any], key: Any, low: Any, high: Any, index: Any) -> Any:
    """Of the four 32-bit words for a key and the halves of a counter, the one that the two low bits of `index` name."""
    a, b, c, d = low & _LOW, low >> 32, high & _LOW, high >> 32
    keys = [key & _LOW, key >> 32]
    for _ in range(_ROUNDS):
        first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a, b, c, d = (second >> 32) ^ b ^ keys[0], second & _LOW, (first >> 32) ^ d ^ keys[1], first & _LOW
        keys = [(key + step) & _LOW for key, step in zip(keys, _KEY_STEPS)]
    is_odd = (index & 1) > 0
    return select((index & 2) > 0, select(is_odd, d, c), select(is_odd, b, a))
