"""Makes modules behave as TensorFlow's namespaces: they show only public names, and import large parts on first use."""

import pkgutil
import re
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, TypeGuard

_ROOT = "tflower.v1"


def no_such_name(path: str) -> str:
    """The message for a name of TensorFlow's that tflower lacks, or that never existed."""
    return f"tflower has no '{path}'"


def list_only_public_names(namespace: ModuleType) -> None:
    """`dir`, and so completion, would also show the helpers and modules that a namespace is made with."""
    if (names := vars(namespace).get("__all__")) is not None:
        vars(namespace)["__dir__"] = names.copy
        vars(namespace).setdefault("__getattr__", on_first_use(namespace.__name__, {}))
        for inner in map(vars(namespace).get, names):
            if _is_namespace(inner):
                list_only_public_names(inner)


def _is_namespace(value: Any) -> TypeGuard[ModuleType]:
    return isinstance(value, ModuleType) and value.__name__.startswith(f"{_ROOT}.")


def _public_path(namespace: str) -> str:
    """`tflower.v1.ops.random` is `tf.random`: the folders that only group modules are no part of a name."""
    return "tf" + re.sub(r"^\.(framework|io|ops|state)(?=\.)", "", namespace.removeprefix(_ROOT))


def on_first_use(namespace: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for the module `namespace`. A home is `module` or `module:attribute`, within `tflower.v1`."""

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(no_such_name(f"{_public_path(namespace)}.{name}"))
        module, _, attribute = homes[name].partition(":")
        value = vars(sys.modules[namespace])[name] = pkgutil.resolve_name(f"{_ROOT}.{module}:{attribute}")
        list_only_public_names(sys.modules[_ROOT])  # It may have imported others.
        return value

    return load
