"""`tf.debugging`. An assertion whose operands are known fails while the graph is built; others when they run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import (
    Operation,
    Tensor,
    TensorLike,
    constant_value,
    convert_to_tensor,
    name_scope,
    raw,
)
from tflower.compiler.frontend.graph.conversion import dtype_within
from tflower.runtime import dtypes
from tflower.runtime.errors import InvalidArgumentError
from tflower.v1.framework.graphs import Assert, group
from tflower.v1.framework.sparse_tensor import convert_to_tensor_or_sparse_tensor
from tflower.v1.framework.wrapping import apply, either, wrap
from tflower.v1.ops.arrays import concat, reshape, shape, stack
from tflower.v1.ops.arrays import rank as rank_of
from tflower.v1.ops.elementwise import abs_, equal, greater_equal, is_finite, is_inf, is_nan
from tflower.v1.ops.reductions import reduce_all, reduce_any

__all__ = [
    "Assert", "assert_all_finite", "assert_equal", "assert_greater", "assert_greater_equal", "assert_integer",
    "assert_less", "assert_less_equal", "assert_near", "assert_negative", "assert_non_negative", "assert_non_positive",
    "assert_none_equal", "assert_positive", "assert_proper_iterable", "assert_rank", "assert_rank_at_least",
    "assert_rank_in", "assert_same_float_dtype", "assert_scalar", "assert_shapes", "assert_type", "check_numerics",
    "is_finite", "is_inf", "is_nan", "is_non_decreasing", "is_numeric_tensor", "is_strictly_increasing",
]  # fmt: skip

check_numerics = wrap("CheckNumerics", "tensor message")


def verify_tensor_all_finite(
    t: Any = None, msg: str | None = None, name: str | None = None, x: Any = None, message: str | None = None
) -> Tensor:
    return apply(
        "CheckNumerics", either(t=t, x=x), message=either(msg=msg, message=message), name=name or "VerifyFinite"
    )


assert_all_finite = verify_tensor_all_finite


def _require(
    holds: Tensor, data: Sequence[Any], summarize: int | None, message: str | None, error: Callable[[str], Exception]
) -> Operation:
    data, holds = [*([message] if message else []), *data], reduce_all(holds)
    if (known := constant_value(holds)) is not None and not known:
        shown = (constant_value(item) if isinstance(item, Tensor) else item for item in data)
        raise error(" ".join("?" if item is None else str(item) for item in shown))
    return Assert(holds, data, summarize)


def _pair(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    x = convert_to_tensor(x, dtype_within([x, y]), "x")
    return x, convert_to_tensor(y, x.dtype, "y")


def _comparison(default_name: str, op_type: str, symbol: str) -> Callable[..., Operation]:
    def check(
        x: Any, y: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
    ) -> Operation:
        with name_scope(name, default_name, [x, y, data]):
            x, y = _pair(x, y)
            told = [f"Condition x {symbol} y did not hold element-wise:", f"x ({x.name}) = ", x, f"y ({y.name}) = ", y]
            return _require(
                apply(op_type, x, y), told if data is None else data, summarize, message, InvalidArgumentError
            )

    return check


def _sign(default_name: str, op_type: str, symbol: str) -> Callable[..., Operation]:
    def check(
        x: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
    ) -> Operation:
        with name_scope(name, default_name, [x, data]):
            x = convert_to_tensor(x, name="x")
            told = [f"Condition x {symbol} 0 did not hold element-wise:", f"x ({x.name}) = ", x]
            return _require(
                apply(op_type, x, 0), told if data is None else data, summarize, message, InvalidArgumentError
            )

    return check


assert_equal = _comparison("assert_equal", "Equal", "==")
assert_none_equal = _comparison("assert_none_equal", "NotEqual", "!=")
assert_less = _comparison("assert_less", "Less", "<")
assert_less_equal = _comparison("assert_less_equal", "LessEqual", "<=")
assert_greater = _comparison("assert_greater", "Greater", ">")
assert_greater_equal = _comparison("assert_greater_equal", "GreaterEqual", ">=")
assert_negative = _sign("assert_negative", "Less", "<")
assert_non_positive = _sign("assert_non_positive", "LessEqual", "<=")
assert_positive = _sign("assert_positive", "Greater", ">")
assert_non_negative = _sign("assert_non_negative", "GreaterEqual", ">=")


def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    data: Any = None,
    summarize: int | None = None,
    message: Any = None,
    name: str | None = None,
) -> Operation:
    """Each tolerance is by default ten times the type's precision."""
    with name_scope(name, "assert_near", [x, y, rtol, atol, data]):
        x, y = _pair(x, y)
        usual = 10 * float(np.finfo(x.dtype.real_dtype.numpy).eps)
        holds = abs_(x - y) < (usual if atol is None else atol) + (usual if rtol is None else rtol) * abs_(y)
        told = ["x and y not equal to tolerance", f"x ({x.name}) = ", x, f"y ({y.name}) = ", y]
        return _require(holds, told if data is None else data, summarize, message, InvalidArgumentError)


