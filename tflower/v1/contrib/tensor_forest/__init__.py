"""`tf.contrib.tensor_forest`: extremely randomized trees, which grow as batches of examples stream past."""

from tflower.v1.contrib.tensor_forest.graphs import ForestHParams, RandomForestGraphs

__all__ = ["ForestHParams", "RandomForestGraphs"]
