"""Queues of tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

from tflower.compiler.frontend.graph import (
    Operation,
    Tensor,
    TensorLike,
    TensorShape,
    build,
    constant_value,
    convert_to_tensor,
    name_scope,
)
from tflower.runtime import dtypes as types
from tflower.v1.framework.wrapping import apply, as_list
from tflower.v1.ops.random import get_seed

__all__ = ["FIFOQueue", "PaddingFIFOQueue", "QueueBase", "RandomShuffleQueue"]


def _as_shapes(shapes: Any) -> list[TensorShape] | None:
    """One shape may stand for a list of one."""
    if shapes is None:
        return None
    is_single = isinstance(shapes, TensorShape) or all(size is None or isinstance(size, int) for size in shapes)
    return [TensorShape(shape) for shape in ([shapes] if is_single else shapes)]


class QueueBase:
    """An element is one tensor, a list of them, or with `names` a dict."""

    def __init__(self, dtypes: Any, shapes: Any, names: Any, queue_ref: Tensor) -> None:
        self.dtypes = [types.as_dtype(dtype) for dtype in as_list(dtypes)]
        self.shapes = _as_shapes(shapes) or [TensorShape(None)] * len(self.dtypes)
        self.names = None if names is None else as_list(names)
        self.queue_ref, self.name = queue_ref, queue_ref.op.name.rpartition("/")[2]
        if len(self.shapes) != len(self.dtypes) or len(self.names or self.dtypes) != len(self.dtypes):
            raise ValueError("A queue's shapes and names must have the same length as its dtypes")

    def _create(self, op_type: str, dtypes: Any, shapes: Any, names: Any, **attrs: Any) -> None:
        handle = apply(op_type, component_types=as_list(dtypes), shapes=_as_shapes(shapes), **attrs)
        QueueBase.__init__(self, dtypes, shapes, names, handle)

    def _enqueue(self, op_type: str, vals: Any, outer: list[None], name: str | None) -> Operation:
        if isinstance(vals, Mapping) != bool(self.names) or (self.names and sorted(vals) != sorted(self.names)):
            raise ValueError(f"The queue's elements are {f'dicts of {self.names}' if self.names else 'not dicts'}")
        values = [vals[key] for key in self.names] if self.names else as_list(vals)
        if len(values) != len(self.dtypes):
            raise ValueError(f"The queue has {len(self.dtypes)} components, but {len(values)} are given")
        with name_scope(name, f"{self.name}_{op_type[5:-2]}", [self.queue_ref]) as scope:
            tensors = list(map(convert_to_tensor, values, self.dtypes))
            leading = TensorShape(outer)
            for tensor, shape in zip(tensors, self.shapes):
                leading = tensor.shape.merge_with(leading.concatenate(shape))[: len(outer)].merge_with(leading)
            enqueue: Operation = build(op_type, self.queue_ref, tensors, name=scope)
        return enqueue

    def enqueue(self, vals: Any, name: str | None = None) -> Operation:
        """Waits while the queue is full."""
        return self._enqueue("QueueEnqueueV2", vals, [], name)

    def enqueue_many(self, vals: Any, name: str | None = None) -> Operation:
        return self._enqueue("QueueEnqueueManyV2", vals, [None], name)

    def _dequeue(self, op_type: str, outer: Sequence[int | None], name: str | None, *count: Any) -> Any:
        name = name or f"{self.name}_{op_type[5:-2]}"
        tensors = build(op_type, self.queue_ref, *count, component_types=self.dtypes, name=name)
        for tensor, shape in zip(tensors, self.shapes):
            tensor.set_shape(TensorShape(outer).concatenate(shape))
        return dict(zip(self.names, tensors)) if self.names else tensors[0] if len(tensors) == 1 else tensors

    def dequeue(self, name: str | None = None) -> Any:
        """Waits while the queue is empty. Once it is closed too, that is an OutOfRangeError."""
        return self._dequeue("QueueDequeueV2", [], name)

    def dequeue_many(self, n: Any, name: str | None = None) -> Any:
        known = constant_value(convert_to_tensor(n)) if isinstance(n, TensorLike) else n
        return self._dequeue("QueueDequeueManyV2", [None if known is None else int(known)], name, n)

    def dequeue_up_to(self, n: Any, name: str | None = None) -> Any:
        """Gives fewer than `n` elements when the queue is closed and has no more."""
        return self._dequeue("QueueDequeueUpToV2", [None], name, n)

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Operation:
        name, cancels = name or f"{self.name}_Close", cancel_pending_enqueues
        closing: Operation = build("QueueCloseV2", self.queue_ref, cancel_pending_enqueues=cancels, name=name)
        return closing

    def is_closed(self, name: str | None = None) -> Tensor:
        return apply("QueueIsClosedV2", self.queue_ref, name=name or f"{self.name}_Is_Closed")

    def size(self, name: str | None = None) -> Tensor:
        return apply("QueueSizeV2", self.queue_ref, name=name or f"{self.name}_Size")


class FIFOQueue(QueueBase):
    _op_type, _default_name = "FIFOQueueV2", "fifo_queue"

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str | None = None,
    ) -> None:
        attrs = {"capacity": capacity, "shared_name": shared_name, "name": name or self._default_name}
        self._create(self._op_type, dtypes, shapes, names, **attrs)


class PaddingFIFOQueue(FIFOQueue):
    """Its shapes may have unknown sizes, which are padded with zeros when elements leave together."""

    _op_type, _default_name = "PaddingFIFOQueueV2", "padding_fifo_queue"


class RandomShuffleQueue(QueueBase):
    """Until it is closed, `min_after_dequeue` elements stay in it."""

    def __init__(
        self,
        capacity: int,
        min_after_dequeue: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        seed: int | None = None,
        shared_name: str | None = None,
        name: str = "random_shuffle_queue",
    ) -> None:
        attrs = dict(zip(("seed", "seed2"), get_seed(seed)), capacity=capacity, min_after_dequeue=min_after_dequeue)
        self._create("RandomShuffleQueueV2", dtypes, shapes, names, shared_name=shared_name, name=name, **attrs)
