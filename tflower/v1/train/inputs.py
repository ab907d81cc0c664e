"""Input pipelines made of queues. Each function adds a QueueRunner, which `start_queue_runners` sets going."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Tensor, TensorLike, TensorShape, convert_to_tensor, name_scope, raw
from tflower.runtime import dtypes
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import Assert, GraphKeys, with_dependencies
from tflower.v1.framework.sparse_packing import deserialize_sparse, serialize_many_sparse, serialize_sparse
from tflower.v1.framework.sparse_tensor import SparseTensor, convert_to_tensor_or_sparse_tensor
from tflower.v1.framework.wrapping import apply
from tflower.v1.io import summary
from tflower.v1.io.queues import FIFOQueue, PaddingFIFOQueue, QueueBase, RandomShuffleQueue
from tflower.v1.ops import random
from tflower.v1.ops.indexing import boolean_mask
from tflower.v1.state.assignment import count_up_to
from tflower.v1.state.variables import Variable
from tflower.v1.train.coordination import QueueRunner, add_queue_runner

__all__ = [
    "batch", "batch_join", "input_producer", "limit_epochs", "match_filenames_once", "maybe_batch", "maybe_batch_join",
    "maybe_shuffle_batch", "maybe_shuffle_batch_join", "range_input_producer", "shuffle_batch", "shuffle_batch_join",
    "slice_input_producer", "string_input_producer",
]  # fmt: skip


def _local(value: Any, name: str, **settings: Any) -> Variable:
    return Variable(value, trainable=False, collections=[GraphKeys.LOCAL_VARIABLES], name=name, **settings)


def match_filenames_once(pattern: Any, name: str | None = None) -> Variable:
    with name_scope(name, "matching_filenames", [pattern]) as scope:
        return _local(raw.MatchingFiles(pattern), scope, validate_shape=False)


def limit_epochs(tensor: Any, num_epochs: int | None = None, name: str | None = None) -> Any:
    """The tensor, `num_epochs` times, and then an OutOfRangeError. The count is a local variable."""
    if num_epochs is None:
        return tensor
    if num_epochs <= 0:
        raise ValueError(f"num_epochs must be > 0 not {num_epochs}.")
    with name_scope(name, "limit_epochs", [tensor]) as scope:
        return with_dependencies([count_up_to(_local(np.int64(0), "epochs"), num_epochs)], tensor, name=scope)


def _run(queue: QueueBase, enqueues: Sequence[Any], capacity: int, reserve: int = 0, cancel_op: Any = None) -> None:
    add_queue_runner(QueueRunner(queue, enqueues, cancel_op=cancel_op))
    filled = raw.Cast(raw.Maximum(queue.size() - reserve, 0), DstT=dtypes.float32) / float(capacity - reserve)
    summary.scalar(f"fraction_{f'over_{reserve}_' if reserve else ''}of_{capacity - reserve}_full", filled)


def input_producer(
    input_tensor: Any,
    element_shape: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    summary_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> FIFOQueue:
    """A queue of the tensor's rows."""
    with name_scope(name, "input_producer", [input_tensor]) as scope:
        rows = convert_to_tensor(input_tensor)
        shape = rows.shape[1:].merge_with(element_shape)
        if not shape.is_fully_defined():
            raise ValueError("Either `input_tensor` must have a fully defined shape or `element_shape` must be given")
        rows = limit_epochs(random.shuffle(rows, seed=seed) if shuffle else rows, num_epochs)
        queue = FIFOQueue(capacity, [rows.dtype.base_dtype], [shape], shared_name=shared_name, name=scope)
        _run(queue, [queue.enqueue_many([rows])], capacity, cancel_op=cancel_op)
        return queue


