"""The core dialect: each primitive with its traits and its meaning in NumPy.

The result's type is part of an op, so a primitive needs no shape operands: `reshape %x : f32[%n, 4]`.
No primitive but `check`, `unbox`, `callback` and those on lists can fail. Lowerings check first.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from tflower.compiler.core.random_words import philox_word
from tflower.compiler.ir.nodes import Kind, Op, Trait
from tflower.runtime import errors
from tflower.runtime.dtypes import Array, DType


class Site(NamedTuple):
    """An op's result type and indices, with the run-time sizes filled in."""

    dtype: DType
    shape: tuple[int, ...]
    indices: tuple[int, ...]

    @staticmethod
    def of(op: Op) -> "Site":
        """Of an op whose sizes are all numbers."""
        return Site(op.result.dtype, cast(tuple[int, ...], op.result.shape), cast(tuple[int, ...], op.indices))


@dataclass(frozen=True, eq=False, repr=False)
class Primitive(Kind):
    """`evaluate(site, *operands, **attrs)` is the definition; the interpreter itself runs those that have none.

    `kinds` are the dtype kinds that it computes on. `cost` is a rough count of instructions for each element.
    """

    evaluate: Callable[..., Any] | None = None
    kinds: str = "biufcOV"
    arity: int | None = None
    cost: int = 1


PRIMITIVES: dict[str, Primitive] = {}


def _define(name: str, traits: Trait, evaluate: Callable[..., Any] | None = None, **facts: Any) -> Primitive:
    PRIMITIVES[name] = Primitive(name, traits, evaluate, **facts)
    return PRIMITIVES[name]


def _primitive(traits: Trait = Trait.NONE, **facts: Any) -> Callable[[Callable[..., Any]], Primitive]:
    return lambda evaluate: _define(evaluate.__name__.lower(), traits, evaluate, **facts)


def flush(x: Array) -> Array:
    """Native code runs with denormals flushed to zero."""
    if x.dtype.type not in (np.float32, np.float64):
        return x
    tiny = np.abs(x) < np.finfo(x.dtype).tiny
    return np.where(tiny, np.copysign(0, x), x).astype(x.dtype) if tiny.any() else x


def _arithmetic(name: str, arity: int, kinds: str, function: Callable[..., Any], cost: int = 1) -> Primitive:
    """16-bit floats are computed in 32 bits and rounded after each op."""

    def evaluate(site: Site, *operands: Array) -> Array:
        if operands[0].dtype.itemsize == 2 and operands[0].dtype.kind not in "iu":
            operands = tuple(x.astype(np.float32) for x in operands)
        return flush(np.asarray(function(*map(flush, operands)), operands[0].dtype if site.dtype.kind == "f" else None))

    return _define(name, Trait.ELEMENTWISE, evaluate, arity=arity, kinds=kinds, cost=cost)


def _exact(name: str, arity: int, kinds: str, function: Callable[..., Any], cost: int = 1) -> Primitive:
    return _define(name, Trait.ELEMENTWISE, lambda _, *xs: function(*xs), arity=arity, kinds=kinds, cost=cost)


def _remainder(x: Array, y: Array) -> Any:
    """Takes the sign of `x`. An integer divisor of 0 counts as 1."""
    return np.fmod(x, y if x.dtype.kind == "f" else np.where((y == 0) | (y.astype(np.int64) + (y > 0) == -1), 1, y))


def _divide(x: Array, y: Array) -> Any:
    """Integers round towards zero. An integer divisor of 0 counts as 1."""
    return x / y if x.dtype.kind == "f" else (x - _remainder(x, y)) // np.where(y == 0, 1, y).astype(y.dtype)


