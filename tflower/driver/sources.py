"""A model's files, with its inputs and outputs chosen, as a module and the state that it starts from. Internal."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Graph, Operation, Tensor, build
from tflower.compiler.frontend.graph_defs.importing import graph_from_def
from tflower.compiler.frontend.graph_defs.reading import node_name
from tflower.compiler.frontend.model_files.function_calls import default_function, with_function
from tflower.compiler.frontend.model_files.opening import StoredModel, is_ir_text, read_model
from tflower.compiler.frontend.model_files.restoration import has_tables, table_contents, variable_values, with_forests
from tflower.compiler.frontend.model_files.table_filling import table_initializers
from tflower.compiler.frontend.model_files.thawing import thaw
from tflower.compiler.frontend.stablehlo.files import is_stablehlo, read_stablehlo
from tflower.compiler.frontend.translation.endpoints import default_inputs, default_outputs, find_operation, find_tensor
from tflower.compiler.frontend.translation.translate import to_module
from tflower.compiler.ir.nodes import CONSTANT, Module, Op, Type
from tflower.compiler.ir.printer import print_module
from tflower.driver.modules import Modules
from tflower.passes.core.lower import NeedsInputs, lower
from tflower.passes.graph.inline import require_bounded
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import InvalidArgumentError, NotFoundError, ResourceExhaustedError
from tflower.runtime.formats.text import decode_text
from tflower.runtime.native.feeds import position_of
from tflower.runtime.os.files import FilePath, read_bytes, write_atomically
from tflower.runtime.os.spilling import SpillFile

Names = tuple[str, ...] | None


@dataclass(frozen=True)
class Source:
    """`inputs` and `outputs` are spelt as the user gave them. Text has no graph, and a graph no fixed module.

    A pickled one brings its assets along, but leaves the checkpoint behind.
    """

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    text_module: Module | None = None
    stored: StoredModel | None = None
    graph: Graph | None = None
    feeds: Sequence[Tensor] = ()
    fetches: Sequence[Tensor] = ()
    assets: Mapping[Tensor, str] = field(default_factory=dict)
    targets: Sequence[Operation] = ()  # Run for their effects.

    @property
    def untyped(self) -> list[str]:
        """The inputs whose dtype only the fed array can tell."""
        return [name for name, tensor in zip(self.inputs, self.feeds) if not tensor.has_dtype]

    def module(self, fed: Sequence[DType | None] | None = None) -> Module:
        """`fed` has a dtype for each of the `untyped` inputs, at its place among all."""
        if self.graph is None:
            assert self.text_module
            return self.text_module
        assets = {tensor: path for tensor, path in self.assets.items() if tensor not in self.feeds}
        fed = [*(fed or [None] * len(self.feeds)), *[dtypes.string] * len(assets)]
        module = _with_paths(
            to_module(self.graph, [*self.feeds, *assets], self.fetches, self.targets, fed), list(assets.values())
        )
        module.entry.inputs, module.entry.outputs = self.inputs, self.outputs
        return module

    def initializer(self) -> Module | None:
        """What runs once, after the variables are restored: it restores the tables, and then runs the init op."""
        if self.graph is None or self.stored is None:
            return None
        graph, contents = self.graph, table_contents(self.stored)
        restoring = [fill_table(find_tensor(graph, name), *entries) for name, entries in contents.items()]
        targets = [find_operation(graph, name) for name in self.stored.init_ops]
        module = _with_paths(to_module(graph, list(self.assets), [], targets), list(self.assets.values()))
        first = to_module(graph, [], [], restoring)
        module.entry.body.ops[:0] = first.entry.body.ops
        module.functions = first.functions | module.functions
        return module if any(op.kind.traits for op in module.walk()) else None

    def variables(self, modules: Modules) -> dict[str, Array]:
        """The first values of the variables of these modules, by the names that compiled code uses."""
        if self.stored is None:
            return {}
        thawed = {name: self.stored.initial[name] for name, _ in modules.variable_ops() if name in self.stored.initial}
        if self.stored.checkpoint is None:
            return thawed
        values = variable_values(self.stored)
        names = {name: op.node for name, op in modules.variable_ops() if op.node in values}
        with SpillFile[str]() as spill:
            for name, node in names.items():
                spill.put(name, values[node])
            return thawed | spill.arrays()

    def __reduce__(self) -> tuple[Any, ...]:
        if self.stored is None:
            return _from_text, (print_module(self.module()), "a pickle", self.inputs, self.outputs)
        files = {path: read_bytes(path) for path in self.stored.assets.values()}
        stored = replace(self.stored, meta_graph=None, checkpoint=None, initial={})
        return _unpack, (stored, files, self.inputs, self.outputs, [op.name for op in self.targets])


def fill_table(handle: Tensor, keys: Array, values: Array) -> Operation:
    """An op that replaces a table's entries."""
    op: Operation = build("LookupTableImport" if handle.dtype.is_ref else "LookupTableImportV2", handle, keys, values)
    return op


