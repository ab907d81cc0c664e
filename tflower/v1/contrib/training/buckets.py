"""Queues that batch examples with others of their kind."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from tflower.compiler.frontend.graph import TensorShape, convert_to_tensor, name_scope, raw
from tflower.runtime import dtypes
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import group, no_op
from tflower.v1.io.queues import FIFOQueue, PaddingFIFOQueue
from tflower.v1.ops.control_flow import cond
from tflower.v1.ops.elementwise import cast
from tflower.v1.train.coordination import QueueRunner, add_queue_runner


def bucket(
    tensors: Any,
    which_bucket: Any,
    batch_size: Any,
    num_buckets: int,
    num_threads: int = 1,
    capacity: int = 32,
    bucket_capacities: Any = None,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    keep_input: Any = True,
    shared_name: str | None = None,
    name: str | None = None,
) -> tuple[Any, Any]:
    """A bucket's number, and a batch from it. Each bucket is a queue, whose full batches go on to one more."""
    sizes, rooms = (x if isinstance(x, Sequence) else [x] * num_buckets for x in (batch_size, bucket_capacities))
    with name_scope(name, "bucket", nest.flatten(tensors)):
        values = list(map(convert_to_tensor, nest.flatten(tensors)))
        types, shapes = [x.dtype for x in values], list(map(TensorShape, shapes or (x.shape for x in values)))
        kind = PaddingFIFOQueue if dynamic_pad else FIFOQueue
        buckets = [kind(room or capacity, types, shapes) for room in rooms]
        size = batch_size if isinstance(batch_size, int) and not allow_smaller_final_batch else None
        batched = [TensorShape([size]).concatenate(shape) for shape in shapes]
        top = PaddingFIFOQueue(capacity, [dtypes.int32, *types], [TensorShape([]), *batched])
        entering, leaving = [], []
        for number, (queue, count) in enumerate(zip(buckets, sizes, strict=True)):
            is_chosen = raw.Equal(which_bucket, number) & keep_input
            entering.append(cond(is_chosen, partial(queue.enqueue, values), no_op))
            taken = (queue.dequeue_up_to if allow_smaller_final_batch else queue.dequeue_many)(count)
            leaving.append(top.enqueue([number, *nest.flatten(taken)]))
        add_queue_runner(QueueRunner(top, leaving))
        close, cancel = (group([queue.close(cancels) for queue in buckets]) for cancels in (False, True))
        add_queue_runner(QueueRunner(buckets[0], [group(entering)] * num_threads, close, cancel))
        which, *batch = top.dequeue()
        return which, nest.pack_sequence_as(tensors, batch) if isinstance(tensors, Mapping) else batch


def bucket_by_sequence_length(
    input_length: Any, tensors: Any, batch_size: Any, bucket_boundaries: Sequence[int], *args: Any, **options: Any
) -> tuple[Any, Any]:
    """A batch's lengths, and its tensors. It takes the arguments of `bucket` from `num_threads` on."""
    length = cast(input_length, dtypes.int32)
    which = raw.Sum(cast(length >= list(bucket_boundaries), dtypes.int32), 0)
    if options.get("shapes"):
        options["shapes"] = [[], *options["shapes"]]
    values = [length, *nest.flatten(tensors)]
    _, (lengths, *batch) = bucket(values, which, batch_size, len(bucket_boundaries) + 1, *args, **options)
    return lengths, nest.pack_sequence_as(tensors, batch) if isinstance(tensors, Mapping) else batch