def _shift(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, by: function(x, np.clip(by, 0, x.dtype.itemsize * 8 - 1).astype(x.dtype))


def _scalar_function(function: Callable[[float], float]) -> Callable[[Array], Any]:
    return np.vectorize(function, otypes=[np.float64])


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


ADD = _arithmetic("add", 2, "iuf", np.add)
SUBTRACT = _arithmetic("subtract", 2, "iuf", np.subtract)
MULTIPLY = _arithmetic("multiply", 2, "iuf", np.multiply)
DIVIDE = _arithmetic("divide", 2, "iuf", _divide, 8)
REMAINDER = _arithmetic("remainder", 2, "iuf", _remainder, 40)
POWER = _arithmetic("power", 2, "f", np.power, 60)
ATAN2 = _arithmetic("atan2", 2, "f", np.arctan2, 60)
MULTIPLY_ADD = _arithmetic("multiply_add", 3, "f", lambda a, b, c: a.astype(np.float64) * b + c)
MINIMUM = _arithmetic("minimum", 2, "biuf", np.minimum)
MAXIMUM = _arithmetic("maximum", 2, "biuf", np.maximum)
EQUAL = _arithmetic("equal", 2, "biuf", np.equal)
NOT_EQUAL = _arithmetic("not_equal", 2, "biuf", np.not_equal)
LESS = _arithmetic("less", 2, "iuf", np.less)
LESS_EQUAL = _arithmetic("less_equal", 2, "iuf", np.less_equal)
COMPARISONS = (EQUAL, NOT_EQUAL, LESS, LESS_EQUAL)
FLOOR = _arithmetic("floor", 1, "f", np.floor)
CEIL = _arithmetic("ceil", 1, "f", np.ceil)
ROUND = _arithmetic("round", 1, "f", np.rint)
SQRT = _arithmetic("sqrt", 1, "f", np.sqrt, 8)
EXP = _arithmetic("exp", 1, "f", np.exp, 16)
EXPM1 = _arithmetic("expm1", 1, "f", np.expm1, 24)
LOG = _arithmetic("log", 1, "f", np.log, 24)
LOG1P = _arithmetic("log1p", 1, "f", np.log1p, 32)
LOGISTIC = _arithmetic("logistic", 1, "f", lambda x: 1 / (1 + np.exp(-x.astype(np.float64))), 24)
TANH = _arithmetic("tanh", 1, "f", np.tanh, 24)
ERF = _arithmetic("erf", 1, "f", _scalar_function(math.erf), 32)
ERFC = _arithmetic("erfc", 1, "f", _scalar_function(math.erfc), 40)
LGAMMA = _arithmetic("lgamma", 1, "f", _scalar_function(_log_gamma), 60)
SIN = _arithmetic("sin", 1, "f", np.sin, 24)
COS = _arithmetic("cos", 1, "f", np.cos, 24)
TAN = _arithmetic("tan", 1, "f", np.tan, 60)
ASIN = _arithmetic("asin", 1, "f", np.arcsin, 60)
ACOS = _arithmetic("acos", 1, "f", np.arccos, 60)
ATAN = _arithmetic("atan", 1, "f", np.arctan, 60)
SINH = _arithmetic("sinh", 1, "f", np.sinh, 60)
COSH = _arithmetic("cosh", 1, "f", np.cosh, 60)
ASINH = _arithmetic("asinh", 1, "f", np.arcsinh, 60)
ACOSH = _arithmetic("acosh", 1, "f", np.arccosh, 60)
ATANH = _arithmetic("atanh", 1, "f", np.arctanh, 60)

NEGATE = _exact("negate", 1, "iuf", np.negative)
ABS = _exact("abs", 1, "iuf", np.abs)
AND = _exact("and", 2, "biu", np.bitwise_and)
OR = _exact("or", 2, "biu", np.bitwise_or)
XOR = _exact("xor", 2, "biu", np.bitwise_xor)
NOT = _exact("not", 1, "biu", np.invert)
SHIFT_LEFT = _exact("shift_left", 2, "iu", _shift(np.left_shift))
SHIFT_RIGHT = _exact("shift_right", 2, "iu", _shift(np.right_shift))
POPCOUNT = _exact("popcount", 1, "iu", lambda x: np.bitwise_count(x.view(f"u{x.dtype.itemsize}")))
PHILOX = _exact("philox", 4, "u", partial(philox_word, np.where), 32)
"""A block's four words are four ops. Where they stand together, they share their instructions."""
SELECT = _exact("select", 3, "biufcOV", np.where)
REAL = _exact("real", 1, "c", np.real)
IMAG = _exact("imag", 1, "c", np.imag)


@_primitive(Trait.ELEMENTWISE, arity=2, kinds="f")
def COMPLEX(site: Site, real: Array, imag: Array) -> Array:
    result = np.empty(site.shape, site.dtype.numpy)
    result.real, result.imag = real, imag
    return result


@_primitive(Trait.ELEMENTWISE, arity=1, kinds="biuf")
def CONVERT(site: Site, x: Array) -> Array:
    """A float that does not fit an integer type gives some value of that type."""
    if x.dtype.kind not in "biu" and site.dtype.is_integer and site.dtype.name != "uint64":
        x = x.astype(np.float64).astype(np.int64)
    return flush(flush(x).astype(site.dtype.numpy))


@_primitive(Trait.ELEMENTWISE, arity=1, kinds="iufcV")
def BITCAST(site: Site, x: Array) -> Array:
    """The same bits as another type of the same size."""
    return x.view(site.dtype.numpy)


@_primitive(arity=0, cost=1)
def IOTA(site: Site, *, axis: int) -> Array:
    """Each element's index along `axis`."""
    steps = np.arange(site.shape[axis]).astype(site.dtype.numpy)
    return np.broadcast_to(steps.reshape(-1, *[1] * (len(site.shape) - axis - 1)), site.shape)


@_primitive(Trait.VIEW, arity=1, cost=0)
def RESHAPE(site: Site, x: Array) -> Array:
    return x.reshape(site.shape)


@_primitive(Trait.VIEW, arity=1, cost=0)
def BROADCAST(site: Site, x: Array, *, axes: Sequence[int]) -> Array:
    """The operand's axes become `axes`, which ascend. One of size 1, even at run time, is stretched."""
    sizes = dict(zip(axes, x.shape))
    return np.broadcast_to(x.reshape([sizes.get(axis, 1) for axis in range(len(site.shape))]), site.shape)


@_primitive(Trait.VIEW, arity=1, cost=0)
def TRANSPOSE(site: Site, x: Array, *, order: Sequence[int]) -> Array:
    return x.transpose(order)


@_primitive(Trait.VIEW, arity=1, cost=0)
def SLICE(site: Site, x: Any) -> Any:
    """The indices are a start for each axis, then a step for each, which may be negative."""
    if 0 in site.shape:
        return np.empty(site.shape, x.dtype)
    cuts = zip(site.indices, site.indices[x.ndim :])
    return x[(*(slice(start, None, step) for start, step in cuts), ...)][(*map(slice, site.shape), ...)]


@_primitive(Trait.VIEW, arity=1, cost=0)
def WINDOW(site: Site, x: Array, *, axis: int, strides: Sequence[int], dilations: Sequence[int]) -> Array:
    """Sliding windows over the axes from `axis` on: [N, H, W, C] becomes [N, rows, columns, height, width, C]."""
    end = axis + len(strides)
    steps = [step * by for factors in (strides, dilations) for step, by in zip(x.strides[axis:end], factors)]
    return np.lib.stride_tricks.as_strided(x, site.shape, (*x.strides[:axis], *steps, *x.strides[end:]), False, False)


@_primitive(arity=2, cost=2)
def PAD(site: Site, x: Array, fill: Array, *, steps: Sequence[int]) -> Array:
    """Element `i` goes to `start + i * step`, if that is inside. The indices are the starts; they may be negative."""
    result = np.full(site.shape, fill, x.dtype)
    places = [start + step * np.arange(size) for start, step, size in zip(site.indices, steps, x.shape)]
    kept = [(place >= 0) & (place < size) for place, size in zip(places, site.shape)]
    result[np.ix_(*(place[keep] for place, keep in zip(places, kept)))] = x[np.ix_(*kept)]
    return result


@_primitive(cost=0)
def CONCAT(site: Site, *parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


@_primitive(cost=4)
def GATHER(site: Site, x: Any, *positions: Array, axis: int) -> Any:
    """NumPy's `x[:, ..., i, j]`, where the positions start at `axis` and have one shape. They are clamped."""
    if x.size == 0:
        return np.full(site.shape, b"" if x.dtype == object else 0, x.dtype)
    clamped = (np.clip(p.astype(np.int64), 0, size - 1) for p, size in zip(positions, x.shape[axis:]))
    return x[(*[slice(None)] * axis, *clamped, ...)]


COMBINERS: dict[str, Primitive] = {"sum": ADD, "product": MULTIPLY, "min": MINIMUM, "max": MAXIMUM}
_UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum}


def identity(combiner: str, dtype: DType) -> Any:
    """The value that `combiner` leaves every other unchanged by."""
    if combiner in ("sum", "product"):
        return int(combiner == "product")
    if dtype.is_bool:
        return combiner == "min"
    if dtype.is_floating:
        return math.inf if combiner == "min" else -math.inf
    return dtype.max if combiner == "min" else dtype.min


@_primitive()
def SCATTER(site: Site, x: Array, updates: Array, *positions: Array, combiner: str) -> Array:
    """Combines `updates` into `x[i, j]`, in order; "replace" overwrites. A position outside `x` is skipped."""
    result = np.array(x)
    inside = np.logical_and.reduce([(p >= 0) & (p < size) for p, size in zip(positions, x.shape)])
    where = tuple(p[inside] for p in positions)
    if combiner == "replace":
        result[where] = updates[inside]
    else:
        _UFUNCS[combiner].at(result, where, updates[inside])
    return result


@_primitive(arity=2)
def UPDATE(site: Site, x: Array, part: Array) -> Any:
    """`x` with `part` written at the indices."""
    result: Any = np.array(x)
    result[(*(slice(start, start + size) for start, size in zip(site.indices, part.shape)), ...)] = part
    return result


@_primitive(arity=1, kinds="biuf")
def REDUCE(site: Site, x: Array, *, combiner: str, axes: Sequence[int], block: int = 0) -> Any:
    """Combines along `axes`, which ascend. With `block`, the first stays: an element for each run of that many."""
    wide = np.float64 if site.dtype.is_floating else x.dtype

    def combine(part: Array) -> Any:
        return _UFUNCS[combiner].reduce(part, tuple(axes), wide, initial=identity(combiner, site.dtype))

    if not block or 0 in site.shape:
        return np.empty(site.shape) if block else combine(x)
    return np.stack([combine(part) for part in np.split(x, range(block, x.shape[axes[0]], block), axes[0])], axes[0])


@_primitive(arity=1, kinds="biuf")
def SCAN(site: Site, x: Array, *, combiner: str, axis: int) -> Array:
    """Each element combined with all before it along `axis`."""
    return _UFUNCS[combiner].accumulate(x, axis, x.dtype)


@_primitive(arity=1, kinds="i")
def ARGSORT(site: Site, keys: Array) -> Array:
    """The positions, as i64, that put each row of i64 keys in ascending order. Equal keys keep theirs."""
    return np.argsort(keys, -1, kind="stable")


@_primitive(arity=1, kinds="f")
def FFT(site: Site, x: Array) -> Array:
    """The Fourier transform along the last axis. The one before has the real and the imaginary parts.

    Of an operand with real parts alone, the result has the frequencies up to half the length.
    """
    if not x.size:
        return np.zeros(site.shape, x.dtype)
    parts = np.ascontiguousarray(x.swapaxes(-1, -2), np.float64)
    spectrum = np.fft.fft((parts.view(np.complex128) if x.shape[-2] == 2 else parts)[..., 0])[..., : site.shape[-1]]
    return np.stack([spectrum.real, spectrum.imag], -2).astype(x.dtype)


ON_ROWS = (SCAN, ARGSORT, FFT)
"""Each element of their results depends on a whole row, so they are never fused."""


SHORT_RUN = 4


@_primitive(arity=2, kinds="iuf")
def DOT(
    site: Site,
    a: Array,
    b: Array,
    *,
    batch: int,
    depth: int,
    block: int = 0,
    tile: Sequence[int] = (),
    packed: bool = False,
    pairs: bool = False,
    quads: str = "",
    density: float | None = None,
    masked: int = 0,
    uncached: bool = False,
) -> Array:
    """[batch..., rows..., depth...] times [batch..., depth..., columns...]; the attributes count axes.

    Over a `window`, this is convolution. `tile` is the rows and columns to keep in registers. `packed` says that `b`
    comes from `pack`, and `uncached` that it is unlikely to be in a cache.

    Sums have the dtype of `a`, to which a narrower `b` is widened as it is loaded. With `pairs`, each i32 of `a` holds
    two i16 and each i16 of `b` two i8, and the products of both halves are added. With `quads`, each i32 holds four
    bytes, which in `a` are "signed" or "unsigned". "short" is unsigned too, and promises that the products of each half
    of the i32s have a sum that fits an i16, within each `SHORT_RUN` steps of the depth.

    With `block`, the result has one more axis in front, with the product over each run of that many steps of the first
    depth axis. `density` is the likely share of `a` that is not zero, where that is small. `masked` is for an `a` with
    fewer zeros, which are looked for in that many steps at a time. With either, the op has one index, which must be 0
    unless `b` is finite, and lets it skip the zeros.
    """
    assert DOT.evaluate
    multiply = partial(DOT.evaluate, batch=batch, depth=depth)
    if pairs or quads:
        count, left = (2, np.int16) if pairs else (4, np.int8 if quads == "signed" else np.uint8)
        parts = (
            ((a >> 32 // count * n).astype(left).astype(a.dtype), (b >> 8 * n).astype(np.int8)) for n in range(count)
        )
        return np.asarray(sum(multiply(site, x, y, block=block, packed=packed) for x, y in parts))
    b = b.astype(a.dtype, copy=False)
    if packed:
        panels = np.moveaxis(b, batch, -2)
        b = panels.reshape(*panels.shape[:-2], math.prod(panels.shape[-2:]))[..., : site.shape[-1]]
    if block:
        starts, one = range(block, b.shape[batch], block), site._replace(shape=site.shape[1:])
        runs = zip(np.split(a, starts, a.ndim - depth), np.split(b, starts, batch))
        return np.stack([multiply(one, x, y) for x, y in runs])[: site.shape[0]]
    batches, size = math.prod(a.shape[:batch]), math.prod(b.shape[batch : batch + depth])
    rows, columns = math.prod(a.shape[batch : a.ndim - depth]), math.prod(b.shape[batch + depth :])
    product: Array = a.reshape(batches, rows, size) @ b.reshape(batches, size, columns)
    return product.reshape(site.shape)


@_primitive(arity=1, cost=2)
def PACK(site: Site, x: Array, *, batch: int) -> Array:
    """[batch..., depth..., columns] as [batch..., panels, depth..., width], filled up with zeros."""
    panels, width = site.shape[batch], site.shape[-1]
    if missing := panels * width - x.shape[-1]:
        x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, missing)])
    return np.moveaxis(x.reshape(*x.shape[:-1], panels, width), -2, batch)  # A view: weights are copied only once.


