"""A case as a GraphDef, which both sides run."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
from notation import DEFINITIONS, Function, Node, Output

from tflower.runtime import dtypes, protos
from tflower.runtime.formats.attributes import FunctionRef, encode_attr

_PRODUCER = 2000
_LARGEST_CONSTANT = 16


@dataclass
class Program:
    graph: object = field(default_factory=lambda: protos.GraphDef(versions={"producer": _PRODUCER}))
    feeds: dict = field(default_factory=dict)
    fetches: list = field(default_factory=list)
    targets: list = field(default_factory=list)

    @property
    def op_types(self):
        bodies = [self.graph.node, *(function.node_def for function in self.graph.library.function)]
        return {node.op for body in bodies for node in body}


def is_setting(x):
    """Whether a real graph would be likely to hold this input as a constant: a shape, an axis or a scalar."""
    return x.ndim == 0 or (x.dtype.kind in "iu" and x.size <= _LARGEST_CONSTANT)


def build(case, constants=False):
    """With `constants`, the settings are part of the graph; all other inputs are fed."""
    program = Program()
    writer = _Writer(program, program.graph.node, lambda x: constants and is_setting(x))
    writer.write([step if isinstance(step, Node) else step.node for step in case.steps], case.ordered)
    for step in case.steps:
        outputs = [step[i] for i in range(len(step.dtypes))] if isinstance(step, Node) else [step]
        program.fetches += [writer.tensor(x) for x in outputs if x.dtype.name not in ("resource", "variant")]
    program.targets = [writer.names[step] for step in case.steps if isinstance(step, Node)]
    return program


def stripped(program, op_defs):
    """As `strip_default_attrs` leaves it. `op_defs` are TensorFlow's, serialized, by type."""
    graph = protos.GraphDef()
    graph.CopyFrom(program.graph)
    for node in (*graph.node, *(node for function in graph.library.function for node in function.node_def)):
        for attr in protos.OpDef.FromString(op_defs[node.op] or b"").attr:
            if attr.HasField("default_value") and node.attr.get(attr.name) == attr.default_value:
                del node.attr[attr.name]
    return replace(program, graph=graph)


def _in_order(nodes):
    found, pending = set(), list(nodes)
    while pending:
        node = pending.pop()
        if node is not None and node not in found:
            found.add(node)
            pending += [x.node for x in node.inputs if isinstance(x, Output)]
    return sorted(found, key=lambda node: node.serial)


def _is_quantized(node):
    return re.match("(_|_Fused)?Quantized|Dequantize|QuantizeV2|QuantizeDown|Requantiz|Uniform(Q|Deq|Req)", node.type)


def _quantized(dtype):
    return protos.DataType.Value(f"DT_Q{dtype.name.upper()}") if dtype.is_integer else dtype.as_datatype_enum