def string_input_producer(
    string_tensor: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> FIFOQueue:
    message = "string_input_producer requires a non-null input tensor"
    if not isinstance(string_tensor, TensorLike) and not len(string_tensor):
        raise ValueError(message)
    with name_scope(name, "input_producer", [string_tensor]) as scope:
        strings = convert_to_tensor(string_tensor, dtypes.string)
        strings = with_dependencies([Assert(raw.Size(strings) > 0, [message])], strings)
        strings.set_shape([None])
        return input_producer(strings, [], num_epochs, shuffle, seed, capacity, shared_name, None, scope, cancel_op)


def range_input_producer(
    limit: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> FIFOQueue:
    with name_scope(name, "input_producer", [limit]) as scope:
        return input_producer(raw.Range(0, limit, 1), [], num_epochs, shuffle, seed, capacity, shared_name, name=scope)


def slice_input_producer(
    tensor_list: Sequence[Any],
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """One row of each tensor at a time."""
    with name_scope(name, "input_producer", tensor_list):
        tensors = list(map(convert_to_tensor, tensor_list))
        if not tensors:
            raise ValueError("Expected at least one tensor in slice_input_producer().")
        row = range_input_producer(raw.Shape(tensors[0])[0], num_epochs, shuffle, seed, capacity, shared_name).dequeue()
        return [apply("GatherV2", tensor, row, 0) for tensor in tensors]


def _batches(
    sources: Sequence[Any],
    make_queue: Callable[..., QueueBase],
    batch_size: Any,
    capacity: int,
    reserve: int,
    enqueue_many: bool,
    shapes: Any,
    allows_fewer: bool,
    scope: str,
) -> Any:
    """Each source is a list or a dict of tensors. A sparse one waits in the queue as three strings."""
    keys = sorted(sources[0]) if sources and isinstance(sources[0], Mapping) else None
    lists = [[source[key] for key in keys] if keys else source for source in sources]
    groups = [list(map(convert_to_tensor_or_sparse_tensor, values)) for values in lists]
    if not groups or not groups[0]:
        raise ValueError("Expected at least one tensor to batch.")
    pack = serialize_many_sparse if enqueue_many else serialize_sparse
    packed = [[pack(x) if isinstance(x, SparseTensor) else x for x in group] for group in groups]
    if shapes is None:
        shapes = [TensorShape(None)] * len(packed[0])
        for group in packed:
            shapes = [shape.merge_with(x.shape[int(enqueue_many) :]) for shape, x in zip(shapes, group, strict=True)]
    queue = make_queue(dtypes=[x.dtype.base_dtype for x in packed[0]], shapes=shapes)
    enqueue = cache(lambda *group: (queue.enqueue_many if enqueue_many else queue.enqueue)(group))
    _run(queue, [enqueue(*group) for group in packed], capacity, reserve)  # Threads of one source share their code.
    taken = (queue.dequeue_up_to if allows_fewer else queue.dequeue_many)(batch_size, name=scope)
    results = [
        deserialize_sparse(x, given.dtype, given.shape.rank and given.shape.rank + (not enqueue_many))
        if isinstance(given, SparseTensor)
        else x
        for x, given in zip(taken if isinstance(taken, list) else [taken], groups[0])
    ]
    return dict(zip(keys, results)) if keys else results[0] if len(results) == 1 else results


def batch_join(
    tensors_list: Sequence[Any],
    batch_size: Any,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Batches of what several sources give, each in a thread of its own."""
    queue = partial(PaddingFIFOQueue if dynamic_pad else FIFOQueue, capacity, shared_name=shared_name)
    with name_scope(name, "batch_join", nest.flatten(tensors_list)) as scope:
        return _batches(
            tensors_list, queue, batch_size, capacity, 0, enqueue_many, shapes, allow_smaller_final_batch, scope
        )


def shuffle_batch_join(
    tensors_list: Sequence[Any],
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    queue = partial(RandomShuffleQueue, capacity, min_after_dequeue, seed=seed, shared_name=shared_name)
    settings = min_after_dequeue, enqueue_many, shapes, allow_smaller_final_batch
    with name_scope(name, "shuffle_batch_join", nest.flatten(tensors_list)) as scope:
        return _batches(tensors_list, queue, batch_size, capacity, *settings, scope)


def batch(
    tensors: Any,
    batch_size: Any,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    settings = capacity, enqueue_many, shapes, dynamic_pad, allow_smaller_final_batch, shared_name
    return batch_join([tensors] * num_threads, batch_size, *settings, name or "batch")


def shuffle_batch(
    tensors: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    settings = capacity, min_after_dequeue, seed, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    return shuffle_batch_join([tensors] * num_threads, batch_size, *settings, name or "shuffle_batch")


def _kept(tensors: Any, keep: Any, are_many: bool) -> Any:
    """As many examples, perhaps none. `keep` is one flag for all, or one for each of many."""
    keep = convert_to_tensor(keep, dtypes.bool_)
    if keep.shape.rank not in (0, int(are_many)):
        raise ValueError(f"`keep_input` must be a scalar, or with `enqueue_many` a vector, but is {keep!r}")

    def chosen(x: Any) -> Tensor:
        rows = convert_to_tensor(x) if are_many else convert_to_tensor(x)[None]
        return boolean_mask(rows, keep if keep.shape.rank else raw.Fill(raw.Shape(rows)[:1], keep))

    return {key: chosen(x) for key, x in tensors.items()} if isinstance(tensors, Mapping) else [*map(chosen, tensors)]


def _filtering(plain: Callable[..., Any], position: int) -> Callable[..., Any]:
    """A function that takes `keep_input` at this position, and batches only the examples for which it holds."""
    parameters = list(inspect.signature(plain).parameters.values())
    parameters.insert(position, parameters[0].replace(name="keep_input"))
    signature = inspect.Signature(parameters)

    def batches(*args: Any, **keywords: Any) -> Any:
        given = signature.bind(*args, **keywords).arguments
        kept = partial(_kept, keep=given.pop("keep_input"), are_many=given.get("enqueue_many", False))
        sources = (
            {"tensors": kept(given["tensors"])}
            if "tensors" in given
            else {"tensors_list": [*map(kept, given["tensors_list"])]}
        )
        return plain(**given | sources | {"enqueue_many": True, "name": given.get("name") or f"maybe_{plain.__name__}"})

    batches.__dict__["__signature__"] = signature
    return batches


maybe_batch, maybe_batch_join = _filtering(batch, 1), _filtering(batch_join, 1)
maybe_shuffle_batch, maybe_shuffle_batch_join = _filtering(shuffle_batch, 4), _filtering(shuffle_batch_join, 4)
