"""What the Python functions for ops are made with."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from tflower.compiler.frontend.graph import Tensor, build, constant_value, convert_to_tensor
from tflower.compiler.frontend.graph.building import apply as apply
from tflower.compiler.frontend.graph.signatures import find_op
from tflower.v1.framework.composites import dispatching

_Function = TypeVar("_Function", bound=Callable[..., Any])


def wrap(
    op_type: str,
    required: str = "x",
    /,
    *,
    name: str | None = None,
    late: Mapping[str, Any] = {},
    spelt_out: Mapping[str, Callable[[Any], dict[str, Any]]] = {},
    **optional: Any,
) -> Callable[..., Any]:
    """A function that adds one op. It takes the op's inputs, attributes, the node's name, and `late` attributes.

    `spelt_out` has the arguments that stand for several attributes, each with the function that gives those.
    """
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(parameter, kind) for parameter in required.split()]
    defaults = {**optional, "name": None, **late}
    parameters += [inspect.Parameter(key, kind, default=value) for key, value in defaults.items()]
    signature = inspect.Signature(parameters)

    def wrapper(*args: Any, **keywords: Any) -> Any:
        bound = signature.bind(*args, **keywords)
        bound.apply_defaults()
        given, definition = bound.arguments, find_op(op_type)
        inputs = [given.pop(key) for key in list(given)[: len(definition.inputs) if definition else 0]]
        for key, spell_out in spelt_out.items():
            given.update(spell_out(given.pop(key)))
        return build(op_type, *inputs, name=given.pop("name") or name, **given)

    wrapper.__name__ = wrapper.__qualname__ = op_type
    wrapper.__doc__ = f"Adds the op {op_type} to the graph."
    wrapper.__dict__["__signature__"] = signature
    return dispatching(wrapper)


def _extended(
    function: _Function,
    added: Mapping[str, Any],
    call: Callable[[dict[str, Any]], Any],
    optional_from: str | None = None,
) -> _Function:
    """A function with further parameters at the end, whose arguments `call` gets by name.

    The parameter `optional_from` and those after it may be left out, for `call` to fill in.
    """
    parameters, is_optional = [], False
    for own in inspect.signature(function).parameters.values():
        is_optional |= own.name == optional_from
        parameters.append(own.replace(default=None) if is_optional and own.default is own.empty else own)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([*parameters, *(inspect.Parameter(key, kind, default=x) for key, x in added.items())])

    @functools.wraps(function)
    def wrapper(*args: Any, **keywords: Any) -> Any:
        return call(signature.bind(*args, **keywords).arguments)

    wrapper.__dict__["__signature__"] = signature
    return cast(_Function, wrapper)


def with_hints(**hints: Any) -> Callable[[_Function], _Function]:
    """Add last parameters, with these defaults, that tell TensorFlow how or where to compute, but not what."""

    def decorate(function: _Function) -> _Function:
        return _extended(function, hints, lambda given: function(**{k: x for k, x in given.items() if k not in hints}))

    return decorate


def with_synonyms(**synonyms: str) -> Callable[[_Function], _Function]:
    """Add last parameters, each of which is another name for the one given here."""

    def decorate(function: _Function) -> _Function:
        def call(given: dict[str, Any]) -> Any:
            for synonym in synonyms.keys() & given.keys():
                name = synonyms[synonym]
                given[name] = either(**{name: given.get(name), synonym: given.pop(synonym)})
            return function(**given)

        return _extended(function, dict.fromkeys(synonyms), call, optional_from=next(iter(synonyms.values())))

    return decorate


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


def usable_as_decorator(add_op: Callable[..., Any]) -> Callable[..., Any]:
    """Of a function such as `py_function`. Without `inp` it gives a function of the inputs, and so `@f(Tout=...)`."""

    def call(given: dict[str, Any]) -> Any:
        if given.get("Tout") is None:
            raise TypeError("Missing required argument: 'Tout'")
        if given.get("func") is None:
            return lambda func: call(given | {"func": func})
        if given.get("inp") is None:
            return functools.wraps(given["func"])(lambda *inputs: add_op(**given | {"inp": inputs}))
        return add_op(**given)

    return _extended(add_op, {}, call, optional_from="func")
