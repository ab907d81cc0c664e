"""Diagonals and bands of matrices.

Diagonal `k` holds the elements whose column is `k` more than their row. Several diagonals are stored a row each, from
the highest down; `align` says at which end the shorter ones lie, first for those above the main one, then those below.
"""

from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes

_OLD_ALIGNMENT = "LEFT_LEFT"


class _Band(NamedTuple):
    low: int
    high: int
    align: str

    @classmethod
    def read(cls, k: Value | None, align: str) -> "_Band":
        ends = [0] if k is None else core.static_ints(k, "The diagonals' numbers")
        core.require(len(ends) in (1, 2) and ends[0] <= ends[-1], "k must be one number or two in order, not {}", ends)
        core.require(align in ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"), "Unknown alignment {}", align)
        return cls(ends[0], ends[-1], align)

    @property
    def axis(self) -> tuple[int, ...]:
        """A single diagonal is stored without an axis that counts them."""
        return () if self.low == self.high else (self.high - self.low + 1,)

    def longest(self, rows: Dim, columns: Dim) -> Dim:
        for k in (self.low, self.high):
            is_inside = k == 0 or (rows > -k) & (columns > k)
            core.require(is_inside, "The diagonal {} is outside a matrix of shape {}", k, (rows, columns))
        return core.smaller(rows + min(self.high, 0), columns - max(self.low, 0))

    def offset(self, k: Value, rows: Dim, columns: Dim) -> Value:
        """Where diagonal `k` starts in its row of the stored form."""
        above, below = (side == "RIGHT" and bool(self.axis) for side in self.align.split("_"))
        gap = self.longest(rows, columns) - core.minimum(rows + core.minimum(k, 0), columns - core.maximum(k, 0))
        return core.select(k >= 0, gap if above else 0, gap if below else 0)


def _matrices(x: Value) -> tuple[Shape, Dim, Dim]:
    core.require(x.rank >= 2, "Expected at least 2 dimensions, but got shape {}", x.shape)
    return x.shape[:-2], x.shape[-2], x.shape[-1]


def _read_band(x: Value, band: _Band, padding: Value | None) -> Value:
    batch, rows, columns = _matrices(x)
    stored = (band.high - band.low + 1, band.longest(rows, columns))
    k = band.high - core.iota(stored, 0)
    along = core.iota(stored, 1) - band.offset(k, rows, columns)
    row, column = along - core.minimum(k, 0), along + core.maximum(k, 0)
    result = core.gather(x, [row, column], len(batch))
    if band.axis and padding is not None:
        result = core.select((along >= 0) & (row < rows) & (column < columns), result, padding)
    return core.reshape(result, (*batch, *band.axis, stored[1]))


def _write_band(x: Value, diagonals: Value, band: _Band) -> Value:
    batch, rows, columns = _matrices(x)
    length = band.longest(rows, columns)
    diagonals = core.conform(diagonals, (*batch, *band.axis, length), "The diagonals have shape {}, but must have {}")
    row, column = core.iota((rows, columns), 0), core.iota((rows, columns), 1)
    k = column - row
    along = core.minimum(row, column) + band.offset(k, rows, columns)
    values = core.gather(diagonals, [band.high - k, along] if band.axis else [along], len(batch))
    return core.select((k >= band.low) & (k <= band.high), values, x)


_PART = "input: T, k: int32, padding_value: T -> diagonal: T"
_SET = "input: T, diagonal: T, k: int32 -> output: T"
_MAKE = "diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T -> output: T"


@op("MatrixDiagPartV3", _PART, ranks=(None, None, 0))
def matrix_diag_part(x: Value, k: Value | None, padding: Value | None, *, align: str = "RIGHT_LEFT") -> Value:
    return _read_band(x, _Band.read(k, align), padding)


@op("MatrixDiagPart BatchMatrixDiagPart", "input: T -> diagonal: T")
@op("MatrixDiagPartV2", _PART, ranks=(None, None, 0))
def old_matrix_diag_part(x: Value, k: Value | None = None, padding: Value | None = None) -> Value:
    return matrix_diag_part(x, k, padding, align=_OLD_ALIGNMENT)


@op("MatrixSetDiagV3", _SET)
def matrix_set_diag(x: Value, diagonals: Value, k: Value | None, *, align: str = "RIGHT_LEFT") -> Value:
    return _write_band(x, diagonals, _Band.read(k, align))


@op("MatrixSetDiag BatchMatrixSetDiag", "input: T, diagonal: T -> output: T")
@op("MatrixSetDiagV2", _SET)
def old_matrix_set_diag(x: Value, diagonals: Value, k: Value | None = None) -> Value:
    return matrix_set_diag(x, diagonals, k, align=_OLD_ALIGNMENT)


@op("MatrixDiagV3", _MAKE, ranks=(None, None, 0, 0, 0))
def matrix_diag(
    diagonals: Value, k: Value, num_rows: Value, num_cols: Value, padding: Value, *, align: str = "RIGHT_LEFT"
) -> Value:
    """A size of -1 is the smallest that fits; if both are, the matrix is square."""
    band = _Band.read(k, align)
    core.require(diagonals.rank > len(band.axis), "The diagonals have too few dimensions: {}", diagonals.shape)
    least = (diagonals.shape[-1] - min(band.high, 0), diagonals.shape[-1] + max(band.low, 0))
    given = (core.dim(num_rows), core.dim(num_cols))
    is_square = core.same_size(given[0], -1) & core.same_size(given[1], -1)
    shape = [
        core.choose(is_square, core.larger(*least), core.choose(core.same_size(size, -1), smallest, size))
        for size, smallest in zip(given, least)
    ]
    for size, smallest in zip(shape, least):
        core.require(size == smallest or size >= smallest, "A matrix of shape {} is too small for the diagonals", shape)
    return _write_band(core.broadcast(padding, (*diagonals.shape[: -1 - len(band.axis)], *shape)), diagonals, band)


@op("MatrixDiagV2", _MAKE, ranks=(None, None, 0, 0, 0))
def old_matrix_diag(diagonals: Value, k: Value, num_rows: Value, num_cols: Value, padding: Value) -> Value:
    return matrix_diag(diagonals, k, num_rows, num_cols, padding, align=_OLD_ALIGNMENT)


@op("MatrixDiag BatchMatrixDiag", "diagonal: T -> output: T")
def main_diagonal_matrix(diagonal: Value) -> Value:
    core.require(diagonal.rank > 0, "The diagonal must be at least a vector")
    square = (diagonal.shape[-1],) * 2
    is_diagonal = core.equal(core.iota(square, 0), core.iota(square, 1))
    return core.select(is_diagonal, core.expand_dims(diagonal, -2), core.zeros((), diagonal.dtype))


@op("Diag", "diagonal: T -> output: T")
def diag(diagonal: Value) -> Value:
    core.require(diagonal.rank > 0, "The diagonal must be at least a vector")
    return core.reshape(main_diagonal_matrix(core.flatten(diagonal)), diagonal.shape * 2)


@op("DiagPart", "input: T -> diagonal: T")
def diag_part(x: Value) -> Value:
    half = x.rank // 2
    core.require(half > 0 and x.rank % 2 == 0, "The rank must be even and positive, but the shape is {}", x.shape)
    shape = core.agree(x.shape[:half], x.shape[half:], "The halves of the shape must match: {} vs. {}")
    size = core.product(shape)
    return core.reshape(core.slice_axis(core.flatten(x), 0, 0, size, size + 1), shape)


@op("MatrixBandPart", "input: T, num_lower: Tindex, num_upper: Tindex -> band: T", defaults={"Tindex": dtypes.int64})
@op("BatchMatrixBandPart", "input: T, num_lower: int64, num_upper: int64 -> band: T")
def matrix_band_part(x: Value, num_lower: Value, num_upper: Value) -> Value:
    """A negative width keeps the whole triangle."""
    _, rows, columns = _matrices(x)
    lower, upper = core.dim(num_lower), core.dim(num_upper)
    core.require((lower <= rows) & (upper <= columns), "A band of {} is wider than {}", (lower, upper), (rows, columns))
    k = core.iota((rows, columns), 1) - core.iota((rows, columns), 0)
    is_kept = (-k <= core.choose(lower < 0, rows, lower)) & (k <= core.choose(upper < 0, columns, upper))
    return core.select(is_kept, x, core.zeros((), x.dtype))
