"""`tf.keras.datasets`. Each is downloaded once, to ~/.keras/datasets."""

import gzip
import json
import math
import pickle
import tarfile
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from tflower.v1.keras.backend import image_data_format
from tflower.v1.keras.utils import get_file

__all__ = ["boston_housing", "cifar10", "fashion_mnist", "imdb", "mnist"]

_ORIGIN = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"
# These two hold pickles, so only the published files are opened.
_CIFAR_HASH = "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce"
_IMDB_HASH = "69664113be75683a8fe16e3ed0ab59fda8886cb3cd7ada244f7d9544e4676b9f"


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


def _cifar10() -> Any:
    origin = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
    with tarfile.open(get_file("cifar-10-batches-py.tar.gz", origin, file_hash=_CIFAR_HASH)) as archive:
        members = ((x.name, archive.extractfile(x)) for x in archive if "_batch" in x.name)
        stored = {name: pickle.load(file, encoding="bytes") for name, file in members if file}

    def read(kind: str) -> Any:
        batches = [stored[name] for name in sorted(stored) if kind in name]
        x, y = (np.concatenate([batch[key] for batch in batches]) for key in (b"data", b"labels"))
        x = x.reshape(-1, 3, 32, 32)
        return x.transpose(0, 2, 3, 1) if image_data_format() == "channels_last" else x, y.astype(np.uint8)[:, None]

    return read("data_batch"), read("test_batch")


def _imdb(
    path: str = "imdb.npz",
    num_words: int | None = None,
    skip_top: int = 0,
    maxlen: int | None = None,
    seed: int = 113,
    start_char: int | None = 1,
    oov_char: int | None = 2,
    index_from: int = 3,
) -> Any:
    """Words are numbered by frequency. As in TensorFlow, test reviews make up for training ones that are too long."""
    random, first = np.random.RandomState(seed), [] if start_char is None else [start_char]
    with np.load(get_file(path, f"{_ORIGIN}imdb.npz", file_hash=_IMDB_HASH), allow_pickle=True) as stored:
        parts = [list(zip(stored[f"x_{part}"], stored[f"y_{part}"])) for part in ("train", "test")]
    pairs = [part[row] for part in parts for row in random.permutation(len(part))]
    pairs = [(review, label) for review, label in pairs if not maxlen or len(first) + len(review) < maxlen]

    def coded(review: Any) -> list[int]:
        words = [*first, *(word + index_from for word in review)]
        known = (word if skip_top <= word < (num_words or math.inf) else oov_char for word in words)
        return [word for word in known if word is not None]

    x, y = np.fromiter((coded(review) for review, _ in pairs), object), np.array([label for _, label in pairs])
    return tuple(zip(np.split(x, [len(parts[0])]), np.split(y, [len(parts[0])])))


def _imdb_words(path: str = "imdb_word_index.json") -> Any:
    with open(get_file(path, f"{_ORIGIN}imdb_word_index.json"), "rb") as file:
        return json.load(file)


def _module(name: str, load_data: Callable[..., Any], **others: Any) -> ModuleType:
    module = ModuleType(f"{__name__}.{name}")
    vars(module).update(others, load_data=load_data, __all__=["load_data", *others])
    return module


mnist, fashion_mnist = _module("mnist", _mnist), _module("fashion_mnist", _fashion_mnist)
boston_housing = _module("boston_housing", _boston_housing)
cifar10, imdb = _module("cifar10", _cifar10), _module("imdb", _imdb, get_word_index=_imdb_words)
