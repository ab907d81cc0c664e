"""The edges of a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from tflower.compiler.frontend.graph import inference
from tflower.compiler.frontend.graph.defaults import run_in_session
from tflower.compiler.frontend.graph.shapes import StaticShape, TensorShape, as_static_shape, merge_shapes
from tflower.compiler.ir.nodes import Value
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import UnimplementedError

if TYPE_CHECKING:
    from tflower.compiler.frontend.graph.graphs import Graph
    from tflower.compiler.frontend.graph.operations import Operation


def _unary(name: str) -> Callable[[TensorLike], Tensor]:
    return lambda self: TensorLike.operators[name](self)


def _binary(name: str, reflected: bool = False) -> Callable[[TensorLike, Any], Tensor]:
    if reflected:
        return lambda self, other: TensorLike.operators[name](other, self)
    return lambda self, other: TensorLike.operators[name](self, other)


class TensorLike:
    """What stands for a tensor, as a variable does. `==` is identity, as in TensorFlow 1."""

    __slots__ = ()
    __array_ufunc__ = None  # NumPy's operators defer to the reflected ones.
    operators: ClassVar[dict[str, Callable[..., Tensor]]] = {}

    def as_tensor(self, as_ref: bool = False) -> Tensor:
        """Its value; with `as_ref`, the reference or the handle through which it can be changed."""
        raise NotImplementedError

    def __bool__(self) -> bool:
        raise TypeError(
            "Using a symbolic `tf.Tensor` as a Python `bool` is not allowed. "
            "Use `is not None` to see whether there is a tensor, and tf.cond to branch on its value."
        )

    def __array__(self, *args: Any, **options: Any) -> Any:
        raise NotImplementedError(f"Cannot convert a symbolic tensor ({self!r}) to a NumPy array: run it in a Session")

    def __iter__(self) -> Iterator[Tensor]:
        raise TypeError("Iterating over a symbolic `tf.Tensor` is not allowed. Use tf.unstack or tf.map_fn.")

    __neg__, __abs__, __invert__ = _unary("neg"), _unary("abs"), _unary("invert")
    __getitem__ = _binary("getitem")
    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", True)
    __truediv__, __rtruediv__ = _binary("truediv"), _binary("truediv", True)
    __floordiv__, __rfloordiv__ = _binary("floordiv"), _binary("floordiv", True)
    __mod__, __rmod__ = _binary("mod"), _binary("mod", True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", True)
    __matmul__, __rmatmul__ = _binary("matmul"), _binary("matmul", True)
    __and__, __rand__ = _binary("and"), _binary("and", True)
    __or__, __ror__ = _binary("or"), _binary("or", True)
    __xor__, __rxor__ = _binary("xor"), _binary("xor", True)
    __lt__, __le__ = _binary("Less"), _binary("LessEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterEqual")


class Tensor(TensorLike):
    """An output of an operation.

    `declared_shape` is what the graph states, and a run checks; `shape` adds what can be worked out.
    """

    def __init__(self, op: Operation, value_index: int, dtype: DType | None) -> None:
        self.op = op
        self.value_index = value_index
        self.known_dtype = dtype  # None where the op is unknown and no consumer tells.
        self.declared_shape: StaticShape = None
        self.sketch: Value | None = None  # What lowering made of it; see `inference`.
        self.users: list[Operation] = []

    @property
    def name(self) -> str:
        return f"{self.op.name}:{self.value_index}"

    @property
    def graph(self) -> Graph:
        return self.op.graph

    @property
    def device(self) -> str:
        return self.op.device

    @property
    def has_dtype(self) -> bool:
        return self.known_dtype is not None

    @property
    def dtype(self) -> DType:
        if self.known_dtype is None:
            reason = f"tflower does not have the op {self.op.type}"
            raise self.op.problem or UnimplementedError(f"The dtype of '{self.name}' is unknown: {reason}")
        return self.known_dtype

    @property
    def static_shape(self) -> StaticShape:
        return inference.static_shape(self)

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self.static_shape)

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        stated = as_static_shape(shape)
        merge_shapes(self.static_shape, stated)
        self.declared_shape = merge_shapes(self.declared_shape, stated)
        inference.narrow(self, stated)

    def consumers(self) -> list[Operation]:
        return list(self.users)

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        return run_in_session(self, feed_dict, session)

    def as_tensor(self, as_ref: bool = False) -> Tensor:
        return self

    def __iter__(self) -> Iterator[Tensor]:
        shape = self.static_shape
        if not shape or shape[0] is None:
            return super().__iter__()
        return (self[position] for position in range(shape[0]))

    def __copy__(self) -> Tensor:
        return self

    def __repr__(self) -> str:
        dtype = self.known_dtype.name if self.known_dtype else "<unknown>"
        return f"<tf.Tensor '{self.name}' shape={self.shape} dtype={dtype}>"
