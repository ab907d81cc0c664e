"""TensorFlow's private attributes of tensors, ops and graphs. Programs use them, so these base classes have them."""

from operator import attrgetter
from typing import Any, ClassVar

from tflower.compiler.ir.nodes import Trait
from tflower.runtime import protos
from tflower.runtime.formats.attributes import decode_attr

_REFLECTED = "add and floordiv matmul mod mul or pow sub truediv xor"


def _alias(name: str) -> Any:
    return property(attrgetter(name))


def as_op_def(definition: Any) -> protos.OpDef:
    """It has the names of the op and its arguments, and whether it is stateful."""
    inputs, outputs = ([{"name": x.name} for x in side] for side in (definition.inputs, definition.outputs))
    is_stateful = bool(definition.traits & (Trait.READS | Trait.WRITES | Trait.CHECKS))
    return protos.OpDef(name=definition.type, input_arg=inputs, output_arg=outputs, is_stateful=is_stateful)


class TensorNames:
    __slots__ = ()
    OVERLOADABLE_OPERATORS: ClassVar[set[str]] = {
        *(f"__{side}{name}__" for name in _REFLECTED.split() for side in ("", "r")),
        *(f"__{name}__" for name in ("abs", "ge", "getitem", "gt", "invert", "le", "lt", "neg")),
    }
    _op, _value_index, _dtype, _shape = map(_alias, ("op", "value_index", "dtype", "shape"))

    def _shape_tuple(self: Any) -> tuple[int | None, ...] | None:
        return tuple(self.shape.as_list()) if self.shape else None

    def _shape_as_list(self: Any) -> list[int | None] | None:
        return self.shape.as_list() if self.shape else None

    __array_priority__ = 100

    def __nonzero__(self) -> bool:
        """This and the next two are Python 2's spellings, which libraries copy from the class."""
        return bool(self)

    def __div__(self: Any, other: Any) -> Any:
        return self // other if self.dtype.is_integer else self / other

    def __rdiv__(self: Any, other: Any) -> Any:
        return other // self if self.dtype.is_integer else other / self

    def _as_tf_output(self) -> Any:
        return self

    def _rank(self: Any) -> Any:
        return self.shape.rank


class OperationNames:
    _id, _graph, _inputs, _outputs = map(_alias, ("id", "graph", "inputs", "outputs"))
    _control_inputs = _alias("control_inputs")
    _control_flow_context = None  # Branches and loop bodies are functions here.

    def _get_control_flow_context(self) -> None:
        return None

    @property
    def op_def(self: Any) -> protos.OpDef:
        return as_op_def(self.definition) if self.definition else protos.OpDef(name=self.type, is_stateful=True)

    def colocation_groups(self: Any) -> list[bytes]:
        """There is one device, so each op is by itself."""
        return [f"loc:@{self.name}".encode()]

    def _update_input(self: Any, index: int, tensor: Any) -> None:
        inputs = [tensor if position == index else given for position, given in enumerate(self.inputs)]
        self.connect(inputs, self.control_inputs)
        self.graph.note_edit()

    def _add_control_inputs(self: Any, ops: Any) -> None:
        self.connect(self.inputs, [*self.control_inputs, *ops])
        self.graph.note_edit()

    def _add_control_input(self, op: Any) -> None:
        self._add_control_inputs([op])

    def _remove_all_control_inputs(self: Any) -> None:
        self.connect(self.inputs)
        self.graph.note_edit()

    def _set_attr(self: Any, attr_name: str, attr_value: protos.AttrValue) -> None:
        self.stated[attr_name] = decode_attr(attr_value)
        self.graph.note_edit()

    def _set_device(self: Any, device: Any) -> None:
        self.device = str(device or "")


class GraphNames:
    _nodes_by_name, _version, _last_id = map(_alias, ("nodes", "version", "version"))
    _building_function, _name_stack, _seed = map(_alias, ("building_function", "scopes.name", "seed"))

    _c_graph = None

    @property
    def _graph_key(self: Any) -> str:
        return f"graph-key-{id(self.outermost)}/"

    @property
    def _finalized(self: Any) -> Any:
        return self.finalized

    @_finalized.setter
    def _finalized(self: Any, value: bool) -> None:
        self.finalized = value

    def _unsafe_unfinalize(self) -> None:
        self._finalized = False

    def _get_control_flow_context(self) -> None:
        return None

    def _apply_device_functions(self, probe: Any) -> None:
        """Keras 2 asks so whether it is told to use the CPU. Its probe's device stays None, and it finds no GPU."""
