"""Ops that pass a tensor on, or hand it to Python."""

from tflower.compiler import core
from tflower.compiler.formats.attributes import ShapeAttr
from tflower.compiler.ir.nodes import Trait, Type, Value
from tflower.compiler.ops.table import op
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import InvalidArgumentError

UNKNOWN_SHAPE = ShapeAttr(None)


@op("Const", "-> output: dtype")
def const(*, value: Array, dtype: DType) -> Value:
    return core.constant(value, dtype)


@op("Placeholder PlaceholderV2", "-> output: dtype", traits=Trait.OPAQUE)
def placeholder(*, dtype: DType, shape: ShapeAttr = UNKNOWN_SHAPE) -> Value:
    raise InvalidArgumentError(f"You must feed a value for this placeholder, with dtype {dtype.name}")


@op("PlaceholderWithDefault", "input: dtype -> output: dtype", defaults={"shape": UNKNOWN_SHAPE})
@op("Identity Snapshot StopGradient PreventGradient GuaranteeConst DebugGradientIdentity", "input: T -> output: T")
@op("DeepCopy", "x: T -> y: T")
def identity(x: Value) -> Value:
    return x


@op("IdentityN", "input: *T -> output: *T")
def identity_n(values: list[Value]) -> list[Value]:
    return values


@op("NoOp ControlTrigger", "->")
def no_op() -> None:
    """Only its edges matter."""


@op("EnsureShape", "input: T -> output: T")
def ensure_shape(x: Value, *, shape: ShapeAttr) -> Value:
    return core.refine(x, shape.dims)


@op("PyFunc", "input: *Tin -> output: *Tout", traits=Trait.OPAQUE | Trait.WRITES)
def py_func(inputs: list[Value], *, token: str, Tout: tuple[DType, ...]) -> list[Value]:
    return core.callback(token, inputs, [Type(dtype, None) for dtype in Tout], stateful=True)


@op("PyFuncStateless", "input: *Tin -> output: *Tout", traits=Trait.OPAQUE)
def py_func_stateless(inputs: list[Value], *, token: str, Tout: tuple[DType, ...]) -> list[Value]:
    return core.callback(token, inputs, [Type(dtype, None) for dtype in Tout], stateful=False)
