"""Variables, reference and resource. Either is a handle: a list of one slot that outlives the run."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar

from tflower.compiler import core
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Trait, Value
from tflower.compiler.ops.array import indexing
from tflower.compiler.ops.common import boxes
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.state.basic import UNKNOWN_SHAPE
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import FailedPreconditionError, OutOfRangeError
from tflower.runtime.formats.attributes import ShapeAttr

_Result = TypeVar("_Result")
ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""TensorFlow's shared name for a variable that is new each time that its op runs."""
_UNINITIALIZED = "Attempting to use uninitialized value {}. Run its initializer, or restore a checkpoint"

# A handle counts as fresh state, or two variables that differ only in their nodes' names would be merged.


@op("VariableV2", "-> ref: ref dtype", traits=Trait.READS)
@op("VarHandleOp", "-> resource: resource", traits=Trait.READS)
def variable(*, dtype: DType, shape: ShapeAttr = UNKNOWN_SHAPE, shared_name: str = "") -> Value:
    if shared_name == ANONYMOUS:
        return core.list_new(1, core.Contents(dtype.base_dtype, shape.dims, True, notes={"name": current().node}))
    name, dtype = shared_name or current().node, dtype.base_dtype
    key = (variable, name)
    held = current().recall(key) or core.Contents(dtype, shape.dims, True, notes={"name": name})
    core.require(held.dtype is dtype, "The variable {} is both {} and {}", name, held.dtype.name, dtype.name)
    current().remember(key, held)
    return core.variable(name, held)


@op("Variable", "-> ref: ref dtype", traits=Trait.READS)
def first_variable(*, dtype: DType, shape: ShapeAttr = UNKNOWN_SHAPE, shared_name: str = "") -> Value:
    """This op is older than unknown ranks, and spells one as a scalar."""
    return variable(dtype=dtype, shape=shape if shape.dims else UNKNOWN_SHAPE, shared_name=shared_name)


@op("TemporaryVariable", "-> ref: ref dtype", traits=Trait.READS)
def temporary_variable(*, dtype: DType, shape: ShapeAttr) -> Value:
    handle = core.list_new(1, core.Contents(dtype, notes={"name": current().node}))
    if shape.dims is not None and None not in shape.dims:
        core.list_set(handle, 0, core.zeros([size or 0 for size in shape.dims], dtype))
    return handle


def _name(handle: Value) -> str:
    return str(core.contents(handle).notes.get("name", ""))


@op("DestroyTemporaryVariable", "ref: ref T -> value: T", traits=Trait.READS)
def read(handle: Value) -> Value:
    return core.list_get(handle, 0, _UNINITIALIZED.format(_name(handle)), FailedPreconditionError)


def require_initialized(handle: Value) -> None:
    core.require(core.list_has(handle, 0), _UNINITIALIZED, _name(handle), error=FailedPreconditionError)


def write(handle: Value, value: Value) -> Value:
    """Store a value of the variable's shape, and return the handle."""
    core.list_set(handle, 0, core.refine(value, core.element_shape(handle)))
    return handle


@op("ReadVariableOp", "resource: resource -> value: dtype", traits=Trait.READS)
def read_variable(handle: Value, *, dtype: DType) -> Value:
    held, message = core.contents(handle).dtype, "Trying to read the {} variable {} as {}"
    core.require(held is dtype.base_dtype, message, held.name, _name(handle), dtype.name)
    return read(handle)


@op("RefIdentity DebugGradientRefIdentity", "input: ref T -> output: ref T")
def ref_identity(handle: Value) -> Value:
    return handle


@op("IsVariableInitialized", "ref: ref dtype -> is_initialized: bool", traits=Trait.READS)
@op("VarIsInitializedOp", "resource: resource -> is_initialized: bool", traits=Trait.READS)
def is_initialized(handle: Value) -> Value:
    return core.list_has(handle, 0)


@op("VariableShape", "input: resource -> output: out_type", traits=Trait.READS)
def variable_shape(handle: Value, *, out_type: DType = dtypes.int32) -> Value:
    return boxes.shape_of(read(handle), out_type)


