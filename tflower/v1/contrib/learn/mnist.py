"""The reader of MNIST that TensorFlow's tutorials used."""

import gzip
import math
import os
import zlib
from typing import IO, Any, NamedTuple

import numpy as np

from tflower.runtime import dtypes
from tflower.runtime.errors import DataLossError
from tflower.v1.io import gfile
from tflower.v1.io.downloads import download
from tflower.v1.ops.random import get_seed

__all__ = [
    "DEFAULT_SOURCE_URL", "DataSet", "Datasets", "dense_to_one_hot", "extract_images", "extract_labels", "load_mnist",
    "maybe_download", "read_data_sets",
]  # fmt: skip

DEFAULT_SOURCE_URL = "https://storage.googleapis.com/cvdf-datasets/mnist/"
_PIXELS, _CLASSES = 28 * 28, 10


class Datasets(NamedTuple):
    train: Any
    validation: Any
    test: Any


def maybe_download(filename: str, work_directory: str, source_url: str) -> str:
    path = os.path.join(work_directory, filename)
    if not os.path.exists(path):
        download(source_url, path)
    return path


def _read_idx(file: IO[bytes], rank: int) -> Any:
    """An array of bytes in the IDX format: its type and rank, its sizes, and its elements."""
    try:
        data = gzip.decompress(file.read())
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DataLossError(f"The MNIST file {file.name} is damaged: {error}") from None
    start = 4 + 4 * rank
    shape = [int.from_bytes(data[offset : offset + 4]) for offset in range(4, start, 4)]
    if data[:4] != bytes([0, 0, 8, rank]) or len(data) != start + math.prod(shape):
        raise ValueError(f"{file.name} is not an MNIST file of {'labels' if rank == 1 else 'images'}")
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape)


def dense_to_one_hot(labels_dense: Any, num_classes: int) -> Any:
    return np.eye(num_classes)[np.ravel(labels_dense)]


def extract_images(f: IO[bytes]) -> Any:
    return _read_idx(f, 3)[..., None]


def extract_labels(f: IO[bytes], one_hot: bool = False, num_classes: int = _CLASSES) -> Any:
    return dense_to_one_hot(_read_idx(f, 1), num_classes) if one_hot else _read_idx(f, 1)


class DataSet:
    """Shuffles with NumPy's global generator, and seeds that from the graph's seed, as TensorFlow's does."""

    def __init__(
        self,
        images: Any,
        labels: Any,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: Any = dtypes.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        if (first := get_seed(seed)[seed is not None]) is not None:
            np.random.seed(first)
        dtype = dtypes.as_dtype(dtype).base_dtype
        if dtype not in (dtypes.uint8, dtypes.float32):
            raise TypeError(f"The images must be uint8 or float32, not {dtype.name}")
        if len(images) != len(labels):
            raise ValueError(f"There are {len(images)} images and {len(labels)} labels")
        if not fake_data:
            images = images.reshape(len(images), math.prod(images.shape[1:])) if reshape else images
            images = images.astype(np.float32) * np.float32(1 / 255) if dtype is dtypes.float32 else images
        self._images, self._labels, self.one_hot = images, labels, one_hot
        self._num_examples = 10000 if fake_data else len(images)
        self._epochs_completed = self._index_in_epoch = 0

    images = property(lambda self: self._images)
    labels = property(lambda self: self._labels)
    num_examples = property(lambda self: self._num_examples)
    epochs_completed = property(lambda self: self._epochs_completed)

    def next_batch(self, batch_size: int, fake_data: bool = False, shuffle: bool = True) -> tuple[Any, Any]:
        """A batch that passes the end of an epoch is filled up from the next."""
        if fake_data:
            label = [1] + [0] * (_CLASSES - 1) if self.one_hot else 0
            return [[1] * _PIXELS] * batch_size, [label] * batch_size
        if shuffle and self._epochs_completed == self._index_in_epoch == 0:
            self._shuffle()
        images, labels = self._take(batch_size)
        if len(images) == batch_size:
            return images, labels
        self._epochs_completed, self._index_in_epoch = self._epochs_completed + 1, 0
        if shuffle:
            self._shuffle()
        more_images, more_labels = self._take(batch_size - len(images))
        return np.concatenate([images, more_images]), np.concatenate([labels, more_labels])

    def _take(self, count: int) -> tuple[Any, Any]:
        part = slice(self._index_in_epoch, self._index_in_epoch + count)
        self._index_in_epoch = part.stop
        return self._images[part], self._labels[part]

    def _shuffle(self) -> None:
        order = np.random.permutation(self._num_examples)
        self._images, self._labels = self._images[order], self._labels[order]


def read_data_sets(
    train_dir: str,
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = dtypes.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str | None = DEFAULT_SOURCE_URL,
) -> Datasets:
    """The files that `train_dir` lacks are downloaded into it."""
    if fake_data:
        return Datasets(*(DataSet([], [], True, one_hot, dtype, seed=seed) for _ in Datasets._fields))

    def opened(name: str) -> Any:
        return gfile.GFile(maybe_download(name, train_dir, (source_url or DEFAULT_SOURCE_URL) + name), "rb")

    def read(part: str) -> tuple[Any, Any]:
        with opened(f"{part}-images-idx3-ubyte.gz") as images, opened(f"{part}-labels-idx1-ubyte.gz") as labels:
            return extract_images(images), extract_labels(labels, one_hot)

    (images, labels), test, cut = read("train"), read("t10k"), validation_size
    if not 0 <= cut <= len(images):
        raise ValueError(f"Validation size should be between 0 and {len(images)}. Received: {cut}.")
    parts = (images[cut:], labels[cut:]), (images[:cut], labels[:cut]), test
    return Datasets(*(DataSet(*part, dtype=dtype, reshape=reshape, seed=seed) for part in parts))


def load_mnist(train_dir: str = "MNIST-data") -> Datasets:
    return read_data_sets(train_dir)
