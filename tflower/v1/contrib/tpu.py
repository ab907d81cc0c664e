"""`tf.contrib.tpu`, for programs that can also run without a TPU."""

from typing import Any

from tflower.v1.estimator.tpu import InputPipelineConfig, RunConfig, TPUConfig, TPUEstimator, TPUEstimatorSpec

__all__ = ["CrossShardOptimizer", "InputPipelineConfig", "RunConfig", "TPUConfig", "TPUEstimator", "TPUEstimatorSpec"]


def CrossShardOptimizer(opt: Any, reduction: Any = None, name: Any = None, group_assignment: Any = None) -> Any:
    """There is one shard, so there is nothing to combine."""
    return opt