@op("DestroyResourceOp", "resource: resource ->", traits=Trait.WRITES)
def destroy_resource(handle: Value) -> None:
    """What the host holds is freed when the model or session closes."""
    if handle.contents:
        core.list_resize(handle, 0)
        core.list_resize(handle, 1)


@op("DisableCopyOnRead", "resource: resource ->")
def disable_copy_on_read(handle: Value) -> None:
    """A hint for TensorFlow's allocator."""


@op("Assign", "ref: ref T, value: T -> output_ref: ref T", traits=Trait.WRITES)
def assign(handle: Value, value: Value, *, validate_shape: bool = True) -> Value:
    if not validate_shape:
        core.list_set(handle, 0, value)
        return handle
    message = "Assign requires shapes of both tensors to match, but the value's is {} and the variable's {}"
    shape = core.element_shape(handle)
    if shape is not None and None not in shape:
        return write(handle, boxes.with_shape(value, [size for size in shape if size is not None], message))
    core.when(core.list_has(handle, 0), lambda: boxes.map_elements(lambda *_: [], [read(handle), value], message))
    return write(handle, value)


@op("AssignVariableOp", "resource: resource, value: dtype ->", traits=Trait.WRITES)
def assign_variable(handle: Value, value: Value, *, validate_shape: bool = False) -> None:
    """Validated or not, the value must fit the shape that the handle declares."""
    (assign if validate_shape else write)(handle, value)


def atomic(update: Callable[..., _Result]) -> Callable[..., _Result]:
    """An update that reads its first variable and writes it again. It holds a lock, so that no thread's is lost."""

    @wraps(update)
    def locked(handle: Value, *operands: Any, **attrs: Any) -> _Result:
        calls_host = core.element_shape(handle) is None
        if calls_host:
            core.host_call("BeginUpdate", [], [], stateful=True)
        with core.updating(handle):
            result = update(handle, *operands, **attrs)
        if calls_host:
            core.host_call("EndUpdate", [], [], stateful=True)
        return result

    return locked


def returning_handle(lower: Callable[..., None]) -> Callable[..., Value]:
    """The reference form of an update, which gives back its first variable."""

    @wraps(lower)
    def lower_reference(handle: Value, *operands: Value, **attrs: Any) -> Value:
        lower(handle, *operands, **attrs)
        return handle

    return lower_reference


def _accumulate(combine: Callable[[Value, Value], Value], handle: Value, value: Value) -> None:
    message = "Cannot update a variable with a value of another shape: {} vs. {}"
    write(handle, *boxes.map_elements(lambda x, y: [combine(x, y)], [read(handle), value], message))


for _verb, _combine in (("Add", core.add), ("Sub", core.subtract)):
    _lower = atomic(partial(_accumulate, _combine))
    op(f"Assign{_verb}VariableOp", "resource: resource, value: dtype ->", traits=Trait.WRITES)(_lower)
    op(f"Assign{_verb}", "ref: ref T, value: T -> output_ref: ref T", traits=Trait.WRITES)(returning_handle(_lower))


@op("CountUpTo", "ref: ref T -> output: T", traits=Trait.WRITES)
@op("ResourceCountUpTo", "resource: resource -> output: T", traits=Trait.WRITES)
@atomic
def count_up_to(handle: Value, *, limit: int) -> Value:
    count = core.refine(read(handle), ())
    core.require(count < limit, "Reached limit of {}", limit, error=OutOfRangeError)
    write(handle, count + 1)
    return count


@op("ResourceGather", "resource: resource, indices: Tindices -> output: dtype", traits=Trait.READS)
def resource_gather(handle: Value, indices: Value, *, dtype: DType, batch_dims: int = 0) -> Value:
    core.require(batch_dims >= 0, "batch_dims must not be negative, but is {}", batch_dims)
    return indexing.gather(read_variable(handle, dtype=dtype), indices, batch_dims, batch_dims)


@op("ResourceGatherNd", "resource: resource, indices: Tindices -> output: dtype", traits=Trait.READS)
def resource_gather_nd(handle: Value, indices: Value, *, dtype: DType) -> Value:
    return indexing.gather_nd(read_variable(handle, dtype=dtype), indices)