def _rank_check(default_name: str, op_type: str, wording: str) -> Callable[..., Operation]:
    def check(
        x: Any, rank: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
    ) -> Operation:
        with name_scope(name, default_name, [x, rank, data]):
            x, wanted = convert_to_tensor(x, name="x"), convert_to_tensor(rank, dtypes.int32, "rank")
            told = [f"Tensor {x.name} must have {wording}", wanted, "Received shape: ", shape(x)]
            holds = reduce_any(apply(op_type, rank_of(x), wanted))
            return _require(holds, told if data is None else data, summarize, message, ValueError)

    return check


assert_rank = _rank_check("assert_rank", "Equal", "rank")
assert_rank_at_least = _rank_check("assert_rank_at_least", "GreaterEqual", "rank at least")


def assert_rank_in(x: Any, ranks: Iterable[Any], *args: Any, **options: Any) -> Operation:
    return _rank_check("assert_rank_in", "Equal", "rank in")(x, stack(list(ranks)), *args, **options)


def assert_shapes(
    shapes: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
) -> Operation:
    """Pairs of a tensor and its sizes. Each is a number, None, or a symbol that stands for one size throughout.

    `...` at the start is any number of axes. A scalar also counts as a vector of one element.
    """
    checks: list[Operation] = []
    symbols: dict[Any, Any] = {}
    with name_scope(name, "assert_shapes"):
        for value, spec in shapes.items() if isinstance(shapes, Mapping) else shapes:
            if spec is None:
                continue
            x, wanted = convert_to_tensor_or_sparse_tensor(value), [getattr(size, "value", size) for size in spec]
            is_open = bool(wanted) and wanted[0] in (..., "*")
            wanted, sizes = wanted[is_open:], shape(x)
            told = [f"Tensor {x.name} must have the shape {spec}, but has", sizes] if data is None else data
            fits = (greater_equal if is_open else equal)(rank_of(x), len(wanted))
            conditions = [fits | (equal(rank_of(x), 0) & (len(wanted) == 1))]
            padded = concat([[1] * len(wanted), sizes], 0)
            for axis, size in enumerate(wanted, -len(wanted)):
                if size not in (None, "."):
                    is_number = isinstance(size, int | np.integer) or str(size).isdigit()
                    conditions.append(
                        equal(padded[axis], int(size) if is_number else symbols.setdefault(size, padded[axis]))
                    )
            checks += [_require(holds, told, summarize, message, ValueError) for holds in conditions]
        return group(checks)


def assert_scalar(tensor: Any, name: str | None = None, message: str | None = None) -> Tensor:
    x = convert_to_tensor(tensor, name=name)
    if x.static_shape != ():
        raise ValueError(f"{message or ''} Expected scalar shape for {x.name}, saw shape: {x.shape}.".lstrip())
    return x


def _require_type(x: Tensor, holds: bool, wanted: str, message: str | None) -> Operation:
    if not holds:
        raise TypeError(f"{message or ''} {x.name} must be of {wanted}; got {x.dtype!r}".lstrip())
    operation: Operation = raw.NoOp(name="statically_determined_correct_type")
    return operation


def assert_type(tensor: Any, tf_type: Any, message: str | None = None, name: str | None = None) -> Operation:
    x, wanted = convert_to_tensor(getattr(tensor, "values", tensor)), dtypes.as_dtype(tf_type)
    return _require_type(x, x.dtype.base_dtype is wanted.base_dtype, f"type {wanted!r}", message)


def assert_integer(x: Any, message: str | None = None, name: str | None = None) -> Operation:
    tensor = convert_to_tensor(x)
    return _require_type(tensor, tensor.dtype.is_integer, "an integer type", message)


def assert_same_float_dtype(tensors: Iterable[Any] | None = None, dtype: Any = None) -> Any:
    found = {x.dtype.base_dtype for x in tensors or () if x is not None} | (
        {dtypes.as_dtype(dtype)} if dtype else set()
    )
    if len(found) > 1 or not all(each.is_floating for each in found):
        raise ValueError(f"Expected one floating point type, but got {sorted(each.name for each in found)}")
    return next(iter(found), dtypes.float32)


def assert_proper_iterable(values: Any) -> None:
    if isinstance(values, TensorLike | np.ndarray | str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f'Expected argument "values" to be a "proper" iterable. Found: {type(values)}')


def is_numeric_tensor(tensor: Any) -> bool:
    return isinstance(tensor, Tensor) and tensor.dtype.kind in "iufc"


def _rises(default_name: str, op_type: str) -> Callable[..., Tensor]:
    def test(x: Any, name: str | None = None) -> Tensor:
        with name_scope(name, default_name, [x]):
            flat = reshape(x, [-1])
            return reduce_all(apply(op_type, flat[:-1], flat[1:]))

    return test


is_non_decreasing = _rises("is_non_decreasing", "LessEqual")
is_strictly_increasing = _rises("is_strictly_increasing", "Less")
