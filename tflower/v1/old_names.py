"""Spellings from before TensorFlow 1.0, and the flat names of functions that later moved into modules."""

from collections.abc import Callable
from typing import Any

from tflower.runtime import dtypes
from tflower.v1 import linalg, strings
from tflower.v1.framework.wrapping import wrap
from tflower.v1.io import summary
from tflower.v1.ops import arrays, elementwise, indexing, products, sparse, spectral

__all__ = [
    "arg_max", "arg_min", "as_string", "batch_cholesky", "batch_cholesky_solve", "batch_fft", "batch_fft2d",
    "batch_fft3d", "batch_ifft", "batch_ifft2d", "batch_ifft3d", "batch_matmul", "batch_matrix_band_part",
    "batch_matrix_determinant", "batch_matrix_diag", "batch_matrix_diag_part", "batch_matrix_inverse",
    "batch_matrix_set_diag", "batch_matrix_solve", "batch_matrix_solve_ls", "batch_matrix_transpose",
    "batch_matrix_triangular_solve", "batch_self_adjoint_eig", "batch_self_adjoint_eigvals", "batch_svd", "cholesky",
    "cholesky_solve", "complex_abs", "concat_v2", "fft", "fft2d", "fft3d", "histogram_summary", "ifft", "ifft2d",
    "ifft3d", "image_summary", "inv", "lin_space", "list_diff", "listdiff", "matrix_determinant", "matrix_inverse",
    "matrix_solve", "matrix_solve_ls", "matrix_square_root", "matrix_triangular_solve", "merge_all_summaries",
    "merge_summary", "mul", "neg", "pack", "qr", "reduce_join", "regex_replace", "scalar_summary", "select",
    "self_adjoint_eig", "self_adjoint_eigvals", "sparse_add", "sparse_concat", "sparse_fill_empty_rows", "sparse_mask",
    "sparse_maximum", "sparse_merge", "sparse_minimum", "sparse_placeholder", "sparse_reduce_max",
    "sparse_reduce_max_sparse", "sparse_reduce_sum", "sparse_reduce_sum_sparse", "sparse_reorder", "sparse_reset_shape",
    "sparse_reshape", "sparse_retain", "sparse_segment_mean", "sparse_segment_sqrt_n", "sparse_segment_sum",
    "sparse_slice", "sparse_softmax", "sparse_split", "sparse_tensor_dense_matmul", "sparse_tensor_to_dense",
    "sparse_to_dense", "sparse_to_indicator", "sparse_transpose", "split_v", "string_join", "string_split",
    "string_strip", "string_to_hash_bucket", "string_to_hash_bucket_fast", "string_to_hash_bucket_strong",
    "string_to_number", "sub", "substr", "svd", "to_bfloat16", "to_complex64", "to_complex128", "to_double", "to_float",
    "to_int32", "to_int64", "unpack",
]  # fmt: skip

sub, mul, neg, inv = elementwise.subtract, elementwise.multiply, elementwise.negative, elementwise.reciprocal
complex_abs, lin_space = elementwise.abs_, elementwise.linspace
pack, unpack, concat_v2, split_v = arrays.stack, arrays.unstack, arrays.concat, arrays.split
listdiff = list_diff = indexing.setdiff1d
select = wrap("Select", "condition t e")
arg_max = wrap("ArgMax", "input dimension", output_type=dtypes.int64)
arg_min = wrap("ArgMin", "input dimension", output_type=dtypes.int64)


def batch_matmul(x: Any, y: Any, adj_x: bool = False, adj_y: bool = False, name: str | None = None) -> Any:
    return products.matmul(x, y, adjoint_a=adj_x, adjoint_b=adj_y, name=name)


def _cast_to(dtype: dtypes.DType, default_name: str) -> Callable[..., Any]:
    def cast(x: Any, name: str | None = default_name) -> Any:
        return elementwise.cast(x, dtype, name)

    return cast


