"""`tflower inspect`. It is for models that do not run yet, too: what stands in the way is part of the report."""

import argparse
import json
import math
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tflower.compiler.frontend.graph import Tensor
from tflower.compiler.frontend.graph.signatures import find_op
from tflower.compiler.frontend.model_files.opening import StoredModel, read_model
from tflower.compiler.frontend.model_files.restoration import VARIABLE_OPS
from tflower.compiler.frontend.model_files.traces import CALL, Port, Trace, saved_functions
from tflower.compiler.frontend.stablehlo.files import is_stablehlo
from tflower.compiler.frontend.translation.translate import feed_shape
from tflower.compiler.ir.literals import spell_shape
from tflower.compiler.ir.nodes import CONSTANT, Value
from tflower.driver.modules import Modules
from tflower.driver.sources import is_module
from tflower.runtime import dtypes
from tflower.runtime.errors import OpError
from tflower.runtime.formats.attributes import decode_attr, decode_shape
from tflower.tools.commands.arguments import add_model_arguments
from tflower.tools.commands.job import Job
from tflower.tools.views.terminal import printable, show_table, spell_bytes

Facts = dict[str, Any]
_FORMATS = {
    "graphdef": "GraphDef",
    "metagraph": "MetaGraph",
    "savedmodel": "SavedModel",
    "text": "tflower IR text",
    "stablehlo": "StableHLO",
}
_MOST_FUNCTIONS = 12
_WEIGHT_DTYPES = {dtype.as_datatype_enum: dtype for dtype in dtypes.ALL if dtype.kind in "fc"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_model_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    if not (arguments.signature or arguments.function or arguments.output or is_module(arguments.model)):
        stored = read_model(arguments.model)
        if not stored.signatures:
            functions = list(saved_functions(stored.objects))
            arguments.function = CALL if CALL in functions else next(iter(functions), None)
        arguments.signature = None if stored.signature else next(iter(stored.signatures), None)
    job = Job(arguments)
    facts = (
        _of_text(job.modules, arguments.model)
        if job.source.stored is None
        else _of_graph(job, job.source.stored, arguments.function)
    )
    facts["next"] = None if facts["problem"] else _next_command(arguments, facts, job.modules.tokens())
    if arguments.json:
        print(json.dumps(facts, indent=2))
    else:
        _show(facts)


def _of_text(modules: Modules, path: str) -> Facts:
    def ports(names: Sequence[str], values: Sequence[Value]) -> list[Facts]:
        return [{"name": n, "dtype": v.dtype.name, "shape": v.type.erased().shape} for n, v in zip(names, values)]

    module = modules.main
    entry, constants = module.entry, (op.result for op in module.walk() if op.kind is CONSTANT)
    return {
        "format": "stablehlo" if is_stablehlo(path) else "text",
        "functions": len(module.functions) - 1,
        "signatures": {},
        "signature": None,
        "saved_functions": {},
        "function": None,
        "checkpoint": None,
        "inputs": ports(entry.inputs, entry.body.params),
        "outputs": ports(entry.outputs, entry.body.results),
        "parameters": _parameters((value.dtype.as_datatype_enum, value.shape) for value in constants),
        "ops": dict(Counter(op.kind.name for op in module.walk()).most_common()),
        "py_funcs": modules.tokens(),
        "unsupported": {},
        "problem": None,
    }


def _of_graph(job: Job, stored: StoredModel, function: str | None) -> Facts:
    source, functions = job.source, stored.graph_def.library.function
    nodes = [*stored.graph_def.node, *(node for each in functions for node in each.node_def)]
    callable_names = {each.signature.name for each in functions}
    constants = [node.attr["value"].tensor for node in nodes if node.op == "Const"]
    weights = [(tensor.dtype, decode_shape(tensor.tensor_shape).dims) for tensor in constants]
    variables = (node.attr for node in nodes if node.op in VARIABLE_OPS)
    weights += [(attrs["dtype"].type, decode_shape(attrs["shape"].shape).dims) for attrs in variables]
    shapes: list[Any] = [feed_shape(tensor) for tensor in source.feeds]
    try:
        shapes, problem = [param.type.shape for param in job.modules.main.entry.body.params], None
        job.require_ready()
    except OpError as error:
        problem = str(error)
    return {
        "format": stored.format,
        "functions": len(functions),
        "signatures": {
            key: {"inputs": s.inputs, "outputs": s.outputs} for key, s in stored.signatures.items() if key != function
        },
        "signature": None if function else stored.signature_key,
        "saved_functions": {path: _of_trace(trace) for path, trace in saved_functions(stored.objects).items()},
        "function": function,
        "checkpoint": stored.checkpoint,
        "inputs": list(map(_port, source.inputs, source.feeds, shapes)),
        "outputs": [_port(name, tensor, tensor.static_shape) for name, tensor in zip(source.outputs, source.fetches)],
        "parameters": _parameters(weights),
        "ops": dict(Counter(node.op for node in nodes).most_common()),
        "py_funcs": sorted({str(decode_attr(node.attr["token"])) for node in nodes if "PyFunc" in node.op}),
        "unsupported": {
            node.op: node.name for node in reversed(nodes) if not (node.op in callable_names or find_op(node.op))
        },
        "problem": problem,
    }


def _of_trace(trace: Trace) -> Facts:
    def ports(side: Mapping[str, Port]) -> list[Facts]:
        known = {dtype.as_datatype_enum: dtype.name for dtype in dtypes.ALL}
        return [{"name": name, "dtype": known.get(port.dtype), "shape": port.shape} for name, port in side.items()]

    return {"inputs": ports(trace.inputs), "outputs": ports(trace.outputs), "settings": trace.settings}


def _port(name: str, tensor: Tensor, shape: Any) -> Facts:
    dtype = tensor.known_dtype and tensor.known_dtype.base_dtype.name
    return {"name": name, "dtype": dtype, "shape": shape, "tensor": tensor.name}


def _parameters(tensors: Iterable[tuple[int, Any]]) -> Facts:
    """The elements of the floating-point constants and variables that are not scalars."""
    sizes = [(math.prod(s), _WEIGHT_DTYPES[d].size) for d, s in tensors if d in _WEIGHT_DTYPES and s and None not in s]
    return {"count": sum(count for count, _ in sizes), "bytes": sum(count * size for count, size in sizes)}


def _next_command(arguments: argparse.Namespace, facts: Facts, tokens: Sequence[str]) -> str:
    """`bench` makes up its inputs, so it can be tried at once wherever only the size of the batch is open."""
    inputs = facts["inputs"]
    is_ready = all(port["shape"] is not None and None not in port["shape"][1:] for port in inputs)
    is_ready &= all(port["dtype"] != "string" for port in inputs)
    words = ["tflower", "bench" if is_ready else "run", arguments.model]
    for flag in ("signature", "function", "checkpoint"):
        words += [f"--{flag}", value] if (value := getattr(arguments, flag)) else []
    for number, port in enumerate(inputs):
        if not is_ready:
            words += ["--input", f"{port['name']}=input_{number}.npy"]
            continue
        words += ["--input", port["name"]] if arguments.input else []
        if None in port["shape"] or arguments.shape:
            words += ["--shape", f"{port['name']}={','.join('1' if n is None else str(n) for n in port['shape'])}"]
    words += [word for name in arguments.output for word in ("--output", name)]
    words += [word for token in tokens for word in ("--py-func", f"{token}=module:function")]
    return shlex.join(words)


def _show(facts: Facts) -> None:
    parameters = facts["parameters"]
    summary = {
        "format": _FORMATS[facts["format"]],
        "ops": f"{sum(facts['ops'].values()):,}",
        "functions": facts["functions"],
        "parameters": f"{parameters['count']:,} ({spell_bytes(parameters['bytes'])})",
        "checkpoint": facts["checkpoint"],
        "PyFunc tokens": ", ".join(facts["py_funcs"]),
    }
    show_table("Model", ("", ""), (row for row in summary.items() if row[1]))
    signatures = (
        (key + " (shown below)" * (key == facts["signature"]), ", ".join(ends["inputs"]), ", ".join(ends["outputs"]))
        for key, ends in facts["signatures"].items()
    )
    show_table("Signatures", ("key", "inputs", "outputs"), signatures)
    _show_functions(facts)
    for title in ("Inputs", "Outputs"):
        rows = (
            (name := port["name"], port["dtype"] or "?", spell_shape(port["shape"]), _alias(name, port.get("tensor")))
            for port in facts[title.lower()]
        )
        show_table(title, ("",) * 4, rows)
    show_table("Ops", ("",), [[", ".join(f"{op}({count})" for op, count in facts["ops"].items())]])
    title = "Unsupported ops" if facts["problem"] else "Unsupported ops, which these outputs do not need"
    show_table(title, ("op", "a node that uses it"), sorted(facts["unsupported"].items()))
    print(printable(f"It cannot run as it is: {facts['problem']}" if facts["problem"] else f"Try: {facts['next']}"))


def _show_functions(facts: Facts) -> None:
    """A Keras model has one for every layer, so only those nearest to the root are shown."""

    def argument(port: Facts) -> str:
        return f"{port['name']}: {port['dtype']}{spell_shape(port['shape'])}" if port["dtype"] else port["name"]

    functions = list(facts["saved_functions"].items())
    rows = [
        (
            path + " (shown below)" * (path == facts["function"]),
            ", ".join([*map(argument, ends["inputs"]), *(f"{name}={x!r}" for name, x in ends["settings"].items())]),
            ", ".join(port["name"] for port in ends["outputs"]),
        )
        for path, ends in functions[:_MOST_FUNCTIONS]
    ]
    rest = f", but for {len(functions) - len(rows)} that --json lists" * (len(functions) > len(rows))
    show_table(f"Saved functions{rest}", ("path", "arguments", "outputs"), rows)


def _alias(name: str, tensor: str | None) -> str:
    return "" if tensor in (None, name, f"{name}:0") else f"the tensor {tensor}"
