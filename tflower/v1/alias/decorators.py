"""`tensorflow.python.util`'s helpers for writing a library: deprecation, exports, decorators and inspection."""

import functools
import importlib
import inspect
import sys
from collections import namedtuple
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from tflower.v1.framework.wrapping import either

ArgSpec = namedtuple("ArgSpec", "args varargs keywords defaults")


def unchanged(*args: Any, **keywords: Any) -> Callable[[Any], Any]:
    """For the decorators that only add warnings or documentation."""
    return lambda function: function


class LazyLoader(ModuleType):
    def __init__(self, local_name: str, parent_module_globals: Any, name: str, warning: str | None = None) -> None:
        super().__init__(name)

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self.__name__), name)


def do_not_convert(func: Any = None, **options: Any) -> Any:
    """There is no AutoGraph, so nothing is converted."""
    return func if callable(func) else do_not_convert


def deprecated_argument_lookup(new_name: str, new_value: Any, old_name: str, old_value: Any) -> Any:
    return either(**{old_name: old_value, new_name: new_value})


def make_decorator(target: Any, decorator_func: Any, *args: Any, **keywords: Any) -> Any:
    return functools.update_wrapper(decorator_func, target)


def getfullargspec(function: Any) -> inspect.FullArgSpec:
    """Programs compare these, and TensorFlow's functions have no annotations."""
    inner = function if "__signature__" in getattr(function, "__dict__", ()) else inspect.unwrap(function)
    return inspect.getfullargspec(inner)._replace(annotations={})


def getargspec(function: Any) -> ArgSpec:
    return ArgSpec(*getfullargspec(function)[:4])


def fn_args(function: Any) -> tuple[str, ...]:
    parameters = inspect.signature(function).parameters.values()
    return tuple(parameter.name for parameter in parameters if parameter.kind is parameter.POSITIONAL_OR_KEYWORD)


def make_all(module_name: str, doc_string_modules: Iterable[Any] | None = None) -> list[str]:
    """The names in a module that a docstring marks with `@@`."""
    module = sys.modules[module_name]
    lines = [line for source in doc_string_modules or [module] for line in (source.__doc__ or "").splitlines()]
    return [line[2:] for line in lines if line.startswith("@@") and hasattr(module, line[2:])]


def remove_undocumented(
    module_name: str, allowed_exception_list: Iterable[str] | None = None, doc_string_modules: Any = None
) -> None:
    names, kept = vars(sys.modules[module_name]), {*make_all(module_name, doc_string_modules)}
    for name in names.keys() - kept - {*(allowed_exception_list or ())}:
        if not name.startswith("_"):
            del names[name]