def _with_paths(module: Module, paths: Sequence[str]) -> Module:
    """The last parameters become the results of constants, so that their users need no change."""
    entry, count = module.entry, len(module.entry.body.params) - len(paths)
    for param, path in zip(entry.body.params[count:], paths):
        constant = Op(CONSTANT, (), [Type(dtypes.string, ())], {"value": np.array(os.fsencode(path), object)})
        param.retype(constant.result.type)
        param.known = constant.result.known
        constant.take_over([param])
        entry.body.ops.insert(0, constant)
    entry.body.params, entry.inputs = entry.body.params[:count], entry.inputs[:count]
    return module


def is_module(path: FilePath) -> bool:
    """Whether a file holds a program as it stands, with no graph to choose from."""
    return is_stablehlo(path) or is_ir_text(path)


def open_source(
    path: FilePath,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
    checkpoint: FilePath | None = None,
    targets: Sequence[str] = (),
    function: str | None = None,
) -> Source:
    inputs, outputs = _names(inputs, "inputs"), _names(outputs, "outputs")
    if signature is not None and function is not None:
        raise InvalidArgumentError("Give a signature or a function, not both")
    if is_module(path):
        if signature or checkpoint or targets or function:
            raise InvalidArgumentError(
                "IR text and StableHLO have no signatures, checkpoints, saved functions or named ops"
            )
        if is_stablehlo(path):
            return _from_module(_checked(read_stablehlo(path)), inputs, outputs)
        return _from_text(decode_text(read_bytes(path)) or "", os.fspath(path), inputs, outputs)
    stored = read_model(path, signature=signature, checkpoint=checkpoint, split_constants=True)
    names_nodes = outputs and not {node.name for node in stored.graph_def.node}.isdisjoint(map(node_name, outputs))
    if function is None and not targets and not names_nodes:
        function = default_function(stored)
    stored = with_forests(stored if function is None else with_function(stored, function))
    return (_from_stored if stored.objects.nodes else _from_frozen)(stored, inputs, outputs, targets)


def _from_frozen(stored: StoredModel, inputs: Names, outputs: Names, targets: Sequence[str]) -> Source:
    """Any model without objects may have been frozen, which loses its variables and its list of initializers."""
    constants = dict(stored.constants)
    stored = replace(stored, initial=thaw(stored.graph_def, constants), constants=constants)
    source = _from_stored(stored, inputs, outputs, targets)
    if stored.init_ops or not has_tables(stored.graph_def) or table_contents(stored):
        return source
    assert source.graph
    found = table_initializers(source.graph, source.feeds, source.fetches, source.targets, source.assets)
    return replace(source, stored=replace(stored, init_ops=tuple(op.name for op in found)))


def _unpack(
    stored: StoredModel, files: Mapping[str, bytes], inputs: Names, outputs: Names, targets: list[str]
) -> Source:
    """The assets go to a temporary folder, which lasts as long as the source does."""
    if not files:
        return _from_stored(stored, inputs, outputs, targets)
    folder = tempfile.mkdtemp(prefix="tflower-assets-")
    homes = {home: str(number) for number, home in enumerate(map(os.path.dirname, files))}  # Neighbours stay so.
    moved = {path: os.path.join(folder, homes[os.path.dirname(path)], os.path.basename(path)) for path in files}
    stored = replace(stored, assets={name: moved[path] for name, path in stored.assets.items()})
    weakref.finalize(stored, _remove_own, folder, os.getpid())
    for path, content in files.items():
        os.makedirs(os.path.dirname(moved[path]), exist_ok=True)
        with write_atomically(moved[path]) as file:
            file.write(content)
    return _from_stored(stored, inputs, outputs, targets)


