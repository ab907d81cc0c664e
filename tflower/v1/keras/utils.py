"""`tf.keras.utils`."""

import os
import shutil
import sys
import tarfile
import time
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

import numpy as np

from tflower.runtime.os import folders
from tflower.v1.io.downloads import download, has_hash
from tflower.v1.keras.serialization import custom_object_scope, finder, get_custom_objects
from tflower.v1.keras.serialization import serialize as serialize_keras_object

__all__ = [
    "CustomObjectScope", "Progbar", "Sequence", "custom_object_scope", "deserialize_keras_object", "get_custom_objects",
    "get_file", "get_source_inputs", "multi_gpu_model", "normalize", "plot_model", "serialize_keras_object",
    "to_categorical",
]  # fmt: skip

CustomObjectScope = custom_object_scope


def to_categorical(y: Any, num_classes: int | None = None, dtype: Any = "float32") -> Any:
    ids = np.asarray(y, int)
    ids = ids[..., 0] if ids.ndim > 1 and ids.shape[-1] == 1 else ids
    rows = np.zeros((*ids.shape, num_classes or ids.max() + 1), dtype)
    np.put_along_axis(rows, ids[..., None], 1, -1)
    return rows


def normalize(x: Any, axis: int = -1, order: int = 2) -> Any:
    norms = np.linalg.norm(x, order, axis, keepdims=True)
    return x / np.where(norms == 0, 1, norms)


class Sequence:
    """Batches by number. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def on_epoch_end(self) -> None:
        """A chance to change the batches."""

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))


class Progbar:
    """Shows the running means of values. On a terminal it redraws its line, and elsewhere prints only the last."""

    def __init__(
        self,
        target: int | None,
        width: int = 30,
        verbose: int = 1,
        interval: float = 0.05,
        stateful_metrics: Any = None,
    ) -> None:
        self.target, self.width, self.verbose, self.interval = target, width, verbose, interval
        self._latest, self._seen = set(stateful_metrics or ()), 0
        self._sums: dict[str, Any] = {}
        self._start = self._drawn = time.monotonic()

    def add(self, n: int, values: Iterable[tuple[str, Any]] | None = None) -> None:
        self.update(self._seen + n, values)

    def update(self, current: int, values: Iterable[tuple[str, Any]] | None = None) -> None:
        for name, value in values or ():
            weight = max(current - self._seen, 1)
            self._sums[name] = np.add(
                0 if name in self._latest else self._sums.get(name, 0), (np.mean(value) * weight, weight)
            )
        self._seen, now = current, time.monotonic()
        is_done, redraws = self.target is not None and current >= self.target, self.verbose == 1 and sys.stdout.isatty()
        if self.verbose and (is_done or (redraws and now > self._drawn + self.interval)):
            filled = "=" * (self.width * current // self.target) if self.target else ""
            line = f"{current}/{self.target or 'Unknown'}" + (
                f" [{filled:.<{self.width}}]" if self.verbose == 1 else ""
            )
            line += f" - {now - self._start:.0f}s" + "".join(f" - {k}: {a / b:.4f}" for k, (a, b) in self._sums.items())
            print("\r" * redraws + line, end="\n" * is_done, flush=True)
            self._drawn = now


def _untar(path: str, folder: str, product: str | None) -> None:
    """A `product` that is left unfinished is removed, or the next call would take the work for done."""
    try:
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
    except BaseException:
        if product and os.path.exists(product):
            folders.remove_tree(product)
        raise


def get_file(
    fname: str,
    origin: str,
    untar: bool = False,
    md5_hash: str | None = None,
    file_hash: str | None = None,
    cache_subdir: str = "datasets",
    hash_algorithm: str = "auto",
    extract: bool = False,
    archive_format: str = "auto",
    cache_dir: str | None = None,
) -> str:
    """The path of a file in the cache, ~/.keras by default. If it is not there, or differs, it is downloaded."""
    folder = os.path.join(os.path.expanduser(cache_dir or os.path.join("~", ".keras")), cache_subdir)
    target, expected = os.path.join(folder, fname), file_hash or md5_hash
    path = f"{target}.tar.gz" if untar else target
    if not (os.path.exists(path) and has_hash(path, expected)):
        print("Downloading data from", origin)
        download(origin, path, expected)
    if (extract or (untar and not os.path.exists(target))) and tarfile.is_tarfile(path):
        _untar(path, folder, None if os.path.exists(target) else target)
    elif extract and zipfile.is_zipfile(path):
        shutil.unpack_archive(path, folder, "zip")
    return target


def get_source_inputs(tensor: Any) -> list[Any]:
    """The inputs from which layers computed it."""
    history = getattr(tensor, "_keras_history", None)
    sources = [x for x in history.node.sources if x is not tensor] if history else []
    return list(dict.fromkeys(x for source in sources for x in get_source_inputs(source))) or [tensor]


def deserialize_keras_object(
    identifier: Any, module_objects: Any = None, custom_objects: Any = None, printable_module_name: str = "object"
) -> Any:
    return finder(printable_module_name, module_objects or {})(identifier, custom_objects)


def plot_model(model: Any, to_file: str = "model.png", *args: Any, **options: Any) -> None:
    """As TensorFlow does without Graphviz, it says so and goes on."""
    warnings.warn(f"tflower does not draw models, so there is no {to_file}: see `model.summary()`", stacklevel=2)


def multi_gpu_model(model: Any, gpus: Any, *args: Any, **options: Any) -> NoReturn:
    """Programs catch this error, and go on with the plain model."""
    raise ValueError(f"multi_gpu_model needs the GPUs {gpus}, and tflower runs on the CPU")
