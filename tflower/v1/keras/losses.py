"""`tf.keras.losses`: functions that give a loss for each example, and classes that weigh and reduce those."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

from tflower.compiler.frontend.graph import convert_to_tensor, raw
from tflower.v1.keras import backend as K
from tflower.v1.keras.serialization import Configurable, finder, listed, serialize
from tflower.v1.ops.arrays import size

__all__ = [
    "KLD", "MAE", "MAPE", "MSE", "MSLE", "BinaryCrossentropy", "CategoricalCrossentropy", "CategoricalHinge",
    "CosineSimilarity", "Hinge", "Huber", "KLDivergence", "LogCosh", "Loss", "MeanAbsoluteError",
    "MeanAbsolutePercentageError", "MeanSquaredError", "MeanSquaredLogarithmicError", "Poisson",
    "SparseCategoricalCrossentropy", "SquaredHinge", "binary_crossentropy", "categorical_crossentropy",
    "categorical_hinge", "cosine", "cosine_proximity", "cosine_similarity", "deserialize", "get", "hinge", "kld",
    "kullback_leibler_divergence", "logcosh", "mae", "mape", "mean_absolute_error", "mean_absolute_percentage_error",
    "mean_squared_error", "mean_squared_logarithmic_error", "mse", "msle", "poisson", "serialize",
    "sparse_categorical_crossentropy", "squared_hinge",
]  # fmt: skip


def _paired(y_true: Any, y_pred: Any) -> tuple[Any, Any]:
    y_pred = convert_to_tensor(y_pred)
    return K.cast(y_true, y_pred.dtype), y_pred


def _mean_of(name: str, term: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """The mean, along the last axis, of a term of the targets and the predictions."""

    def loss(y_true: Any, y_pred: Any) -> Any:
        return K.mean(term(*_paired(y_true, y_pred)), -1)

    loss.__name__ = name
    return loss


def _margin(t: Any, p: Any) -> Any:
    """Targets that are all 0 or 1 stand for -1 and 1."""
    return K.maximum(1 - raw.SelectV2(K.all(K.equal(t, 0) | K.equal(t, 1)), 2 * t - 1, t) * p, 0)


def _floored(x: Any) -> Any:
    return K.maximum(x, K.epsilon())


mean_squared_error = _mean_of("mean_squared_error", lambda t, p: K.square(p - t))
mean_absolute_error = _mean_of("mean_absolute_error", lambda t, p: abs(p - t))
mean_absolute_percentage_error = _mean_of(
    "mean_absolute_percentage_error", lambda t, p: 100 * abs(p - t) / _floored(abs(t))
)
mean_squared_logarithmic_error = _mean_of(
    "mean_squared_logarithmic_error", lambda t, p: K.square(K.log(_floored(p) + 1) - K.log(_floored(t) + 1))
)
hinge, squared_hinge = _mean_of("hinge", _margin), _mean_of("squared_hinge", lambda t, p: K.square(_margin(t, p)))
logcosh = _mean_of("logcosh", lambda t, p: p - t + K.softplus(2 * (t - p)) - math.log(2))
poisson = _mean_of("poisson", lambda t, p: p - t * K.log(p + K.epsilon()))


def categorical_hinge(y_true: Any, y_pred: Any) -> Any:
    t, p = _paired(y_true, y_pred)
    return K.maximum(K.max((1 - t) * p, -1) - K.sum(t * p, -1) + 1, 0)


def kullback_leibler_divergence(y_true: Any, y_pred: Any) -> Any:
    t, p = (K.clip(x, K.epsilon(), 1) for x in _paired(y_true, y_pred))
    return K.sum(t * K.log(t / p), -1)


def cosine_similarity(y_true: Any, y_pred: Any, axis: int = -1) -> Any:
    t, p = (K.l2_normalize(x, axis) for x in _paired(y_true, y_pred))
    return K.sum(t * p, axis)


def huber_loss(y_true: Any, y_pred: Any, delta: float = 1.0) -> Any:
    t, p = _paired(y_true, y_pred)
    inner = K.minimum(abs(p - t), delta)
    return 0.5 * inner * inner + delta * (abs(p - t) - inner)


def categorical_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0) -> Any:
    t, p = _paired(y_true, y_pred)
    t = t * (1 - label_smoothing) + label_smoothing / K.cast(K.shape(t)[1], t.dtype) if label_smoothing else t
    return K.categorical_crossentropy(t, p, from_logits)


def sparse_categorical_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False, axis: int = -1) -> Any:
    return K.sparse_categorical_crossentropy(y_true, y_pred, from_logits, axis)


def binary_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0) -> Any:
    t, p = _paired(y_true, y_pred)
    t = t * (1 - label_smoothing) + label_smoothing / 2 if label_smoothing else t
    return K.mean(K.binary_crossentropy(t, p, from_logits), -1)


class Reduction:
    AUTO, NONE, SUM, SUM_OVER_BATCH_SIZE = "auto", "none", "sum", "sum_over_batch_size"


def weights_for(values: Any, sample_weight: Any) -> Any:
    """A weight for each value. The axes of `sample_weight` are their first ones."""
    weights = K.cast(1.0 if sample_weight is None else sample_weight, values.dtype)
    spare = K.ndim(weights) - K.ndim(values) if K.ndim(weights) and K.ndim(values) is not None else 0
    weights = K.squeeze(weights, -1) if spare > 0 else weights[(..., *[None] * -spare)] if spare else weights
    return weights * K.ones_like(values)


def of_one_rank(y_true: Any, y_pred: Any) -> tuple[Any, Any]:
    """Drops a last axis of size 1 that only one of the two has."""
    t, p = convert_to_tensor(y_true), convert_to_tensor(y_pred)
    spare = K.ndim(t) - K.ndim(p) if None not in (K.ndim(t), K.ndim(p)) else 0
    if spare == 1 and t.shape[-1].value == 1:
        return K.squeeze(t, -1), p
    return t, K.squeeze(p, -1) if spare == -1 and p.shape[-1].value == 1 else p


class Loss(Configurable):
    """A subclass defines `call`."""

    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = None) -> None:
        if reduction not in (Reduction.AUTO, Reduction.NONE, Reduction.SUM, Reduction.SUM_OVER_BATCH_SIZE):
            raise ValueError(f"Invalid Reduction Key {reduction}.")
        self.reduction, self.name = reduction, name

    def call(self, y_true: Any, y_pred: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `call`")

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        each = convert_to_tensor(self.call(y_true, y_pred))
        return self.reduce(each if sample_weight is None else each * weights_for(each, sample_weight))

    def reduce(self, each: Any) -> Any:
        if self.reduction == Reduction.NONE:
            return each
        return (
            K.sum(each)
            if self.reduction == Reduction.SUM
            else raw.DivNoNan(K.sum(each), K.cast(size(each), each.dtype))
        )

    def get_config(self) -> dict[str, Any]:
        return {"reduction": self.reduction, "name": self.name}


class _OfFunction(Loss):
    """Takes its function's further arguments, then `reduction` and `name`."""

    function: ClassVar[Callable[..., Any]]
    settings: ClassVar[tuple[str, ...]]

    def __init__(self, *args: Any, **options: Any) -> None:
        options |= dict(zip((*self.settings, "reduction", "name"), args))
        self._options = {key: options.pop(key) for key in self.settings if key in options}
        super().__init__(**{"name": type(self).function.__name__, **options})

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return type(self).function(*of_one_rank(y_true, y_pred), **self._options)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | self._options


