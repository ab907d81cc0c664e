"""What the Python functions for ops are made with."""

import inspect
from collections.abc import Callable
from typing import Any

from tflower.compiler.frontend.graph import Tensor, build, constant_value, convert_to_tensor
from tflower.compiler.frontend.graph.building import apply as apply
from tflower.compiler.frontend.graph.signatures import find_op


def wrap(op_type: str, required: str = "x", /, *, name: str | None = None, **optional: Any) -> Callable[..., Any]:
    """A function that adds one op. Its parameters are the op's inputs, then attributes, and last the node's name."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(parameter, kind) for parameter in required.split()]
    parameters += [inspect.Parameter(key, kind, default=value) for key, value in {**optional, "name": None}.items()]
    signature = inspect.Signature(parameters)

    def wrapper(*args: Any, **keywords: Any) -> Any:
        bound = signature.bind(*args, **keywords)
        bound.apply_defaults()
        given, definition = bound.arguments, find_op(op_type)
        inputs = [given.pop(key) for key in list(given)[: len(definition.inputs) if definition else 0]]
        return build(op_type, *inputs, name=given.pop("name") or name, **given)

    wrapper.__name__ = wrapper.__qualname__ = op_type
    wrapper.__doc__ = f"Adds the op {op_type} to the graph."
    wrapper.__dict__["__signature__"] = signature
    return wrapper


def either(**spellings: Any) -> Any:
    """The value of an argument that has had several names."""
    given = {name: value for name, value in spellings.items() if value is not None}
    if len(given) > 1:
        raise ValueError(f"Cannot specify both {' and '.join(map(repr, given))}.")
    return next(iter(given.values()), None)


def as_list(value: Any) -> list[Any]:
    """Of an argument that is one item or several."""
    return list(value) if isinstance(value, list | tuple) else [value]


def known_rank(x: Tensor, needed_by: str) -> int:
    shape = x.static_shape
    if shape is None:
        raise ValueError(f"{needed_by} needs to know the rank of {x!r}: give it with set_shape")
    return len(shape)


def sizes_of(x: Tensor, needed_by: str = "This function") -> list[Any]:
    """For each axis its size: a number if it is known, else an int32 scalar."""
    known_rank(x, needed_by)
    sizes = x.shape.as_list()
    if None not in sizes:
        return sizes
    shape = apply("Shape", x)
    return [shape[axis] if size is None else size for axis, size in enumerate(sizes)]


def known_ints(value: Any, what: str) -> list[int]:
    """The elements of an argument, such as axes, that decides which ops to add."""
    elements = constant_value(convert_to_tensor(value))
    if elements is None:
        raise ValueError(f"{what} must be known while the graph is built")
    return [int(element) for element in elements.flat]


def normalize_axis(axis: Any, rank: int) -> int:
    (number,) = known_ints(axis, "The axis") if not isinstance(axis, int) else [axis]
    if not -rank <= number < rank:
        raise ValueError(f"Argument `axis` = {number} is not in the range [{-rank}, {rank})")
    return number % rank
