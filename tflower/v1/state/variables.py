"""Variables, reference and resource, and the collections that list them."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple

from tflower.compiler.frontend.graph import (
    FunctionGraph,
    Graph,
    Operation,
    Tensor,
    TensorLike,
    TensorShape,
    constant,
    convert_to_tensor,
    get_default_graph,
    init_scope,
    name_scope,
    raw,
)
from tflower.compiler.frontend.graph.functional import copy_op, in_dependency_order, make_if
from tflower.compiler.frontend.graph.operators import OPERATORS
from tflower.compiler.frontend.graph.shapes import as_static_shape
from tflower.compiler.frontend.model_files.restoration import VARIABLE_OPS
from tflower.runtime import dtypes, protos
from tflower.runtime.dtypes import DType
from tflower.v1.framework.graphs import GraphKeys, group
from tflower.v1.framework.wrapping import apply
from tflower.v1.state import assignment

__all__ = [
    "Variable", "VariableAggregation", "VariableSynchronization", "all_variables", "assert_variables_initialized",
    "disable_resource_variables", "enable_resource_variables", "global_variables", "global_variables_initializer",
    "initialize_all_variables", "initialize_local_variables", "initialize_variables", "is_variable_initialized",
    "local_variables", "local_variables_initializer", "model_variables", "moving_average_variables",
    "report_uninitialized_variables", "resource_variables_enabled", "trainable_variables", "variable_creator_scope",
    "variables_initializer",
]  # fmt: skip

_GUARDS = ("IsVariableInitialized", "VarIsInitializedOp", "If")
_defaults = {"use_resource": False}


def enable_resource_variables() -> None:
    _defaults["use_resource"] = True


def disable_resource_variables() -> None:
    _defaults["use_resource"] = False


def resource_variables_enabled() -> bool:
    """They always are under `tflower.jit`, where a variable is read at each place that mentions it."""
    return _defaults["use_resource"] or get_default_graph().outermost.in_program_order


class VariableSynchronization(enum.Enum):
    """How replicas share a variable. There is one replica, so neither this nor the aggregation changes anything."""

    AUTO, NONE, ON_WRITE, ON_READ = range(4)


class VariableAggregation(enum.Enum):
    NONE, SUM, MEAN, ONLY_FIRST_REPLICA = range(4)


class _Reference(NamedTuple):
    """A key for a dictionary, as programs for TensorFlow 2 make one."""

    variable: Variable

    def deref(self) -> Variable:
        return self.variable


@dataclass
class SaveSliceInfo:
    """Where a part of a partitioned variable lies in the whole."""

    full_name: str
    full_shape: list[int]
    var_offset: list[int]
    var_shape: list[int]

    @property
    def spec(self) -> str:
        extents = ":".join(f"{start},{size}" for start, size in zip(self.var_offset, self.var_shape))
        return " ".join([*map(str, self.full_shape), extents])


def is_trainable(trainable: bool | None, synchronization: Any) -> bool:
    """By default every variable is, but one that is synchronized when it is read, as a moving average is."""
    return synchronization is not VariableSynchronization.ON_READ if trainable is None else bool(trainable)


_CREATORS: ContextVar[tuple[Callable[..., Any], ...]] = ContextVar("creators", default=())


@contextmanager
def variable_creator_scope(variable_creator: Callable[..., Any]) -> Iterator[None]:
    """New variables are made by `variable_creator(next_creator, **arguments)`. The innermost is called first."""
    token = _CREATORS.set((*_CREATORS.get(), variable_creator))
    try:
        yield
    finally:
        _CREATORS.reset(token)


class _ThroughCreators(type):
    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        create = super().__call__
        if not _CREATORS.get():
            return create(*args, **keywords)
        for creator in _CREATORS.get():
            create = partial(creator, create)
        given = inspect.signature(partial(vars(Variable)["__init__"], None)).bind(*args, **keywords)
        given.apply_defaults()
        return create(**given.arguments)


class Variable(TensorLike, metaclass=_ThroughCreators):
    """A tensor that keeps its value from one run of a session to the next.

    A reference variable is read by each op that uses it. A resource variable is read where it is mentioned.
    """

    _save_slice_info: SaveSliceInfo | None = None

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Sequence[Any] | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: protos.VariableDef | None = None,
        dtype: Any = None,
        expected_shape: Any = None,
        import_scope: str | None = None,
        constraint: Callable[[Tensor], Tensor] | None = None,
        use_resource: bool | None = None,
        synchronization: Any = None,
        aggregation: Any = None,
        shape: Any = None,
    ) -> None:
        self.trainable, self.constraint = is_trainable(trainable, synchronization), constraint
        if variable_def is not None:
            self._adopt(variable_def, f"{import_scope.rstrip('/')}/" if import_scope else "")
            return
        if initial_value is None:
            raise ValueError("initial_value must be specified.")
        if not isinstance(collections, list | tuple | set | None):
            raise ValueError(f"collections must be a list, tuple or set, not {collections!r}")
        is_resource = resource_variables_enabled() if use_resource is None else use_resource
        with init_scope(), name_scope(name, "Variable", [initial_value]) as scope:
            self._initial_value: Tensor | None = _initial_tensor(initial_value, dtype)
            sizes = self._initial_value.static_shape if validate_shape else None
            if validate_shape and not is_resource and not TensorShape(sizes).is_fully_defined():
                raise ValueError(f"initial_value must have a shape specified: {self._initial_value!r}")
            self._create(scope, self._initial_value, sizes if shape is None else as_static_shape(shape), is_resource)
            keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
            self.graph.add_to_collections([*keys, GraphKeys.TRAINABLE_VARIABLES] if self.trainable else keys, self)

    def _create(self, scope: str, value: Tensor, shape: Any, is_resource: bool) -> None:
        dtype, shape = value.dtype.base_dtype, TensorShape(shape)
        if is_resource:
            self.handle: Tensor = raw.VarHandleOp(dtype=dtype, shape=shape, shared_name=scope[:-1], name=scope)
            self.initializer: Operation = raw.AssignVariableOp(self.handle, _guarded(value), name="Assign")
            self._snapshot: Tensor = raw.ReadVariableOp(self.handle, dtype=dtype, name="Read/ReadVariableOp")
        else:
            self.handle = raw.VariableV2(dtype=dtype, shape=shape, name=scope)
            self.initializer = raw.Assign(self.handle, _guarded(value), validate_shape=shape.is_fully_defined()).op
            self._snapshot = raw.Identity(self.handle, name="read")

    def _adopt(self, definition: protos.VariableDef, prefix: str) -> None:
        def find(name: str) -> Any:
            return get_default_graph().as_graph_element(prefix + name)

        self.handle, self._snapshot = find(definition.variable_name), find(definition.snapshot_name)
        initializer, self.trainable = find(definition.initializer_name), definition.trainable
        self.initializer = getattr(initializer, "op", initializer)
        self._initial_value = find(definition.initial_value_name) if definition.initial_value_name else None
        if (place := definition.save_slice_info_def).full_name:
            extents = map(list, (place.full_shape, place.var_offset, place.var_shape))
            self._save_slice_info = SaveSliceInfo(prefix + place.full_name, *extents)

    @staticmethod
    def from_proto(variable_def: protos.VariableDef, import_scope: str | None = None) -> Variable:
        return Variable(variable_def=variable_def, import_scope=import_scope)

    def to_proto(self, export_scope: str | None = None) -> protos.VariableDef | None:
        """With the names as they are inside `export_scope`; None if it lies outside."""
        prefix = f"{export_scope.rstrip('/')}/" if export_scope else ""
        if not self.name.startswith(prefix):
            return None
        return protos.VariableDef(
            variable_name=self.name.removeprefix(prefix),
            initializer_name=self.initializer.name.removeprefix(prefix),
            snapshot_name=self._snapshot.name.removeprefix(prefix),
            initial_value_name="" if self._initial_value is None else self._initial_value.name.removeprefix(prefix),
            is_resource=self.is_resource,
            save_slice_info_def=self._save_slice_info and asdict(self._save_slice_info),
            trainable=self.trainable,
        )

    @property
    def is_resource(self) -> bool:
        return self.handle.dtype is dtypes.resource

    @property
    def name(self) -> str:
        return self.handle.name

    @property
    def op(self) -> Operation:
        return self.handle.op

    @property
    def graph(self) -> Graph:
        return self.handle.graph

    @property
    def device(self) -> str:
        return self.handle.device

    @property
    def dtype(self) -> DType:
        return self._as_graph_element().dtype

    @property
    def shape(self) -> TensorShape:
        return self._as_graph_element().shape

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        self._as_graph_element().set_shape(shape)
        self._snapshot.set_shape(shape)

    @property
    def initial_value(self) -> Tensor:
        return self.initializer.inputs[1] if self._initial_value is None else self._initial_value

    def _start_from(self, value: Tensor) -> None:
        """Have its initializer assign another value."""
        self.initializer._update_input(1, value)
        self._initial_value = value

    def _as_graph_element(self) -> Tensor:
        return self._snapshot if self.is_resource else self.handle

    def __bool__(self) -> bool:
        """Old programs write `if bias:` to see whether there is one, which TensorFlow allows of a reference."""
        return not self.is_resource or super().__bool__()

    def _ref(self) -> Tensor:
        return self._as_graph_element()

    def as_tensor(self, as_ref: bool = False) -> Tensor:
        return self.handle if as_ref else self.value()

    def value(self) -> Tensor:
        return self.read_value() if self.is_resource else self._snapshot

    def read_value(self) -> Tensor:
        """A new read, which waits for the control dependencies around it."""
        if self.is_resource:
            return apply("ReadVariableOp", self.handle, dtype=self.dtype)
        return apply("Identity", self.handle, name="read")

    def initialized_value(self) -> Tensor:
        """Its value, or the initial value if it has none yet: for initialising other variables."""
        with init_scope(), self.graph.as_default():
            stored, initial = (FunctionGraph(name, self.graph, is_branch=True) for name in ("stored", "initial"))
            with stored.as_default():
                stored.outputs = [self.read_value()]
            initial.outputs = [initial.capture(self.initializer.inputs[1])]
            return make_if(is_variable_initialized(self), stored, initial, "initialized_value")[0]

    def eval(self, session: Any = None) -> Any:
        return self._as_graph_element().eval(session=session)

    def load(self, value: Any, session: Any = None) -> None:
        """Set the variable in a session, without adding an op to the graph."""
        self.initializer.run({self.initializer.inputs[1]: value}, session)

    def assign(self, value: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True) -> Any:
        return _result(assignment.assign(self, value, name=name), read_value)

    def assign_add(
        self, delta: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        return _result(assignment.assign_add(self, delta, name=name), read_value)

    def assign_sub(
        self, delta: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        return _result(assignment.assign_sub(self, delta, name=name), read_value)

    def ref(self) -> _Reference:
        return _Reference(self)

    experimental_ref = ref

    def count_up_to(self, limit: int) -> Tensor:
        return assignment.count_up_to(self, limit)

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        return apply("GatherV2", self, indices, 0, name=name)

    scatter_update, scatter_add, scatter_sub, scatter_mul = map(assignment.by_slices, ("Update", "Add", "Sub", "Mul"))
    scatter_div, scatter_min, scatter_max = map(assignment.by_slices, ("Div", "Min", "Max"))
    scatter_nd_update, scatter_nd_add, scatter_nd_sub = map(assignment.by_indices, ("NdUpdate", "NdAdd", "NdSub"))

    def __getitem__(self, key: Any) -> Tensor:
        """A slice, which has a method `assign`."""
        part = OPERATORS["getitem"](self.value(), key)
        vars(part)["assign"] = partial(assignment.assign_slice, self, part.op)
        return part

    def __repr__(self) -> str:
        return f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype.name}>"


def _result(updated: Tensor, read_value: bool) -> Tensor | Operation:
    return updated if read_value else updated.op


def _initial_tensor(value: Any, dtype: Any) -> Tensor:
    if callable(value):
        with name_scope("Initializer"):
            value = value()
    tensor = convert_to_tensor(value, dtype, "initial_value")
    return _lifted(tensor)


def _lifted(tensor: Tensor) -> Tensor:
    """A tensor of a branch, made again outside. In TensorFlow, `control_dependencies(None)` leaves the branch."""
    if not isinstance(inner := tensor.graph, FunctionGraph):
        return tensor
    copies, graph = dict[Tensor, Tensor](), inner.outermost
    for op in in_dependency_order([tensor.op]):
        if not inner.is_branch or any(x.op is op for x in inner.parameters):
            raise ValueError(
                f"The initial value {tensor!r} is from inside a function, or changes with a loop. "
                "Give a function that makes it, such as a lambda, in its place."
            )
        if op.mirrored is not None:
            copies[op.outputs[0]] = _lifted(op.mirrored)
        else:
            copy = copy_op(op, graph, graph.unique_name(op.type), [copies[x] for x in op.inputs], ())
            copies.update(zip(op.outputs, copy.outputs))
    return copies[tensor]


def _guarded(value: Tensor) -> Tensor:
    """`value`, but computed from the `initialized_value` of any variables, so that all can be initialised at once."""
    graph, ops = value.graph, in_dependency_order([value.op])
    handles = {op for op in ops if op.type in VARIABLE_OPS}
    if not handles:
        return value
    sources = {
        v.handle: v
        for key in (GraphKeys.GLOBAL_VARIABLES, GraphKeys.LOCAL_VARIABLES)
        for v in graph.get_collection(key)
        if v.op in handles
    }
    copies: dict[Tensor, Tensor] = {}
    for op in ops:
        if op.type in ("Identity", "ReadVariableOp") and op.inputs[0] in sources:
            copies[op.outputs[0]] = sources[op.inputs[0]].initialized_value()
        elif op.type not in _GUARDS and any(tensor in copies for tensor in op.inputs):
            inputs = [copies.get(tensor, tensor) for tensor in op.inputs]
            copy = copy_op(op, graph, graph.unique_name(op.type), inputs, op.control_inputs)
            copies.update(zip(op.outputs, copy.outputs))
    return copies.get(value, value)


def _listing(key: str) -> Callable[..., list[Variable]]:
    def collected(scope: str | None = None) -> list[Variable]:
        return get_default_graph().get_collection(key, scope)

    return collected


global_variables, local_variables, trainable_variables = map(
    _listing, (GraphKeys.GLOBAL_VARIABLES, GraphKeys.LOCAL_VARIABLES, GraphKeys.TRAINABLE_VARIABLES)
)
model_variables, moving_average_variables = map(
    _listing, (GraphKeys.MODEL_VARIABLES, GraphKeys.MOVING_AVERAGE_VARIABLES)
)


def variables_initializer(var_list: Iterable[Variable], name: str = "init") -> Operation:
    return group([variable.initializer for variable in var_list], name=name)


def global_variables_initializer() -> Operation:
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    return variables_initializer(local_variables())


def is_variable_initialized(variable: Variable) -> Tensor:
    return apply("VarIsInitializedOp" if variable.is_resource else "IsVariableInitialized", variable.handle)


def report_uninitialized_variables(
    var_list: Sequence[Variable] | None = None, name: str = "report_uninitialized_variables"
) -> Tensor:
    """Their names, as a vector."""
    variables = global_variables() + local_variables() if var_list is None else var_list
    with name_scope(name, values=variables):
        names = constant([variable.op.name for variable in variables], dtypes.string)
        if not variables:
            return names
        return apply("GatherNd", names, raw.Where(~raw.Pack(list(map(is_variable_initialized, variables)))))


def assert_variables_initialized(var_list: Sequence[Variable] | None = None) -> Tensor | None:
    """A tensor whose evaluation fails, naming the variable, if one is not initialised."""
    variables = global_variables() + local_variables() if var_list is None else var_list
    return apply("Pack", [raw.Rank(variable) for variable in variables]) if variables else None


all_variables, initialize_variables = global_variables, variables_initializer
initialize_all_variables, initialize_local_variables = global_variables_initializer, local_variables_initializer
