"""`tf.feature_column`: descriptions of how a model's inputs come from a dictionary of features."""

from tflower.v1.feature_column.categorical import WeightedCategoricalColumn as weighted_categorical_column
from tflower.v1.feature_column.categorical import (
    categorical_column_with_hash_bucket,
    categorical_column_with_identity,
    categorical_column_with_vocabulary_file,
    categorical_column_with_vocabulary_list,
    crossed_column,
)
from tflower.v1.feature_column.dense import EmbeddingColumn as embedding_column
from tflower.v1.feature_column.dense import IndicatorColumn as indicator_column
from tflower.v1.feature_column.dense import bucketized_column, numeric_column, shared_embedding_columns
from tflower.v1.feature_column.models import input_layer, linear_model, make_parse_example_spec
from tflower.v1.feature_column.sequences import (
    sequence_categorical_column_with_hash_bucket,
    sequence_categorical_column_with_identity,
    sequence_categorical_column_with_vocabulary_file,
    sequence_categorical_column_with_vocabulary_list,
    sequence_numeric_column,
)

__all__ = [
    "bucketized_column", "categorical_column_with_hash_bucket", "categorical_column_with_identity",
    "categorical_column_with_vocabulary_file", "categorical_column_with_vocabulary_list", "crossed_column",
    "embedding_column", "indicator_column", "input_layer", "linear_model", "make_parse_example_spec", "numeric_column",
    "sequence_categorical_column_with_hash_bucket", "sequence_categorical_column_with_identity",
    "sequence_categorical_column_with_vocabulary_file", "sequence_categorical_column_with_vocabulary_list",
    "sequence_numeric_column", "shared_embedding_columns", "weighted_categorical_column",
]  # fmt: skip
