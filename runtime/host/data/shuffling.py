"""Random choices on the host. With the same seeds they are TensorFlow's, so elements come in the same order."""

import itertools
import secrets
from collections.abc import Iterator

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.host.data.streams import Element, Stream

_LOW = 0xFFFFFFFF
_ROUNDS = 10
_BLOCKS = 64  # Made at a time.


def random_words(seed: int, seed2: int) -> Iterator[int]:
    """The 32-bit words of Philox 4x32. Two zeros stand for no seed."""
    if not (seed or seed2):
        seed, seed2 = secrets.randbits(64), secrets.randbits(64)
    for start in itertools.count(0, _BLOCKS):
        counter: Array = np.arange(start, start + _BLOCKS, dtype=np.uint64)
        a, b = counter & _LOW, counter >> 32
        c, d = (np.full_like(counter, half & _LOW) for half in (seed2, seed2 >> 32))
        keys = seed & _LOW, seed >> 32 & _LOW
        for _ in range(_ROUNDS):
            first, second = a * 0xD2511F53, c * 0xCD9E8D57
            a, b, c, d = (second >> 32) ^ b ^ keys[0], second & _LOW, (first >> 32) ^ d ^ keys[1], first & _LOW
            keys = (keys[0] + 0x9E3779B9) & _LOW, (keys[1] + 0xBB67AE85) & _LOW
        yield from np.stack([a, b, c, d], 1).ravel().tolist()


def shuffled(stream: Stream, size: int, words: Iterator[int]) -> Stream:
    """Each element is drawn from a ring of the next `size`, where the oldest then takes its place."""
    ring: list[Element] = []
    start = end = 0

    def draw() -> Element:
        place = (start + next(words) % (end - start)) % size
        element, ring[place] = ring[place], ring[start % size]
        ring[start % size] = ()
        return element

    for item in stream:
        if isinstance(item, BaseException):
            yield item
            continue
        ring[end % size : end % size + 1] = [item]
        end += 1
        if end - start == size:
            yield draw()
            start += 1
    while start < end:
        yield draw()
        start += 1
