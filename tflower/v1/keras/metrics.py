"""`tf.keras.metrics`: functions that score each example, and objects that keep totals from batch to batch."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from tflower.compiler.frontend.graph import convert_to_tensor, name_scope, raw
from tflower.v1.framework.graphs import control_dependencies, group
from tflower.v1.keras import backend as K
from tflower.v1.keras import losses
from tflower.v1.keras.engine.layer import Layer
from tflower.v1.keras.losses import (
    binary_crossentropy,
    categorical_crossentropy,
    cosine,
    cosine_proximity,
    hinge,
    kld,
    kullback_leibler_divergence,
    mae,
    mape,
    mean_absolute_error,
    mean_absolute_percentage_error,
    mean_squared_error,
    mean_squared_logarithmic_error,
    mse,
    msle,
    poisson,
    sparse_categorical_crossentropy,
    squared_hinge,
)
from tflower.v1.keras.serialization import finder, listed, serialize
from tflower.v1.math import confusion_matrix
from tflower.v1.metrics import confusion

__all__ = [
    "AUC", "Accuracy", "BinaryAccuracy", "BinaryCrossentropy", "CategoricalAccuracy", "CategoricalCrossentropy",
    "CategoricalHinge", "FalseNegatives", "FalsePositives", "Hinge", "KLDivergence", "LogCoshError", "Mean",
    "MeanAbsoluteError", "MeanAbsolutePercentageError", "MeanIoU", "MeanSquaredError", "MeanSquaredLogarithmicError",
    "Metric", "Poisson", "Precision", "Recall", "RootMeanSquaredError", "SparseCategoricalAccuracy",
    "SparseCategoricalCrossentropy", "SparseTopKCategoricalAccuracy", "SquaredHinge", "Sum", "TopKCategoricalAccuracy",
    "TrueNegatives", "TruePositives", "binary_accuracy", "binary_crossentropy", "categorical_accuracy",
    "categorical_crossentropy", "cosine", "cosine_proximity", "deserialize", "get", "hinge", "kld",
    "kullback_leibler_divergence", "mae", "mape", "mean_absolute_error", "mean_absolute_percentage_error",
    "mean_squared_error", "mean_squared_logarithmic_error", "mse", "msle", "poisson", "serialize",
    "sparse_categorical_accuracy", "sparse_categorical_crossentropy", "sparse_top_k_categorical_accuracy",
    "squared_hinge", "top_k_categorical_accuracy",
]  # fmt: skip


def accuracy(y_true: Any, y_pred: Any) -> Any:
    return K.cast_to_floatx(K.equal(y_true, K.cast(y_pred, convert_to_tensor(y_true).dtype)))


def binary_accuracy(y_true: Any, y_pred: Any, threshold: float = 0.5) -> Any:
    return K.mean(accuracy(y_true, K.greater(y_pred, threshold)), -1)


def categorical_accuracy(y_true: Any, y_pred: Any) -> Any:
    return accuracy(K.argmax(y_true), K.argmax(y_pred))


def sparse_categorical_accuracy(y_true: Any, y_pred: Any) -> Any:
    best = K.argmax(y_pred)
    return accuracy(K.reshape(y_true, K.shape(best)), best)


def sparse_top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5) -> Any:
    return K.cast_to_floatx(K.in_top_k(y_pred, K.cast(K.flatten(y_true), "int32"), k))


def top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5) -> Any:
    return sparse_top_k_categorical_accuracy(K.argmax(y_true), y_pred, k)


class Metric(Layer):
    """A subclass adds its totals as weights, and defines `update_state` and `result`."""

    def __init__(self, name: str | None = None, dtype: Any = None, **options: Any) -> None:
        super().__init__(name=name, dtype=dtype or K.floatx(), **options)
        self.built = self.stateful = True

    def __init_subclass__(cls) -> None:
        if update := vars(cls).get("update_state"):
            cls.update_state = lambda self, *args, **options: self._recorded(update, args, options)  # type: ignore[method-assign]

    def _recorded(self, update: Callable[..., Any], args: Any, options: Any) -> Any:
        """An `update_state` need not return its assignments."""
        graph = K.get_graph()
        first, returned = graph.version, update(self, *args, **options)
        handles = {weight.handle for weight in self.weights}
        changes = [op for handle in handles for op in handle.consumers() if op.id >= first and "Assign" in op.type]
        self.add_update(done := group(changes, [] if returned is None else returned))
        return done

    def __call__(self, *args: Any, **options: Any) -> Any:
        with control_dependencies([self.update_state(*args, **options)]):
            return K.identity(self.result())

    def add_weight(self, name: str | None = None, shape: Any = (), *args: Any, **options: Any) -> Any:
        """The totals are in no collection, so that a Saver leaves them out."""
        settings = {key: options[key] for key in ("initializer", "dtype") if key in options}
        return super().add_weight(name, shape, trainable=False, collections=[], **{"initializer": "zeros", **settings})

    def update_state(self, *args: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `update_state`")

    def result(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `result`")

    def reset_states(self) -> None:
        K.batch_set_value((x, np.zeros(x.shape.as_list())) for x in self.weights)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "dtype": self.dtype} | {name: getattr(self, name) for name in self._settings}


class Sum(Metric):
    def __init__(self, name: str = "sum", dtype: Any = None) -> None:
        super().__init__(name, dtype)
        self.total = self.add_weight("total")

    def update_state(self, values: Any, sample_weight: Any = None) -> Any:
        values = K.cast(values, self.dtype)
        return self.total.assign_add(K.sum(values * losses.weights_for(values, sample_weight)))

    def result(self) -> Any:
        return K.identity(self.total)


class Mean(Metric):
    def __init__(self, name: str = "mean", dtype: Any = None) -> None:
        super().__init__(name, dtype)
        self.total, self.count = self.add_weight("total"), self.add_weight("count")

    def update_state(self, values: Any, sample_weight: Any = None) -> Any:
        values = K.cast(values, self.dtype)
        weights = losses.weights_for(values, sample_weight)
        return self.total.assign_add(K.sum(values * weights)), self.count.assign_add(K.sum(weights))

    def result(self) -> Any:
        return raw.DivNoNan(self.total.read_value(), self.count.read_value())


class MeanMetricWrapper(Mean):
    """The mean of a function of the targets and the predictions."""

    def __init__(self, fn: Callable[..., Any], name: Any = None, dtype: Any = None, **options: Any) -> None:
        super().__init__(name or fn.__name__, dtype)
        self._fn, self._options = fn, options

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:  # type: ignore[override]
        pair = losses.of_one_rank(K.cast(y_true, self.dtype), K.cast(y_pred, self.dtype))
        return super().update_state(self._fn(*pair, **self._options), sample_weight)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | self._options


def _class(class_name: str, function: Callable[..., Any], order: str = "name dtype") -> Any:
    """`order` names the arguments that may be given by position."""

    def __init__(self: Any, *args: Any, **options: Any) -> None:
        given = dict(zip(order.split()[: len(args)], args, strict=True))
        MeanMetricWrapper.__init__(self, function, **given, **options)

    return type(class_name, (MeanMetricWrapper,), {"__init__": __init__, "__module__": __name__})


Accuracy = _class("Accuracy", accuracy)
BinaryAccuracy = _class("BinaryAccuracy", binary_accuracy, "name dtype threshold")
CategoricalAccuracy = _class("CategoricalAccuracy", categorical_accuracy)
SparseCategoricalAccuracy = _class("SparseCategoricalAccuracy", sparse_categorical_accuracy)
TopKCategoricalAccuracy = _class("TopKCategoricalAccuracy", top_k_categorical_accuracy, "k name dtype")
SparseTopKCategoricalAccuracy = _class(
    "SparseTopKCategoricalAccuracy", sparse_top_k_categorical_accuracy, "k name dtype"
)
MeanAbsoluteError, MeanSquaredError = _class("MeanAbsoluteError", mae), _class("MeanSquaredError", mse)
MeanAbsolutePercentageError = _class("MeanAbsolutePercentageError", mape)
MeanSquaredLogarithmicError = _class("MeanSquaredLogarithmicError", msle)
Hinge, SquaredHinge = _class("Hinge", hinge), _class("SquaredHinge", squared_hinge)
CategoricalHinge = _class("CategoricalHinge", losses.categorical_hinge)
KLDivergence, Poisson = _class("KLDivergence", kld), _class("Poisson", poisson)
LogCoshError = _class("LogCoshError", losses.logcosh)
BinaryCrossentropy = _class("BinaryCrossentropy", binary_crossentropy, "name dtype from_logits label_smoothing")
CategoricalCrossentropy = _class(
    "CategoricalCrossentropy", categorical_crossentropy, "name dtype from_logits label_smoothing"
)
SparseCategoricalCrossentropy = _class(
    "SparseCategoricalCrossentropy", sparse_categorical_crossentropy, "name dtype from_logits axis"
)


class RootMeanSquaredError(Mean):
    def __init__(self, name: str = "root_mean_squared_error", dtype: Any = None) -> None:
        super().__init__(name, dtype)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:  # type: ignore[override]
        t, p = losses.of_one_rank(K.cast(y_true, self.dtype), K.cast(y_pred, self.dtype))
        return super().update_state(K.square(p - t), sample_weight)

    def result(self) -> Any:
        return K.sqrt(super().result())


class _Confusion(Metric):
    """Counts the four outcomes at each threshold."""

    thresholds: Any = None
    top_k: int | None = None
    class_id: int | None = None

    def __init__(self, thresholds: list[float], name: str | None, dtype: Any) -> None:
        super().__init__(name, dtype)
        self._levels = thresholds
        self._counts = {outcome: self.add_weight(outcome, [len(thresholds)]) for outcome in confusion.OUTCOMES}

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        t, p = losses.of_one_rank(y_true, K.cast(y_pred, "float32"))
        weights = losses.weights_for(p, sample_weight)
        if self.top_k is not None:  # The other classes get a score of zero, which passes no threshold.
            is_top = K.sum(raw.OneHot(raw.TopKV2(p, self.top_k)[1], K.shape(p)[-1], 1.0, 0.0), -2)
            p = is_top if self.thresholds is None else p * is_top
        if self.class_id is not None:
            t, p, weights = (x[..., self.class_id] for x in (t, p, weights))
        with name_scope(self.name):
            found = confusion.counts_at(self._levels, list(self._counts), t, p, weights)
        return [self._counts[outcome].assign_add(count) for outcome, count in found.items()]


class Precision(_Confusion):
    """With `top_k`, only so many of an example's classes can be predicted. With `class_id`, only that one counts."""

    _settings, _mistake = ("thresholds", "top_k", "class_id"), "false_positives"

    def __init__(
        self,
        thresholds: Any = None,
        top_k: int | None = None,
        class_id: int | None = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(np.ravel(0.5 if thresholds is None else thresholds).tolist(), name, dtype)
        self.thresholds, self.top_k, self.class_id = thresholds, top_k, class_id

    def result(self) -> Any:
        right = self._counts["true_positives"].read_value()
        share = raw.DivNoNan(right, right + self._counts[self._mistake])
        return share[0] if len(self._levels) == 1 else share


class Recall(Precision):
    _mistake = "false_negatives"


class TruePositives(_Confusion):
    _settings, _outcome = ("thresholds",), "true_positives"

    def __init__(self, thresholds: Any = None, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(np.ravel(0.5 if thresholds is None else thresholds).tolist(), name, dtype)
        self.thresholds = thresholds

    def result(self) -> Any:
        count = self._counts[self._outcome].read_value()
        return count[0] if len(self._levels) == 1 else count


class TrueNegatives(TruePositives):
    _outcome = "true_negatives"


class FalsePositives(TruePositives):
    _outcome = "false_positives"


class FalseNegatives(TruePositives):
    _outcome = "false_negatives"


class MeanIoU(Metric):
    """Over the classes that occur, the mean of the intersection of targets and predictions over their union."""

    _settings = ("num_classes",)

    def __init__(self, num_classes: int, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(name, dtype)
        self.num_classes = num_classes
        self.total_cm = self.add_weight("total_confusion_matrix", [num_classes] * 2, dtype="float64")

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        t, p, weights = (None if x is None else K.flatten(x) for x in (y_true, y_pred, sample_weight))
        return self.total_cm.assign_add(confusion_matrix(t, p, self.num_classes, "float64", weights=weights))

    def result(self) -> Any:
        counts = K.cast(self.total_cm.read_value(), self.dtype)
        union = K.sum(counts, 0) + K.sum(counts, 1) - (shared := raw.DiagPart(counts))
        return raw.DivNoNan(K.sum(raw.DivNoNan(shared, union)), K.sum(K.cast(union > 0, self.dtype)))


class AUC(_Confusion):
    _settings = "num_thresholds", "curve", "summation_method", "thresholds"
    _HEIGHTS: ClassVar = {"interpolation": lambda a, b: (a + b) / 2, "minoring": K.minimum, "majoring": K.maximum}

    def __init__(
        self,
        num_thresholds: int = 200,
        curve: str = "ROC",
        summation_method: str = "interpolation",
        name: str | None = None,
        dtype: Any = None,
        thresholds: Any = None,
    ) -> None:
        if curve not in ("ROC", "PR") or (thresholds is None and num_thresholds < 2):
            raise ValueError("AUC needs the curve 'ROC' or 'PR', and at least two thresholds")
        if summation_method not in self._HEIGHTS:
            raise ValueError(f"summation_method must be one of {list(self._HEIGHTS)}, not {summation_method!r}")
        inner = np.linspace(0, 1, num_thresholds)[1:-1].tolist() if thresholds is None else sorted(thresholds)
        super().__init__([-K.epsilon(), *inner, 1 + K.epsilon()], name, dtype)
        self.num_thresholds, self.curve, self.summation_method = len(inner) + 2, curve, summation_method
        self.thresholds = inner

    def result(self) -> Any:
        tp, fn, tn, fp = (count.read_value() for count in self._counts.values())
        if self.curve == "PR" and self.summation_method == "interpolation":
            return confusion.interpolated_pr_area(tp, fp, fn)
        recall = raw.DivNoNan(tp, tp + fn)
        x, y = (raw.DivNoNan(fp, fp + tn), recall) if self.curve == "ROC" else (recall, raw.DivNoNan(tp, tp + fp))
        return K.sum((x[:-1] - x[1:]) * self._HEIGHTS[self.summation_method](y[:-1], y[1:]))


get = deserialize = finder(
    "metric function", {k: x for k, x in listed(vars(losses)).items() if k[0].islower()} | listed(globals())
)
