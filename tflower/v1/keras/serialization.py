"""Objects as the names and configurations that Keras's files hold."""

import copy
import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tflower.runtime.dtypes import DType
from tflower.v1.framework.wrapping import wrap

_CUSTOM: dict[str, Any] = {}


def get_custom_objects() -> dict[str, Any]:
    return _CUSTOM


@contextmanager
def custom_object_scope(*args: Mapping[str, Any] | None) -> Iterator[None]:
    before = dict(_CUSTOM)
    for objects in args:
        _CUSTOM.update(objects or {})
    try:
        yield
    finally:
        _CUSTOM.clear()
        _CUSTOM.update(before)


def snake_case(name: str) -> str:
    """Keras's rule, which makes `conv2d` of `Conv2D`, and `leaky_re_lu` of `LeakyReLU`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.sub(r"(.)([A-Z][a-z0-9]+)", r"\1_\2", name)).lower()
    return f"private{words}" if words.startswith("_") else words


def serialize(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(serialize, value))
    if hasattr(value, "get_config") and not isinstance(value, type):
        return {"class_name": type(value).__name__, "config": value.get_config()}
    if isinstance(value, DType):
        return value.name
    if not callable(value):
        return value
    name = getattr(value, "__name__", type(value).__name__)
    has_op_name = getattr(value, "__module__", None) == wrap.__module__  # As `tf.nn.relu` has.
    return snake_case(name) if has_op_name else name


class Configurable:
    """Its configuration is its fields, if it is a dataclass."""

    def get_config(self) -> dict[str, Any]:
        fields: tuple[Any, ...] = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        return {field.name: serialize(getattr(self, field.name)) for field in fields if field.init}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Any:
        return cls(**config)


def finder(kind: str, known: Mapping[str, Any]) -> Callable[..., Any]:
    """A `get` for one namespace. It takes None, an object, a name or a configuration; custom objects come first."""

    def get(identifier: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
        if not isinstance(identifier, str | Mapping):
            return identifier() if isinstance(identifier, type) else identifier
        name = identifier if isinstance(identifier, str) else identifier["class_name"]
        with custom_object_scope(custom_objects):
            if (found := _CUSTOM.get(name) or known.get(name)) is None:
                raise ValueError(f"Unknown {kind}: {name}")
            if isinstance(identifier, str):
                return found() if isinstance(found, type) else found
            config = copy.copy(identifier.get("config") or {})
            return found.from_config(config) if hasattr(found, "from_config") else found(**config)

    return get


def listed(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The public names of a module, given its `globals()`."""
    return {name: namespace[name] for name in namespace["__all__"] if name in namespace}
