"""What sparse tensors and indexed slices have in common."""

from typing import Any, Self

from tflower.compiler.frontend.graph import Graph, Operation, Tensor, TensorShape
from tflower.compiler.frontend.graph.defaults import run_in_session
from tflower.runtime.dtypes import DType


class Composite:
    """Several tensors that are fed and fetched as one. Its dtype and its place in the graph are those of its values."""

    values: Tensor

    @property
    def parts(self) -> tuple[Tensor, ...]:
        """In the order in which ops, feeds and fetches have them."""
        raise NotImplementedError

    def value_of(self, *parts: Any) -> Any:
        """What a fetch gives, from the values of the parts."""
        raise NotImplementedError

    def with_values(self, new_values: Any) -> Self:
        raise NotImplementedError

    @property
    def shape(self) -> TensorShape:
        raise NotImplementedError

    def get_shape(self) -> TensorShape:
        return self.shape

    @property
    def name(self) -> str:
        return self.values.name

    @property
    def device(self) -> str:
        return self.values.device

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def op(self) -> Operation:
        return self.values.op

    @property
    def graph(self) -> Graph:
        return self.values.graph

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        return run_in_session(self, feed_dict, session)
