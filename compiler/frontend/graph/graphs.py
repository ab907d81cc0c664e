"""The data structure: tensors, operations, graphs and functions. Each refers to the others, so they share a module."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from types import FrameType
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph.attributes import GRADIENT_OVERRIDE, Attributed
from tflower.compiler.frontend.graph.defaults import Stack, run_in_session
from tflower.compiler.frontend.graph.devices import merge_devices
from tflower.compiler.frontend.graph.library import Library
from tflower.compiler.frontend.graph.private_names import GraphNames, OperationNames, TensorNames
from tflower.compiler.frontend.graph.scopes import ROOT_NAME, Namespace
from tflower.compiler.frontend.graph.shapes import StaticShape, TensorShape, as_static_shape, merge_shapes
from tflower.compiler.frontend.graph.signatures import CALLS, PARAMETER
from tflower.compiler.ir.nodes import Value
from tflower.runtime import protos
from tflower.runtime.dtypes import DType, bool_
from tflower.runtime.errors import InvalidArgumentError, NotFoundError, OpError, UnimplementedError
from tflower.runtime.formats.attributes import FunctionRef, ShapeAttr

MOST_OUTPUTS = 1 << 16


class Methods:
    """TensorFlow's API makes these methods of the classes below, though they are built on those classes.

    The package's `__init__` supplies them.
    """

    operators: Mapping[str, Callable[..., Tensor]]
    check: Callable[[Operation], None]
    static_shape: Callable[[Tensor], StaticShape]
    narrow: Callable[[Tensor, StaticShape], None]
    escaped_tensor: Callable[[Tensor, Graph], Tensor]
    escaped_op: Callable[[Operation, Graph], Operation]
    node_to_def: Callable[[Operation], protos.NodeDef]
    graph_to_def: Callable[[Graph, int, bool], protos.GraphDef]


METHODS = Methods()


def _unary(name: str) -> Callable[[TensorLike], Tensor]:
    return lambda self: METHODS.operators[name](self)


def _binary(name: str, reflected: bool = False) -> Callable[[TensorLike, Any], Tensor]:
    if reflected:
        return lambda self, other: METHODS.operators[name](other, self)
    return lambda self, other: METHODS.operators[name](self, other)


class TensorLike:
    """What stands for a tensor, as a variable does. `==` is identity, as in TensorFlow 1."""

    __slots__ = ()
    __array_ufunc__ = None  # NumPy's operators defer to the reflected ones.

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


class Tensor(TensorLike, TensorNames):
    """An output of an operation.

    `declared_shape` is what the graph states, and a run checks; `shape` adds what can be worked out.
    """

    def __init__(self, op: Operation, value_index: int, dtype: DType | None) -> None:
        self.op = op
        self.value_index = value_index
        self.known_dtype = dtype  # None if the op is unknown and no consumer implies a dtype.
        self.declared_shape: StaticShape = None
        self.abstract_value: Value | None = None  # See `inference`.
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
        return METHODS.static_shape(self)

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self.static_shape)

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        stated = as_static_shape(shape)
        merge_shapes(self.static_shape, stated)
        self.declared_shape = merge_shapes(self.declared_shape, stated)
        METHODS.narrow(self, stated)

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


class Operation(Attributed, OperationNames):
    """A node. It may be of a type that tflower does not have, or faulty: that matters only once a run needs it."""

    def __init__(self, graph: Graph, type: str, name: str, attrs: dict[str, Any]) -> None:
        super().__init__(type, name, attrs)
        self.graph = graph
        self.inputs: tuple[Tensor, ...] = ()
        self.control_inputs: list[Operation] = []
        self.outputs: list[Tensor] = []
        self.device = ""
        self.id = -1  # Its place in the order of creation.
        self.source: tuple[str, int] | None = None  # The file and line of the user's code that made it.
        self.mirrored: Tensor | None = None  # Of a function's input: the outer tensor that it captures.
        self.called: FunctionGraph | FunctionRef | None = None  # Of a call whose type is the function's name.
        self.problem: OpError | None = None
        self.is_open = False  # Whether the number of its outputs is unknown, so that they appear when asked for.

    @property
    def qualified_name(self) -> str:
        """Its name among the nodes of a graph and of all its functions."""
        return self.graph.prefix + self.name

    @property
    def callee(self) -> FunctionGraph | None:
        """The function that it calls, if it is a call."""
        if self.type in CALLS:
            return self.function("f")
        return None if self.called is None else self.graph.find_function(self.called)

    def function(self, attribute: str) -> FunctionGraph:
        return self.graph.find_function(self._required(attribute))

    def functions(self, attribute: str) -> list[FunctionGraph]:
        references = self._required(attribute)
        if not isinstance(references, tuple) or not references:
            raise InvalidArgumentError(f"The attribute '{attribute}' must list functions", node=self.name)
        return [self.graph.find_function(reference) for reference in references]

    def connect(self, inputs: Iterable[Tensor], control_inputs: Iterable[Operation] = ()) -> None:
        """Replace its incoming edges."""
        for tensor in self.inputs:
            tensor.users.remove(self)
        self.inputs, self.control_inputs = tuple(inputs), list(dict.fromkeys(control_inputs))
        for tensor in self.inputs:
            tensor.users.append(self)

    def add_outputs(self, dtypes: Sequence[DType | None]) -> None:
        first = len(self.outputs)
        self.outputs += [self.graph.tensor_class(self, index, dtype) for index, dtype in enumerate(dtypes, first)]

    def output(self, index: int) -> Tensor | None:
        if self.is_open and len(self.outputs) <= index < MOST_OUTPUTS:
            self.add_outputs([None] * (index + 1 - len(self.outputs)))
        return self.outputs[index] if index < len(self.outputs) else None

    def predecessors(self) -> list[Operation]:
        return [tensor.op for tensor in self.inputs] + self.control_inputs

    def values(self) -> tuple[Tensor, ...]:
        return tuple(self.outputs)

    @property
    def node_def(self) -> protos.NodeDef:
        return METHODS.node_to_def(self)

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        run_in_session(self, feed_dict, session)

    def __repr__(self) -> str:
        return f"<tf.Operation '{self.name}' type={self.type}>"


class Graph(Namespace, GraphNames):
    """TensorFlow 1's Graph."""

    building_function = False
    prefix = ""  # What sets its nodes' names apart from those of other graphs in one program.
    keeps_effects = False  # Whether an op with effects runs even if no result depends on it.
    in_program_order = False  # Whether effects take place in the order of creation, as in `tf.function`.
    clears_arrays = False  # Whether a new TensorArray heeds `clear_after_read`, as only TensorFlow 1's does.
    tensor_class = Tensor

    def __init__(self) -> None:
        super().__init__()
        self.nodes: dict[str, Operation] = {}
        self.library: Library[FunctionGraph] = Library()
        self.seed: int | None = None
        self.producer = 134  # TensorFlow 1.15's GraphDef version, or that of the oldest GraphDef imported.
        self.version = 0  # Counts the operations added.
        self.edits = 0  # Counts the changes to existing operations, each of which outdates compiled code.
        self.kept: list[object] = []  # What must live as long as the graph does, such as its callbacks.
        self.loop_members: set[str] = set()  # The imported nodes that have moved into the body of a While.
        self.escaped: dict[Tensor | Operation, Tensor] = {}  # What stands here for a tensor or an op of a branch.
        self._unfeedable: set[Tensor] = set()
        self._unfetchable: set[Operation] = set()

    @property
    def outermost(self) -> Graph:
        """The graph that a session runs: this one, unless it is the body of a function."""
        return self

    def as_default(self) -> AbstractContextManager[Graph]:
        return GRAPHS.pushed(self)

    def note_edit(self) -> None:
        self.outermost.edits += 1

    # Operations

    def create_op(
        self,
        op_type: str,
        inputs: Sequence[Tensor],
        dtypes: Sequence[DType] | None = None,
        *,
        name: str | None = None,
        attrs: Mapping[str, Any] | None = None,
        called: FunctionGraph | FunctionRef | None = None,
    ) -> Operation:
        """Add an op under the current scopes. A `name` that ends in a slash is taken as it is."""
        self._require_unfinished()
        name = name or op_type
        op = Operation(self, op_type, name[:-1] if name.endswith("/") else self.unique_name(name), dict(attrs or {}))
        if not ROOT_NAME.fullmatch(op.name):
            raise ValueError(f"'{op.name}' is not a valid node name")
        inputs = [self.capture(tensor) for tensor in inputs]
        if called:
            op.called, op.definition = called, None
        elif op.definition:
            try:
                complete = op.complete_attributes([tensor.dtype for tensor in inputs])
                dtypes = op.definition.output_dtypes(complete) if dtypes is None else dtypes
            except InvalidArgumentError as error:
                raise TypeError(f"{error.message}, for '{op.name}' (op: '{op_type}')") from None
        op.add_outputs(dtypes or ())
        op.source = _user_line()
        if op_type in self.scopes.gradients:
            op.stated[GRADIENT_OVERRIDE] = self.scopes.gradients[op_type]
        if self.scopes.container and op.definition and "shared_name" in op.definition.parameters:
            op.stated.setdefault("container", self.scopes.container)
        if op_type == "Assign" and op.attribute("validate_shape") is False:
            self.note_edit()  # Code that is compiled already relies on the variable's shape.
        op.connect(inputs, self.scopes.controls)
        try:
            METHODS.check(op)
            self.place(op)
            return self.add(op)
        except Exception:
            op.connect(())
            raise

    def add(self, op: Operation) -> Operation:
        with self._lock:
            self._require_unfinished()
            if op.name in self.nodes:
                raise ValueError(f"Duplicate node name in graph: '{op.name}'")
            self.nodes[op.name] = op
            self._names.setdefault(op.name.lower(), 1)
            op.id = self.version
            self.version += 1
        return op

    def place(self, op: Operation) -> None:
        """Apply the device scopes, of which the innermost counts most."""
        for device in reversed(self.scopes.devices):
            op.device = merge_devices(device, op.device) if isinstance(device, str) else device(op) or ""

    def capture(self, tensor: Tensor) -> Tensor:
        """The tensor by which an op of this graph reads `tensor`."""
        if tensor.graph is self:
            return tensor
        if self._is_escaping(tensor.graph):
            return METHODS.escaped_tensor(tensor, self)
        where = ": it belongs to a branch, a loop body or a function" if tensor.graph.building_function else ""
        raise ValueError(f"{tensor!r} must be from the same graph as the op that uses it{where}.")

    def can_see(self, graph: Graph) -> bool:
        """Whether the tensors of `graph` are in scope here."""
        return graph is self

    def _is_escaping(self, source: Graph) -> bool:
        """Whether `source` is a finished branch or loop body of this program."""
        is_finished = isinstance(source, FunctionGraph) and source.site is not None
        return is_finished and source.outermost is self.outermost and not self.can_see(source)

    def get_operations(self) -> list[Operation]:
        return list(self.nodes.values())

    def get_operation_by_name(self, name: str) -> Operation:
        found: Operation = self.as_graph_element(_string(name), allow_tensor=False)
        return found

    def get_tensor_by_name(self, name: str) -> Tensor:
        found: Tensor = self.as_graph_element(_string(name), allow_operation=False)
        return found

    def as_graph_element(self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True) -> Any:
        """The Tensor or Operation of this graph that a name or an object stands for."""
        element = obj.decode() if isinstance(obj, bytes) else obj
        if isinstance(element, str):
            if ":" in element and not allow_tensor:
                raise ValueError(f"Name '{element}' appears to refer to a Tensor, not an Operation.")
            if ":" not in element and not allow_operation:
                form = 'Tensor names must be of the form "<op_name>:<output_index>".'
                raise ValueError(f"The name '{element}' looks like an Operation's, not a Tensor's. {form}")
            return self._named(element)
        if hasattr(element, "_as_graph_element"):
            element = element._as_graph_element()
        elif isinstance(element, TensorLike):
            element = element.as_tensor()
        if not ((allow_tensor and isinstance(element, Tensor)) or (allow_operation and isinstance(element, Operation))):
            wanted = (
                "Tensor or Operation" if allow_tensor == allow_operation else "Tensor" if allow_tensor else "Operation"
            )
            raise TypeError(f"Can not convert a {type(obj).__name__} into a {wanted}.")
        if element.graph is not self:
            hint = " It belongs to a branch, a loop body or a function." * element.graph.building_function
            raise ValueError(f"{element!r} is not an element of this graph.{hint}")
        return element

    def _named(self, name: str) -> Tensor | Operation:
        node, colon, index = name.partition(":")
        if colon and not (index.isascii() and index.isdigit() and len(index) < 10):
            raise ValueError(
                f"The name '{name}' is not a Tensor's: those are of the form \"<op_name>:<output_index>\"."
            )
        if node in self.loop_members:
            raise KeyError(f"'{name}' is inside a loop, where it has a value for each iteration. Use the loop's Exit.")
        if node not in self.nodes:
            raise KeyError(f"The name '{name}' refers to nothing in the graph.")
        op = self.nodes[node]
        element = op.output(int(index)) if colon else op
        if element is None:
            raise KeyError(f"The Tensor '{name}' does not exist: '{node}' has {len(op.outputs)} outputs.")
        return element

    def find_node(self, qualified_name: str | None) -> Operation | None:
        """The operation that an error names, here or in a function."""
        if qualified_name in self.nodes:
            return self.nodes[qualified_name]
        seen, pending = {self}, [self, *self.library.built.values()]
        while pending:
            graph = pending.pop()
            for op in graph.nodes.values():
                if op.qualified_name == qualified_name:
                    return op
                values = [item for value in op.stated.values() for item in (value if type(value) is tuple else [value])]
                inner = [value for value in values if isinstance(value, Graph) and value not in seen]
                seen.update(inner)
                pending += inner
        return None

    def find_function(self, reference: FunctionGraph | FunctionRef) -> FunctionGraph:
        """A function that was only declared is looked for in the default graph too."""
        if not isinstance(reference, FunctionRef):
            if not isinstance(reference, Graph):
                raise InvalidArgumentError(f"Expected a function, but got {reference!r}")
            return reference
        found = self.library.find(reference) or get_default_graph().library.find(reference)
        if found is None:
            raise NotFoundError(f"Op type not registered '{reference.name}': the graph has no function of that name")
        return found

    def prevent_feeding(self, tensor: Tensor) -> None:
        self._unfeedable.add(tensor)

    def is_feedable(self, tensor: Tensor) -> bool:
        return tensor not in self._unfeedable

    def prevent_fetching(self, op: Operation) -> None:
        self._unfetchable.add(op)

    def is_fetchable(self, tensor_or_op: Tensor | Operation) -> bool:
        op = tensor_or_op.op if isinstance(tensor_or_op, Tensor) else tensor_or_op
        return op.graph is self and op not in self._unfetchable

    @property
    def graph_def_versions(self) -> protos.VersionDef:
        return protos.VersionDef(producer=self.producer)

    def as_graph_def(self, from_version: int | None = None, add_shapes: bool = False) -> protos.GraphDef:
        return METHODS.graph_to_def(self, from_version or 0, add_shapes)

    def control_dependencies(self, control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
        """New ops wait for these too; with None, for nothing."""
        if control_inputs is None:
            return self.scopes.changed("controls", ())
        ops = [op for item in control_inputs for op in self._as_controls(item)]
        return self.scopes.changed("controls", (*self.scopes.controls, *ops))

    def _as_controls(self, item: Any) -> list[Operation]:
        op = getattr(item, "op", item)
        if isinstance(op, Operation) and self._is_escaping(op.graph):
            return [METHODS.escaped_op(op, self)]
        element = self.as_graph_element(op)
        return [element.op if isinstance(element, Tensor) else element]

    def control_token(self, ops: Iterable[Operation]) -> Tensor:
        """A tensor that waits for `ops`, and so can carry a control edge into or out of a region."""
        with self.scopes.changed("controls", tuple(ops)):
            attrs = {"value": np.array(True), "dtype": bool_}
            return self.create_op("Const", (), name="control_token", attrs=attrs).outputs[0]


def _string(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"Names are strings, not {type(name).__name__}.")
    return name


def _user_line() -> tuple[str, int] | None:
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("tflower", "contextlib"):
        frame = frame.f_back
    return frame and (frame.f_code.co_filename, frame.f_lineno)


class FunctionGraph(Graph):
    """A tensor of an `outer` graph that its ops use is captured: it becomes one more input.

    A branch, which also serves as a loop's body or condition, belongs to one node of the outer graph. It shares
    that graph's names, and as in TensorFlow 1 only those of its ops run that the wanted results depend on.
    """

    building_function = True

    def __init__(self, name: str, outer: Graph | None = None, is_branch: bool = False) -> None:
        super().__init__()
        self.name = name
        self.reference: FunctionRef | None = None  # How nodes refer to it, once it is in a library.
        self.outer = outer
        self.is_branch = is_branch
        self.parameters: list[Tensor] = []
        self.captures: dict[Tensor, Tensor] = {}
        self.outputs: list[Tensor] = []
        self.control_outputs: list[Operation] = []  # These run whichever results are wanted.
        self.site: Operation | None = None  # The If, Case or While that a branch belongs to, once that is made.
        self.output_names: list[str] = []
        self.description = ""
        self.attrs: dict[str, Any] = {}
        self.gradient_source: FunctionGraph | FunctionRef | None = None
        self.python_gradient: Callable[..., Any] | None = None
        self.keeps_effects = not is_branch or (outer is not None and outer.keeps_effects)
        if outer is not None:
            self.seed, self._collections = outer.seed, outer._collections
            self.scopes.gradients, self.tensor_class = outer.scopes.gradients, outer.tensor_class
        if outer is not None and is_branch:
            self.library, self.kept, self._names = outer.library, outer.kept, outer._names
            self.clears_arrays = outer.clears_arrays
            self.scopes.name, self.scopes.devices = outer.scopes.name, outer.scopes.devices

    @property
    def prefix(self) -> str:  # type: ignore[override]
        return self.outer.prefix if self.outer and self.is_branch else f"{self.name}/"

    @property
    def outermost(self) -> Graph:
        return self.outer.outermost if self.outer else self

    @property
    def inputs(self) -> list[Tensor]:
        return [*self.parameters, *self.captures.values()]

    @property
    def result_names(self) -> list[str]:
        return self.output_names or [f"output_{position}" for position in range(len(self.outputs))]

    @property
    def gradient(self) -> FunctionGraph | None:
        """The function that stands in for the derived gradient."""
        return None if self.gradient_source is None else self.find_function(self.gradient_source)

    @gradient.setter
    def gradient(self, function: FunctionGraph | None) -> None:
        self.gradient_source = function

    @property
    def noinline(self) -> bool:
        return self.attrs.get("_noinline") is True

    def parameter(self, dtype: DType | None, shape: StaticShape = None, name: str = "argument") -> Tensor:
        """Add a parameter. `shape` is taken on trust; `set_shape` has one checked."""
        self.parameters.append(self._input(dtype, shape, name))
        return self.parameters[-1]

    def _input(self, dtype: DType | None, shape: StaticShape, name: str) -> Tensor:
        name = name[:-1] if name.endswith("/") else self.unique_name(name)
        op = Operation(self, PARAMETER, name, {"shape": ShapeAttr(shape)})
        op.add_outputs([dtype])
        return self.add(op).outputs[0]

    def is_inside(self, graph: Graph) -> bool:
        outer = self.outer
        while isinstance(outer, FunctionGraph) and not outer.stands_for(graph):
            outer = outer.outer
        return isinstance(outer, FunctionGraph) or outer is graph

    def can_see(self, graph: Graph) -> bool:
        return self.stands_for(graph) or self.is_inside(graph)

    def stands_for(self, graph: Graph) -> bool:
        """Whether `capture` maps the tensors of `graph` to its own, as a copy or a gradient of `graph` does."""
        return graph is self

    def capture(self, tensor: Tensor) -> Tensor:
        if not self.is_inside(tensor.graph):
            return super().capture(tensor)
        if tensor not in self.captures:
            self.captures[tensor] = self._input(tensor.known_dtype, None, "captured")
            self.captures[tensor].op.mirrored = tensor
        return self.captures[tensor]

    def _as_controls(self, item: Any) -> list[Operation]:
        op = getattr(item, "op", item)
        is_outer = isinstance(op, Operation) and op.graph is not self and not self._is_escaping(op.graph)
        if self.outer and self.is_branch and is_outer:
            outer_ops = self.outer._as_controls(op)  # They run only if the op that waits for them is needed.
            return [self.capture(self.outer.control_token(outer_ops)).op] if outer_ops else []
        return super()._as_controls(item)

    def __repr__(self) -> str:
        return f"<function '{self.name}'>"


GRAPHS: Stack[Graph] = Stack()
_global_graph = [Graph()]


def get_default_graph() -> Graph:
    return GRAPHS.top or _global_graph[0]


def reset_default_graph() -> None:
    if GRAPHS.items:
        raise AssertionError("Do not use tf.reset_default_graph() to clear nested graphs. Leave them first.")
    _global_graph[0] = Graph()
