"""Layers with no window and no recurrence. Those that `tf.layers` has too share its computations."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any

from tflower.v1 import layers, nn
from tflower.v1.feature_column.base import DenseColumn, Features
from tflower.v1.feature_column.models import as_matrix, in_order
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import GraphKeys
from tflower.v1.framework.wrapping import sizes_of
from tflower.v1.keras import backend as K
from tflower.v1.keras.backend.state import track_variable
from tflower.v1.keras.engine.declaring import configured
from tflower.v1.keras.engine.layer import Layer, takes
from tflower.v1.keras.regularizers import L1L2
from tflower.v1.keras.serialization import get_custom_objects


def phase(training: Any) -> Any:
    return K.learning_phase() if training is None else training


@configured
class Dense(Layer, layers.Dense):
    kernel_initializer: Any = "glorot_uniform"
    supports_masking = True


@configured
class Flatten(Layer, layers.Flatten):
    data_format: Any = None


@configured
class Dropout(Layer, layers.Dropout):
    supports_masking = True

    def call(self, inputs: Any, training: Any = None) -> Any:
        def dropped() -> Any:
            return K.dropout(inputs, self.rate, self._noise_shape(inputs), self.seed)

        return K.in_train_phase(dropped, lambda: K.identity(inputs), training)

    def _noise_shape(self, x: Any) -> Any:
        return self.noise_shape and [size if own is None else own for own, size in zip(self.noise_shape, sizes_of(x))]


@configured
class SpatialDropout(Dropout):
    """Drops whole channels."""

    _: KW_ONLY
    data_format: Any = None

    def _noise_shape(self, x: Any) -> Any:
        channels = 1 if self.data_format == "channels_first" and K.ndim(x) > 3 else K.ndim(x) - 1
        return [size if axis in (0, channels) else 1 for axis, size in enumerate(sizes_of(x))]


@configured
class GaussianNoise(Layer):
    stddev: float
    supports_masking = True

    def call(self, inputs: Any, training: Any = None) -> Any:
        return K.in_train_phase(lambda: inputs + K.random_normal(K.shape(inputs), 0, self.stddev), inputs, training)


@configured
class GaussianDropout(Layer):
    rate: float
    supports_masking = True

    def call(self, inputs: Any, training: Any = None) -> Any:
        deviation = math.sqrt(self.rate / (1 - self.rate))
        return K.in_train_phase(lambda: inputs * K.random_normal(K.shape(inputs), 1, deviation), inputs, training)


@configured
class BatchNormalization(Layer, layers.BatchNormalization):
    supports_masking = True

    def call(self, inputs: Any, training: Any = None) -> Any:
        return super().call(inputs, phase(training))

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        return {key: config[key] for key in config if key not in ("fused", "virtual_batch_size", "adjustment")}


@configured
class LayerNormalization(Layer):
    axis: Any = -1
    epsilon: float = 1e-3
    center: bool = True
    scale: bool = True
    beta_initializer: Any = "zeros"
    gamma_initializer: Any = "ones"
    beta_regularizer: Any = None
    gamma_regularizer: Any = None
    beta_constraint: Any = None
    gamma_constraint: Any = None
    supports_masking = True

    def build(self, input_shape: Any) -> None:
        self._axes = [axis % len(input_shape) for axis in nest.flatten(self.axis)]
        sizes = [input_shape[axis] for axis in self._axes]
        self.gamma = self._add_parameter("gamma", sizes) if self.scale else None
        self.beta = self._add_parameter("beta", sizes) if self.center else None

    def call(self, inputs: Any) -> Any:
        sizes = [size if axis in self._axes else 1 for axis, size in enumerate(inputs.shape.as_list())]
        offset, scale = (None if x is None else K.reshape(x, sizes) for x in (self.beta, self.gamma))
        return nn.batch_normalization(
            inputs, *nn.moments(inputs, self._axes, keepdims=True), offset, scale, self.epsilon
        )


@configured
class Embedding(Layer):
    input_dim: int
    output_dim: int
    embeddings_initializer: Any = "uniform"
    embeddings_regularizer: Any = None
    _: KW_ONLY
    embeddings_constraint: Any = None
    mask_zero: bool = False
    input_length: int | None = None

    def _prepare(self) -> None:
        self.dtype = self.dtype or K.floatx()
        self._batch_input_shape = self._batch_input_shape or (None, self.input_length)

    def build(self, input_shape: Any) -> None:
        self.embeddings = self._add_parameter("embeddings", [self.input_dim, self.output_dim])

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return K.not_equal(inputs, 0) if self.mask_zero else None

    def call(self, inputs: Any) -> Any:
        return nn.embedding_lookup(self.embeddings, inputs if K.dtype(inputs) == "int64" else K.cast(inputs, "int32"))


@configured
class Masking(Layer):
    mask_value: Any = 0.0

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return K.any(K.not_equal(inputs, self.mask_value), -1)

    def call(self, inputs: Any) -> Any:
        return inputs * K.cast(K.expand_dims(self.compute_mask(inputs)), inputs.dtype)


@configured
class Activation(Layer):
    activation: Any
    supports_masking = True

    def call(self, inputs: Any) -> Any:
        return self.activation(inputs)


@configured
class ReLU(Layer):
    max_value: Any = None
    negative_slope: float = 0.0
    threshold: float = 0.0

    def call(self, inputs: Any) -> Any:
        return K.relu(inputs, self.negative_slope, self.max_value, self.threshold)


@configured
class LeakyReLU(Layer):
    alpha: float = 0.3
    supports_masking = True

    def call(self, inputs: Any) -> Any:
        return nn.leaky_relu(inputs, self.alpha)


@configured
class ELU(Layer):
    alpha: float = 1.0
    supports_masking = True

    def call(self, inputs: Any) -> Any:
        return K.elu(inputs, self.alpha)


@configured
class PReLU(Layer):
    alpha_initializer: Any = "zeros"
    alpha_regularizer: Any = None
    alpha_constraint: Any = None
    shared_axes: Any = None
    supports_masking = True

    def build(self, input_shape: Any) -> None:
        shared = nest.flatten(self.shared_axes)
        self.alpha = self._add_parameter("alpha", [1 if i in shared else n for i, n in enumerate(input_shape)][1:])

    def call(self, inputs: Any) -> Any:
        return K.relu(inputs) - self.alpha * K.relu(-inputs)


@configured
class Softmax(Layer):
    axis: int = -1
    supports_masking = True

    def call(self, inputs: Any) -> Any:
        return K.softmax(inputs, self.axis)


@configured
class Reshape(Layer):
    target_shape: Sequence[Any]

    def call(self, inputs: Any) -> Any:
        sizes, count = list(map(int, self.target_shape)), inputs.shape[1:].num_elements()
        sizes = [count // -math.prod(sizes) if size == -1 and count else size for size in sizes]
        return K.reshape(inputs, [sizes_of(inputs)[0], *sizes])


@configured
class Permute(Layer):
    dims: Sequence[int]

    def call(self, inputs: Any) -> Any:
        return K.permute_dimensions(inputs, [0, *self.dims])


@configured
class RepeatVector(Layer):
    n: int

    def call(self, inputs: Any) -> Any:
        return K.repeat(inputs, self.n)


class Lambda(Layer):
    """A configuration holds no code: to load one, give the function in `custom_objects`, by its or the layer's name."""

    def __init__(
        self,
        function: Callable[..., Any],
        output_shape: Any = None,
        mask: Any = None,
        arguments: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.function, self.mask, self.arguments = function, mask, dict(arguments or {})

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self.mask(inputs, mask) if callable(self.mask) else self.mask

    def call(self, inputs: Any, mask: Any = None, training: Any = None) -> Any:
        implied = {name: x for name, x in {"mask": mask, "training": training}.items() if takes(self.function, name)}
        variables = K.get_graph().get_collection_ref(GraphKeys.GLOBAL_VARIABLES)
        count, outputs = len(variables), self.function(inputs, **implied, **self.arguments)
        self._weights += [(x.op.name, track_variable(x)) for x in variables[count:]]  # Those that the function made.
        return outputs

    def get_config(self) -> dict[str, Any]:
        function = {"function": getattr(self.function, "__name__", self.name), "function_type": "function"}
        shape = {"output_shape": None, "output_shape_type": "raw", "module": None, "output_shape_module": None}
        return super().get_config() | function | shape | {"arguments": self.arguments}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Any:
        known, name = get_custom_objects(), config["name"]
        if (function := known.get(name) or known.get(str(config["function"]))) is None:
            raise ValueError(
                f"tflower runs no code from a model's file: give custom_objects={{'{name}': its_function}}"
            )
        kept = "name", "trainable", "dtype", "batch_input_shape", "arguments"
        return cls(function, **{key: config[key] for key in kept if key in config})


class DenseFeatures(Layer):
    """`tf.feature_column.input_layer` as a layer."""

    _of_sequences = False

    def __init__(self, feature_columns: Any, trainable: bool = True, name: str | None = None, **options: Any) -> None:
        super().__init__(trainable, name, **options)
        self._columns = in_order(feature_columns, DenseColumn, self._of_sequences)
        self._made: dict[str, Any] = {}

    def _weight(self, scope: str, name: str, shape: Any, **options: Any) -> Any:
        if (path := f"{scope}/{name}") not in self._made:
            self._made[path] = self.add_weight(path, shape, **options)
        return self._made[path]

    def call(self, features: Any) -> Any:
        given = Features(features)
        return K.concatenate(
            [as_matrix(x, given, functools.partial(self._weight, x.scope_name)) for x in self._columns]
        )


@configured
class ThresholdedReLU(Layer):
    theta: float = 1.0
    supports_masking = True

    def call(self, inputs: Any) -> Any:
        return inputs * K.cast(inputs > self.theta, inputs.dtype)


class ActivityRegularization(Layer):
    supports_masking = True
    _settings = "l1", "l2"

    def __init__(self, l1: float = 0.0, l2: float = 0.0, **options: Any) -> None:
        options["activity_regularizer"] = L1L2(l1, l2)
        super().__init__(**options)
        self.l1, self.l2 = l1, l2

    def call(self, inputs: Any) -> Any:
        return inputs


@configured
class AlphaDropout(Layer):
    """Dropped units take SELU's least value, and the result keeps the mean and the variance."""

    rate: float
    noise_shape: Any = None
    seed: int | None = None
    supports_masking = True

    def call(self, inputs: Any, training: Any = None) -> Any:
        least = -1.7580993408473766
        scale = ((1 - self.rate) * (1 + self.rate * least**2)) ** -0.5

        def dropped() -> Any:
            drawn = K.random_uniform(self.noise_shape or K.shape(inputs), seed=self.seed)
            kept = K.cast(drawn >= self.rate, inputs.dtype)
            return scale * (inputs * kept + least * (1 - kept - self.rate))

        return K.in_train_phase(dropped, inputs, training)
