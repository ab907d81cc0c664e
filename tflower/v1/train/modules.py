"""`tf.Module`: an object that knows the variables and the other modules among its attributes."""

import functools
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from tflower.compiler.frontend.graph import name_scope
from tflower.v1.framework import nest
from tflower.v1.state.variables import Variable
from tflower.v1.train.object_graphs import tracked_attributes

_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[^_])(?=[A-Z][a-z])")


class Module:
    _TF_MODULE_IGNORED_PROPERTIES: frozenset[str] = frozenset()
    """The attributes in which not to look."""

    def __init__(self, name: str | None = None) -> None:
        if name is not None and not name.isidentifier():
            raise ValueError(f"{name!r} is not a valid module name: it must be a Python identifier")
        self._name = name or _WORD_BOUNDARY.sub("_", type(self).__name__).lower()
        with name_scope(self._name) as self._scope_name:
            pass

    @property
    def name(self) -> str:
        return self._name

    @property
    def name_scope(self) -> AbstractContextManager[str]:
        return name_scope(self._scope_name)

    @staticmethod
    def with_name_scope(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def in_scope(self: Module, *args: Any, **keywords: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **keywords)

        return in_scope

    def _held(self, seen: set[int]) -> list[Any]:
        """Its own come first, by the names of their attributes."""
        held = [x for name, x in sorted(vars(self).items()) if name not in self._TF_MODULE_IGNORED_PROPERTIES]
        own = {id(x): x for x in nest.flatten(held) if isinstance(x, Variable | Module) and id(x) not in seen}
        seen |= own.keys()
        return [*own.values(), *(x for part in own.values() if isinstance(part, Module) for x in part._held(seen))]

    @property
    def submodules(self) -> tuple["Module", ...]:
        return tuple(x for x in self._held({id(self)}) if isinstance(x, Module))

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(x for x in self._held({id(self)}) if isinstance(x, Variable))

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    def _no_dependency(self, value: Any) -> Any:
        """TensorFlow wraps the containers that become attributes, unless they pass through this. Here none is."""
        return value

    def _trackable_children(self) -> dict[str, Any]:
        return tracked_attributes(self)
