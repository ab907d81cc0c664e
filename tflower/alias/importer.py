"""The modules named `tensorflow` and `tensorflow.*`: views of `tflower.v1`, made as they are imported."""

import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Iterator
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from tflower.alias.private_modules import PRIVATE_MODULES
from tflower.v1.framework.namespaces import no_such_name

_TOP = "tensorflow"


def _rows() -> dict[str, list[str]]:
    """The sources of each private module, by its full name. A package that only holds modules has none."""
    rows = {_TOP: ["tf"]}
    for package, modules in PRIVATE_MODULES.items():
        for names, sources in modules.items():
            rows |= {f"{_TOP}.{package}.{name}".removesuffix("."): sources.split() for name in names.split(" ")}
    for name in list(rows):
        while name := name.rpartition(".")[0]:
            rows.setdefault(name, [])
    return rows


_ROWS = _rows()


def _resolve(path: str) -> Any:
    """The object that a row names. See `private_modules.py`."""
    if ":" in path:
        return pkgutil.resolve_name(path)
    found = importlib.import_module("tflower.v1")
    for part in path.split(".")[1:]:
        found = getattr(found, part)
    return found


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

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return dir(self)
        if name in self._renamed:
            return _resolve(self._renamed[name])
        if f"{self.__name__}.{name}" in _ROWS:
            return importlib.import_module(f"{self.__name__}.{name}")
        return self._look_up(name)

    def _look_up(self, name: str) -> Any:
        for source in self._sources():
            if hasattr(source, name):
                return getattr(source, name)
        raise AttributeError(no_such_name(f"{self.__name__}.{name}"))

    def __dir__(self) -> list[str]:
        names = {name for source in self._sources() for name in dir(source) if not name.startswith("_")}
        return sorted({*names, *self._renamed})


class _Importer(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        parent, _, name = fullname.rpartition(".")
        if fullname != _TOP and not fullname.startswith(f"{_TOP}."):
            return None
        public = _namespace_in(sys.modules[parent], name) if parent else None
        if public is None and fullname not in _ROWS:
            # It has no `name`, or `from package import missing` would replace the message with Python's own.
            raise ModuleNotFoundError(no_such_name(fullname))
        return ModuleSpec(fullname, self, loader_state=public, is_package=True)

    def create_module(self, spec: ModuleSpec) -> View:
        return View(spec.name, spec.loader_state)

    def exec_module(self, module: ModuleType) -> None:
        """A view is complete as soon as it is made."""


def _namespace_in(parent: Any, name: str) -> ModuleType | None:
    """The public namespace that `import parent.name` means, if there is one."""
    if name in parent._renamed:
        found = getattr(parent, name)
    elif f"{parent.__name__}.{name}" in _ROWS and ".python." in f"{parent.__name__}.":
        return None
    else:
        found = next((getattr(source, name) for source in parent._sources() if hasattr(source, name)), None)
    return found if isinstance(found, ModuleType) else None


def take_over() -> None:
    """Put the view of `tflower.v1` in the place of the module `tensorflow`, which is being imported."""
    importer = _Importer()
    sys.meta_path.insert(0, importer)
    sys.modules[_TOP] = importlib.util.module_from_spec(ModuleSpec(_TOP, importer, is_package=True))
