"""`tf.keras.datasets`. Each is downloaded once, to ~/.keras/datasets."""

import gzip
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from tflower.v1.keras.utils import get_file

__all__ = ["boston_housing", "fashion_mnist", "mnist"]

_ORIGIN = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"


def _mnist(path: str = "mnist.npz") -> Any:
    with np.load(get_file(path, f"{_ORIGIN}mnist.npz")) as stored:
        return tuple((stored[f"x_{part}"], stored[f"y_{part}"]) for part in ("train", "test"))


def _fashion_mnist() -> Any:
    def read(name: str, header: int) -> Any:
        with gzip.open(get_file(name, _ORIGIN + name, cache_subdir="datasets/fashion-mnist")) as file:
            return np.frombuffer(file.read(), np.uint8, offset=header)

    return tuple(
        (read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28), read(f"{part}-labels-idx1-ubyte.gz", 8))
        for part in ("train", "t10k")
    )


def _boston_housing(path: str = "boston_housing.npz", test_split: float = 0.2, seed: int = 113) -> Any:
    with np.load(get_file(path, f"{_ORIGIN}boston_housing.npz")) as stored:
        x, y = stored["x"], stored["y"]
    parts = np.split(np.random.RandomState(seed).permutation(len(x)), [int(len(x) * (1 - test_split))])
    return tuple((x[rows], y[rows]) for rows in parts)


def _module(name: str, load_data: Callable[..., Any]) -> ModuleType:
    module = ModuleType(f"{__name__}.{name}")
    vars(module).update(load_data=load_data, __all__=["load_data"])
    return module


mnist, fashion_mnist = _module("mnist", _mnist), _module("fashion_mnist", _fashion_mnist)
boston_housing = _module("boston_housing", _boston_housing)
