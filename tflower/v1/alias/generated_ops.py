"""TensorFlow's `gen_*_ops` modules: each op as a function with a name like `max_pool_grad`."""

from collections.abc import Callable
from functools import cache
from typing import Any

from tflower.compiler.frontend.graph import build, raw
from tflower.compiler.frontend.graph.signatures import find_op


@cache
def _op_types() -> dict[str, str]:
    return {op_type.lower(): op_type for op_type in dir(raw)}


def __getattr__(name: str) -> Callable[..., Any]:
    op_type = _op_types().get(name.replace("_", ""))
    definition = find_op(op_type) if op_type else None
    if definition is None or name.startswith("__"):
        raise AttributeError(name)
    count, parameters = len(definition.inputs), definition.parameters.values()
    # Only the attributes that have no default come in an order that both sides know.
    required = [parameter.name for parameter in parameters if parameter.default is parameter.empty]

    def function(*args: Any, **keywords: Any) -> Any:
        if len(args) > count + (len(required) if len(required) == 1 else 0):
            raise TypeError(f"Give the attributes of {name} by keyword: they are {', '.join(definition.parameters)}")
        return build(definition.type, *args[:count], **dict(zip(required, args[count:])), **keywords)

    return function
