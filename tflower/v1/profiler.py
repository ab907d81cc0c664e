"""`tf.profiler`: counts of a graph's parameters and arithmetic. For times, see `tf.train.ProfilerHook`."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from tflower.compiler.frontend.graph import Graph, Operation, Tensor, get_default_graph
from tflower.compiler.frontend.graph.graphs import FunctionGraph
from tflower.runtime.errors import UnimplementedError
from tflower.runtime.os.files import write_atomically

__all__ = ["ProfileOptionBuilder", "profile"]

_TRAINABLE = "_trainable_variables"
"""The type that a trainable variable's op has besides its own."""


def _size(x: Tensor, *axes: int) -> int:
    """The number of elements, or of those along some axes. An op with an unknown size counts for nothing."""
    sizes = x.shape.as_list()
    return math.prod(size or 0 for size in ([sizes[axis] for axis in axes] if axes else sizes))


def _product(op: Operation) -> int:
    is_transposed = op.get_attr("transpose_a" if op.type == "MatMul" else "adj_x")
    return 2 * _size(op.outputs[0]) * _size(op.inputs[0], -2 if is_transposed else -1)


def _backward(op: Operation, image: Tensor, filter: Tensor) -> int:
    return 2 * _size(image) * _size(filter) // max(_size(image, -1) * int(math.prod(op.get_attr("strides"))), 1)


def _window(op: Operation) -> int:
    return int(math.prod(op.get_attr("ksize")))


_COUNTS: dict[str, Callable[[Operation], int]] = {
    "Add BiasAdd Equal Greater GreaterEqual Less LessEqual Maximum Minimum Mul NotEqual Pow RealDiv Sub "
    "AssignAdd AssignSub Log Neg Reciprocal Square": lambda op: _size(op.outputs[0]),
    "Rsqrt SquaredDifference": lambda op: 2 * _size(op.outputs[0]),
    "RsqrtGrad": lambda op: 4 * _size(op.outputs[0]),
    "Softmax": lambda op: 5 * _size(op.outputs[0]),
    "AddN": lambda op: (len(op.inputs) - 1) * _size(op.outputs[0]),
    "L2Loss": lambda op: 3 * _size(op.inputs[0]) - 1,
    "Mean": lambda op: _size(op.inputs[0]),
    "ArgMax ArgMin BiasAddGrad Sum": lambda op: _size(op.inputs[0]) - _size(op.outputs[0]),
    "BatchMatMul MatMul": _product,
    "Conv2D Conv3D": lambda op: 2 * _size(op.outputs[0]) * _size(op.inputs[1]) // _size(op.inputs[1], -1),
    "DepthwiseConv2dNative Dilation2D": lambda op: 2 * _size(op.outputs[0]) * _size(op.inputs[1], 0, 1),
    "Conv2DBackpropInput": lambda op: _backward(op, op.outputs[0], op.inputs[1]),
    "Conv2DBackpropFilter": lambda op: _backward(op, op.inputs[0], op.outputs[0]),
    "AvgPool MaxPool": lambda op: _window(op) * _size(op.outputs[0]),
    "AvgPoolGrad": lambda op: 2 * _window(op) * _size(op.inputs[1]),
    "MaxPoolGrad": lambda op: (_window(op) + 1) * _size(op.inputs[1]),
}
"""The ops that TensorFlow 1.15 counts."""
_COUNT_BY_TYPE = {op_type: count for op_types, count in _COUNTS.items() for op_type in op_types.split()}


def _float_ops(op: Operation) -> int:
    is_known = op.type in _COUNT_BY_TYPE and all(x.shape.rank is not None for x in (*op.inputs, *op.outputs))
    return max(_COUNT_BY_TYPE[op.type](op), 0) if is_known else 0


def _with_branches(graph: Graph) -> Iterator[Operation]:
    """The ops of a loop or a branch count once, as they are nodes of TensorFlow 1's graph."""
    for op in graph.nodes.values():
        yield op
        for value in op.stated.values():
            for inner in value if isinstance(value, tuple) else (value,):
                yield from _with_branches(inner) if isinstance(inner, FunctionGraph) and inner.is_branch else ()


@dataclass
class Node:
    name: str
    total_parameters: int = 0
    total_float_ops: int = 0
    children: list[Self] = field(default_factory=list)


class ProfileOptionBuilder:
    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        self._options = dict(options or {})

    @staticmethod
    def trainable_variables_parameter() -> dict[str, Any]:
        return {"account_type_regexes": [_TRAINABLE], "select": ["params"], "output": "stdout"}

    @staticmethod
    def float_operation() -> dict[str, Any]:
        return {"account_type_regexes": [".*"], "select": ["float_ops"], "output": "stdout"}

    def _with(self, **options: Any) -> Self:
        self._options |= options
        return self

    def select(self, attributes: Any) -> Self:
        return self._with(select=list(attributes))

    def order_by(self, attribute: str) -> Self:
        return self._with(order_by=attribute)

    def with_accounted_types(self, account_type_regexes: Any) -> Self:
        return self._with(account_type_regexes=list(account_type_regexes))

    def with_empty_output(self) -> Self:
        return self._with(output="none")

    def with_stdout_output(self) -> Self:
        return self._with(output="stdout")

    def with_file_output(self, outfile: str) -> Self:
        return self._with(output=f"file:outfile={outfile}")

    def build(self) -> dict[str, Any]:
        return dict(self._options)


def profile(
    graph: Graph | None = None, run_meta: Any = None, op_log: Any = None, cmd: str = "scope", options: Any = None
) -> Node:
    """The totals, with a child for each op type if `cmd` is "op", and else for each node. It also prints them."""
    graph, options = graph or get_default_graph(), options or ProfileOptionBuilder.trainable_variables_parameter()
    selected = options.get("select", ["params"])
    if others := {*selected} - {"params", "float_ops"} | options.keys() & {"start_name_regexes", "trim_name_regexes"}:
        raise UnimplementedError(f"tflower's profiler counts a whole graph's params and float_ops, without {others}")
    trainable = {variable.op: variable for variable in graph.get_collection("trainable_variables")}
    variables = {variable.op: variable for variable in graph.get_collection("variables")} | trainable
    parameters, float_ops = Counter[str](), Counter[str]()
    for op in _with_branches(graph):
        types = [op.type, _TRAINABLE] if op in trainable else [op.type]
        if any(re.fullmatch(pattern, x) for pattern in options.get("account_type_regexes", [".*"]) for x in types):
            key = op.type if cmd == "op" else op.name
            parameters[key] += variables[op].shape.num_elements() or 0 if op in variables else 0
            float_ops[key] += _float_ops(op)
    counts = {"params": parameters, "float_ops": float_ops}
    names = sorted({name for kind in selected for name in +counts[kind]})
    if (order := options.get("order_by")) in counts:
        names.sort(key=lambda name: -counts[order][name])
    lines = [f"Total: {', '.join(f'{counts[kind].total():,} {kind}' for kind in selected)}"]
    lines += [f"  {name}: {', '.join(f'{counts[kind][name]:,}' for kind in selected)}" for name in names]
    if (output := options.get("output", "stdout")).startswith("file:"):
        with write_atomically(output.partition("=")[2]) as file:
            file.write("\n".join([*lines, ""]).encode())
    elif output != "none":
        print(*lines, sep="\n")
    children = [Node(name, parameters[name], float_ops[name]) for name in names]
    return Node("_TFProfRoot", parameters.total(), float_ops.total(), children)
