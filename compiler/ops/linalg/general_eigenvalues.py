"""Eigenvalues and eigenvectors of any square matrix, from its Schur form."""

import math
from functools import partial

import numpy as np

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.linalg.real_schur import band, real_schur
from tflower.compiler.ops.linalg.schur import EPSILON, as_complex, at, complex_schur, rotated, size_of
from tflower.runtime.dtypes import DType, complex128, float64


def _identity(size: Dim, dtype: DType) -> Value:
    return core.convert(core.equal(core.iota([size, size], 0), core.iota([size, size], 1)), dtype)


def _halves(both: Value) -> list[Value]:
    return [core.slice_axis(both, 0, start, both.shape[1]) for start in (0, both.shape[1])]


def _vectors(both: Value) -> Value:
    """Those of Z T Zᴴ for a triangular T, as columns, by back substitution."""
    (t, z), values, size = _halves(both), band(both, 0, 0), both.shape[1]
    places = core.iota([size])

    def solve_row(step: Value, x: Value) -> list[Value]:
        i = size - 2 - step
        known = core.dot(core.select(places > i, core.pick(t, i), 0), x)
        gap = values - core.pick(values, i)
        row = core.select(places > i, known / core.select(size_of(gap) < EPSILON, EPSILON, gap), core.pick(x, i))
        # A repeated value's vector may grow by 1 / EPSILON in each row.
        return [core.update(x, core.expand_dims(row, 0), [i, 0]) * as_complex(1 / core.maximum(size_of(row), 1))]

    return core.dot(z, core.for_loop(size - 1, solve_row, [_identity(size, complex128)])[0])


def _of_complex(both: Value, with_vectors: bool) -> list[Value]:
    both = complex_schur(both)
    values = band(both, 0, 0)
    order = core.argsort(core.abs_(values))
    return [core.gather(values, [order]), *([core.gather(_vectors(both), [order], 1)] if with_vectors else [])]


def _of_real(both: Value, with_vectors: bool, epsilon: float) -> list[Value]:
    """A real value has a real vector. Of a complex pair, the one above the axis comes first."""
    both, size = real_schur(both, epsilon), both.shape[1]
    places, diagonal, below = core.iota([size]), band(both, 0, 0), band(both, 1, 0)
    is_first = core.not_equal(below, 0) & (places < size - 1)
    is_second = core.gather(is_first, [places - 1]) & (places > 0)
    half = 0.5 * (diagonal - band(both, 1, 1))
    upper = core.complex_(diagonal - half, core.sqrt(core.abs_(half * half + below * band(both, 0, 1))))

    def paired(of_first: Value, of_real: Value) -> Value:
        of_second = core.conjugate(core.gather(of_first, [places - 1], of_first.rank - 1))
        return core.select(is_first, of_first, core.select(is_second, of_second, as_complex(of_real)))

    def split(k: Value, both: Value) -> list[Value]:
        along, across = core.pick(upper, k) - at(both, k + 1, k + 1), at(both, k + 1, k)
        return core.cond(core.pick(is_first, k), lambda: [rotated(both, k, along, across)], lambda: [both])

    values = paired(upper, diagonal)
    if not with_vectors:
        return [values]
    vectors = _vectors(core.for_loop(size - 1, split, [as_complex(both)])[0])
    turned = core.select(below < 0, -vectors, vectors) * 1j  # As in Eigen, it ends in i before Z is applied.
    return [values, paired(turned, core.real(vectors))]


def _one(a: Value, with_vectors: bool) -> list[Value]:
    solve = _of_complex if a.dtype.is_complex else partial(_of_real, epsilon=float(np.finfo(a.dtype.numpy).eps))
    a = core.convert(a, complex128 if a.dtype.is_complex else float64)
    largest = core.reduce(size_of(a), "max")
    core.require(largest < math.inf, "Eigen decomposition was not successful. The input might not be valid")
    unit = core.select(largest > 0, largest, 1)
    a = core.complex_(core.real(a) / unit, core.imag(a) / unit) if a.dtype.is_complex else a / unit
    values, *vectors = solve(core.concat([a, _identity(a.shape[0], a.dtype)] if with_vectors else [a]), with_vectors)
    lengths = (core.sqrt(core.reduce(core.real(x * core.conjugate(x)), "sum", [0])) for x in vectors)
    return [values * as_complex(unit), *(x * as_complex(1 / length) for x, length in zip(vectors, lengths))]


def eig(a: Value, with_vectors: bool) -> list[Value]:
    """For [batch, n, n]: the eigenvalues in TensorFlow's order, and then any eigenvectors, of length 1."""

    def step(i: Value, *results: Value) -> list[Value]:
        parts = _one(core.pick(a, i), with_vectors)
        return [core.update(x, core.expand_dims(part, 0), [i, *[0] * part.rank]) for x, part in zip(results, parts)]

    shapes = [a.shape[:2], a.shape] if with_vectors else [a.shape[:2]]
    count = core.choose(a.shape[1] > 0, a.shape[0], 0)
    return core.for_loop(count, step, [core.zeros(shape, complex128) for shape in shapes])
