"""The `LinearOperator`s in common use: batches of matrices whose structure makes some questions cheap."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from tflower.compiler.frontend.graph import Tensor, TensorShape, convert_to_tensor, raw
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import apply
from tflower.v1.ops import arrays
from tflower.v1.ops.elementwise import cast
from tflower.v1.ops.products import matmul
from tflower.v1.ops.reductions import reduce_prod, reduce_sum


def _adjoint(x: Any, wanted: bool = True) -> Tensor:
    return arrays.matrix_transpose(x, conjugate=True) if wanted else convert_to_tensor(x)


class LinearOperator:
    """Answers from the dense matrix, which a run computes only if a result needs it. The `is_*` hints are only kept."""

    _matrix: Tensor
    shape: TensorShape
    dtype: dtypes.DType
    name: str

    def to_dense(self, name: str = "to_dense") -> Tensor:
        return self._matrix

    def shape_tensor(self, name: str = "shape_tensor") -> Tensor:
        return arrays.shape(self._matrix, name=name)

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Tensor:
        return self.shape_tensor(name)[:-2]

    def range_dimension_tensor(self, name: str = "range_dimension_tensor") -> Tensor:
        return self.shape_tensor(name)[-2]

    def domain_dimension_tensor(self, name: str = "domain_dimension_tensor") -> Tensor:
        return self.shape_tensor(name)[-1]

    def tensor_rank_tensor(self, name: str = "tensor_rank_tensor") -> Tensor:
        return arrays.rank(self._matrix, name=name)

    @property
    def graph_parents(self) -> list[Tensor]:
        return [self._matrix]

    def diag_part(self, name: str = "diag_part") -> Any:
        return arrays.matrix_diag_part(self._matrix)

    def trace(self, name: str = "trace") -> Tensor:
        return reduce_sum(self.diag_part(), -1)

    def determinant(self, name: str = "det") -> Tensor:
        return apply("MatrixDeterminant", self._matrix, name=name)

    def log_abs_determinant(self, name: str = "log_abs_det") -> Any:
        return raw.LogMatrixDeterminant(self._matrix, name=name)[1]

    def add_to_tensor(self, x: Any, name: str = "add_to_tensor") -> Any:
        return self._matrix + x

    def matmul(self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "matmul") -> Any:
        if isinstance(x, LinearOperator):
            return LinearOperatorFullMatrix(self.matmul(x.to_dense(), adjoint, adjoint_arg))
        return self._times(_adjoint(convert_to_tensor(x, self.dtype), adjoint_arg), adjoint)

    def matvec(self, x: Any, adjoint: bool = False, name: str = "matvec") -> Any:
        return self.matmul(convert_to_tensor(x, self.dtype)[..., None], adjoint)[..., 0]

    def solve(self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "solve") -> Any:
        if isinstance(rhs, LinearOperator):
            return LinearOperatorFullMatrix(self.solve(rhs.to_dense(), adjoint, adjoint_arg))
        return self._solved(_adjoint(convert_to_tensor(rhs, self.dtype), adjoint_arg), adjoint)

    def solvevec(self, rhs: Any, adjoint: bool = False, name: str = "solve") -> Any:
        return self.solve(convert_to_tensor(rhs, self.dtype)[..., None], adjoint)[..., 0]

    def adjoint(self, name: str = "adjoint") -> "LinearOperator":
        return LinearOperatorFullMatrix(_adjoint(self._matrix))

    def inverse(self, name: str = "inverse") -> "LinearOperator":
        return LinearOperatorFullMatrix(raw.MatrixInverse(self._matrix))

    def cholesky(self, name: str = "cholesky") -> "LinearOperator":
        return LinearOperatorLowerTriangular(raw.Cholesky(self._matrix))

    def _times(self, x: Tensor, adjoint: bool) -> Any:
        return matmul(self._matrix, x, adjoint_a=adjoint)

    def _solved(self, rhs: Tensor, adjoint: bool) -> Any:
        return raw.MatrixSolve(*self._in_one_batch(rhs), adjoint=adjoint)

    def _in_one_batch(self, rhs: Tensor) -> tuple[Tensor, Tensor]:
        zeros = arrays.zeros_like(self._matrix[..., :1, :1]) + arrays.zeros_like(rhs[..., :1, :1])
        return self._matrix + zeros, rhs + zeros


class LinearOperatorFullMatrix(LinearOperator):
    def __init__(
        self,
        matrix: Any,
        is_non_singular: bool | None = None,
        is_self_adjoint: bool | None = None,
        is_positive_definite: bool | None = None,
        is_square: bool | None = None,
        name: str | None = None,
    ) -> None:
        self._matrix = convert_to_tensor(matrix, name="matrix")
        self.shape = self._matrix.shape.with_rank_at_least(2)
        self.dtype, self.name = self._matrix.dtype.base_dtype, name or type(self).__name__
        self.batch_shape, self.tensor_rank = self.shape[:-2], self.shape.rank
        self.range_dimension, self.domain_dimension = self.shape[-2], self.shape[-1]
        self.is_non_singular, self.is_self_adjoint = is_non_singular, is_self_adjoint
        self.is_positive_definite = is_positive_definite
        self.is_square = self.range_dimension == self.domain_dimension if is_square is None else is_square


class _Triangular(LinearOperatorFullMatrix):
    def determinant(self, name: str = "det") -> Tensor:
        return reduce_prod(self.diag_part(), -1)

    def log_abs_determinant(self, name: str = "log_abs_det") -> Any:
        return cast(reduce_sum(raw.Log(abs(self.diag_part())), -1), self.dtype)


class LinearOperatorLowerTriangular(_Triangular):
    def __init__(self, tril: Any, *hints: Any, **named_hints: Any) -> None:
        super().__init__(arrays.matrix_band_part(tril, -1, 0), *hints, **named_hints)

    def _solved(self, rhs: Tensor, adjoint: bool) -> Any:
        return raw.MatrixTriangularSolve(*self._in_one_batch(rhs), lower=True, adjoint=adjoint)


class LinearOperatorDiag(_Triangular):
    def __init__(self, diag: Any, *hints: Any, **named_hints: Any) -> None:
        self.diag = convert_to_tensor(diag, name="diag")
        super().__init__(arrays.matrix_diag(self.diag), *hints, **named_hints)

    def diag_part(self, name: str = "diag_part") -> Tensor:
        return self.diag

    def _column(self, adjoint: bool) -> Tensor:
        return _adjoint(self.diag[..., None, :]) if adjoint else self.diag[..., None]

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._column(adjoint) * x

    def _solved(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return rhs / self._column(adjoint)


class LinearOperatorScaledIdentity(LinearOperatorDiag):
    def __init__(self, num_rows: Any, multiplier: Any, *, assert_proper_shapes: bool = False, **hints: Any) -> None:
        self.multiplier = convert_to_tensor(multiplier, name="multiplier")
        super().__init__(self.multiplier[..., None] * arrays.ones([num_rows], self.multiplier.dtype), **hints)


class LinearOperatorIdentity(LinearOperatorScaledIdentity):
    def __init__(self, num_rows: Any, batch_shape: Any = None, dtype: Any = None, **hints: Any) -> None:
        ones = arrays.ones([] if batch_shape is None else batch_shape, dtype or dtypes.float32)
        super().__init__(num_rows, ones, **hints)


class LinearOperatorComposition(LinearOperatorFullMatrix):
    def __init__(self, operators: Sequence[LinearOperator], *hints: Any, **named_hints: Any) -> None:
        self.operators = list(operators)
        super().__init__(reduce(matmul, [part.to_dense() for part in self.operators]), *hints, **named_hints)

    def _times(self, x: Tensor, adjoint: bool) -> Any:
        for part in self.operators if adjoint else reversed(self.operators):
            x = part.matmul(x, adjoint)
        return x
