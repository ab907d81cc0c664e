"""The modules named `tensorflow` and `tensorflow.*`: views of `tflower.v1`, made as they are asked for."""

import importlib
import importlib.util
import pkgutil
import sys
import threading
from collections.abc import Iterator
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from tflower.runtime.errors import UnimplementedError
from tflower.v1.alias.private_modules import ABSENT, PRIVATE_MODULES
from tflower.v1.framework.namespaces import no_such_name

_TOP = "tensorflow"
_GUESTS = ("tf_slim",)
"""Packages, written for TensorFlow, that parts of `tflower.v1` are made of."""


def _rows() -> dict[str, list[str]]:
    """The sources of each private module, by its full name. A package that only holds modules has none."""
    rows = {_TOP: ["tf"]}
    for package, modules in PRIVATE_MODULES.items():
        for names, sources in modules.items():
            rows |= {f"{_TOP}.{package}.{name}".removesuffix("."): sources.split() for name in names.split(" ")}
    rows |= {f"{_TOP}.{name}": [] for name in ABSENT}
    for name in list(rows):
        while name := name.rpartition(".")[0]:
            rows.setdefault(name, [])
    return rows


_ROWS = _rows()
_ABSENT = tuple(f"{_TOP}.{name}." for name in ABSENT)


def _resolve(source: str) -> Any:
    """The object that a row names. See `private_modules.py`."""
    if source.startswith(_GUESTS):
        return import_guest(source.removesuffix(":"))
    return pkgutil.resolve_name(source if ":" in source else f"tflower.v1:{source[len('tf.') :]}")


class _Absent(type):
    """Stands for a name that tflower lacks. A program may mention it, or derive from it, but not call it."""

    path: str

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _absent(f"{cls.path}.{name}")

    def __call__(cls, *args: Any, **keywords: Any) -> NoReturn:
        raise UnimplementedError(no_such_name(cls.path))


@cache
def _absent(path: str) -> _Absent:
    return _Absent(path.rpartition(".")[2], (), {"path": path})


def _is_absent(path: str) -> bool:
    return f"{path}.".startswith(_ABSENT)


class View(ModuleType):
    """A module whose names are looked up in its sources, so that none is imported before it is used."""

    def __init__(self, name: str, public: ModuleType | None) -> None:
        super().__init__(name)
        row = _ROWS.get(name, [])
        self._public = public
        self._namespaces = [source for source in row if "=" not in source]
        self._renamed = dict(source.split("=") for source in row if "=" in source)

    def _sources(self) -> Iterator[Any]:
        yield from [self._public] if self._public else []
        yield from map(_resolve, self._namespaces)

    def _look_up(self, name: str) -> Any:
        if name in self._renamed:
            return _resolve(self._renamed[name])
        for source in self._sources():
            if hasattr(source, name):
                return getattr(source, name)
        if _is_absent(self.__name__) and not name.startswith("__"):
            return _absent(f"{self.__name__}.{name}")
        raise AttributeError(no_such_name(f"{self.__name__}.{name}"))

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return dir(self)
        inner = f"{self.__name__}.{name}"
        return _view(inner) if inner in _ROWS else self._look_up(name)

    def __dir__(self) -> list[str]:
        names = {name for source in self._sources() for name in dir(source) if not name.startswith("_")}
        return sorted({*names, *self._renamed})


@cache
def _view(path: str) -> View:
    """A public namespace needs no row. Where it has one, for the private modules below it, it keeps its own names."""
    parent, _, name = path.rpartition(".")
    public = None
    if parent and not (path in _ROWS and ".python." in f"{path}."):
        try:
            public = _view(parent)._look_up(name)
        except AttributeError:
            public = None
    if not isinstance(public, ModuleType) and path not in _ROWS and not _is_absent(path):
        # It has no `name`, or `from package import missing` would replace the message with Python's own.
        raise ModuleNotFoundError(no_such_name(path))
    return View(path, public if isinstance(public, ModuleType) else None)


class _Importer(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self, is_package=True) if fullname.partition(".")[0] == _TOP else None

    def create_module(self, spec: ModuleSpec) -> View:
        return _view(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """A view is complete as soon as it is made."""


_IMPORTER, _IMPORTING = _Importer(), threading.RLock()
_set_aside: dict[str, ModuleType] = {}
"""The views and guests that were imported while `tensorflow` did not mean tflower."""


def take_over() -> None:
    """Put the view of `tflower.v1` in the place of the module `tensorflow`, which is being imported."""
    sys.meta_path.insert(0, _IMPORTER)
    sys.modules[_TOP] = importlib.util.module_from_spec(ModuleSpec(_TOP, _IMPORTER, is_package=True))
    sys.modules.update(_set_aside)


def import_guest(name: str) -> ModuleType:
    """Import a module so that its `tensorflow` is tflower. The rest of the process may have the real one, or none."""
    with _IMPORTING:
        if _IMPORTER in sys.meta_path:
            return importlib.import_module(name)
        others = _take_out_modules()
        sys.meta_path.insert(0, _IMPORTER)
        sys.modules.update(_set_aside)
        try:
            return importlib.import_module(name)
        finally:
            sys.meta_path.remove(_IMPORTER)
            _set_aside.update(_take_out_modules())
            sys.modules.update(others)


def names_of_guest(name: str) -> dict[str, Any]:
    """What `from name import *` would give, less what it imports from Python's own library."""
    module = import_guest(name)
    found = {key: getattr(module, key) for key in getattr(module, "__all__", vars(module)) if not key.startswith("_")}
    return {key: value for key, value in found.items() if _home(value).startswith((*_GUESTS, "tflower", "functools"))}


def _home(value: Any) -> str:
    return value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "tflower")


def _take_out_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in (_TOP, *_GUESTS)}
