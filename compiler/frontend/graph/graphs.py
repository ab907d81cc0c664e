"""A graph of operations, and the scopes that decide what a new one is called and waits for."""

from __future__ import annotations

import difflib
import re
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import FrameType
from typing import TYPE_CHECKING, Any

from tflower.compiler.frontend.graph import inference
from tflower.compiler.frontend.graph.defaults import GRAPHS
from tflower.compiler.frontend.graph.devices import merge_devices
from tflower.compiler.frontend.graph.library import Library
from tflower.compiler.frontend.graph.operations import GRADIENT_OVERRIDE, Operation, complete_attributes
from tflower.compiler.frontend.graph.tensors import Tensor, TensorLike
from tflower.runtime import protos
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import InvalidArgumentError, NotFoundError
from tflower.runtime.formats.attributes import FunctionRef
from tflower.runtime.os.forking import renewed_lock

if TYPE_CHECKING:
    from tflower.compiler.frontend.graph.functions import FunctionGraph

_ROOT_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\\/>-]*")
_INNER_NAME = re.compile(r"[A-Za-z0-9_.\\/>-]*")


class Scopes(threading.local):
    """What the `with` blocks around a thread's current line have set."""

    def __init__(self) -> None:
        self.name = ""
        self.controls: tuple[Operation, ...] = ()
        self.devices: tuple[str | Callable[[Operation], str], ...] = ()
        self.gradients: Mapping[str, str] = {}

    @contextmanager
    def changed(self, field: str, value: Any, result: Any = None) -> Iterator[Any]:
        before = getattr(self, field)
        setattr(self, field, value)
        try:
            yield result
        finally:
            setattr(self, field, before)


