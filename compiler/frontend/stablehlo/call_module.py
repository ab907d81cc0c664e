"""XlaCallModule, in which JAX and Keras 3 put a whole program, becomes a call of that program's functions."""

from dataclasses import replace
from functools import partial

from tflower.compiler import core
from tflower.compiler.frontend.graph.signatures import CALL_MODULE
from tflower.compiler.frontend.stablehlo.importing import Importer
from tflower.compiler.frontend.stablehlo.parser import parse
from tflower.compiler.frontend.stablehlo.serialized import as_text
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.dialects import check_attributes
from tflower.compiler.ir.nodes import CALL, ENTRY, Module, Op, Symbol, Value
from tflower.compiler.ir.rewriting import rewrite
from tflower.compiler.ops.hlo.table import HLO_OPS
from tflower.runtime.errors import InvalidArgumentError, OpError, UnimplementedError

_ORIGIN = "The module of XlaCallModule"


def expand_modules(module: Module) -> None:
    for function in list(module.functions.values()):
        if any(op.kind is CALL_MODULE for op in function.body.walk()):
            rewrite(function.body, partial(_expand, module))


def _expand(module: Module, op: Op) -> list[Value] | None:
    try:
        return _as_call(module, op) if op.kind is CALL_MODULE else None
    except OpError as error:
        raise error.at(op.node) from None


def _as_call(module: Module, op: Op) -> list[Value]:
    """A program for several platforms takes the number of one first. One for a GPU alone runs here if its ops do."""
    check_attributes(op.attrs, CALL_MODULE.parameters)
    attrs = {**CALL_MODULE.defaults, **op.attrs}
    if attrs["dim_args_spec"]:
        raise UnimplementedError("dim_args_spec is from before TensorFlow 2.13: export the model again")
    platforms = [platform.upper() for platform in attrs["platforms"]]
    program = parse(as_text(attrs["module"].encode("utf-8", "surrogateescape"), _ORIGIN), _ORIGIN)
    functions = Importer(program, op.node).functions(may_lack=len(platforms) > 1)

    for function in functions.values() if "shape_assertions" in attrs["disabled_checks"] else ():
        rewrite(function.body, lambda inner: [] if inner.kind is HLO_OPS["hlo.shape_assertion"] else None)

    body, arguments = functions[ENTRY].body, list(op.operands)
    if len(platforms) > 1 and body.params:
        arguments.insert(0, core.constant(platforms.index("CPU") if "CPU" in platforms else 0, body.params[0].dtype))
    for role, outer, inner in (("takes", arguments, body.params), ("gives", op.results, body.results)):
        wanted, found = (", ".join(value.dtype.name for value in values) for values in (outer, inner))
        if wanted != found:
            raise InvalidArgumentError(f"{_ORIGIN} {role} ({found}), but the node has ({wanted})")

    prefix = f"xla#{len(module.functions)}."
    for name, function in functions.items():
        for inner_op in function.body.walk():
            symbols = {key: Symbol(prefix + v.name) for key, v in inner_op.attrs.items() if isinstance(v, Symbol)}
            inner_op.attrs = {**inner_op.attrs, **symbols}
        module.functions[prefix + name] = replace(function, name=prefix + name, inputs=(), outputs=())
    types = [result.type for result in op.results]
    return list(current().create(CALL, arguments, types, {"callee": Symbol(prefix + ENTRY)}).results)
