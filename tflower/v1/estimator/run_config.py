"""How an Estimator runs: where and how often it saves."""

import dataclasses
import json
import os
from dataclasses import dataclass
from typing import Any, Self

from tflower.runtime.errors import UnimplementedError
from tflower.v1.distribute import Strategy

_UNSET: Any = object()  # None turns an interval off, so it cannot also stand for the usual one.


@dataclass(eq=False)
class RunConfig:
    """There is one process, which is the chief."""

    model_dir: Any = None
    tf_random_seed: int | None = None
    save_summary_steps: int | None = 100
    save_checkpoints_steps: int | None = _UNSET
    save_checkpoints_secs: float | None = _UNSET
    session_config: Any = None
    keep_checkpoint_max: int | None = 5
    keep_checkpoint_every_n_hours: float = 10000
    log_step_count_steps: int | None = 100
    train_distribute: Any = None
    device_fn: Any = None
    protocol: str | None = None
    eval_distribute: Any = None
    experimental_distribute: Any = None
    experimental_max_worker_delay_secs: float | None = None
    session_creation_timeout_secs: float = 7200

    cluster_spec = None
    is_chief, task_type, task_id, global_id_in_cluster, service = True, "worker", 0, 0, None
    num_ps_replicas, num_worker_replicas, master, evaluation_master = 0, 1, "", ""

    def __post_init__(self) -> None:
        steps, seconds = self.save_checkpoints_steps, self.save_checkpoints_secs
        self.save_checkpoints_steps = None if steps is _UNSET else steps
        self.save_checkpoints_secs = seconds if seconds is not _UNSET else 600 if steps is _UNSET else None
        if self.save_checkpoints_steps is not None and self.save_checkpoints_secs is not None:
            raise ValueError("`save_checkpoints_steps` and `save_checkpoints_secs` cannot be both set.")
        for name, value in vars(self).items():
            if name.startswith(("save_", "keep_", "log_")) and value is not None and value < 0:
                raise ValueError(f"{name} should be >= 0")
        environment = json.loads(os.environ.get("TF_CONFIG") or "{}")
        tasks = sum(map(len, environment.get("cluster", {}).values()))
        strategies = filter(None, (self.train_distribute, self.eval_distribute))
        if tasks > 1 or self.experimental_distribute or not all(isinstance(x, Strategy) for x in strategies):
            raise UnimplementedError("An Estimator runs in this process alone: give it no cluster and one replica")
        folder = self.model_dir or environment.get("model_dir")
        self.model_dir = folder and os.fsdecode(folder)

    def replace(self, **kwargs: Any) -> Self:
        if unknown := kwargs.keys() - {field.name for field in dataclasses.fields(self)}:
            raise ValueError(f"Replacing {sorted(unknown)} is not supported")
        intervals = {"save_checkpoints_steps": None, "save_checkpoints_secs": None}
        return dataclasses.replace(self, **(intervals | kwargs if any(map(kwargs.get, intervals)) else kwargs))