@_primitive(arity=1, cost=2)
def STORE(site: Site, x: Array) -> Array:
    """In a kernel: the operand is computed here, by a loop of its own, and written to memory."""
    return x


def _each_string(function: Callable[..., Any], site: Site, *operands: Array) -> Array:
    found = map(function, *(x.ravel().tolist() for x in operands))
    return np.fromiter(found, site.dtype.numpy, math.prod(site.shape)).reshape(site.shape)


@_primitive(Trait.ELEMENTWISE, arity=1, kinds="O")
def STRING_SIZE(site: Site, string: Array) -> Array:
    """In bytes, as i64."""
    return _each_string(len, site, string)


@_primitive(Trait.ELEMENTWISE, arity=2, kinds="O", cost=4)
def STRING_WORD(site: Site, string: Array, start: Array) -> Array:
    """The little-endian unsigned integer whose first byte is at `start`. Bytes outside the string are zero."""

    def word(text: bytes, first: int) -> int:
        places = [place for place in range(first, first + site.dtype.size) if 0 <= place < len(text)]
        return sum(text[place] << 8 * (place - first) for place in places)

    return _each_string(word, site, string, start)


@_primitive(Trait.ELEMENTWISE, arity=3, kinds="O", cost=6)
def SUBSTRING(site: Site, string: Array, start: Array, size: Array) -> Array:
    """`start` is clamped to the string, and `size` to what is left. No byte is copied."""
    return _each_string(lambda text, first, count: text[max(first, 0) :][: max(count, 0)], site, string, start, size)


