"""`tf.keras.regularizers`."""

from dataclasses import dataclass
from typing import Any

from tflower.v1.keras import backend as K
from tflower.v1.keras.serialization import Configurable, finder, serialize

__all__ = ["L1L2", "Regularizer", "deserialize", "get", "l1", "l1_l2", "l2", "serialize"]


class Regularizer(Configurable):
    def __call__(self, x: Any) -> Any:
        return 0.0


@dataclass(eq=False)
class L1L2(Regularizer):
    l1: float = 0.0
    l2: float = 0.0

    def __call__(self, x: Any) -> Any:
        terms = [factor * K.sum(measure(x)) for factor, measure in ((self.l1, K.abs), (self.l2, K.square)) if factor]
        return sum(terms[1:], terms[0]) if terms else K.constant(0.0)


def l1(l: float = 0.01) -> L1L2:  # noqa: E741
    return L1L2(l1=l)


def l2(l: float = 0.01) -> L1L2:  # noqa: E741
    return L1L2(l2=l)


def l1_l2(l1: float = 0.01, l2: float = 0.01) -> L1L2:
    return L1L2(l1, l2)


get = deserialize = finder("regularizer", {"L1L2": L1L2, "l1": l1(), "l2": l2(), "l1_l2": l1_l2()})
