"""From a token to the Python function that compiled code calls, with TensorFlow's rules for results and errors."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeGuard

import numpy as np

from tflower.runtime import dtypes, errors
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.host import find_host_op
from tflower.runtime.host.common.table import Host

HOST_PREFIX = "host:"
_REPORTED_AS: tuple[tuple[type[Exception] | tuple[type[Exception], ...], type[errors.OpError]], ...] = (
    ((ValueError, TypeError), errors.InvalidArgumentError),
    (StopIteration, errors.OutOfRangeError),
    (MemoryError, errors.ResourceExhaustedError),
    (NotImplementedError, errors.UnimplementedError),
)


class Callback:
    """A bound function. Calling it gives a dense array of the right dtype for each result, or an `OpError`."""

    def __init__(self, token: str, function: Callable[..., Any], results: Sequence[DType]) -> None:
        self.takes_scalars = not token.startswith(HOST_PREFIX)  # A `py_func` gets NumPy scalars for rank 0.
        self.token = token
        self.function = function
        self.results = tuple(results)

    def __call__(self, *operands: Array) -> tuple[Array, ...]:
        try:
            if self.takes_scalars:
                return self.accept(self.function(*[x if x.ndim else x[()] for x in operands]))
            return self.accept(self.function(*operands))
        except errors.OpError:
            raise
        except Exception as error:
            raise report(error) from error

    def accept(self, returned: Any) -> tuple[Array, ...]:
        if not self.results:
            return ()
        if len(self.results) == 1 and is_ready(returned, self.results[0]):
            return (returned,)
        values = returned if isinstance(returned, tuple | list) else () if returned is None else (returned,)
        if len(values) != len(self.results):
            if len(self.results) > 1 or not values or not self.token.startswith(HOST_PREFIX):
                raise errors.InvalidArgumentError(
                    f"{self.token} returns {len(values)} values, but expects to see {len(self.results)} values."
                )
            values = (returned,)
        return tuple(map(self._array, range(len(values)), values))

    def _array(self, position: int, value: Any) -> Array:
        if is_ready(value, dtype := self.results[position]):
            return value
        array = np.asarray(value, object if isinstance(value, bytes | str) else None)
        if dtype.kind == "O" and dtype is not dtypes.string:
            return array
        if array.dtype.kind in "OSU":
            array = as_strings(array)
        elif array.size == 0 and dtype is dtypes.string:
            array = array.astype(object)
        found = dtypes.as_dtype(array.dtype)
        if found is not dtype:
            raise errors.InvalidArgumentError(
                f"{position}-th value returned by {self.token} is {found.name}, but expects {dtype.name}"
            )
        return np.require(array, dtype.numpy, ["C", "A", "E"])


def is_ready(value: Any, dtype: DType) -> TypeGuard[Array]:
    """Whether native code can be given this as it is; for objects, once they have handles."""
    if type(value) is not np.ndarray or value.dtype is not dtype.numpy:
        return False
    if dtype is dtypes.string:
        return value.flags.c_contiguous and set(map(type, value.flat)) <= {bytes}
    return dtype.kind == "O" or ((flags := value.flags).c_contiguous and flags.aligned)


def report(error: Exception) -> errors.OpError:
    """The error that ends a run whose callback raised this one."""
    if isinstance(error, errors.OpError):
        return error
    kind = next((kind for raised, kind in _REPORTED_AS if isinstance(error, raised)), errors.UnknownError)
    reported = kind(f"{type(error).__name__}: {error}")
    reported.__cause__ = error
    return reported


def as_strings(array: Array) -> Array:
    """An array of objects that are all `bytes`."""
    items = array.ravel().tolist()
    types = set(map(type, items))
    if others := sorted(kind.__name__ for kind in types if not issubclass(kind, bytes | str)):
        raise errors.InvalidArgumentError(f"Unsupported object type {others[0]}: expected a string")
    if types == {bytes}:
        return array.astype(object, order="C", subok=False)
    strings = (item.encode() if isinstance(item, str) else bytes(item) for item in items)
    return np.fromiter(strings, object, array.size).reshape(array.shape)


def bind(
    py_funcs: Mapping[str, Callable[..., Any]],
    host: Host,
    token: str,
    attrs: Mapping[str, Any],
    results: Sequence[DType],
) -> Callback:
    if token.startswith(HOST_PREFIX):
        return Callback(token, partial(find_host_op(token.removeprefix(HOST_PREFIX)), host, **attrs), results)
    require_bound(py_funcs, [token])
    return Callback(token, py_funcs[token], results)


def as_py_funcs(py_funcs: Mapping[str, Callable[..., Any]] | None) -> dict[str, Callable[..., Any]]:
    """A checked copy of what the user gave."""
    if py_funcs is not None and not (isinstance(py_funcs, Mapping) and all(map(callable, py_funcs.values()))):
        raise errors.InvalidArgumentError(f"py_funcs must be a dict from tokens to functions, not {py_funcs!r}")
    return dict(py_funcs or {})


def require_bound(py_funcs: Mapping[str, Callable[..., Any]], tokens: Sequence[str]) -> None:
    missing = [token for token in dict.fromkeys(tokens) if token not in py_funcs]
    if missing:
        raise errors.NotFoundError(
            f"The graph calls Python through {', '.join(map(repr, missing))}, and no function is bound to that. "
            f"Pass py_funcs={{{missing[0]!r}: function}}, or --py-func {missing[0]}=module:function"
        )
