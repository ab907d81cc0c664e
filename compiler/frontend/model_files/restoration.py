"""The values that a model's variables and lookup tables take from its checkpoint."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tflower.compiler.frontend.model_files.objects import bound_tensors, children
from tflower.compiler.frontend.model_files.opening import StoredModel
from tflower.compiler.frontend.model_files.saver_tracing import Restores, Source, trace_restores
from tflower.runtime import dtypes, protos
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError, OpError
from tflower.runtime.formats.attributes import decode_shape
from tflower.runtime.formats.checkpoints import Checkpoint, read_checkpoint
from tflower.runtime.formats.tensors import decode_dtype, encode_tensor

VARIABLE_OPS = frozenset({"Variable", "VariableV2", "VarHandleOp"})


def variable_values(stored: StoredModel) -> Mapping[str, Array]:
    """The checkpoint's value for each variable of the top-level graph, by the name of its node.

    The model's saver says which tensor belongs to which variable; failing that, names do. A variable that the
    checkpoint does not hold is left out. Each look-up reads from disk.
    """
    if stored.checkpoint is None:
        return {}
    checkpoint = read_checkpoint(stored.checkpoint)
    nodes = {node.name: node for node in stored.graph_def.node if node.op in VARIABLE_OPS}
    traced = _trace(stored).variables
    by_identity: dict[tuple[str, str], Source] = {}
    for name, node in nodes.items():
        if present := [source for source in traced.get(name, ()) if source.key in checkpoint]:
            # Where savers disagree, as one that loads moving averages does, the variable's own name wins.
            by_identity[_identity(node)] = min(present, key=lambda source: source.key != name)

    # Keras 3 gives each weight two nodes, and its saver restores the one that no function reads.
    if stored.objects.nodes:
        by_object = _variable_keys(stored.objects, checkpoint)
        for name, number in bound_tensors(stored.meta_graph):
            if name in nodes and number in by_object:
                by_identity.setdefault(_identity(nodes[name]), Source(by_object[number]))

    unmatched = [node for node in nodes.values() if _identity(node) not in by_identity]
    # A TensorFlow 2 saver names all that is restored, and the names of its variables need not be unique.
    if unmatched and not any(source.key.endswith("/VARIABLE_VALUE") for source in by_identity.values()):
        keys = checkpoint.object_keys() | {key: key for key in checkpoint}
        for node in unmatched:
            if key := keys.get(node.name) or keys.get(_identity(node)[1]):
                by_identity[_identity(node)] = Source(key)
    found = {name: (node, source) for name, node in nodes.items() if (source := by_identity.get(_identity(node)))}
    return _VariableValues(checkpoint, found)


def table_contents(stored: StoredModel) -> dict[str, tuple[Array, Array]]:
    """The keys and values that the saver hands LookupTableImport for each mutable table, by the name of its node."""
    if stored.checkpoint is None or not has_tables(stored.graph_def):
        return {}
    read = read_checkpoint(stored.checkpoint).read
    return {
        name: (read(keys.key, keys.shape_and_slice), read(values.key, values.shape_and_slice))
        for name, (keys, values) in _trace(stored).tables.items()
    }


def with_forests(stored: StoredModel) -> StoredModel:
    """Boosted trees and their buckets are restored by ops, which join the graph as its first init ops."""
    if stored.checkpoint is None or not any(node.op.startswith("BoostedTrees") for node in stored.graph_def.node):
        return stored
    read, nodes, added = read_checkpoint(stored.checkpoint).read, stored.graph_def.node, []
    for name, (op, sources) in _trace(stored).others.items():
        values = (encode_tensor(read(source.key, source.shape_and_slice)) for source in sources)
        attrs = ({"value": {"tensor": value}, "dtype": {"type": value.dtype}} for value in values)
        inputs = [nodes.add(name=f"{name}/_saved_{i}", op="Const", attr=attr).name for i, attr in enumerate(attrs)]
        added.append(nodes.add(name=f"{name}/_restore", op=op, input=[name, *inputs]).name)
    return replace(stored, init_ops=(*added, *stored.init_ops))


def has_tables(graph_def: protos.GraphDef) -> bool:
    bodies = (graph_def.node, *(function.node_def for function in graph_def.library.function))
    return any("HashTable" in node.op for body in bodies for node in body)


def table_objects(stored: StoredModel) -> dict[int, str]:
    """The node of each table that the saver restores, by the number of its object."""
    if stored.checkpoint is None or not has_tables(stored.graph_def):
        return {}
    nodes = {keys.key.removesuffix("-keys"): name for name, (keys, _) in _trace(stored).tables.items()}
    matched = _matched(stored.objects, read_checkpoint(stored.checkpoint))
    keys = ((number, saved.checkpoint_key.removesuffix("-keys")) for number, saved in matched)
    return {number: nodes[key] for number, key in keys if key in nodes}


def _trace(stored: StoredModel) -> Restores:
    restore_op = None if stored.meta_graph is None else stored.meta_graph.saver_def.restore_op_name
    return trace_restores(stored.graph_def, restore_op)


def _identity(node: protos.NodeDef) -> tuple[str, str]:
    """Nodes with the same container and shared name are one variable."""
    container, shared_name = (
        node.attr[key].s.decode("utf-8", "surrogateescape") if key in node.attr else ""
        for key in ("container", "shared_name")
    )
    return container, shared_name or node.name


def _matched(objects: protos.SavedObjectGraph, checkpoint: Checkpoint) -> Iterator[tuple[int, Any]]:
    """The checkpoint's saved attributes, each with the model's object that the same path leads to."""
    theirs = checkpoint.objects()
    pairs, seen = [(0, 0)] if theirs else [], {0}
    for ours, number in pairs:
        yield from ((ours, attribute) for attribute in theirs[number].attributes)
        named = {child.local_name: child.node_id for child in theirs[number].children}
        for name, child in children(objects, ours).items():
            if child not in seen and 0 <= named.get(name, -1) < len(theirs):
                seen.add(child)
                pairs.append((child, named[name]))


def _variable_keys(objects: protos.SavedObjectGraph, checkpoint: Checkpoint) -> dict[int, str]:
    """The key of each variable, by the number of its object in the model."""
    variables = ((number, saved) for number, saved in _matched(objects, checkpoint) if saved.name == "VARIABLE_VALUE")
    return {number: saved.checkpoint_key for number, saved in variables if saved.checkpoint_key in checkpoint}


class _VariableValues(Mapping[str, Array]):
    def __init__(self, checkpoint: Checkpoint, sources: Mapping[str, tuple[protos.NodeDef, Source]]) -> None:
        self._checkpoint = checkpoint
        self._sources = sources

    def __getitem__(self, name: str) -> Array:
        node, source = self._sources[name]
        try:
            return _fit(self._checkpoint.read(source.key, source.shape_and_slice), node, source)
        except OpError as error:
            error.at(name)
            raise

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)


def _fit(value: Array, node: protos.NodeDef, source: Source) -> Array:
    """`value` converted as the saver would, and checked against what the variable declares."""
    found = dtypes.as_dtype(value.dtype)
    dtype = decode_dtype(node.attr["dtype"].type).base_dtype if "dtype" in node.attr else found
    if "Cast" in source.converted_by and found.is_floating and dtype.is_floating:
        value = value.astype(dtype.numpy)
    elif found is not dtype:
        raise InvalidArgumentError(f"The variable is {dtype.name}, but the checkpoint's '{source.key}' is {found.name}")

    dims = decode_shape(node.attr["shape"].shape).dims if "shape" in node.attr else None
    if dims is None or (not dims and node.op == "Variable"):  # The first Variable op spells "unknown" as a scalar.
        return value
    known = [size for size in dims if size is not None]
    if "Reshape" in source.converted_by and len(known) == len(dims) and math.prod(known) == value.size:
        value = value.reshape(known)
    agrees = len(dims) == value.ndim and all(size in (None, actual) for size, actual in zip(dims, value.shape))
    if source.validate_shape and not agrees:
        raise InvalidArgumentError(
            f"The variable has the shape {list(dims)}, but the checkpoint's '{source.key}' has {list(value.shape)}"
        )
    return value
