"""Puts back what Python and the libraries around TensorFlow 1 have dropped. Each is mended when it is imported."""

import sys
from collections.abc import Callable
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

import numpy as np

from tflower.alias import old_numpy, old_protobuf, old_python, old_scipy


class _Text(str):
    """h5py 2 gave bytes for an attribute, which Keras 2 decodes."""

    def decode(self, *args: Any, **keywords: Any) -> str:
        return str(self)


def _mend_h5py(h5py: ModuleType) -> None:
    read, write = h5py.AttributeManager.__getitem__, h5py.AttributeManager.__setitem__

    def set_attribute(attributes: Any, name: str, value: Any) -> None:
        """A list of bytes was stored with a fixed width, and so read as bytes."""
        are_bytes = isinstance(value, list) and all(isinstance(item, bytes) for item in value)
        write(attributes, name, np.array(value, "S") if are_bytes else value)

    def attribute(attributes: Any, name: str) -> Any:
        value = read(attributes, name)
        if getattr(value, "dtype", None) == "O":
            value.flat = [_Text(item) if isinstance(item, str) else item for item in value.flat]
        elif getattr(value, "shape", None) == (0,):  # NumPy no longer lets an empty array count as false.
            return []
        return _Text(value) if isinstance(value, str) else value

    h5py.AttributeManager.__getitem__, h5py.AttributeManager.__setitem__ = attribute, set_attribute


_MENDS: dict[str, Callable[[ModuleType], Any]] = {
    "PIL.Image": lambda image: vars(image).setdefault("ANTIALIAS", image.LANCZOS),
    "h5py": _mend_h5py,
    "scipy.misc": lambda misc: vars(misc).update({name: getattr(old_scipy, name) for name in old_scipy.__all__}),
}


class _Mending(Loader):
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _MENDS[module.__name__](module)


class _Finder(MetaPathFinder):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, path) if fullname in _MENDS or fullname.endswith("_pb2") else None
        if spec and fullname in _MENDS:
            spec.loader = _Mending(spec.loader)
        elif spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = old_protobuf.Loader(fullname, spec.loader.path)
        return spec


@cache
def restore_dropped_names() -> None:
    old_numpy.restore_dropped_names()
    old_python.restore_dropped_names()
    for name in _MENDS.keys() & sys.modules.keys():
        _MENDS[name](sys.modules[name])
    sys.meta_path.insert(0, _Finder())
