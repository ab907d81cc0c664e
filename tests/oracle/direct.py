"""A GraphDef of plain ops in order, as a module."""

from tflower.compiler.formats.attributes import decode_attr
from tflower.compiler.ir.builder import building
from tflower.compiler.ir.nodes import ENTRY, Block, Function, Module, Type, Value
from tflower.compiler.ops import OPS


def to_module(program):
    body, tensors = Block(), {}
    with building(body) as builder:
        for node in program.graph.node:
            builder.node, attrs = node.name, {name: decode_attr(value) for name, value in node.attr.items()}
            if f"{node.name}:0" in program.feeds:
                body.params.append(Value(Type(attrs["dtype"], None)))
                results = body.params[-1:]
            else:
                operands = [tensors[name if ":" in name else f"{name}:0"] for name in node.input if name[0] != "^"]
                attrs = OPS[node.op].complete(attrs, [value.dtype for value in operands])
                types = [Type(dtype, None) for dtype in OPS[node.op].output_dtypes(attrs)]
                results = builder.create(OPS[node.op], operands, types, attrs).results
            tensors |= {f"{node.name}:{index}": result for index, result in enumerate(results)}
        body.results = [tensors[name] for name in program.fetches]
    return Module({ENTRY: Function(ENTRY, body)})
