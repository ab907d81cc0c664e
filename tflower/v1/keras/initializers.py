"""`tf.keras.initializers`: those of `tf.initializers`, with Keras's defaults."""

from dataclasses import dataclass
from typing import Any

from tflower.v1.keras.serialization import finder, listed, serialize
from tflower.v1.state import initializers
from tflower.v1.state.initializers import (
    Constant,
    Identity,
    Initializer,
    Ones,
    Orthogonal,
    VarianceScaling,
    Zeros,
    glorot_normal,
    glorot_uniform,
    he_normal,
    he_uniform,
    lecun_normal,
    lecun_uniform,
)

__all__ = [
    "Constant", "Identity", "Initializer", "Ones", "Orthogonal", "RandomNormal", "RandomUniform", "TruncatedNormal",
    "VarianceScaling", "Zeros", "constant", "deserialize", "get", "glorot_normal", "glorot_uniform", "he_normal",
    "he_uniform", "identity", "lecun_normal", "lecun_uniform", "normal", "ones", "orthogonal", "random_normal",
    "random_uniform", "serialize", "truncated_normal", "uniform", "zeros",
]  # fmt: skip


@dataclass(eq=False)
class RandomUniform(initializers.RandomUniform):
    minval: Any = -0.05
    maxval: Any = 0.05


@dataclass(eq=False)
class RandomNormal(initializers.RandomNormal):
    stddev: Any = 0.05


@dataclass(eq=False)
class TruncatedNormal(initializers.TruncatedNormal):
    stddev: Any = 0.05


constant, identity, ones, orthogonal, zeros = Constant, Identity, Ones, Orthogonal, Zeros
normal = random_normal = RandomNormal
uniform = random_uniform = RandomUniform
truncated_normal = TruncatedNormal
_OTHER_NAMES = {"GlorotNormal": glorot_normal, "GlorotUniform": glorot_uniform, "zero": Zeros, "one": Ones}
deserialize = finder("initializer", listed(globals()) | _OTHER_NAMES)


def get(identifier: Any) -> Any:
    found = deserialize(identifier)
    return found() if getattr(found, "func", None) is VarianceScaling else found
