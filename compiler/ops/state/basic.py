"""Ops that pass a tensor on, or hand it to Python."""

from tflower.compiler import core
from tflower.compiler.core.control import absent
from tflower.compiler.ir.nodes import Trait, Type, Value
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.text import strings
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.formats.attributes import ShapeAttr

UNKNOWN_SHAPE = ShapeAttr(None)


@op("Const", "-> output: dtype")
def const(*, value: Array, dtype: DType) -> Value:
    return core.constant(value, dtype)


@op("Placeholder PlaceholderV2", "-> output: dtype", traits=Trait.OPAQUE)
def placeholder(*, dtype: DType, shape: ShapeAttr = UNKNOWN_SHAPE) -> Value:
    raise InvalidArgumentError(f"You must feed a value for this placeholder, with dtype {dtype.name}")


@op("PlaceholderWithDefault", "input: dtype -> output: dtype", defaults={"shape": UNKNOWN_SHAPE})
@op("Identity Snapshot StopGradient PreventGradient GuaranteeConst DebugGradientIdentity", "input: T -> output: T")
@op("Copy CopyHost DebugIdentity XlaSharding", "input: T -> output: T")
@op("DeepCopy", "x: T -> y: T")
def identity(x: Value) -> Value:
    return x


@op("IdentityN", "input: *T -> output: *T")
def identity_n(values: list[Value]) -> list[Value]:
    return values


@op("FakeParam", "-> output: dtype", traits=Trait.OPAQUE)
def fake_param(*, dtype: DType, shape: ShapeAttr) -> Value:
    """What a branch gives for an intermediate value of the other, which only that one's gradient reads."""
    return absent(dtype)


@op("ToBool", "input: T -> output: bool")
def to_bool(x: Value) -> Value:
    """A scalar is true if it is not zero or the empty string, and another tensor if it has elements."""
    if x.rank:
        return core.not_equal(core.scalar(core.product(x.shape)), 0)
    return core.not_equal(strings.length(x) if x.dtype is dtypes.string else x, 0)


@op("DeviceIndex", "-> index: int32", traits=Trait.READS)
def device_index(*, device_names: tuple[str, ...]) -> Value:
    """The place of the CPU in the list, or else its length."""
    return core.constant([*device_names, "CPU"].index("CPU"), dtypes.int32)


@op("NoOp ControlTrigger", "->")
def no_op() -> None:
    """Only its edges matter."""


@op("EnsureShape", "input: T -> output: T")
def ensure_shape(x: Value, *, shape: ShapeAttr) -> Value:
    return core.refine(x, shape.dims)


@op("PyFunc EagerPyFunc", "input: *Tin -> output: *Tout", traits=Trait.OPAQUE | Trait.WRITES)
def py_func(inputs: list[Value], *, token: str, Tout: tuple[DType, ...]) -> list[Value]:
    return core.callback(token, inputs, [Type(dtype, None) for dtype in Tout], stateful=True)


@op("PyFuncStateless", "input: *Tin -> output: *Tout", traits=Trait.OPAQUE)
def py_func_stateless(inputs: list[Value], *, token: str, Tout: tuple[DType, ...]) -> list[Value]:
    return core.callback(token, inputs, [Type(dtype, None) for dtype in Tout], stateful=False)
