"""`tf.contrib.staging`. With one device, a staging area is a queue."""

from typing import Any

from tflower.compiler.frontend.graph import Operation, Tensor
from tflower.runtime.errors import UnimplementedError
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import with_dependencies
from tflower.v1.io.queues import FIFOQueue, QueueBase
from tflower.v1.ops.control_flow import while_loop

__all__ = ["StagingArea"]


class StagingArea:
    def __init__(
        self,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        capacity: int = 0,
        memory_limit: int = 0,
    ) -> None:
        if memory_limit:
            raise UnimplementedError("A StagingArea has no memory_limit: give it a capacity")
        handle = FIFOQueue(capacity or -1, dtypes, None, None, shared_name, "StagingArea").queue_ref
        self._queue = QueueBase(dtypes, shapes, names, handle)  # Its shapes may have unknown sizes.
        self.shapes = self._queue.shapes
        self.dtypes, self.names, self.name, self.capacity = self._queue.dtypes, names, self._queue.name, capacity

    def put(self, values: Any, name: str | None = None) -> Operation:
        return self._queue.enqueue(values, name)

    def get(self, name: str | None = None) -> Any:
        taken = self._queue.dequeue(name)
        return [taken] if isinstance(taken, Tensor) else taken

    def size(self, name: str | None = None) -> Tensor:
        return self._queue.size(name)

    def clear(self, name: str | None = None) -> Any:
        def take(left: Tensor) -> Tensor:
            return with_dependencies(nest.flatten(self.get()), left - 1)

        return while_loop(lambda left: left > 0, take, [self.size()], name=name).op
