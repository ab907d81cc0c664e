"""What is made of several columns: the input of a network, a linear model, and the spec that parses their features."""

from collections.abc import Iterable, Mapping
from typing import Any

from tflower.compiler.frontend.graph import Tensor
from tflower.runtime import dtypes
from tflower.v1.feature_column.base import CategoricalColumn, Column, DenseColumn, Features, MakeWeight
from tflower.v1.framework.graphs import GraphKeys
from tflower.v1.nn.activations import bias_add
from tflower.v1.nn.embeddings import safe_embedding_lookup_sparse
from tflower.v1.ops import arrays, sparse
from tflower.v1.ops.elementwise import add_n
from tflower.v1.ops.products import matmul
from tflower.v1.state import initializers
from tflower.v1.state.variable_scopes import get_variable, variable_scope


def in_order(columns: Any, kind: type[Column] = Column, of_sequences: bool = False) -> list[Any]:
    """By name, which is the order of their outputs and variables."""
    listed = [columns] if isinstance(columns, Column) else list(columns)
    if not listed:
        raise ValueError("feature_columns must not be empty.")
    for column in listed:
        if not isinstance(column, kind):
            advice = ": wrap it in an embedding_column or an indicator_column" if isinstance(column, Column) else ""
            raise ValueError(f"Expected a {kind.__name__}, but got {column!r}{advice}")
        if column.is_sequence != of_sequences:
            raise ValueError(f"{column.name}: sequence columns, and no others, go to sequence_input_layer")
    names = [column.name for column in listed]
    if twice := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"Duplicate feature column names: {sorted(twice)}")
    return sorted(listed, key=lambda column: column.name)


def as_matrix(column: DenseColumn, features: Features, make_weight: MakeWeight) -> Tensor:
    x = column.dense(features, make_weight)
    matrix: Tensor = arrays.reshape(x, [arrays.shape(x)[0], column.variable_shape.num_elements()])
    return matrix


def weight_maker(collections: Iterable[str] | None, is_trainable: bool, made: list[Any]) -> MakeWeight:
    keys = [GraphKeys.GLOBAL_VARIABLES, GraphKeys.MODEL_VARIABLES, *(collections or ())]

    def make(name: str, shape: Any, initializer: Any, trainable: bool = True) -> Any:
        made.append(get_variable(name, shape, dtypes.float32, initializer, None, is_trainable and trainable, keys))
        return made[-1]

    return make


def input_layer(
    features: Mapping[str, Any],
    feature_columns: Any,
    weight_collections: Iterable[str] | None = None,
    trainable: bool = True,
    cols_to_vars: dict[Any, Any] | None = None,
    cols_to_output_tensors: dict[Any, Any] | None = None,
) -> Tensor:
    """A float32 matrix with a row for each example."""
    given, outputs = Features(features), {}
    variables = {} if cols_to_vars is None else cols_to_vars
    with variable_scope(None, "input_layer", list(features.values())):
        for column in in_order(feature_columns, DenseColumn):
            variables[column] = []
            with variable_scope(None, column.scope_name):
                outputs[column] = as_matrix(
                    column, given, weight_maker(weight_collections, trainable, variables[column])
                )
        if cols_to_output_tensors is not None:
            cols_to_output_tensors.update(outputs)
        return arrays.concat(list(outputs.values()), 1)


def weighted_sum(column: Any, features: Features, units: int, combiner: str, make_weight: MakeWeight) -> Tensor:
    if not isinstance(column, CategoricalColumn):
        weights = make_weight("weights", [column.variable_shape.num_elements(), units], initializers.zeros())
        return matmul(as_matrix(column, features, make_weight), weights)
    ids, weights = (x and sparse.reshape(x, [x.dense_shape[0], -1]) for x in column.ids_and_weights(features))
    table = make_weight("weights", [column.num_buckets, units], initializers.zeros())
    return safe_embedding_lookup_sparse(table, ids, weights, combiner)


def linear_model(
    features: Mapping[str, Any],
    feature_columns: Any,
    units: int = 1,
    sparse_combiner: str = "sum",
    weight_collections: Iterable[str] | None = None,
    trainable: bool = True,
    cols_to_vars: dict[Any, Any] | None = None,
) -> Tensor:
    given, terms = Features(features), []
    variables = {} if cols_to_vars is None else cols_to_vars

    def maker(key: Any) -> MakeWeight:
        variables[key] = []
        return weight_maker(weight_collections, trainable, variables[key])

    with variable_scope(None, "linear_model", list(features.values())):
        for column in in_order(feature_columns):
            with variable_scope(None, column.scope_name):
                terms.append(weighted_sum(column, given, units, sparse_combiner, maker(column)))
        return bias_add(add_n(terms), maker("bias")("bias_weights", [units], initializers.zeros()), name="weighted_sum")


def make_parse_example_spec(feature_columns: Iterable[Column]) -> dict[str, Any]:
    spec: dict[str, Any] = {}
    for column in feature_columns:
        for key, feature in column.parse_example_spec.items():
            if spec.setdefault(key, feature) != feature:
                raise ValueError(f"The columns parse the feature {key} both as {spec[key]} and as {feature}")
    return spec
