"""Seeded damage to sample files. TFLOWER_FUZZ_COUNT sets how many variants each test tries."""

import os
import random
from collections.abc import Callable

from tflower.runtime.errors import InternalError, OpError

COUNT = int(os.environ.get("TFLOWER_FUZZ_COUNT", "150"))

_TROUBLEMAKERS = [
    b"\0",
    b"\x7f",
    b"\xff" * 9 + b"\x01",
    b"\xff" * 8 + b"\x7f",
    b"-1",
    b"9" * 20,
    b'"',
    b"\\",
    b"{",
    b"}",
]


def mutate(data: bytes, generator: random.Random) -> bytes:
    """`data` after one to three changes. Most keep its length, so that the damage gets past the outer framing."""
    result = bytearray(data)
    for _ in range(generator.choice([1, 1, 2, 3])):
        start = generator.randrange(len(result) + 1)
        stop = start + generator.randint(1, 16)
        trouble = generator.choice(_TROUBLEMAKERS)
        match generator.randrange(12):
            case 0:
                del result[start:]
            case 1:
                del result[start:stop]
            case 2:
                result[start:start] = result[start:stop]
            case 3:
                result[start:start] = trouble
            case 4 | 5:
                result[start : start + len(trouble)] = trouble
            case _ if start < len(result):
                result[start] ^= 1 << generator.randrange(8)
    return bytes(result)


def check_mutations(sample: bytes, parse: Callable[[bytes], object]) -> None:
    """`parse` must accept `sample`, and answer each damaged variant with a result or a typed error."""
    parse(sample)
    refused = 0
    for seed in range(COUNT):
        try:
            parse(mutate(sample, random.Random(seed)))
        except Exception as error:
            if not isinstance(error, OpError) or isinstance(error, InternalError):
                error.add_note(f"The mutation's seed is {seed}")
                raise
            refused += 1
    assert refused, "No variant was refused, so the damage does not reach the parser"