def _class(name: str, function: Callable[..., Any], *settings: str) -> Any:
    return type(name, (_OfFunction,), {"function": function, "settings": settings, "__module__": __name__})


MeanSquaredError = _class("MeanSquaredError", mean_squared_error)
MeanAbsoluteError = _class("MeanAbsoluteError", mean_absolute_error)
MeanAbsolutePercentageError = _class("MeanAbsolutePercentageError", mean_absolute_percentage_error)
MeanSquaredLogarithmicError = _class("MeanSquaredLogarithmicError", mean_squared_logarithmic_error)
BinaryCrossentropy = _class("BinaryCrossentropy", binary_crossentropy, "from_logits", "label_smoothing")
CategoricalCrossentropy = _class("CategoricalCrossentropy", categorical_crossentropy, "from_logits", "label_smoothing")
SparseCategoricalCrossentropy = _class("SparseCategoricalCrossentropy", sparse_categorical_crossentropy, "from_logits")
Hinge, SquaredHinge = _class("Hinge", hinge), _class("SquaredHinge", squared_hinge)
CategoricalHinge, Huber = _class("CategoricalHinge", categorical_hinge), _class("Huber", huber_loss, "delta")
KLDivergence, LogCosh = _class("KLDivergence", kullback_leibler_divergence), _class("LogCosh", logcosh)
CosineSimilarity, Poisson = _class("CosineSimilarity", cosine_similarity, "axis"), _class("Poisson", poisson)

mse = MSE = mean_squared_error
mae = MAE = mean_absolute_error
mape = MAPE = mean_absolute_percentage_error
msle = MSLE = mean_squared_logarithmic_error
kld = KLD = kullback_leibler_divergence
cosine = cosine_proximity = cosine_similarity
get = deserialize = finder("loss function", listed(globals()) | {"huber_loss": huber_loss})