class _Writer:
    def __init__(self, program, body, is_constant):
        self.program, self.body, self.is_constant = program, body, is_constant
        self.names = {}

    def write(self, nodes, ordered):
        previous, nodes = [], _in_order(nodes)
        self.names = {node: f"{node.type.lstrip('_')}_{position}" for position, node in enumerate(nodes)}
        for node in nodes:
            added = self._add(node.type, [*map(self.tensor, node.inputs), *previous], node.attrs, self.names[node])
            if _is_quantized(node):
                self._quantize(node, next(proto for proto in self.body if proto.name == added))
            previous = [f"^{self.names[node]}"] if ordered else []

    def _quantize(self, node, proto):
        """To tflower a quantised dtype is the integer that stores it, so cases are written with those."""
        names = {name for name, value in node.attrs.items() if isinstance(value, dtypes.DType) and value.is_integer}
        names -= {"Tshape", "Tidx"}
        lists = {name for name in ("Thost_inputs", "Thost_outputs") if name in node.attrs}
        for name in lists:
            proto.attr[name].list.type[:] = map(_quantized, node.attrs[name])
        for name in names:
            proto.attr[name].type = _quantized(node.attrs[name])
        types = [a.type for a in DEFINITIONS[node.type].inputs for _ in range(a.length(node.attrs))]
        for position, (x, type) in enumerate(zip(node.inputs, types)):
            is_quantized = (
                isinstance(type, str) and type in names | lists and (dtype := dtypes.as_dtype(x.dtype)).is_integer
            )
            if is_quantized and isinstance(x, Output) and x.node.type == "Const":
                attrs = next(other.attr for other in self.body if other.name == self.names[x.node])
                attrs["dtype"].type = attrs["value"].tensor.dtype = _quantized(dtype)
            elif is_quantized and not (isinstance(x, Output) and _is_quantized(x.node)):
                proto.input[position] = self._add("Bitcast", [proto.input[position]], {"T": dtype})
                self.body[-1].attr["type"].type = _quantized(dtype)

    def tensor(self, x):
        if isinstance(x, Output):
            return self._output(x)
        if self.is_constant(x):
            return self._constant(self._add("Const", [], {"dtype": dtypes.as_dtype(x.dtype), "value": x}))
        name = self._add("Placeholder", [], {"dtype": dtypes.as_dtype(x.dtype)}) + ":0"
        self.program.feeds[name] = x
        return name

    def _output(self, x):
        return f"{self.names[x.node]}:{x.index}"

    def _constant(self, name):
        return name

    def _add(self, type, inputs, attrs, name=None):
        encoded = {key: encode_attr(self._attribute(value)) for key, value in attrs.items()}
        return self.body.add(name=name or f"input_{len(self.body)}", op=type, input=inputs, attr=encoded).name

    def _attribute(self, value):
        if isinstance(value, list | tuple):
            return [self._attribute(item) for item in value]
        return FunctionRef(_FunctionWriter.define(self.program, value)) if isinstance(value, Function) else value


class _FunctionWriter(_Writer):
    """Inside a function, an output is named by its argument and its place there."""

    @classmethod
    def define(cls, program, function):
        proto = program.graph.library.function.add()
        proto.signature.name = f"function_{len(program.graph.library.function)}"
        writer = cls(program, proto.node_def, lambda _: True)
        writer.write([x.node for x in function.results if isinstance(x, Output)], ordered=True)
        for param in function.params:
            proto.signature.input_arg.add(name=writer.tensor(param), type=param.dtype.as_datatype_enum)
        for index, result in enumerate(function.results):
            dtype = dtypes.as_dtype(result.dtype)
            proto.signature.output_arg.add(name=f"result_{index}", type=dtype.base_dtype.as_datatype_enum)
            proto.ret[f"result_{index}"] = writer.tensor(result)
        return proto.signature.name

    def _output(self, x):
        if x.node is None:
            return f"param_{x.index}"
        definition = DEFINITIONS[x.node.type]
        attrs = {**definition.defaults, **x.node.attrs}
        places = [f"{output.name}:{i}" for output in definition.outputs for i in range(output.length(attrs))]
        return f"{self.names[x.node]}:{places[x.index]}"

    def _constant(self, name):
        return f"{name}:output:0"


def describe(case):
    """One line that tells a case from its neighbours."""

    def spell(x):
        if isinstance(x, Output):
            return x.node.type
        is_short = x.size <= 6 and is_setting(x)
        return str(x.tolist()) if is_short else f"{dtypes.as_dtype(x.dtype).short}{list(np.shape(x))}"

    def call(node):
        decided = {name for argument in DEFINITIONS[node.type].inputs for name in (argument.type, argument.count)}
        attrs = [
            f"{name}={'...' if isinstance(v, Function) else v!r}"
            for name, v in node.attrs.items()
            if name not in decided
        ]
        return f"{node.type}({', '.join([*map(spell, node.inputs), *attrs])})"

    return "; ".join(call(step if isinstance(step, Node) else step.node) for step in case.steps)
