"""The backend's ops where they are more than another name for one of `tf`."""

import math
import string
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Tensor, TensorLike, convert_to_tensor, raw
from tflower.compiler.frontend.graph import constant as constant_tensor
from tflower.runtime import dtypes
from tflower.v1.framework import graphs
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.framework.wrapping import apply, sizes_of
from tflower.v1.keras.backend.state import floatx, learning_phase, variable
from tflower.v1.ops import arrays, control_flow, elementwise, indexing, products, random, reductions, sparse
from tflower.v1.ops import gradients as differentiation
from tflower.v1.state import assignment


def placeholder(
    shape: Any = None, ndim: int | None = None, dtype: Any = None, sparse: bool = False, name: str | None = None
) -> Any:
    shape = [None] * ndim if shape is None and ndim else shape
    return _PLACEHOLDERS[sparse](dtypes.as_dtype(dtype or floatx()), shape, name)


_PLACEHOLDERS: dict[bool, Callable[..., Any]] = {False: graphs.placeholder, True: sparse.placeholder}


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str | None = None) -> Tensor:
    dtype = dtypes.as_dtype(dtype or floatx())
    return constant_tensor(np.asarray(value, dtype.as_numpy_dtype), dtype, shape, name or "Const")


def _filled(fill: Callable[..., Tensor]) -> Callable[..., Any]:
    def make(shape: Any, dtype: Any = None, name: str | None = None) -> Any:
        """A variable if the shape is known, and else a tensor."""
        x = fill(shape, dtype=dtypes.as_dtype(dtype or floatx()))
        return variable(x, dtype, name) if x.shape.is_fully_defined() else x

    return make


zeros, ones, eye = _filled(arrays.zeros), _filled(arrays.ones), _filled(arrays.eye)


def int_shape(x: Any) -> tuple[int | None, ...] | None:
    return None if x.shape.rank is None else tuple(x.shape.as_list())


def ndim(x: Any) -> Any:
    return x.shape.rank


def dtype(x: Any) -> str:
    return str(x.dtype.base_dtype.name)


def count_params(x: Any) -> int:
    return math.prod(x.shape.as_list())


def cast_to_floatx(x: Any) -> Any:
    return elementwise.cast(x, floatx()) if graphs.is_tensor(x) else np.asarray(x, floatx())


def is_keras_tensor(x: Any) -> bool:
    return hasattr(x, "_keras_history")


def is_sparse(tensor: Any) -> bool:
    return isinstance(tensor, SparseTensor)


def to_dense(tensor: Any) -> Any:
    return sparse.to_dense(tensor) if is_sparse(tensor) else tensor


def _reduction(reduce: Callable[..., Tensor], prepare: Callable[[Tensor], Tensor] = lambda x: x) -> Any:
    return lambda x, axis=None, keepdims=False: reduce(prepare(convert_to_tensor(x)), axis, keepdims)


def _as_number(x: Tensor) -> Tensor:
    return elementwise.cast(x, floatx()) if x.dtype is dtypes.bool_ else x


