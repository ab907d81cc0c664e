"""A model compiled ahead of time: the files that `tflower compile` writes. Internal."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from tflower.compiler.aot.c_header import header_text
from tflower.compiler.aot.c_surface import OPTIONAL_TOKEN, host_ops, object_ports
from tflower.compiler.aot.javascript import module_text
from tflower.compiler.aot.library import emit_library, stem_of
from tflower.compiler.aot.toolchain import Packager
from tflower.compiler.codegen.program.modules import ports_of
from tflower.compiler.core import primitives as p
from tflower.compiler.frontend.graph import Graph, Operation, Tensor
from tflower.compiler.ir.nodes import Module, Op, Symbol, Value
from tflower.compiler.ops import OpDef
from tflower.compiler.ops.text.tables import lookup
from tflower.compiler.ops.xla.computations import is_computation
from tflower.driver.backends import Cpu
from tflower.driver.executable import State
from tflower.driver.modules import Modules
from tflower.driver.pipeline import Pipeline, Specialization
from tflower.driver.readiness import require_state
from tflower.driver.snapshots import values_in
from tflower.passes.core.lower import NeedsInputs
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError, UnimplementedError
from tflower.runtime.native.callbacks import HOST_PREFIX
from tflower.runtime.native.program import Manifest
from tflower.runtime.os.files import FilePath, write_atomically

_ON_BOXES = (f"{HOST_PREFIX}Deferred", f"{HOST_PREFIX}Box")
"""How the tokens start of the host ops that stand in for an op on a tensor of unknown rank."""


def write_library(
    path: FilePath,
    module: Module,
    initializer: Module | None,
    variables: Mapping[str, Array],
    pipeline: Pipeline,
    backend: Cpu,
    graph: Graph | None = None,
    allows_host_ops: bool = False,
) -> list[str]:
    """Write a library with its header, or a .wasm file with its JavaScript module, and give the warnings.

    `variables` has the checkpoint's values, and `initializer` runs once before `module` does. Errors name
    the tensors of `graph`, which the modules came from.
    """
    path = Path(path)
    stem, packager = stem_of(path.stem), Packager(path.name, backend.target)
    modules, initializer = Modules(module, initializer), initializer and _to_core(initializer, pipeline, {}, graph)
    if initializer and _only_fills_tables(initializer):
        variables, initializer = _initialized(modules, variables, pipeline), None
    shared = _variables_of(initializer) if initializer else set()
    frozen = {name: array for name, array in variables.items() if name not in shared}
    main = _to_core(module, pipeline, frozen, graph)
    require_state([initializer, main], variables)
    if not shared & _variables_of(main) and all(op.attrs["token"] == OPTIONAL_TOKEN for op in _callbacks(main)):
        initializer = None  # It cannot matter, and its host ops would keep C from running the model.
    if not allows_host_ops:
        _require_native([main, *filter(None, [initializer])], graph)
    kernels = pipeline.to_backend(main, backend), initializer and pipeline.to_backend(initializer, backend)
    code, manifest, exports = emit_library(stem, *kernels, variables, backend.target)
    files = packager.package(stem, code, exports)
    if backend.target.system == "web":
        files[f"{path.stem}.mjs"] = module_text(stem, path.name, manifest).encode()
    else:
        files[f"{path.stem}.h"] = header_text(stem, manifest, backend.target).encode()
    with ExitStack() as writing:
        for name, content in files.items():
            permissions = 0o777 if name.endswith((".so", ".dylib", ".dll")) else 0o666
            writing.enter_context(write_atomically(path.with_name(name), permissions=permissions)).write(content)
    return _warnings(manifest)


def _to_core(module: Module, pipeline: Pipeline, frozen: Mapping[str, Array], graph: Graph | None) -> Module:
    inputs = ports_of(module.entry.body.params, module.entry.inputs, "input")
    for port in inputs:
        if port.shape is None:
            raise InvalidArgumentError(f"The rank of '{port.name}' is not known. {_give_shape(port.name)}")
    optimized = pipeline.optimize(module)
    for op in optimized.walk():
        functions = [name for name, value in op.attrs.items() if isinstance(value, Symbol)]
        if isinstance(op.kind, OpDef) and not all(is_computation(op.kind, name) for name in functions):
            message = f"{op.kind.type} has a function compiled while it runs, which a library cannot do"
            raise UnimplementedError(message, node=op.node)
    try:
        core = pipeline.to_core(optimized, Specialization(frozen=frozen))
    except NeedsInputs as need:
        if need.values:
            remedy = f"A library cannot be fed '{inputs[min(need.values)].name}': make it a constant of the graph"
        else:
            port = inputs[min(need.shapes)]
            sizes = ",".join("N" if size is None else str(size) for size in port.shape or ())
            remedy = f"Give a size for each N in --shape '{port.name}={sizes}'"
        raise InvalidArgumentError(f"{need.message}. {remedy}", node=need.node) from None
    _require_ranks(core, graph)
    return core


def _callbacks(module: Module) -> list[Op]:
    return [op for op in module.walk() if op.kind in (p.CALLBACK, p.PURE_CALLBACK)]


def _variables_of(module: Module) -> set[str]:
    return {op.attrs["name"] for op in module.walk() if op.kind is p.VARIABLE}


def _only_fills_tables(initializer: Module) -> bool:
    """Whether it fills some, and its outcome depends on nothing but the model and its files."""
    is_repeatable = all(op.kind is not p.ENTROPY for op in initializer.walk())
    is_quiet = all(op.attrs["token"] in (OPTIONAL_TOKEN, f"{HOST_PREFIX}ReadFile") for op in _callbacks(initializer))
    return is_repeatable and is_quiet and any(name.startswith(lookup.PREFIX) for name in _variables_of(initializer))


def _initialized(modules: Modules, variables: Mapping[str, Array], pipeline: Pipeline) -> dict[str, Array]:
    """The variables and tables after the initializer has run, so that they can lie in the library."""
    with closing(State(initial=variables)) as state:
        modules.initialize(state, pipeline.options)
        return {**variables, **values_in(state, modules)}


def _require_native(modules: Sequence[Module], graph: Graph | None) -> None:
    needs = {}
    for op in (op for module in modules for op in _callbacks(module)):
        if (token := op.attrs["token"]).startswith(HOST_PREFIX) and token != OPTIONAL_TOKEN:
            node = graph.find_node(op.node) if graph else None
            needs[node.type if node else token.removeprefix(HOST_PREFIX)] = op.node
    if needs:
        listed = ", ".join(f"{type} (as in '{node}')" if node else type for type, node in sorted(needs.items()))
        raise UnimplementedError(
            f"These ops run in Python, so a program in C or JavaScript cannot run the model: {listed}. "
            "Give --host-ops for a library that tflower.runtime.load_library runs"
        )


def _require_ranks(module: Module, graph: Graph | None) -> None:
    """A library has no compiler to call when a box arrives."""
    for op in _callbacks(module):
        if not op.attrs["token"].startswith(_ON_BOXES):
            continue
        boxes = [operand for operand in op.operands if operand.is_box]
        if not boxes:
            message = "An operand decides this op's code or its result's rank, but is known only at run time"
            raise UnimplementedError(f"{message}. A library needs it to be a constant", node=op.node)
        tensor = _tensor_of(boxes[0], graph.find_node(op.node) if graph else None)
        if tensor is not None and tensor.graph is graph:
            message = f"The rank of '{tensor.name}' is known only at run time. {_give_shape(tensor.name)}"
        else:
            what = "an operand" if tensor is None else f"'{tensor.name}'"
            message = f"The rank of {what} is known only at run time. --shape cannot reach it: give it in the model"
        raise InvalidArgumentError(message, node=op.node)


def _tensor_of(box: Value, user: Operation | None) -> Tensor | None:
    """The input of `user` that the box stands for, from before any Identity."""
    candidates = []
    for tensor in user.inputs if user else ():
        while tensor.op.type == "Identity" and not tensor.op.inputs[0].dtype.is_ref:
            tensor = tensor.op.inputs[0]
        candidates += [tensor] if tensor.static_shape is None else []

    def likelihood(tensor: Tensor) -> tuple[bool, bool]:
        """A reference variable is read by its user, so its box bears no name of its own."""
        is_maker = box.op is not None and box.op.node == tensor.op.name
        return is_maker, any(other.dtype.is_ref for other in (tensor, *tensor.op.inputs))

    return max(candidates, key=likelihood, default=None)


def _give_shape(name: str) -> str:
    return f"Give it, with ? for a size that varies, as in --shape '{name}=?,3'"


def _warnings(manifest: Manifest) -> list[str]:
    warnings = []
    if ops := host_ops(manifest.parts):
        listed = ", ".join(token.removeprefix(HOST_PREFIX) for token in ops)
        warnings.append(f"The model has host ops, which only tflower.runtime.load_library binds: {listed}")
    if objects := object_ports(manifest.main.description):
        warnings.append(f"C cannot pass the host's objects, as {', '.join(map(repr, objects))} needs: use load_library")
    return warnings