class Graph:
    """TensorFlow 1's Graph."""

    building_function = False
    prefix = ""  # What sets its nodes' names apart from those of other graphs in one program.
    keeps_effects = False  # Whether an op with effects runs even if no result depends on it.

    def __init__(self) -> None:
        self.nodes: dict[str, Operation] = {}
        self.library = Library()
        self.scopes = Scopes()
        self.seed: int | None = None
        self.finalized = False
        self.producer = 134  # TensorFlow 1.15's GraphDef version, or that of the oldest GraphDef imported.
        self.version = 0  # Counts the operations added.
        self.edits = 0  # Counts the changes to existing operations, each of which outdates compiled code.
        self.kept: list[object] = []  # What must live as long as the graph does, such as its callbacks.
        self.loop_members: set[str] = set()  # The imported nodes that have moved into the body of a While.
        self._names: dict[str, int] = {}
        self._collections: dict[Any, list[Any]] = defaultdict(list)
        self._unfeedable: set[Tensor] = set()
        self._lock = renewed_lock()

    @property
    def outermost(self) -> Graph:
        """The graph that a session runs: this one, unless it is the body of a function."""
        return self

    def as_default(self) -> AbstractContextManager[Graph]:
        return GRAPHS.pushed(self)

    def finalize(self) -> None:
        self.finalized = True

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
        if not _ROOT_NAME.fullmatch(op.name):
            raise ValueError(f"'{op.name}' is not a valid node name")
        inputs = [self.capture(tensor) for tensor in inputs]
        if called:
            op.called, op.definition = called, None
        elif op.definition:
            try:
                complete = complete_attributes(op, [tensor.dtype for tensor in inputs])
                dtypes = op.definition.output_dtypes(complete) if dtypes is None else dtypes
            except InvalidArgumentError as error:
                raise TypeError(f"{error.message}, for '{op.name}' (op: '{op_type}')") from None
        op.add_outputs(dtypes or ())
        op.source = _user_line()
        if op_type in self.scopes.gradients:
            op.stated[GRADIENT_OVERRIDE] = self.scopes.gradients[op_type]
        if op_type == "Assign" and op.attribute("validate_shape") is False:
            self.note_edit()  # Code that is compiled already relies on the variable's shape.
        op.connect(inputs, self.scopes.controls)
        try:
            inference.check(op)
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
        if tensor.graph is not self:
            where = ": it belongs to a branch, a loop body or a function" if tensor.graph.building_function else ""
            raise ValueError(f"{tensor!r} must be from the same graph as the op that uses it{where}.")
        return tensor

    def _require_unfinished(self) -> None:
        if self.finalized:
            raise RuntimeError("Graph is finalized and cannot be modified.")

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
            raise ValueError(f"{element!r} is not an element of this graph.")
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
            raise KeyError(f"The name '{name}' refers to nothing in the graph.{self._suggestions(node)}")
        op = self.nodes[node]
        element = op.output(int(index)) if colon else op
        if element is None:
            raise KeyError(f"The Tensor '{name}' does not exist: '{node}' has {len(op.outputs)} outputs.")
        return element

    def _suggestions(self, name: str) -> str:
        wanted = name.lower()
        near = [node for node in self.nodes if wanted in (node.lower(), node.lower().rpartition("/")[2])][:3]
        near = near or difflib.get_close_matches(name, self.nodes)
        return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""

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

    def as_graph_def(self, from_version: int | None = None, add_shapes: bool = False) -> protos.GraphDef:
        from tflower.compiler.frontend.graph_defs.exporting import graph_to_def  # Exporting builds on this module.

        return graph_to_def(self, from_version or 0, add_shapes)

    # Scopes

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        """`name` in the current scope, with a suffix if it is taken. As in TensorFlow, case does not count."""
        name = f"{self.scopes.name}/{name}" if self.scopes.name else name
        key = name.lower()
        with self._lock:
            count = self._names.get(key, 0)
            suffix = f"_{count}" if count else ""
            while key + suffix in self._names:
                count += 1
                suffix = f"_{count}"
            if mark_as_used:
                self._names[key + suffix] = 1
                self._names[key] = count + 1
        return name + suffix

    def name_scope(self, name: str | None) -> AbstractContextManager[str]:
        """A name that ends in a slash enters that very scope again, and an empty one leaves all scopes."""
        if name and not (_INNER_NAME if self.scopes.name else _ROOT_NAME).fullmatch(name):
            raise ValueError(f"'{name}' is not a valid scope name")
        scope = "" if not name else name[:-1] if name.endswith("/") else self.unique_name(name)
        return self.scopes.changed("name", scope, scope and f"{scope}/")

    def get_name_scope(self) -> str:
        return self.scopes.name

    def control_dependencies(self, control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
        """New ops wait for these too; with None, for nothing."""
        if control_inputs is None:
            return self.scopes.changed("controls", ())
        ops = [op for item in control_inputs for op in self._as_controls(item)]
        return self.scopes.changed("controls", (*self.scopes.controls, *ops))

    def _as_controls(self, item: Any) -> list[Operation]:
        element = self.as_graph_element(getattr(item, "op", item))
        return [element.op if isinstance(element, Tensor) else element]

    def device(self, device_name_or_function: Any) -> AbstractContextManager[None]:
        device = device_name_or_function
        if device is None:
            return self.scopes.changed("devices", ())
        device = device if callable(device) else merge_devices("", str(device))
        return self.scopes.changed("devices", (*self.scopes.devices, device))

    def colocate_with(self, op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
        return self.scopes.changed("devices", () if op is None else (op.device,))

    def gradient_override_map(self, op_type_map: Mapping[str, str]) -> AbstractContextManager[None]:
        if not isinstance(op_type_map, dict) or not all(
            isinstance(x, str) for x in (*op_type_map, *op_type_map.values())
        ):
            raise TypeError("op_type_map must be a dictionary mapping strings to strings")
        return self.scopes.changed("gradients", {**self.scopes.gradients, **op_type_map})

    # Collections

    def add_to_collection(self, name: Any, value: Any) -> None:
        self._require_unfinished()
        self._collections[name].append(value)

    def add_to_collections(self, names: Any, value: Any) -> None:
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    def get_collection(self, name: Any, scope: str | None = None) -> list[Any]:
        items = self._collections.get(name, [])
        return [item for item in items if scope is None or (hasattr(item, "name") and re.match(scope, item.name))]

    def get_collection_ref(self, name: Any) -> list[Any]:
        return self._collections[name]

    def clear_collection(self, name: Any) -> None:
        self._require_unfinished()
        self._collections.pop(name, None)

    @property
    def collections(self) -> list[Any]:
        return list(self._collections)

    def get_all_collection_keys(self) -> list[str]:
        return [name for name in self._collections if isinstance(name, str)]


def _string(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"Names are strings, not {type(name).__name__}.")
    return name


def _user_line() -> tuple[str, int] | None:
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("tflower", "contextlib"):
        frame = frame.f_back
    return frame and (frame.f_code.co_filename, frame.f_lineno)


_global_graph = [Graph()]


def get_default_graph() -> Graph:
    return GRAPHS.top or _global_graph[0]


def reset_default_graph() -> None:
    if GRAPHS.items:
        raise AssertionError("Do not use tf.reset_default_graph() to clear nested graphs. Leave them first.")
    _global_graph[0] = Graph()


def graph_of(values: Iterable[Any]) -> Graph:
    """Where an op on these values belongs: in the function being built, or else in the graph of its tensors."""
    default = get_default_graph()
    if not default.building_function:
        for value in values:
            for item in value if isinstance(value, list | tuple) else [value]:
                if isinstance(graph := getattr(item, "graph", None), Graph) and not graph.building_function:
                    return graph
    return default


@contextmanager
def name_scope(name: str | None, default_name: str | None = None, values: Iterable[Any] | None = None) -> Iterator[str]:
    """Enter a name scope in the graph of `values`, and make that graph the default."""
    graph = graph_of(values or ())
    with graph.as_default(), graph.name_scope(default_name if name is None else name) as scope:
        yield scope


@contextmanager
def init_scope() -> Iterator[None]:
    """Build outside all functions, branches, loops and control dependencies, as variables are built."""
    current = get_default_graph()
    graph, scope = current.outermost, current.scopes.name
    with graph.as_default(), graph.scopes.changed("name", scope), graph.control_dependencies(None):
        yield