to_float, to_double = _cast_to(dtypes.float32, "ToFloat"), _cast_to(dtypes.float64, "ToDouble")
to_int32, to_int64 = _cast_to(dtypes.int32, "ToInt32"), _cast_to(dtypes.int64, "ToInt64")
to_complex64, to_complex128 = _cast_to(dtypes.complex64, "ToComplex64"), _cast_to(dtypes.complex128, "ToComplex128")
to_bfloat16 = _cast_to(dtypes.bfloat16, "ToBFloat16")

cholesky = batch_cholesky = linalg.cholesky
cholesky_solve = batch_cholesky_solve = linalg.cholesky_solve
matrix_determinant = batch_matrix_determinant = linalg.det
matrix_inverse = batch_matrix_inverse = linalg.inv
matrix_solve = batch_matrix_solve = linalg.solve
matrix_solve_ls = batch_matrix_solve_ls = linalg.lstsq
matrix_triangular_solve = batch_matrix_triangular_solve = linalg.triangular_solve
self_adjoint_eig = batch_self_adjoint_eig = linalg.eigh
self_adjoint_eigvals = batch_self_adjoint_eigvals = linalg.eigvalsh
svd = batch_svd = linalg.svd
matrix_square_root, qr = linalg.sqrtm, linalg.qr
batch_matrix_diag, batch_matrix_diag_part = linalg.diag, linalg.diag_part
batch_matrix_set_diag, batch_matrix_band_part = linalg.set_diag, linalg.band_part
batch_matrix_transpose = linalg.transpose

fft, fft2d, fft3d = batch_fft, batch_fft2d, batch_fft3d = spectral.fft, spectral.fft2d, spectral.fft3d
ifft, ifft2d, ifft3d = batch_ifft, batch_ifft2d, batch_ifft3d = spectral.ifft, spectral.ifft2d, spectral.ifft3d

sparse_to_dense = wrap(
    "SparseToDense", "sparse_indices output_shape sparse_values", default_value=0, validate_indices=True
)
sparse_tensor_to_dense, sparse_to_indicator = sparse.to_dense, sparse.to_indicator
sparse_placeholder, sparse_merge, sparse_retain = sparse.placeholder, sparse.merge, sparse.retain
sparse_reorder, sparse_reshape, sparse_transpose = sparse.reorder, sparse.reshape, sparse.transpose
sparse_concat, sparse_split, sparse_slice = sparse.concat, sparse.split, sparse.slice
sparse_reset_shape, sparse_fill_empty_rows = sparse.reset_shape, sparse.fill_empty_rows
sparse_add, sparse_maximum, sparse_minimum = sparse.add, sparse.maximum, sparse.minimum
sparse_softmax, sparse_tensor_dense_matmul = sparse.softmax, sparse.matmul
sparse_reduce_sum, sparse_reduce_sum_sparse = sparse.reduce_sum, sparse.reduce_sum_sparse
sparse_reduce_max, sparse_reduce_max_sparse = sparse.reduce_max, sparse.reduce_max_sparse
sparse_segment_sum, sparse_segment_mean = sparse.segment_sum, sparse.segment_mean
sparse_segment_sqrt_n = sparse.segment_sqrt_n

as_string, substr, reduce_join = strings.as_string, strings.substr, strings.reduce_join
string_join, string_split, string_strip = strings.join, strings.string_split, strings.strip
regex_replace, string_to_number = strings.regex_replace, strings.to_number
string_to_hash_bucket = strings.to_hash_bucket
string_to_hash_bucket_fast, string_to_hash_bucket_strong = strings.to_hash_bucket_fast, strings.to_hash_bucket_strong

scalar_summary, histogram_summary = summary.scalar_summary, summary.histogram_summary
image_summary, merge_summary, merge_all_summaries = summary.image_summary, summary.merge, summary.merge_all
sparse_mask = sparse.mask
