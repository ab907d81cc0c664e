"""Columns whose features have an axis of time, after that of the batch."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tflower.compiler.frontend.graph import Tensor, TensorShape
from tflower.runtime import dtypes
from tflower.v1.feature_column import categorical
from tflower.v1.feature_column.base import CategoricalColumn, DenseColumn, Features, MakeWeight
from tflower.v1.feature_column.models import in_order, weight_maker
from tflower.v1.framework.graphs import with_dependencies
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.framework.wrapping import apply
from tflower.v1.io.parsing import VarLenFeature
from tflower.v1.ops import arrays, sparse
from tflower.v1.ops.debugging import assert_equal
from tflower.v1.ops.elementwise import cast
from tflower.v1.state.variable_scopes import variable_scope


def _lengths(x: SparseTensor, step: int = 1) -> Tensor:
    """For each example, the number of steps up to its last value."""
    last = apply("UnsortedSegmentMax", x.indices[:, 1], x.indices[:, 0], x.dense_shape[0])
    return apply("Maximum", last, -1) // step + 1


@dataclass(frozen=True)
class SequenceCategoricalColumn(CategoricalColumn):
    categorical_column: CategoricalColumn
    is_sequence = True

    name = property(lambda self: self.categorical_column.name)
    num_buckets = property(lambda self: self.categorical_column.num_buckets)
    parse_example_spec = property(lambda self: self.categorical_column.parse_example_spec)

    def transform(self, features: Features) -> Any:
        ids = features[self.categorical_column]
        return sparse.reshape(ids, [ids.dense_shape[0], ids.dense_shape[1], -1])


@dataclass(frozen=True)
class SequenceNumericColumn(DenseColumn):
    key: str
    shape: Any = (1,)
    default_value: float = 0.0
    dtype: Any = dtypes.float32
    normalizer_fn: Callable[..., Any] | None = None
    is_sequence = True

    name = property(lambda self: self.key)
    variable_shape = property(lambda self: TensorShape(self.shape))
    parse_example_spec = property(lambda self: {self.key: VarLenFeature(self.dtype)})

    def __post_init__(self) -> None:
        vars(self)["shape"] = tuple(self.variable_shape.as_list())

    def transform(self, features: Features) -> Any:
        if not isinstance(x := features[self.key], SparseTensor):
            raise ValueError(f"The feature {self.key} of a sequence column must be sparse")
        return self.normalizer_fn(x) if self.normalizer_fn else x


def _of_sequences(make: Callable[..., CategoricalColumn]) -> Callable[..., SequenceCategoricalColumn]:
    return lambda *args, **options: SequenceCategoricalColumn(make(*args, **options))


sequence_numeric_column = SequenceNumericColumn
sequence_categorical_column_with_hash_bucket = _of_sequences(categorical.categorical_column_with_hash_bucket)
sequence_categorical_column_with_identity = _of_sequences(categorical.categorical_column_with_identity)
sequence_categorical_column_with_vocabulary_file = _of_sequences(categorical.categorical_column_with_vocabulary_file)
sequence_categorical_column_with_vocabulary_list = _of_sequences(categorical.categorical_column_with_vocabulary_list)


def as_steps(column: Any, features: Features, make_weight: MakeWeight) -> tuple[Tensor, Tensor]:
    """A float32 vector for each step of each example, and the examples' lengths."""
    width = column.variable_shape.num_elements()
    if isinstance(column, SequenceNumericColumn):
        given = features[column]
        x = cast(sparse.to_dense(given, column.default_value), dtypes.float32)
        lengths = _lengths(given, width if given.shape.rank == 2 else 1)
    else:
        x, lengths = column.dense(features, make_weight), _lengths(features[column.categorical_column])
    return arrays.reshape(x, [arrays.shape(x)[0], -1, width]), lengths


def joined(steps: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    values, (lengths, *others) = zip(*steps)
    checks = [assert_equal(lengths, other, message="The sequences differ in length") for other in others]
    return arrays.concat(list(values), -1), with_dependencies(checks, lengths)


def sequence_input_layer(
    features: Mapping[str, Any],
    feature_columns: Any,
    weight_collections: Iterable[str] | None = None,
    trainable: bool = True,
) -> tuple[Tensor, Tensor]:
    given, steps = Features(features), []
    with variable_scope(None, "sequence_input_layer", list(features.values())):
        for column in in_order(feature_columns, DenseColumn, of_sequences=True):
            with variable_scope(None, column.scope_name):
                steps.append(as_steps(column, given, weight_maker(weight_collections, trainable, [])))
        return joined(steps)
