"""`tf.tpu`, for programs that can also run without a TPU. There is one shard, so nothing needs to be combined."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from tflower.runtime import dtypes
from tflower.v1.ops.elementwise import cast
from tflower.v1.state.variable_scopes import VariableScope, variable_scope

__all__ = ["CrossShardOptimizer", "bfloat16_scope", "cross_replica_sum", "outside_compilation"]


def CrossShardOptimizer(opt: Any, reduction: Any = None, name: Any = None, group_assignment: Any = None) -> Any:
    return opt


def cross_replica_sum(x: Any, group_assignment: Any = None, name: str | None = None) -> Any:
    return x


def outside_compilation(computation: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return computation(*args, **kwargs)


def get_tpu_context() -> SimpleNamespace:
    return SimpleNamespace(number_of_shards=None)


@contextmanager
def bfloat16_scope() -> Iterator[VariableScope]:
    """A variable that is asked for in bfloat16 is kept in float32, and cast."""

    def in_float32(getter: Callable[..., Any], *args: Any, dtype: Any = None, **options: Any) -> Any:
        if dtype is not dtypes.bfloat16:
            return getter(*args, dtype=dtype, **options)
        return cast(getter(*args, dtype=dtypes.float32, **options), dtype)

    with variable_scope("", custom_getter=in_float32) as scope:
        yield scope
