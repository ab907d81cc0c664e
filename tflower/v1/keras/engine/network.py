"""A graph of layers' calls, which can be run again on other tensors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from google.protobuf import json_format

from tflower.compiler.frontend.graph import Operation, convert_to_tensor, get_default_graph
from tflower.runtime import protos
from tflower.runtime.formats.attributes import decode_attr
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import get_static_value, is_tensor
from tflower.v1.keras import backend as K
from tflower.v1.keras.engine.layer import Layer, Node, downstream
from tflower.v1.keras.serialization import serialize


class InputLayer(Layer):
    def __init__(
        self,
        input_shape: Any = None,
        batch_size: int | None = None,
        dtype: Any = None,
        input_tensor: Any = None,
        sparse: bool = False,
        name: str | None = None,
        batch_input_shape: Any = None,
        ragged: bool = False,
    ) -> None:
        if ragged:
            raise NotImplementedError("A Keras model takes no ragged tensors")
        if input_tensor is not None:
            dtype, batch_input_shape = input_tensor.dtype, K.int_shape(input_tensor)
        shapes: dict[str, Any] = {"input_shape": [input_shape] if isinstance(input_shape, int) else input_shape}
        shapes |= {"batch_size": batch_size, "batch_input_shape": batch_input_shape}
        super().__init__(True, name or f"input_{K.get_uid('input')}", dtype or K.floatx(), **shapes)
        self.built, self.sparse, self.is_placeholder = True, sparse, input_tensor is None
        x = (
            K.placeholder(self._batch_input_shape, None, self.dtype, sparse, self.name)
            if input_tensor is None
            else input_tensor
        )
        Node(self, x, x)

    def get_config(self) -> dict[str, Any]:
        return {
            "batch_input_shape": self._batch_input_shape,
            "dtype": self.dtype,
            "sparse": self.sparse,
            "name": self.name,
        }


def Input(
    shape: Any = None,
    batch_size: int | None = None,
    name: str | None = None,
    dtype: Any = None,
    sparse: bool = False,
    tensor: Any = None,
    ragged: bool = False,
    batch_shape: Any = None,
) -> Any:
    if shape is None and batch_shape is None and tensor is None:
        raise ValueError("Input needs a `shape`, which leaves out the batch, or a `tensor`")
    return InputLayer(shape, batch_size, dtype, tensor, sparse, name, batch_shape, ragged).output


class TensorFlowOpLayer(Layer):
    """An op that stands between layers. `constants` are those of its inputs that are the same in every call."""

    def __init__(self, node_def: Any, name: str, constants: Mapping[Any, Any], **options: Any) -> None:
        super().__init__(name=f"tf_op_layer_{name}", **options)
        self._op, self._constants = node_def, {int(place): value for place, value in constants.items()}

    def call(self, inputs: Any) -> Any:
        given, op = iter(nest.flatten(inputs)), self._op
        places = range(len(self._constants) + len(nest.flatten(inputs)))
        operands = [self._constants[place] if place in self._constants else next(given) for place in places]
        if isinstance(op, Operation):
            types = [y.dtype for y in op.outputs]
            return one_or_all(
                get_default_graph().create_op(op.type, operands, types, attrs=op.stated, called=op.called).outputs
            )
        node = json_format.ParseDict(op, protos.NodeDef())
        attrs = {key: decode_attr(value) for key, value in node.attr.items()}
        like = next(x for x in operands if is_tensor(x))
        tensors = [x if is_tensor(x) else convert_to_tensor(x, preferred_dtype=_usual(x, like)) for x in operands]
        return one_or_all(get_default_graph().create_op(node.op, tensors, attrs=attrs).outputs)

    def get_config(self) -> dict[str, Any]:
        values = {str(place): get_static_value(x) for place, x in self._constants.items()}
        if any(value is None for value in values.values()):
            raise NotImplementedError(
                f"{self.name} reads a tensor from outside the model, so only weights can be saved"
            )
        node = json_format.MessageToDict(self._op.node_def) if isinstance(self._op, Operation) else self._op
        name = str(self.name).removeprefix("tf_op_layer_")
        return super().get_config() | {"name": name, "node_def": node, "constants": values}


def _usual(value: Any, like: Any) -> Any:
    """A configuration holds no dtypes: a constant of floats is like the op's other input, and one of integers int32."""
    return like.dtype if isinstance(next(iter(nest.flatten(value)), 0), float) else None


