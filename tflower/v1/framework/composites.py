"""What sparse tensors, ragged tensors and indexed slices have in common."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

from tflower.compiler.frontend.graph import Graph, Operation, Tensor, TensorShape
from tflower.compiler.frontend.graph.defaults import run_in_session
from tflower.runtime.dtypes import DType

_Function = TypeVar("_Function", bound=Callable[..., Any])

VERSIONS: dict[str, Callable[..., Any]] = {}
"""What to call in a function's place, by its name. It is given the function, and all its arguments as keywords."""


class Dispatching:
    """A value for which some functions have other `VERSIONS`."""


def dispatching(function: _Function) -> _Function:
    """Lets a function take such values, by themselves or in a list."""

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        for given in (*args, *keywords.values()) if function.__name__ in VERSIONS else ():
            if any(isinstance(x, Dispatching) for x in (given if type(given) in (list, tuple) else [given])):
                bound = inspect.signature(function).bind(*args, **keywords)
                bound.apply_defaults()
                return VERSIONS[function.__name__](function, **bound.arguments)
        return function(*args, **keywords)

    return cast(_Function, call)


class Composite:
    """Several tensors that are fed and fetched as one. Its dtype and its place in the graph are those of its values."""

    values: Tensor

    @property
    def parts(self) -> tuple[Tensor, ...]:
        """In the order in which ops, feeds and fetches have them."""
        raise NotImplementedError

    def value_of(self, *parts: Any) -> Any:
        """What a fetch gives, from the values of the parts."""
        raise NotImplementedError

    def parts_of(self, value: Any) -> list[Any]:
        """The values of the parts, from what a feed gives."""
        return [part for part in value if part is not None]

    def with_parts(self, *parts: Tensor) -> Any:
        return type(self)(*parts)

    def with_values(self, new_values: Any) -> Self:
        raise NotImplementedError

    @property
    def shape(self) -> TensorShape:
        raise NotImplementedError

    def get_shape(self) -> TensorShape:
        return self.shape

    @property
    def name(self) -> str:
        return self.values.name

    @property
    def device(self) -> str:
        return self.values.device

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def op(self) -> Operation:
        return self.values.op

    @property
    def graph(self) -> Graph:
        return self.values.graph

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        return run_in_session(self, feed_dict, session)
