"""GraphDefs written node by node, and a way to run them."""

import engines
import numpy as np

from tflower.compiler.frontend.graph_defs.importing import graph_from_def
from tflower.compiler.frontend.translation.endpoints import find_operation, find_tensor
from tflower.compiler.frontend.translation.translate import to_module
from tflower.compiler.ir.verifier import verify
from tflower.runtime import dtypes, protos
from tflower.runtime.formats.attributes import ShapeAttr, encode_attr


def node(name, op, *inputs, **attrs):
    """Attributes that the inputs decide may be left out, as they are in some real files."""
    return protos.NodeDef(name=name, op=op, input=inputs, attr={key: encode_attr(x) for key, x in attrs.items()})


def const(name, value, *controls, dtype=np.int32):
    array = np.array(value, dtype)
    return node(name, "Const", *controls, value=array, dtype=dtypes.as_dtype(array.dtype))


def placeholder(name, dtype=dtypes.int32, shape=()):
    return node(name, "Placeholder", dtype=dtype, shape=ShapeAttr(shape))


def function(name, inputs, outputs, *nodes, attrs=(), control=()):
    """`inputs` maps names to types, `outputs` names to a type and a tensor. A string for a type names an attribute."""

    def argument(key, type):
        return (
            {"name": key, "type_attr": type} if isinstance(type, str) else {"name": key, "type": type.as_datatype_enum}
        )

    signature = {
        "name": name,
        "input_arg": [argument(key, type) for key, type in inputs.items()],
        "output_arg": [argument(key, type) for key, (type, _) in outputs.items()],
        "attr": [{"name": key, "type": "type"} for key in attrs],
    }
    returned = {key: tensor for key, (_, tensor) in outputs.items()}
    return protos.FunctionDef(signature=signature, node_def=nodes, ret=returned, control_ret={x: x for x in control})


def graph_def(*nodes, functions=(), producer=27):
    return protos.GraphDef(node=nodes, library={"function": functions}, versions={"producer": producer})


def loop(frame, starts, condition, following, *nodes):
    """A TensorFlow 1 loop. Its variable `v` is `v` in the condition, `v/body` in the body and `v/exit` afterwards."""
    made = [node(f"{frame}/go", "LoopCond", condition), *nodes]
    for (name, start), result in zip(starts.items(), following):
        made += [
            node(f"{name}/enter", "Enter", start, frame_name=frame),
            node(name, "Merge", f"{name}/enter", f"{name}/next"),
            node(f"{name}/switch", "Switch", name, f"{frame}/go"),
            node(f"{name}/body", "Identity", f"{name}/switch:1"),
            node(f"{name}/next", "NextIteration", result),
            node(f"{name}/exit", "Exit", f"{name}/switch"),
        ]
    return made


def module_of(definition, feeds, fetches, targets=(), feed_dtypes=None):
    graph = graph_from_def(definition)
    tensors = ([find_tensor(graph, name) for name in names] for names in (feeds, fetches))
    module = to_module(graph, *tensors, [find_operation(graph, name) for name in targets], feed_dtypes)
    verify(module)
    return module


def run(definition, feeds, fetches, targets=(), **settings):
    """The fetches as lists and numbers, by the interpreter. Python's ints are fed as int32."""
    arrays = [np.array(x, np.int32) if type(x) is int else np.asarray(x) for x in feeds.values()]
    module = module_of(definition, feeds, fetches, targets, [dtypes.as_dtype(x.dtype) for x in arrays])
    return [x.tolist() for x in engines.interpret(module, *arrays, **settings)]


def kinds(module):
    return [op.kind.name.removeprefix("tf.") for op in module.walk()]
