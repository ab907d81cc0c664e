"""`tf.contrib.tfprof`: older spellings of `tf.profiler`."""

from types import SimpleNamespace
from typing import Any

from tflower.v1.profiler import ProfileOptionBuilder, profile

__all__ = ["model_analyzer"]


def print_model_analysis(
    graph: Any, run_meta: Any = None, op_log: Any = None, tfprof_cmd: str = "scope", tfprof_options: Any = None
) -> Any:
    return profile(graph, run_meta, op_log, tfprof_cmd, tfprof_options)


model_analyzer = SimpleNamespace(
    print_model_analysis=print_model_analysis,
    TRAINABLE_VARS_PARAMS_STAT_OPTIONS=ProfileOptionBuilder.trainable_variables_parameter(),
    FLOAT_OPS_OPTIONS=ProfileOptionBuilder.float_operation(),
)
