"""The canned estimators. Each adds the logits of a linear part, a deep part or both, and hands them to a head."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor
from tflower.v1 import layers, nn, train
from tflower.v1.estimator.estimator import Estimator
from tflower.v1.estimator.heads import Head, RegressionHead, classification_head
from tflower.v1.estimator.specs import EstimatorSpec, ModeKeys
from tflower.v1.feature_column import input_layer, linear_model
from tflower.v1.framework.graphs import control_dependencies, group
from tflower.v1.losses import Reduction
from tflower.v1.ops import arrays
from tflower.v1.ops.elementwise import add_n
from tflower.v1.state import initializers
from tflower.v1.state.assignment import assign_add
from tflower.v1.state.partitioning import fixed_size_partitioner
from tflower.v1.state.variable_scopes import get_variable, get_variable_scope, variable_scope
from tflower.v1.state.variables import trainable_variables

_OPTIMIZERS: dict[str, Any] = {
    "Adagrad": train.AdagradOptimizer,
    "Adam": train.AdamOptimizer,
    "Ftrl": train.FtrlOptimizer,
    "RMSProp": train.RMSPropOptimizer,
    "SGD": train.GradientDescentOptimizer,
}


@dataclass
class _Part:
    """Its variables are in `scope`. `rate` is the learning rate of an optimizer that is given by name."""

    scope: str
    optimizer: Any
    rate: float
    default_partitioner: ClassVar[Any] = None

    def logits(self, features: Any, units: int, is_training: bool) -> Tensor:
        """Of the baseline: a bias alone."""
        first = next(iter(features.values()))
        bias = get_variable("bias", [units], initializer=initializers.zeros())
        return convert_to_tensor(bias * arrays.ones([arrays.shape(first)[0], units]))

    def minimize(self, loss: Tensor) -> Any:
        optimizer = self.optimizer() if callable(self.optimizer) else self.optimizer
        if isinstance(optimizer, str) and optimizer in _OPTIMIZERS:
            optimizer = _OPTIMIZERS[optimizer](self.rate)
        if not isinstance(optimizer, train.Optimizer):
            raise ValueError(f"The optimizer must be an Optimizer or one of {list(_OPTIMIZERS)}, not {optimizer!r}")
        return optimizer.minimize(loss, var_list=trainable_variables(self.scope))


@dataclass
class _Linear(_Part):
    columns: list[Any]
    combiner: str
    partitioner: Any
    default_partitioner = staticmethod(fixed_size_partitioner(1))

    def logits(self, features: Any, units: int, is_training: bool) -> Tensor:
        with variable_scope(get_variable_scope(), partitioner=self.partitioner, auxiliary_name_scope=False):
            return linear_model(features, self.columns, units, self.combiner)


@dataclass
class _Deep(_Part):
    columns: list[Any]
    hidden_units: list[int]
    activation: Any
    dropout: Any
    partitioner: Any
    batch_norm: bool
    default_partitioner = staticmethod(fixed_size_partitioner(1))

    def logits(self, features: Any, units: int, is_training: bool) -> Tensor:
        with variable_scope("input_from_feature_columns", partitioner=self.partitioner):
            x = input_layer(features, self.columns)
        for number, size in enumerate(self.hidden_units):
            name = f"hiddenlayer_{number}"
            x = layers.dense(x, size, self.activation, name=name)
            if self.dropout is not None:
                x = layers.dropout(x, self.dropout, training=is_training)
            if self.batch_norm:
                x = layers.batch_normalization(
                    x, momentum=0.999, training=is_training, name=f"{name}/batchnorm_{number}"
                )
        logits: Tensor = layers.dense(x, units, name="logits")
        return logits


class _Canned(Estimator):
    _slot_scope = ""  # Where TensorFlow makes the optimizer's variables, which shows in their names.

    def __init__(self, head: Head, parts: list[_Part], model_dir: Any, config: Any, warm_start_from: Any) -> None:
        def minimize(loss: Tensor) -> Any:
            with control_dependencies([group([part.minimize(loss) for part in parts])]):
                return assign_add(train.get_global_step(), 1)

        def model_fn(features: Any, labels: Any, mode: str) -> EstimatorSpec:
            terms = []
            for part in parts:
                with variable_scope(part.scope, partitioner=part.default_partitioner):
                    terms.append(part.logits(features, head.logits_dimension, mode == ModeKeys.TRAIN))
            with variable_scope(self._slot_scope):
                return head.create_estimator_spec(features, mode, add_n(terms), labels, train_op_fn=minimize)

        super().__init__(model_fn, model_dir, config, None, warm_start_from)


def _wide_and_deep(
    linear_columns: Any, linear_optimizer: Any, combiner: str, dnn_columns: Any, dnn_optimizer: Any, *deep: Any
) -> list[_Part]:
    """`deep` are the hidden units, the activation, the dropout, the partitioner and `batch_norm`."""
    wide, parts = list(linear_columns or ()), list[_Part]()
    if dnn_columns:
        if not deep[0]:
            raise ValueError("dnn_hidden_units must be defined when dnn_feature_columns is specified.")
        parts.append(_Deep("dnn", dnn_optimizer, 0.001, list(dnn_columns), *deep))
    if wide:
        parts.append(_Linear("linear", linear_optimizer, min(0.005, 1 / math.sqrt(len(wide))), wide, combiner, deep[3]))
    if not parts:
        raise ValueError("Either linear_feature_columns or dnn_feature_columns must be defined.")
    return parts


class BaselineClassifier(_Canned):
    def __init__(
        self,
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Any = None,
        optimizer: Any = "Ftrl",
        config: Any = None,
        loss_reduction: str = Reduction.SUM,
    ) -> None:
        head = classification_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        parts: list[_Part] = [_Part("baseline", optimizer, 0.3)]
        super().__init__(head, parts, model_dir, config, None)


class BaselineRegressor(_Canned):
    def __init__(
        self,
        model_dir: Any = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Ftrl",
        config: Any = None,
        loss_reduction: str = Reduction.SUM,
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        parts: list[_Part] = [_Part("baseline", optimizer, 0.3)]
        super().__init__(head, parts, model_dir, config, None)


class LinearClassifier(_Canned):
    _slot_scope = "linear"

    def __init__(
        self,
        feature_columns: Any,
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Any = None,
        optimizer: Any = "Ftrl",
        config: Any = None,
        partitioner: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        sparse_combiner: str = "sum",
    ) -> None:
        head = classification_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        parts: list[_Part] = [_Linear("linear", optimizer, 0.2, list(feature_columns), sparse_combiner, partitioner)]
        super().__init__(head, parts, model_dir, config, warm_start_from)


class LinearRegressor(_Canned):
    _slot_scope = "linear"

    def __init__(
        self,
        feature_columns: Any,
        model_dir: Any = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Ftrl",
        config: Any = None,
        partitioner: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        sparse_combiner: str = "sum",
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        parts: list[_Part] = [_Linear("linear", optimizer, 0.2, list(feature_columns), sparse_combiner, partitioner)]
        super().__init__(head, parts, model_dir, config, warm_start_from)


class DNNClassifier(_Canned):
    _slot_scope = "dnn"

    def __init__(
        self,
        hidden_units: Any,
        feature_columns: Any,
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Any = None,
        optimizer: Any = "Adagrad",
        activation_fn: Any = nn.relu,
        dropout: Any = None,
        input_layer_partitioner: Any = None,
        config: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
    ) -> None:
        head = classification_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        deep = hidden_units, activation_fn, dropout, input_layer_partitioner, batch_norm
        parts: list[_Part] = [_Deep("dnn", optimizer, 0.05, list(feature_columns), *deep)]
        super().__init__(head, parts, model_dir, config, warm_start_from)


class DNNRegressor(_Canned):
    _slot_scope = "dnn"

    def __init__(
        self,
        hidden_units: Any,
        feature_columns: Any,
        model_dir: Any = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Adagrad",
        activation_fn: Any = nn.relu,
        dropout: Any = None,
        input_layer_partitioner: Any = None,
        config: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        deep = hidden_units, activation_fn, dropout, input_layer_partitioner, batch_norm
        parts: list[_Part] = [_Deep("dnn", optimizer, 0.05, list(feature_columns), *deep)]
        super().__init__(head, parts, model_dir, config, warm_start_from)


class DNNLinearCombinedClassifier(_Canned):
    def __init__(
        self,
        model_dir: Any = None,
        linear_feature_columns: Any = None,
        linear_optimizer: Any = "Ftrl",
        dnn_feature_columns: Any = None,
        dnn_optimizer: Any = "Adagrad",
        dnn_hidden_units: Any = None,
        dnn_activation_fn: Any = nn.relu,
        dnn_dropout: Any = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Any = None,
        input_layer_partitioner: Any = None,
        config: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = classification_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        wide = linear_feature_columns, linear_optimizer, linear_sparse_combiner
        deep = dnn_hidden_units, dnn_activation_fn, dnn_dropout, input_layer_partitioner, batch_norm
        parts: list[_Part] = _wide_and_deep(*wide, dnn_feature_columns, dnn_optimizer, *deep)
        super().__init__(head, parts, model_dir, config, warm_start_from)


class DNNLinearCombinedRegressor(_Canned):
    def __init__(
        self,
        model_dir: Any = None,
        linear_feature_columns: Any = None,
        linear_optimizer: Any = "Ftrl",
        dnn_feature_columns: Any = None,
        dnn_optimizer: Any = "Adagrad",
        dnn_hidden_units: Any = None,
        dnn_activation_fn: Any = nn.relu,
        dnn_dropout: Any = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        input_layer_partitioner: Any = None,
        config: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        wide = linear_feature_columns, linear_optimizer, linear_sparse_combiner
        deep = dnn_hidden_units, dnn_activation_fn, dnn_dropout, input_layer_partitioner, batch_norm
        parts: list[_Part] = _wide_and_deep(*wide, dnn_feature_columns, dnn_optimizer, *deep)
        super().__init__(head, parts, model_dir, config, warm_start_from)


class BaselineEstimator(_Canned):
    """This and the following take any head."""

    def __init__(self, head: Head, model_dir: Any = None, optimizer: Any = "Ftrl", config: Any = None) -> None:
        super().__init__(head, [_Part("baseline", optimizer, 0.3)], model_dir, config, None)


class LinearEstimator(_Canned):
    _slot_scope = "linear"

    def __init__(
        self,
        head: Head,
        feature_columns: Any,
        model_dir: Any = None,
        optimizer: Any = "Ftrl",
        config: Any = None,
        partitioner: Any = None,
        sparse_combiner: str = "sum",
    ) -> None:
        part = _Linear("linear", optimizer, 0.2, list(feature_columns), sparse_combiner, partitioner)
        super().__init__(head, [part], model_dir, config, None)


class DNNEstimator(_Canned):
    _slot_scope = "dnn"

    def __init__(
        self,
        head: Head,
        hidden_units: Any,
        feature_columns: Any,
        model_dir: Any = None,
        optimizer: Any = "Adagrad",
        activation_fn: Any = nn.relu,
        dropout: Any = None,
        input_layer_partitioner: Any = None,
        config: Any = None,
        warm_start_from: Any = None,
        batch_norm: bool = False,
    ) -> None:
        deep = hidden_units, activation_fn, dropout, input_layer_partitioner, batch_norm
        part = _Deep("dnn", optimizer, 0.05, list(feature_columns), *deep)
        super().__init__(head, [part], model_dir, config, warm_start_from)


class DNNLinearCombinedEstimator(_Canned):
    def __init__(
        self,
        head: Head,
        model_dir: Any = None,
        linear_feature_columns: Any = None,
        linear_optimizer: Any = "Ftrl",
        dnn_feature_columns: Any = None,
        dnn_optimizer: Any = "Adagrad",
        dnn_hidden_units: Any = None,
        dnn_activation_fn: Any = nn.relu,
        dnn_dropout: Any = None,
        input_layer_partitioner: Any = None,
        config: Any = None,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        wide = linear_feature_columns, linear_optimizer, linear_sparse_combiner
        deep = dnn_hidden_units, dnn_activation_fn, dnn_dropout, input_layer_partitioner, False
        parts = _wide_and_deep(*wide, dnn_feature_columns, dnn_optimizer, *deep)
        super().__init__(head, parts, model_dir, config, None)
