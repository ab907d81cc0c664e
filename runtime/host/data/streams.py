"""What datasets are made of: streams of elements, and compiled functions applied to them.

A dataset is a function that starts a pass over its elements, as a generator. A failure travels down the stream as an
item, so it surfaces in its element's turn, and the elements after it can still be had.
"""

from collections.abc import Callable, Generator, Hashable, Sequence
from typing import Any, TypeAlias, TypeVar

from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError, OpError
from tflower.runtime.host.common.table import Host, closed_error, handle, host_op

Element: TypeAlias = tuple[Array, ...]
Item: TypeAlias = Element | BaseException
Stream: TypeAlias = Generator[Item, None, None]
Dataset: TypeAlias = Callable[[], Stream]
_Builder = TypeVar("_Builder", bound=Callable[..., Dataset])
_Thing = TypeVar("_Thing")


def dataset_op(name: str) -> Callable[[_Builder], _Builder]:
    """Register a host op whose result is the dataset that the function returns."""

    def register(build: _Builder) -> _Builder:
        host_op(name)(lambda host, *operands, **attrs: handle(build(host, *operands, **attrs)))
        return build

    return register


def as_dataset(reference: Array) -> Dataset:
    dataset = reference.item() if reference.size == 1 else None
    if not callable(dataset):
        raise InvalidArgumentError("Expected a dataset, but got another tensor")
    return dataset  # type: ignore[no-any-return]


def applying(host: Host, module: Hashable, captured: Sequence[Array]) -> Callable[[Item], Item]:
    """A dataset's function. It hands a failure on, and returns its own."""
    function = host.function(module)

    def apply(item: Item) -> Item:
        if type(item) is not tuple:
            return item
        if host.is_closed:
            return closed_error()
        try:
            return tuple(function(*item, *captured))
        except OpError as error:
            return error

    return apply


def attempt(function: Callable[..., _Thing], *arguments: Any) -> _Thing | OpError:
    try:
        return function(*arguments)
    except OpError as error:
        return error


def succeeded(item: Item) -> Element:
    if isinstance(item, BaseException):
        raise item
    return item
