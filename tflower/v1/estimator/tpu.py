"""`tf.estimator.tpu`: TPUEstimator, which with `use_tpu=False` is an Estimator that is told its batch sizes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tflower.runtime.errors import UnimplementedError
from tflower.v1 import train
from tflower.v1.estimator import run_config
from tflower.v1.estimator.estimator import Estimator
from tflower.v1.estimator.specs import EstimatorSpec, ModeKeys

__all__ = ["InputPipelineConfig", "RunConfig", "TPUConfig", "TPUEstimator", "TPUEstimatorSpec"]


class InputPipelineConfig:
    PER_SHARD_V1, PER_HOST_V1, PER_HOST_V2, BROADCAST, SLICED = range(1, 6)


class TPUConfig(NamedTuple):
    """Only a TPU would read it."""

    iterations_per_loop: Any = 2
    num_shards: int | None = None
    num_cores_per_replica: int | None = None
    per_host_input_for_training: Any = True
    tpu_job_name: str | None = None
    initial_infeed_sleep_secs: float | None = None
    input_partition_dims: Any = None
    eval_training_input_configuration: int = InputPipelineConfig.PER_HOST_V1
    experimental_host_call_every_n_steps: int = 1


@dataclass(eq=False, kw_only=True)
class RunConfig(run_config.RunConfig):
    tpu_config: TPUConfig = field(default_factory=TPUConfig)
    evaluation_master: Any = None
    master: Any = None
    cluster: Any = None

    def __post_init__(self) -> None:
        if self.master or self.evaluation_master or self.cluster:
            raise UnimplementedError("An Estimator runs in this process alone: give it no master and no cluster")
        self.master = self.evaluation_master = ""
        super().__post_init__()


def _call(function: Callable[..., Any], arguments: Any) -> Any:
    return function(**arguments) if isinstance(arguments, Mapping) else function(*arguments)


class _AlsoRun(train.SessionRunHook):
    def __init__(self, fetches: Any) -> None:
        self._fetches = fetches

    def before_run(self, run_context: train.SessionRunContext) -> train.SessionRunArgs:
        return train.SessionRunArgs(self._fetches)


class TPUEstimatorSpec(NamedTuple):
    """`eval_metrics` and `host_call` are each a function, and a list or dictionary of its arguments."""

    mode: str
    predictions: Any = None
    loss: Any = None
    train_op: Any = None
    eval_metrics: Any = None
    export_outputs: Any = None
    scaffold_fn: Callable[[], train.Scaffold] | None = None
    host_call: Any = None
    training_hooks: Any = None
    evaluation_hooks: Any = None
    prediction_hooks: Any = None

    def as_estimator_spec(self) -> EstimatorSpec:
        fields = {name: value for name, value in self._asdict().items() if name in EstimatorSpec._fields}
        calls = [_AlsoRun(_call(*self.host_call))] if self.host_call else []
        fields |= {name: [*(hooks or ()), *calls] for name, hooks in fields.items() if name.endswith("hooks")}
        found = self.eval_metrics and _call(*self.eval_metrics)
        return EstimatorSpec(eval_metric_ops=found, scaffold=self.scaffold_fn and self.scaffold_fn(), **fields)


class TPUEstimator(Estimator):
    """Adds `batch_size` and `use_tpu` to the `params` of the input and model functions."""

    def __init__(
        self,
        model_fn: Any = None,
        model_dir: Any = None,
        config: RunConfig | None = None,
        params: Any = None,
        use_tpu: bool = True,
        train_batch_size: int | None = None,
        eval_batch_size: int | None = None,
        predict_batch_size: int | None = None,
        batch_axis: Any = None,
        eval_on_tpu: bool = True,
        export_to_tpu: bool = True,
        export_to_cpu: bool = True,
        warm_start_from: Any = None,
    ) -> None:
        if use_tpu:
            raise UnimplementedError("tflower has no TPU: give TPUEstimator use_tpu=False")
        if not isinstance(config, RunConfig):
            raise ValueError("`config` must be provided with type `tpu_config.RunConfig`")
        super().__init__(model_fn, model_dir, config, params, warm_start_from)
        modes = ModeKeys.TRAIN, ModeKeys.EVAL, ModeKeys.PREDICT
        self._batch_sizes = dict(zip(modes, (train_batch_size, eval_batch_size, predict_batch_size)))

    def _params_for(self, mode: str) -> Any:
        params = self.params
        for name, value in {"use_tpu": False, "batch_size": self._batch_sizes[mode]}.items():
            if value is not None and isinstance(params, dict):
                params[name] = value
            elif value is not None:
                (params.set_hparam if name in params else params.add_hparam)(name, value)
        return params

    def _as_spec(self, returned: Any) -> EstimatorSpec:
        return super()._as_spec(returned.as_estimator_spec() if isinstance(returned, TPUEstimatorSpec) else returned)