def _remove_own(folder: str, maker: int) -> None:
    """A forked child that drops the source leaves the folder to its parent."""
    if os.getpid() == maker:
        shutil.rmtree(folder, ignore_errors=True)


def _from_stored(stored: StoredModel, inputs: Names, outputs: Names, targets: Sequence[str]) -> Source:
    graph, chosen = graph_from_def(stored.graph_def, stored.constants), stored.signature
    if outputs is None and chosen is None and stored.signatures:
        raise InvalidArgumentError(f"Choose a signature among {', '.join(map(repr, stored.signatures))}")
    if outputs is None:
        outputs = tuple(chosen.outputs if chosen else (tensor.name for tensor in default_outputs(graph)))
    if not outputs and not targets:
        raise InvalidArgumentError("The model has no outputs: name those that you want")
    fetches = [_find(graph, name, chosen.outputs if chosen else {}) for name in outputs]
    assets = {find_tensor(graph, name): file for name, file in stored.assets.items()}
    effects = [find_operation(graph, name) for name in targets]
    if inputs is None and chosen and not effects and set(outputs) <= set(chosen.outputs):
        first_keys = {name: key for key, name in reversed([*chosen.inputs.items()])}  # Two may share a tensor.
        inputs = tuple(key for key, name in chosen.inputs.items() if first_keys[name] == key)
    elif inputs is None:
        keys = {find_tensor(graph, name): key for key, name in chosen.inputs.items()} if chosen else {}
        needed = default_inputs(graph, fetches, effects)
        inputs = tuple(keys.get(tensor, tensor.name) for tensor in needed if tensor not in assets)
    feeds = [_find(graph, name, chosen.inputs if chosen else {}) for name in inputs]
    if len(set(feeds)) < len(feeds):
        raise InvalidArgumentError(f"A tensor is named twice among the inputs {list(inputs)}")
    return Source(inputs, outputs, None, stored, graph, feeds, fetches, assets, effects)


def _names(names: Sequence[str] | None, what: str) -> Names:
    if names is not None:
        names = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
    if not all(isinstance(name, str) for name in names or ()):
        raise InvalidArgumentError(f"{what} must be names of tensors, not {names!r}")
    return names


def _find(graph: Graph, name: str, keys: Mapping[str, str]) -> Tensor:
    try:
        return find_tensor(graph, keys.get(name, name))
    except NotFoundError as error:
        hint = f" The signature has {', '.join(map(repr, keys))}." if keys else ""
        raise NotFoundError(error.message + hint) from None


def _from_text(text: str, origin: str, inputs: Names, outputs: Names) -> Source:
    from tflower.compiler.ir.parser import parse_module  # Lark is slow to import.

    return _from_module(parse_module(text, origin), inputs, outputs)


def _checked(module: Module) -> Module:
    """Every op states its types, so lowering can tell now whether they fit."""
    require_bounded(module)
    try:
        lower(module)
    except NeedsInputs:
        pass
    except RecursionError:
        raise ResourceExhaustedError("The program's regions and functions nest too deeply") from None
    return module


def _from_module(module: Module, inputs: Names, outputs: Names) -> Source:
    entry, body = module.entry, module.entry.body
    own_inputs = tuple(entry.inputs or (f"input_{position}" for position in range(len(body.params))))
    own_outputs = tuple(entry.outputs or (f"output_{position}" for position in range(len(body.results))))
    inputs, outputs = own_inputs if inputs is None else inputs, own_outputs if outputs is None else outputs
    order = [position_of(name, own_inputs, "input") for name in inputs]
    if sorted(order) != list(range(len(own_inputs))):
        raise InvalidArgumentError(f"The inputs must be {', '.join(map(repr, own_inputs))}, each once")
    body.params = [body.params[position] for position in order]
    body.results = [body.results[position_of(name, own_outputs, "output")] for name in outputs]
    entry.inputs, entry.outputs = inputs, outputs
    return Source(inputs, outputs, module)
