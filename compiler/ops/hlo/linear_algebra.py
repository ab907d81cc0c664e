"""Fourier transforms and factorisations, with the LAPACK routines that JAX calls on a CPU.

Those take their options as the codes of letters. Their `info` is always 0: a failure shows as NaNs, as it does in JAX.
"""

from collections.abc import Callable, Sequence

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.layouts import Ints
from tflower.compiler.ops.common.table import OPS
from tflower.compiler.ops.hlo.table import hlo
from tflower.compiler.ops.linalg import decompositions
from tflower.compiler.ops.linalg import factorization as f
from tflower.compiler.ops.linalg.products import adjoint_of, require_matrices, transposed
from tflower.compiler.ops.math.reductions import position_of_extreme
from tflower.compiler.ops.xla.numerics import eigh
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.formats.attributes import ShapeAttr

_FFT_SUFFIXES = {1: "", 2: "2D", 3: "3D"}
_TRANSPOSES = {ord("N"): "NO_TRANSPOSE", ord("T"): "TRANSPOSE", ord("C"): "ADJOINT"}


@hlo("fft", "operand: T -> result: R")
def fft(x: Value, *, fft_type: str, fft_length: Ints, R: DType) -> Value:
    is_known = fft_type in ("FFT", "IFFT", "RFFT", "IRFFT") and len(fft_length) in _FFT_SUFFIXES
    core.require(is_known, "There is no {} over {} axes", fft_type, len(fft_length))
    lower: Callable[..., Value] = OPS[fft_type + _FFT_SUFFIXES[len(fft_length)]].lower
    lengths = core.vector(fft_length, dtypes.int32)
    if fft_type in ("FFT", "IFFT"):
        core.require(x.dtype.is_complex and R is x.dtype, "{} cannot turn {} into {}", fft_type, x.dtype.name, R.name)
        return lower(x)
    return lower(x, lengths, Tcomplex=R) if fft_type == "RFFT" else lower(x, lengths, Treal=R)


@hlo("cholesky", "a: T -> result: T")
def cholesky(a: Value, *, lower: bool = False) -> Value:
    require_matrices(a)
    return decompositions.cholesky(a) if lower else adjoint_of(decompositions.cholesky(adjoint_of(a)))


@hlo("triangular_solve", "a: T, b: T -> result: T")
def triangular_solve(
    a: Value, b: Value, *, left_side: bool, lower: bool, unit_diagonal: bool, transpose_a: str
) -> Value:
    require_matrices(a)
    require_matrices(b)
    core.require(transpose_a in _TRANSPOSES.values(), "There is no transposition '{}'", transpose_a)
    if unit_diagonal:
        a = core.select(core.equal(core.iota(a.shape, -2), core.iota(a.shape, -1)), 1, a)
    if transpose_a == "ADJOINT":
        a = core.conjugate(a)
    if (transpose_a != "NO_TRANSPOSE") == left_side:  # `x a = b` is solved as `aᵀ xᵀ = bᵀ`.
        a, lower = transposed(a), not lower
    x = decompositions.triangular_solve(a, b if left_side else transposed(b), lower=lower)
    return x if left_side else transposed(x)


def _info(a: Value) -> Value:
    return core.zeros(a.shape[:-2], dtypes.int32)


def _stacked(a: Value) -> Value:
    require_matrices(a)
    core.require(a.dtype.kind in "fc", "Expected floating-point or complex numbers, but got {}", a.dtype.name)
    return core.reshape(a, [core.product(a.shape[:-2]), *a.shape[-2:]])


def _unstacked(parts: Sequence[Value], like: Value) -> list[Value]:
    return [core.reshape(x, [*like.shape[:-2], *x.shape[1:]]) for x in parts]


@hlo("potrf", "a: T -> factor: T, info: int32")
def potrf(a: Value, *, uplo: int) -> list[Value]:
    return [cholesky(a, lower=uplo == ord("L")), _info(a)]


