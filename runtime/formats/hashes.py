"""TensorFlow's hashes of bytes: FarmHash's Fingerprint64, MurmurHash64A and SipHash-2-4.

Each is written once, over any kind of unsigned 64-bit word that wraps. With the compiler's values that builds native
code; with NumPy's scalars it computes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol, TypeAlias

Word: TypeAlias = Any

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_MURMUR, _MURMUR_SEED = 0xC6A4A7935BD1E995, 0xDECAFCAFFE
_SIP_START = b"somepseudorandomlygeneratedbytes"


class Message(Protocol):
    """The bytes to hash, and the means to branch and loop on words."""

    size: Word

    def word(self, start: Word, width: int = 8) -> Word:
        """Little-endian, with zeros for the bytes past the end."""

    def number(self, value: int) -> Word: ...

    def branch(self, condition: Any, if_true: Callable[[], Word], if_false: Callable[[], Word]) -> Word: ...

    def loop(self, count: Word, step: Callable[..., Sequence[Word]], state: Sequence[Word]) -> Sequence[Word]:
        """`step(i, *state)` gives the next state."""


def _rotate(x: Word, right: int) -> Word:
    return (x >> right) | (x << (64 - right))


def _mix(x: Word) -> Word:
    return x ^ (x >> 47)


def _pair(u: Word, v: Word, factor: Word) -> Word:
    return _mix((v ^ _mix((u ^ v) * factor)) * factor) * factor


def _up_to_3(message: Message) -> Word:
    size = message.size
    first, middle, last = (message.word(start, 1) for start in (0, size >> 1, size - 1))
    return _mix((first + (middle << 8)) * _K2 ^ (size + (last << 2)) * _K0) * _K2


def _up_to_7(message: Message) -> Word:
    size = message.size
    return _pair(size + (message.word(0, 4) << 3), message.word(size - 4, 4), size * 2 + _K2)


def _up_to_16(message: Message) -> Word:
    a, b, factor = message.word(0) + _K2, message.word(message.size - 8), message.size * 2 + _K2
    return _pair(_rotate(b, 37) * factor + a, (_rotate(a, 25) + b) * factor, factor)


def _up_to_64(message: Message) -> Word:
    size, word, factor = message.size, message.word, message.size * 2 + _K2

    def stir(a: Word, b: Word, c: Word, d: Word, salt: Word) -> tuple[Word, Word]:
        y = _rotate(a + b, 43) + _rotate(c, 30) + d
        return y, _pair(y, a + _rotate(b + salt, 18) + c, factor)

    a = word(0) * message.branch(size <= 32, lambda: message.number(_K1), lambda: message.number(_K2))
    y, z = stir(a, word(8), word(size - 8) * factor, word(size - 16) * _K2, _K2)

    def second_half() -> Word:
        return stir(word(16) * factor, word(24), (y + word(size - 32)) * factor, (z + word(size - 24)) * factor, a)[1]

    return message.branch(size <= 32, lambda: z, second_half)


def _weak(words: Sequence[Word], a: Word, b: Word) -> tuple[Word, Word]:
    a = a + words[0]
    total = a + words[1] + words[2]
    return total + words[3], _rotate(b + a + words[3], 21) + _rotate(total, 44) + a


def _block(message: Message, start: Word, factor: Word, weight: int, state: Sequence[Word]) -> list[Word]:
    (x, y, z, v0, v1, w0, w1), words = state, [message.word(start + offset) for offset in range(0, 64, 8)]
    x = _rotate(x + y + v0 + words[1], 37) * factor ^ w1 * weight
    y = _rotate(y + v1 + words[6], 42) * factor + v0 * weight + words[5]
    z = _rotate(z + w0, 33) * factor
    return [z, y, x, *_weak(words[:4], v1 * factor, x + w0), *_weak(words[4:], z + w1, y + words[2])]


def _long(message: Message) -> Word:
    size, seed, zero = message.size, message.number(81), message.number(0)
    y = seed * _K1 + 113
    start = [seed * _K2 + message.word(0), y, _mix(y * _K2 + 113) * _K2, zero, zero, zero, zero]
    x, y, z, v0, v1, w0, w1 = message.loop((size - 1) >> 6, lambda i, *s: _block(message, i << 6, _K1, 1, s), start)
    factor, w0 = ((z & 0xFF) << 1) + _K1, w0 + ((size - 1) & 63)
    x, y, z, v0, v1, w0, w1 = _block(message, size - 64, factor, 9, [x, y, z, v0 + w0, v1, v0 + w0 * 2, w1])
    return _pair(_pair(v0, w0, factor) + _mix(y) * _K0 + z, _pair(v1, w1, factor) + x, factor)


def fingerprint(message: Message) -> Word:
    rest: Callable[[], Word] = partial(_long, message)
    cases = (64, _up_to_64), (16, _up_to_16), (7, _up_to_7), (3, _up_to_3), (0, lambda _: message.number(_K2))
    for longest, function in cases:
        rest = partial(message.branch, message.size <= longest, partial(function, message), rest)
    return rest()


def _absorb(state: Word, word: Word) -> Word:
    return (state ^ _mix(word * _MURMUR) * _MURMUR) * _MURMUR


def murmur(message: Message) -> Word:
    size, word = message.size, message.word
    (state,) = message.loop(size >> 3, lambda i, h: [_absorb(h, word(i << 3))], [size * _MURMUR ^ _MURMUR_SEED])
    ended = message.branch((size & 7) > 0, lambda: (state ^ word(size >> 3 << 3)) * _MURMUR, lambda: state)
    return _mix(_mix(ended) * _MURMUR)


def combined(first: Word, second: Word) -> Word:
    """The fingerprint of two fingerprints."""
    return _mix(_mix(_absorb(first ^ _MURMUR, second)) * _MURMUR)


def bucket_step(first: Word, second: Word) -> Word:
    """How a dense table joins the hashes of a key's elements."""
    return first ^ (second + 0x9E3779B97F4A7800 + (first << 10) + (first >> 4))


def _sip_round(a: Word, b: Word, c: Word, d: Word) -> list[Word]:
    a, c = a + b, c + d
    b, d = _rotate(b, 51) ^ a, _rotate(d, 48) ^ c
    a, c = _rotate(a, 32) + d, c + b
    return [a, _rotate(b, 47) ^ c, _rotate(c, 32), _rotate(d, 43) ^ a]


def siphash(key: Sequence[Word], message: Message) -> Word:
    size = message.size

    def step(i: Word, a: Word, b: Word, c: Word, d: Word) -> list[Word]:
        word = message.word(i << 3) | message.branch(i < size >> 3, lambda: message.number(0), lambda: size << 56)
        a, b, c, d = _sip_round(*_sip_round(a, b, c, d ^ word))
        return [a ^ word, b, c, d]

    start = [key[i % 2] ^ int.from_bytes(_SIP_START[8 * i :][:8], "big") for i in range(4)]
    a, b, c, d = message.loop((size >> 3) + 1, step, start)
    a, b, c, d = message.loop(message.number(4), lambda _, *state: _sip_round(*state), [a, b, c ^ 0xFF, d])
    return a ^ b ^ c ^ d
