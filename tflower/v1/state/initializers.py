"""`tf.initializers`: objects that, called with a shape and a dtype, make a variable's first value."""

import math
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from tflower.compiler.frontend.graph import Tensor, TensorShape, convert_to_tensor, raw
from tflower.compiler.frontend.graph import constant as constant_tensor
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.v1.ops import arrays, random
from tflower.v1.state.lookup import tables_initializer
from tflower.v1.state.variables import global_variables_initializer, local_variables_initializer, variables_initializer

__all__ = [
    "constant", "global_variables", "glorot_normal", "glorot_uniform", "he_normal", "he_uniform", "identity",
    "lecun_normal", "lecun_uniform", "local_variables", "ones", "orthogonal", "random_normal", "random_uniform",
    "tables_initializer", "truncated_normal", "uniform_unit_scaling", "variables", "variance_scaling", "zeros",
]  # fmt: skip

_TRUNCATED_DEVIATION = 0.87962566103423978  # Of a standard normal distribution that is cut off at 2.


@dataclass(eq=False)
class Initializer:
    """A subclass overrides `__call__`."""

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        dtype = dtypes.as_dtype(dtype or getattr(self, "dtype", dtypes.float32)).base_dtype
        return self._make(shape.as_list() if isinstance(shape, TensorShape) else shape, dtype)

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")

    def get_config(self) -> dict[str, Any]:
        return {key: value.name if isinstance(value, DType) else value for key, value in asdict(self).items()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


@dataclass(eq=False)
class Zeros(Initializer):
    dtype: Any = dtypes.float32

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        return arrays.zeros(shape, dtype)


@dataclass(eq=False)
class Ones(Initializer):
    dtype: Any = dtypes.float32

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        return arrays.ones(shape, dtype)


@dataclass(eq=False)
class Constant(Initializer):
    """Too few values are filled up with the last."""

    value: Any = 0
    dtype: Any = dtypes.float32
    verify_shape: bool = False

    def __post_init__(self) -> None:
        if not (np.isscalar(self.value) or isinstance(self.value, list | tuple | np.ndarray)):
            raise TypeError(f"The initial value must be a scalar, a list or a NumPy array, not {self.value!r}")

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        return constant_tensor(self.value, dtype, shape, verify_shape=self.verify_shape)


@dataclass(eq=False)
class RandomUniform(Initializer):
    minval: Any = 0
    maxval: Any = None
    seed: int | None = None
    dtype: Any = dtypes.float32

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        return random.uniform(shape, 0 if self.minval is None else self.minval, self.maxval, dtype, self.seed)


@dataclass(eq=False)
class RandomNormal(Initializer):
    mean: Any = 0.0
    stddev: Any = 1.0
    seed: int | None = None
    dtype: Any = dtypes.float32

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        return random.normal(shape, self.mean, self.stddev, dtype, self.seed)


class TruncatedNormal(RandomNormal):
    def _make(self, shape: Any, dtype: DType) -> Tensor:
        return random.truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


@dataclass(eq=False)
class VarianceScaling(Initializer):
    """The variance is `scale` over the number of a unit's inputs, of its outputs, or the mean of both."""

    scale: float = 1.0
    mode: str = "fan_in"
    distribution: str = "truncated_normal"
    seed: int | None = None
    dtype: Any = dtypes.float32

    def __post_init__(self) -> None:
        self.distribution = self.distribution.lower()
        if self.scale <= 0 or self.mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"The scale must be positive, and the mode fan_in, fan_out or fan_avg: {self!r}")
        if self.distribution not in ("uniform", "normal", "truncated_normal", "untruncated_normal"):
            raise ValueError(f"Invalid distribution '{self.distribution}'")

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        sizes, dtype = list(map(int, shape)), dtypes.as_dtype(dtype or self.dtype).base_dtype
        whole = partition_info.full_shape if partition_info else sizes
        *window, inputs, outputs = whole if len(whole) > 1 else 2 * (whole or [1])
        fan = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}[self.mode] * math.prod(window)
        variance = self.scale / max(1, fan)
        if self.distribution == "uniform":
            return random.uniform(sizes, -math.sqrt(3 * variance), math.sqrt(3 * variance), dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return random.normal(sizes, 0.0, math.sqrt(variance), dtype, self.seed)
        return random.truncated_normal(sizes, 0.0, math.sqrt(variance) / _TRUNCATED_DEVIATION, dtype, self.seed)


@dataclass(eq=False)
class UniformUnitScaling(Initializer):
    factor: float = 1.0
    seed: int | None = None
    dtype: Any = dtypes.float32

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        sizes = list(map(int, shape))
        whole = partition_info.full_shape if partition_info else sizes
        limit = math.sqrt(3 / max(1, math.prod(whole[:-1]))) * self.factor
        return random.uniform(sizes, -limit, limit, dtype or self.dtype, self.seed)


@dataclass(eq=False)
class Orthogonal(Initializer):
    """Seen as a matrix with a column for each entry of the last axis, the value has orthonormal rows or columns."""

    gain: float = 1.0
    seed: int | None = None
    dtype: Any = dtypes.float32

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        if len(shape) < 2:
            raise ValueError(f"An orthogonal tensor must be at least two-dimensional, not of shape {shape}")
        rows, columns = math.prod(map(int, shape[:-1])), int(shape[-1])
        q, r = raw.Qr(random.normal([max(rows, columns), min(rows, columns)], dtype=dtype, seed=self.seed))
        q *= raw.Sign(raw.DiagPart(r))  # Makes the distribution uniform.
        return convert_to_tensor(self.gain * arrays.reshape(raw.Transpose(q, [1, 0]) if rows < columns else q, shape))


@dataclass(eq=False)
class Identity(Initializer):
    gain: float = 1.0
    dtype: Any = dtypes.float32

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        if len(shape) != 2:
            raise ValueError(f"An identity matrix must be two-dimensional, not of shape {shape}")
        return constant_tensor(self.gain * np.eye(int(shape[0]), int(shape[1])), dtype)


zeros, ones, constant, orthogonal, identity = Zeros, Ones, Constant, Orthogonal, Identity
random_uniform, random_normal, truncated_normal = RandomUniform, RandomNormal, TruncatedNormal
variance_scaling, uniform_unit_scaling = VarianceScaling, UniformUnitScaling
glorot_uniform, glorot_normal = (partial(VarianceScaling, 1.0, "fan_avg", kind) for kind in ("uniform", "normal"))
lecun_uniform, lecun_normal = (partial(VarianceScaling, 1.0, "fan_in", kind) for kind in ("uniform", "normal"))
he_uniform, he_normal = (partial(VarianceScaling, 2.0, "fan_in", kind) for kind in ("uniform", "normal"))
variables, global_variables = variables_initializer, global_variables_initializer
local_variables = local_variables_initializer