def var(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return mean(raw.Square(_as_number(x) - mean(x, axis, True)), axis, keepdims)


def std(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return raw.Sqrt(var(x, axis, keepdims))


mean, logsumexp = _reduction(reductions.reduce_mean, _as_number), _reduction(reductions.reduce_logsumexp)
total, prod = map(_reduction, (reductions.reduce_sum, reductions.reduce_prod))
largest, smallest = map(_reduction, (reductions.reduce_max, reductions.reduce_min))
some, every = (
    _reduction(reduce, partial(elementwise.cast, dtype=dtypes.bool_))
    for reduce in (reductions.reduce_any, reductions.reduce_all)
)


def argmax(x: Any, axis: int = -1) -> Any:
    return reductions.argmax(x, axis)


def argmin(x: Any, axis: int = -1) -> Any:
    return reductions.argmin(x, axis)


def clip(x: Any, min_value: Any, max_value: Any) -> Any:
    return elementwise.clip_by_value(
        x, -np.inf if min_value is None else min_value, np.inf if max_value is None else max_value
    )


def sqrt(x: Any) -> Any:
    return raw.Sqrt(clip(x, 0.0, None))


def dot(x: Any, y: Any) -> Any:
    """Sums over the last axis of `x` and the last but one of `y`."""
    if is_sparse(x):
        return sparse.matmul(x, y)
    x, y = convert_to_tensor(x), convert_to_tensor(y)
    if max(ndim(x) or 2, ndim(y) or 2) > 2:
        return products.tensordot(x, y, [[ndim(x) - 1], [max(ndim(y) - 2, 0)]])
    return products.matmul(x, y)


def batch_dot(x: Any, y: Any, axes: Any = None) -> Any:
    """For each example, sums over one axis of each. The other axes of `x` come before those of `y`."""
    ranks = ndim(x), ndim(y)
    axes = (ranks[0] - 1, max(ranks[1] - 2, 1)) if axes is None else (axes, axes) if isinstance(axes, int) else axes
    if min(ranks) < 2 or 0 in (axes := [axis % rank for axis, rank in zip(axes, ranks)]):
        raise ValueError(f"batch_dot needs a batch axis and another to sum over, but has {x.shape}, {y.shape}, {axes}")
    letters = iter(string.ascii_letters[2:])
    left, right = (
        "a" + "".join("b" if i == axis else next(letters) for i in range(1, n)) for axis, n in zip(axes, ranks)
    )
    kept = (left + right[1:]).replace("b", "")
    product = products.einsum(f"{left},{right}->{kept}", x, y)
    return arrays.expand_dims(product, 1) if len(kept) == 1 else product


def concatenate(tensors: Sequence[Any], axis: int = -1) -> Any:
    return arrays.concat(list(map(to_dense, tensors)), axis)


def expand_dims(x: Any, axis: int = -1) -> Any:
    return arrays.expand_dims(x, axis)


def permute_dimensions(x: Any, pattern: Sequence[int]) -> Any:
    return arrays.transpose(x, pattern)


def flatten(x: Any) -> Any:
    return arrays.reshape(x, [-1])


def batch_flatten(x: Any) -> Any:
    return arrays.reshape(x, [-1, math.prod(sizes_of(x)[1:])])


def repeat(x: Any, n: int) -> Any:
    return arrays.tile(arrays.expand_dims(x, 1), [1, n, 1])


def repeat_elements(x: Any, rep: int, axis: int) -> Any:
    sizes, axis = sizes_of(x), axis % ndim(x)
    copies = arrays.tile(arrays.expand_dims(x, axis + 1), [rep if i == axis + 1 else 1 for i in range(len(sizes) + 1)])
    return arrays.reshape(copies, [size * rep if i == axis else size for i, size in enumerate(sizes)])


def tile(x: Any, n: Any) -> Any:
    return arrays.tile(x, [n] if isinstance(n, int) else n)


def reverse(x: Any, axes: Any) -> Any:
    return arrays.reverse(x, [axes] if isinstance(axes, int) else axes)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = "int32") -> Any:
    return elementwise.cast(elementwise.range_(start, stop, step), dtype)


def one_hot(indices: Any, num_classes: int) -> Any:
    return indexing.one_hot(indices, num_classes)


def gradients(loss: Any, variables: Any) -> Any:
    return differentiation.gradients(loss, variables)


def stop_gradient(variables: Any) -> Any:
    is_list = isinstance(variables, list | tuple)
    return list(map(arrays.stop_gradient, variables)) if is_list else arrays.stop_gradient(variables)


def moving_average_update(x: Any, value: Any, momentum: Any) -> Any:
    return assignment.assign_sub(x, (x - value) * (1 - momentum))


def switch(condition: Any, then_expression: Any, else_expression: Any) -> Any:
    """Each alternative is a value, or a function that makes it. The condition's axes are their first ones."""
    first, second = (x if callable(x) else partial(lambda x: x, x) for x in (then_expression, else_expression))
    if not isinstance(condition, TensorLike):
        return first() if condition else second()
    if not ndim(condition := elementwise.cast(condition, dtypes.bool_)):
        return control_flow.cond(condition, first, second)
    a, b = first(), second()
    return apply("SelectV2", condition[(..., *[None] * (ndim(a) - ndim(condition)))], a, b)


def in_train_phase(x: Any, alt: Any, training: Any = None) -> Any:
    return switch(learning_phase() if training is None else training, x, alt)


def in_test_phase(x: Any, alt: Any, training: Any = None) -> Any:
    return in_train_phase(alt, x, training)


def random_normal(shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None) -> Any:
    return random.normal(shape, mean, stddev, dtypes.as_dtype(dtype or floatx()), seed)


def truncated_normal(shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None) -> Any:
    return random.truncated_normal(shape, mean, stddev, dtypes.as_dtype(dtype or floatx()), seed)


def random_uniform(shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None) -> Any:
    return random.uniform(shape, minval, maxval, dtypes.as_dtype(dtype or floatx()), seed)


def random_binomial(shape: Any, p: Any = 0.0, dtype: Any = None, seed: Any = None) -> Any:
    return elementwise.cast(random_uniform(shape, dtype=dtype, seed=seed) <= p, dtype or floatx())
