"""Ops that combine many elements: reductions, scans, scatters, sorting and products."""

from collections.abc import Callable, Iterable, Sequence

from tflower.compiler.core import elementwise as e
from tflower.compiler.core import movement as m
from tflower.compiler.core import primitives as p
from tflower.compiler.core.checks import agree, normalize_axis, require, same_size
from tflower.compiler.core.emission import constant, emit
from tflower.compiler.ir.nodes import Dim, Value
from tflower.runtime import dtypes
from tflower.runtime.errors import UnimplementedError


def _combining(combine: Callable[..., Value], combiner: str, *operands: Value) -> Value:
    """Apply `combine` in a dtype that the primitives take."""
    dtype = operands[0].dtype
    if dtype.is_complex and combiner == "sum":
        return e.complex_(combine(*map(e.real, operands)), combine(*map(e.imag, operands)))
    if dtype.kind not in p.COMBINERS[combiner].kinds:
        raise UnimplementedError(f"The {combiner} of {dtype.name} values is not defined")
    return e.convert(combine(*map(e.widen, operands)), dtype)


def reduce(x: Value, combiner: str, axes: Iterable[int] | None = None, keep_dims: bool = False) -> Value:
    """`combiner` is "sum", "product", "min" or "max"; on bools the last two are "all" and "any"."""
    chosen = range(x.rank) if axes is None else {normalize_axis(axis, x.rank) for axis in axes}
    long = tuple(axis for axis in sorted(chosen) if x.shape[axis] != 1)
    if long:
        shape = [size for axis, size in enumerate(x.shape) if axis not in long]
        result = _combining(lambda v: emit(p.REDUCE, [v], v.dtype, shape, combiner=combiner, axes=long), combiner, x)
    else:
        result = x
    sizes = [1 if axis in chosen else size for axis, size in enumerate(x.shape) if keep_dims or axis not in chosen]
    return m.reshape(result, sizes)


def scan(x: Value, combiner: str, axis: int = 0) -> Value:
    """Each element combined with all before it along `axis`."""
    axis = normalize_axis(axis, x.rank)
    return _combining(lambda v: emit(p.SCAN, [v], v.dtype, v.shape, combiner=combiner, axis=axis), combiner, x)


def scatter(x: Value, positions: Sequence[Value], updates: Value, combiner: str = "replace") -> Value:
    """Combine `updates` into `x[i, j]`, in order. A position outside `x` is skipped."""
    if combiner == "replace":
        return m.scatter_exactly(x, positions, updates, combiner)
    return _combining(lambda v, u: m.scatter_exactly(v, positions, u, combiner), combiner, x, updates)


def sort_keys(x: Value) -> Value:
    """Floats as integers in the same order, with NaN as the largest; other types as they are."""
    x = e.widen(x)
    if not x.dtype.is_floating:
        return x
    integer = dtypes.int32 if x.dtype.size == 4 else dtypes.int64
    bits = e.bitcast(x, integer)
    return e.select(e.is_nan(x), integer.max, e.select(bits < 0, integer.min - bits, bits))


def argsort(x: Value, descending: bool = False) -> Value:
    """The i64 positions that sort the last axis. Equal values keep their order; NaN counts as the largest."""
    keys = e.convert(sort_keys(x), dtypes.int64)
    if x.dtype is dtypes.uint64:
        keys ^= dtypes.int64.min
    return emit(p.ARGSORT, [~keys if descending else keys], dtypes.int64, x.shape)


def dot(a: Value, b: Value, batch: int = 0, depth: int = 1) -> Value:
    """[batch..., rows..., depth...] times [batch..., depth..., columns...]. `batch` and `depth` count axes."""
    a, b = e.as_values(a, b)
    if a.dtype.is_complex:
        (ar, ai), (br, bi) = ((e.real(x), e.imag(x)) for x in (a, b))
        rr, ii, ri, ir = (dot(x, y, batch, depth) for x, y in ((ar, br), (ai, bi), (ar, bi), (ai, br)))
        return e.complex_(rr - ii, ri + ir)
    rows, columns = a.shape[batch : a.rank - depth], b.shape[batch + depth :]
    batches = agree(a.shape[:batch], b.shape[:batch], "Batch dimensions must be equal, but are {} and {}")
    inner = agree(a.shape[a.rank - depth :], b.shape[batch:][:depth], "Dimensions must be equal, but are {} and {}")
    a, b = m.reshape(a, (*batches, *rows, *inner)), m.reshape(b, (*batches, *inner, *columns))
    shape = (*batches, *rows, *columns)
    return _combining(lambda x, y: emit(p.DOT, [x, y], x.dtype, shape, batch=batch, depth=depth), "sum", a, b)


def require_in_range(positions: Value, size: Dim, what: str = "index") -> None:
    """Fail, naming an offender, unless every position is in [0, size)."""
    largest = reduce(e.convert(e.convert(positions, dtypes.int64), dtypes.uint64), "max")  # Negative ones wrap.
    is_inside = largest < e.convert(constant(size) if isinstance(size, int) else size, dtypes.uint64)
    require(is_inside | same_size(m.product(positions.shape), 0), "{} {} is not in [0, {})", what, largest, size)