@_primitive(Trait.ELEMENTWISE, arity=2, kinds="O", cost=40)
def STRING_COMPARE(site: Site, first: Array, second: Array) -> Array:
    """-1, 0 or 1, as i32, by the bytes as unsigned numbers."""
    return _each_string(lambda a, b: (a > b) - (a < b), site, first, second)


ON_STRINGS = (STRING_SIZE, STRING_WORD, SUBSTRING, STRING_COMPARE)


@_primitive(arity=1, kinds="iufO")
def TO_STRING(site: Site, x: Array) -> Array:
    """One string of all the bytes of `x`, in order. If it holds strings, they are joined."""
    return np.array(b"".join(x.flat) if x.dtype == object else x.tobytes(), object)


@_primitive(arity=1, kinds="O")
def FROM_STRING(site: Site, string: Array) -> Array:
    """The numbers whose bytes are those of one string, which is cut or filled up with zeros to fit."""
    size = math.prod(site.shape) * site.dtype.size
    return np.frombuffer(string.item()[:size].ljust(size, b"\0"), site.dtype.numpy).reshape(site.shape)


@_primitive(Trait.CHECKS, arity=1, kinds="b")
def CHECK(site: Site, condition: Array, *, message: str, code: int) -> None:
    """Ends the run unless the condition holds. The indices fill the `{}`s of the message."""
    if not condition:
        raise errors.error_class(code)(message.format(*site.indices))


