"""A stable radix sort of positions."""

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import I64, PTR, U64, VOID, Reg, Variable
from tflower.compiler.codegen.support.routine import helper

_DIGIT_BITS = 8
_BUCKETS = 1 << _DIGIT_BITS
_SHORT = 32
"""Up to this many keys, comparing every pair is quicker than going through the buckets."""


@helper(VOID, PTR, PTR, PTR, I64)
def argsort(keys: Reg, result: Reg, spare: Reg, count: Reg) -> None:
    """Fill `result` with the positions that put i64 `keys` in order. `spare` is as large."""
    llvm.branch(count <= _SHORT, lambda: _by_rank(keys, result, count), lambda: _by_digits(keys, result, spare, count))


def _get(array: Reg, place: Reg) -> Reg:
    return array.at(place, I64).load(I64)


def _by_rank(keys: Reg, result: Reg, count: Reg) -> None:
    """A key's place is the number of those that go before it. No branch depends on the data."""
    with llvm.loop(0, count) as position:
        key, rank = _get(keys, position), Variable(0)
        with llvm.loop(0, position) as earlier:
            rank.set(rank.get() + (_get(keys, earlier) <= key).to(I64))
        with llvm.loop(position + 1, count) as later:
            rank.set(rank.get() + (_get(keys, later) < key).to(I64))
        result.at(rank.get(), I64).store(position)


def _by_digits(keys: Reg, result: Reg, spare: Reg, count: Reg) -> None:
    """Sort by each digit of the distance from the least key, lowest first, skipping those that are 0 throughout.

    What moves is a word with a position above as many digits as fit, so that a pass reads memory in order.
    """
    room = llvm.select(count < 1 << 31, 32, _DIGIT_BITS)
    least, used = Variable(_get(keys, llvm.const(0))), Variable(llvm.const(0, U64))
    with llvm.loop(0, count) as position:
        least.set(llvm.minimum(least.get(), _get(keys, position)))

    def distance(position: Reg) -> Reg:
        return _get(keys, position).view(U64) - least.get().view(U64)

    def word(position: Reg, digits: Reg) -> Reg:
        return (position << room) | (digits.view(I64) & ((llvm.const(1) << room) - 1))

    with llvm.loop(0, count) as position:
        used.set(used.get() | distance(position))
        result.at(position, I64).store(word(position, distance(position)))
    source, destination = Variable(result), Variable(spare)
    with llvm.loop(0, 64, _DIGIT_BITS) as bit:
        words, rest, shift = source.get(), used.get() >> bit.view(U64), bit & (room - 1)
        needs_more_digits = shift.eq(0) & bit.ne(0) & rest.ne(0)
        with llvm.when(needs_more_digits), llvm.loop(0, count) as place:
            position = _get(words, place) >> room
            words.at(place, I64).store(word(position, distance(position) >> bit.view(U64)))
        with llvm.when((rest & (_BUCKETS - 1)).ne(0)):
            _distribute(words, destination.get(), count, shift)
            source.set(destination.get())
            destination.set(words)
    with llvm.loop(0, count) as place:
        result.at(place, I64).store(_get(source.get(), place) >> room)


def _distribute(source: Reg, destination: Reg, count: Reg, shift: Reg) -> None:
    """Copy words in the order of one digit, keeping the order of equals."""
    buckets, total = llvm.stack(_BUCKETS * I64.size), Variable(0)

    def advance(word: Reg) -> Reg:
        bucket = buckets.at((word >> shift) & (_BUCKETS - 1), I64)
        before = bucket.load(I64)
        bucket.store(before + 1)
        return before

    llvm.clear_bytes(buckets, _BUCKETS * I64.size)
    with llvm.loop(0, count) as place:
        advance(_get(source, place))
    with llvm.loop(0, _BUCKETS) as digit:
        size = _get(buckets, digit)
        buckets.at(digit, I64).store(total.get())
        total.set(total.get() + size)
    with llvm.loop(0, count) as place:
        word = _get(source, place)
        destination.at(advance(word), I64).store(word)
