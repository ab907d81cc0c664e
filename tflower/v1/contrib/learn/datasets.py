"""`tf.contrib.learn.datasets`."""

from tflower.v1.contrib.learn import mnist
from tflower.v1.contrib.learn import mnist as base

__all__ = ["base", "load_dataset", "mnist"]


def load_dataset(name: str, size: str = "small", test_with_fake_data: bool = False) -> mnist.Datasets:
    if name != "mnist":
        raise ValueError(f"tflower has only the dataset 'mnist', not {name!r}")
    return mnist.load_mnist()
