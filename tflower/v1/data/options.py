"""`tf.data.Options`. They tune TensorFlow's runtime or allow it another order, so tflower only keeps them."""

from typing import Any, ClassVar, Self


class _Settings:
    """Each is None until it is set, or else a group of settings. A misspelt name is an error."""

    _names: ClassVar[str] = ""
    _groups: ClassVar[dict[str, type["_Settings"]]] = {}

    def __init__(self) -> None:
        vars(self).update(dict.fromkeys(self._names.split()), **{name: kind() for name, kind in self._groups.items()})

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self):
            raise AttributeError(f"{type(self).__name__} has no option '{name}'")
        vars(self)[name] = value

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def merge(self, options: Self) -> Self:
        """Where both have set something, `options` wins."""
        merged = type(self)()
        for name, own in vars(self).items():
            other = getattr(options, name)
            setattr(merged, name, own if other is None else own.merge(other) if isinstance(own, _Settings) else other)
        return merged


class MapVectorizationOptions(_Settings):
    _names = "enabled use_choose_fastest"


class OptimizationOptions(_Settings):
    _names = """apply_default_optimizations autotune autotune_algorithm autotune_buffers autotune_cpu_budget
        filter_fusion filter_with_random_uniform_fusion hoist_random_uniform map_and_batch_fusion map_and_filter_fusion
        map_fusion map_parallelization noop_elimination parallel_batch shuffle_and_repeat_fusion"""
    _groups: ClassVar = {"map_vectorization": MapVectorizationOptions}


class ThreadingOptions(_Settings):
    _names = "max_intra_op_parallelism private_threadpool_size"


class DistributeOptions(_Settings):
    _names = "auto_shard auto_shard_policy num_devices"


class Options(_Settings):
    _names = "deterministic experimental_deterministic experimental_slack experimental_allow_stateful"
    _groups: ClassVar = {
        "experimental_distribute": DistributeOptions,
        "experimental_optimization": OptimizationOptions,
        "experimental_threading": ThreadingOptions,
        "threading": ThreadingOptions,
    }
