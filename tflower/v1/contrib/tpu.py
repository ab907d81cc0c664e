"""`tf.contrib.tpu`: the older home of `tf.tpu` and `tf.estimator.tpu`."""

from tflower.v1.estimator.tpu import InputPipelineConfig, RunConfig, TPUConfig, TPUEstimator, TPUEstimatorSpec
from tflower.v1.tpu import CrossShardOptimizer, bfloat16_scope, cross_replica_sum, outside_compilation

__all__ = [
    "CrossShardOptimizer", "InputPipelineConfig", "RunConfig", "TPUConfig", "TPUEstimator", "TPUEstimatorSpec",
    "bfloat16_scope", "cross_replica_sum", "outside_compilation",
]  # fmt: skip