BOX = _define("box", Trait.OPAQUE, arity=1)
"""Forgets a tensor's rank."""
UNBOX = _define("unbox", Trait.OPAQUE | Trait.CHECKS, arity=1)
"""Fails unless the box holds a tensor of the result's type."""
CALLBACK = _define("callback", Trait.OPAQUE | Trait.WRITES)
"""Calls the function bound to `{token}`. Further attributes are a host op's."""
PURE_CALLBACK = _define("pure_callback", Trait.OPAQUE)
CALLBACKS = (CALLBACK, PURE_CALLBACK)
ENTROPY = _define("entropy", Trait.READS, arity=0)
"""64 bits from the operating system."""

# A list is a `variant[]` that refers to a row of slots, each empty or holding a tensor. Ops change it in place.
VARIABLE = _define("variable", Trait.OPAQUE, arity=0)
"""The list of one slot that outlives the run under `{name}`."""
LIST_NEW = _define("list_new", Trait.READS, arity=0)
"""The index is the number of slots."""
LIST_COPY = _define("list_copy", Trait.READS, arity=1)
"""Costs nothing where this is the last use of the only reference."""
LIST_SIZE = _define("list_size", Trait.READS, arity=1)
LIST_RESIZE = _define("list_resize", Trait.WRITES, arity=1)
LIST_HAS = _define("list_has", Trait.READS, arity=1)
"""Whether the slot at the index exists and holds a tensor."""
LIST_GET = _define("list_get", Trait.READS | Trait.CHECKS, arity=1)
"""Fails with `{message}` and `{code}` on an empty slot, and if the tensor is not of the result's type."""
LIST_SET = _define("list_set", Trait.WRITES, arity=2)
LIST_LOCK = _define("list_lock", Trait.WRITES, arity=1)
"""Waits until no other run has the list locked. A run holds one lock, and loses it at a callback and when it ends."""
LIST_UNLOCK = _define("list_unlock", Trait.WRITES, arity=1)
