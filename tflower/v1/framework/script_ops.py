"""Python functions as ops, and the registry through which compiled code finds them."""

import itertools
import weakref
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import build, get_default_graph, name_scope
from tflower.runtime.native.callbacks import as_strings
from tflower.v1.framework.wrapping import usable_as_decorator

__all__ = ["py_func", "py_funcs"]

Function = Callable[..., Any]


class FuncRegistry(Mapping[str, Function]):
    """Functions by token. A graph names a function by its token alone."""

    def __init__(self) -> None:
        self._held: dict[str, Function] = {}
        self._lent: MutableMapping[str, Function] = weakref.WeakValueDictionary()
        self._all = ChainMap(self._held, self._lent)
        self._numbers = itertools.count()

    def insert(self, func: Function, weak: bool = False) -> str:
        """Returns the token. A weak entry lasts only while something else holds the function."""
        token = f"pyfunc_{next(self._numbers)}"
        (self._lent if weak else self._held)[token] = func
        return token

    def remove(self, token: str) -> None:
        self._held.pop(token, None)
        self._lent.pop(token, None)

    def size(self) -> int:
        return len(self)

    def __call__(self, token: str | bytes, *rest: Any) -> Any:
        """`registry(token, args)`, or `registry(token, device, args)`: the results as arrays."""
        token = token.decode() if isinstance(token, bytes) else token
        if token not in self:
            raise ValueError(f"Could not find callback with key={token} in the registry.")
        returned = self[token](*rest[-1])
        if isinstance(returned, list | tuple):
            return [_as_result(value) for value in returned]
        return None if returned is None else _as_result(returned)

    def __getitem__(self, token: str) -> Function:
        return self._all[token]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._held) + len(self._lent)

    def __bool__(self) -> bool:
        return True


def _as_result(value: Any) -> Any:
    array = np.asarray(value, object if isinstance(value, bytes | str) else None)
    return as_strings(array) if array.dtype.kind in "SU" or isinstance(value, str) else array


py_funcs = _py_funcs = FuncRegistry()


def py_func(func: Function, inp: Sequence[Any], Tout: Any, stateful: bool = True, name: str | None = None) -> Any:
    """An op that calls `func` with NumPy values. It gives a tensor for one dtype, and a list for a list of them."""
    if not callable(func):
        raise ValueError(f"Expected func to be callable. Received func={func!r} of type {type(func)}.")

    def call(*operands: Any) -> Any:
        return func(*[x[()] if type(x) is np.ndarray and not x.ndim else x for x in operands])

    is_list = isinstance(Tout, list | tuple)
    op_type = "PyFunc" if stateful else "PyFuncStateless"
    with name_scope(name, op_type, [inp]) as scope:
        get_default_graph().kept.append(call)
        token = py_funcs.insert(call, weak=True)
        results = build(op_type, inp, token=token, Tout=Tout if is_list else [Tout], name=scope)
    return results if is_list else results[0]


numpy_function = usable_as_decorator(py_func)