def one_or_all(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else list(items)


class Wiring:
    """The calls that lead from some inputs to some outputs, in an order in which they can be made."""

    def __init__(self, inputs: Any, outputs: Any) -> None:
        self.inputs, self.outputs = inputs, outputs
        self._starts = nest.flatten(inputs)
        self._reached = downstream(self._starts)
        for x in self._starts:
            if not K.is_keras_tensor(x):
                InputLayer(input_tensor=x)
        self.nodes, first_met = self._walk()
        depths: dict[Any, int] = defaultdict(int)  # Of nodes and of layers: the longest way to an output.
        for node in reversed(self.nodes):
            depth = depths[node] = depths[node.outbound_layer] = max(depths[node], depths[node.outbound_layer])
            for parent in self._parents(node):
                depths[parent] = max(depths[parent], depth + 1)
        self.layers: list[Layer] = sorted(first_met, key=lambda layer: -depths[layer])

    def _origin(self, x: Any) -> Node:
        if not K.is_keras_tensor(x):
            op = x.op
            fixed = {place: operand for place, operand in enumerate(op.inputs) if operand not in self._reached}
            varying = [operand for operand in op.inputs if operand in self._reached]
            Node(TensorFlowOpLayer(op, op.name, fixed), varying, one_or_all(op.outputs))
        node: Node = x._keras_history.node
        if isinstance(node.outbound_layer, InputLayer) and x not in self._starts and node.outbound_layer.is_placeholder:
            raise ValueError(f"Graph disconnected: {x!r} is needed, but is not among the model's inputs")
        return node

    def _parents(self, node: Node) -> Iterator[Node]:
        if not any(y in self._starts for y in nest.flatten(node.output_tensors)):
            yield from (self._origin(x) for x in node.sources if x in self._reached or K.is_keras_tensor(x))

    def _walk(self) -> tuple[list[Node], list[Layer]]:
        """Depth first, from the outputs. Returns the nodes as they are finished, and the layers as they are met."""
        roots = [self._origin(x) for x in [*nest.flatten(self.outputs), *self._starts]]
        finished: list[Node] = []
        met: dict[Node, None] = {}
        stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(roots))]
        while stack:
            node, parents = stack[-1]
            if (parent := next((x for x in parents if x not in met), None)) is not None:
                met[parent] = None
                stack.append((parent, self._parents(parent) if not _is_input(parent) else iter(())))
            else:
                finished += [node] if node else []
                stack.pop()
        return finished, list(dict.fromkeys(node.outbound_layer for node in met))

    def run(self, inputs: Any, stand_in: Callable[[Layer], Layer] = lambda layer: layer) -> Any:
        if isinstance(inputs, Mapping) and not isinstance(self.inputs, Mapping):
            inputs = [inputs[x._keras_history.layer.name] for x in self._starts]
        if len(given := nest.flatten(inputs)) != len(self._starts):
            raise ValueError(f"The model has {len(self._starts)} inputs, but is given {len(given)}")
        values = dict(zip(self._starts, given))

        def replaced(structure: Any) -> Any:
            return nest.map_structure(lambda x: values.get(x, x) if is_tensor(x) else x, structure)

        for node in self.nodes:
            if not _is_input(node) and not any(y in values for y in nest.flatten(node.output_tensors)):
                layer, arguments = stand_in(node.outbound_layer), replaced(node.arguments)
                outputs = layer(replaced(node.input_tensors), *replaced(node.args), **arguments)
                values.update(zip(nest.flatten(node.output_tensors), nest.flatten(outputs)))
        return replaced(self.outputs)

    def get_config(self) -> dict[str, Any]:
        own = set(self.nodes)
        calls = {layer: [node for node in layer._inbound_nodes if node in own] for layer in self.layers}
        origins = {y: node for node in reversed(self.nodes) for y in nest.flatten(node.output_tensors)}

        def place(x: Any) -> list[Any]:
            node = origins[x]
            layer, position = node.outbound_layer, nest.flatten(node.output_tensors).index(x)
            return [layer.name, calls[layer].index(node) + _skipped(layer), position]

        def call(node: Node) -> list[Any]:
            arguments = nest.map_structure(lambda x: place(x) if is_tensor(x) else x, dict(node.arguments))
            return [[*place(x), arguments] for x in nest.flatten(node.input_tensors)]

        layers = [
            {"name": x.name, **serialize(x), "inbound_nodes": [call(node) for node in calls[x] if not _is_input(node)]}
            for x in self.layers
        ]
        ends = [list(map(place, nest.flatten(side))) for side in (self.inputs, self.outputs)]
        return {"layers": layers, "input_layers": ends[0], "output_layers": ends[1]}


def _is_input(node: Node) -> bool:
    return isinstance(node.outbound_layer, InputLayer)


def _skipped(layer: Layer) -> int:
    """A configuration counts a model's own wiring as its first call."""
    return int(getattr(layer, "_wiring", None) is not None)


def wire(config: Mapping[str, Any], make_layer: Callable[[Any], Layer]) -> tuple[Any, Any]:
    """The inputs and outputs of the model that a configuration describes."""
    layers = {entry["name"]: make_layer(entry) for entry in config["layers"]}
    results = {(name, 0): layer.output for name, layer in layers.items() if isinstance(layer, InputLayer)}
    pending = {
        (entry["name"], number + _skipped(layers[entry["name"]])): call
        for entry in config["layers"]
        for number, call in enumerate(entry["inbound_nodes"])
    }

    def is_place(value: Any) -> bool:
        return isinstance(value, list) and len(value) in (3, 4) and isinstance(value[0], str) and value[0] in layers

    def found(value: Any) -> Any:
        if is_place(value):
            return nest.flatten(results[value[0], value[1]])[value[2]]
        return list(map(found, value)) if isinstance(value, list) else value

    while pending:
        count = len(pending)
        for key, call in list(pending.items()):
            try:
                inputs = one_or_all(found(call))
                arguments = {name: found(value) for name, value in (call[0][3:] or [{}])[0].items()}
            except KeyError:
                continue
            results[key] = layers[key[0]](inputs, **arguments)
            del pending[key]
        if len(pending) == count:
            raise ValueError(f"The inputs of these layers are not in the configuration: {list(pending)}")
    return one_or_all(found(config["input_layers"])), one_or_all(found(config["output_layers"]))