@hlo("trsm", "a: T, b: T, alpha: *A -> x: T")
def trsm(a: Value, b: Value, alpha: list[Value], *, side: int, uplo: int, trans_x: int, diag: int) -> Value:
    flags = {"left_side": side == ord("L"), "lower": uplo == ord("L"), "unit_diagonal": diag == ord("U")}
    return triangular_solve(a, b * alpha[0] if alpha else b, transpose_a=_TRANSPOSES.get(trans_x, "?"), **flags)


@hlo("getrf", "a: T -> factors: T, pivots: int32, info: int32")
def getrf(a: Value) -> list[Value]:
    """The pivots say which row, counted from 1, each was swapped with in turn."""
    matrices = _stacked(a)
    batch, size, _ = matrices.shape
    packed, order, _ = f.lu(core.conform(matrices, [batch, size, size], "The matrices {} must be square, as {}"))
    places = core.iota(order.shape, 1)

    def swap(j: Value, rows: Value, pivots: Value) -> list[Value]:
        is_wanted = core.equal(rows, core.slice_axis(order, 1, j, 1))
        found = core.convert(position_of_extreme(core.convert(is_wanted, dtypes.int8), "max", 1), dtypes.int32)
        rows = core.select(core.equal(places, j), -1, core.select(is_wanted, core.slice_axis(rows, 1, j, 1), rows))
        return [rows, core.update(pivots, core.expand_dims(found + 1, 1), [0, j])]

    _, pivots = core.for_loop(size, swap, [places, core.zeros(order.shape, dtypes.int32)])
    return [*_unstacked([packed, pivots], a), _info(a)]


@hlo("geqrf", "a: T -> factors: T, tau: T")
def geqrf(a: Value) -> list[Value]:
    """R, with the vectors of the reflections below its diagonal; and their scales."""
    matrices = _stacked(a)
    batch, height, width = matrices.shape
    rows, columns, count = f.row_numbers(matrices), f.column_numbers(matrices), core.smaller(height, width)

    def eliminate(j: Value, r: Value, scales: Value) -> list[Value]:
        reflection = f.Reflection.clearing(f.column(r, j), j)
        reflected = core.select(core.equal(columns, j) & (rows > j), reflection.vector, reflection.adjoint().times(r))
        return [core.select(columns < j, r, reflected), core.update(scales, core.pick(reflection.scale, 0, 2), [0, j])]

    return _unstacked(core.for_loop(count, eliminate, [matrices, core.zeros([batch, count], a.dtype)]), a)


@hlo("orgqr ungqr", "factors: T, tau: T -> q: T")
def orgqr(factors: Value, tau: Value) -> list[Value]:
    a = _stacked(factors)
    core.require_rank(tau, factors.rank - 1, "tau")
    count = tau.shape[-1]
    core.require(count <= a.shape[2], "{} columns do not hold {} reflections", a.shape[2], count)
    scales = core.reshape(core.conform(tau, [*factors.shape[:-2], count]), [a.shape[0], count, 1])
    identity = f.eye(a.shape, a.dtype)
    vectors = core.slice_axis(core.select(f.row_numbers(a) > f.column_numbers(a), a, identity), 2, 0, count)
    return _unstacked([f.Reflections(transposed(vectors), scales).times(identity)], factors)


@hlo("syevd heevd", "a: T -> vectors: T, values: R, info: int32")
def syevd(a: Value, *, uplo: int) -> list[Value]:
    values, vectors = eigh(a, uplo == ord("L"))
    return [vectors, core.real(values), _info(a)]


@hlo("gesdd", "a: T -> scratch: T, s: R, u: T, vh: T, info: int32")
def gesdd(a: Value, *, mode: int, shapes: tuple[ShapeAttr, ...]) -> list[Value]:
    s, u, v = decompositions.svd(a, compute_uv=mode != ord("N"), full_matrices=mode == ord("A"))
    if mode == ord("N"):
        unused = (core.zeros([size or 0 for size in shape.dims or ()], a.dtype) for shape in shapes[2:4])
        return [a, core.real(s), *unused, _info(a)]
    return [a, core.real(s), u, adjoint_of(v), _info(a)]
