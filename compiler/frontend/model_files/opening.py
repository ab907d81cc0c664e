"""Opens a GraphDef, a MetaGraph or a SavedModel, and gathers what running it needs."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from google.protobuf.message import DecodeError

from tflower.compiler.frontend.model_files.detection import is_ir_text, parse_model_file, parse_model_file_sparingly
from tflower.compiler.frontend.model_files.trainability import trainable_nodes
from tflower.runtime import protos
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import DataLossError, InvalidArgumentError, NotFoundError
from tflower.runtime.formats.checkpoint_paths import checkpoint_files, confine, find_checkpoint
from tflower.runtime.os import folders
from tflower.runtime.os.files import FilePath

__all__ = ["Signature", "StoredModel", "is_ir_text", "read_model"]

DEFAULT_SIGNATURE = "serving_default"
DEFAULT_TAGS = frozenset({"serve"})

_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_HUB_SIGNATURE = "default"
_INIT_SIGNATURE = "__saved_model_init_op"
_TRAIN_SIGNATURE = "__saved_model_train_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "table_initializer")  # Each includes those after it.


@dataclass(frozen=True)
class Signature:
    """The tensor name for each input and output key: sorted by key, or for a saved function in its own order.

    A sparse tensor under KEY has three entries: KEY/indices, KEY/values and KEY/dense_shape. Any other composite
    tensor has KEY/0, KEY/1 and so on.
    """

    inputs: Mapping[str, str]
    outputs: Mapping[str, str]


@dataclass(frozen=True)
class StoredModel:
    """A model as its files describe it."""

    format: str  # "graphdef", "metagraph" or "savedmodel"
    graph_def: protos.GraphDef = field(repr=False)
    meta_graph: protos.MetaGraphDef | None = field(default=None, repr=False)
    signatures: Mapping[str, Signature] = field(default_factory=dict)
    signature_key: str | None = None  # None if none was asked for and none stands out.
    init_ops: tuple[str, ...] = ()  # The nodes to run once, after the variables have been restored.
    assets: Mapping[str, str] = field(default_factory=dict)  # The absolute path to feed each of these tensors.
    checkpoint: str | None = None
    trainable: frozenset[str] | None = None  # The nodes of the variables to train, if the model says.
    constants: Mapping[str, Array] = field(default_factory=dict, repr=False)  # See `read_model`.
    initial: Mapping[str, Array] = field(default_factory=dict, repr=False)  # Of thawed variables, by shared name.

    @property
    def objects(self) -> protos.SavedObjectGraph:
        """Those that TensorFlow 2 saves. Any other model has none."""
        return protos.SavedObjectGraph() if self.meta_graph is None else self.meta_graph.object_graph_def

    @property
    def signature(self) -> Signature | None:
        return None if self.signature_key is None else self.signatures[self.signature_key]


def read_model(
    path: FilePath,
    *,
    signature: str | None = None,
    tags: str | Iterable[str] | None = None,
    checkpoint: FilePath | None = None,
    split_constants: bool = False,
) -> StoredModel:
    """Reads a model file, binary or text, or a SavedModel's folder.

    `tags` choose among the graphs of a SavedModel. `checkpoint` takes the place of the model's own: the variables
    folder of a SavedModel, or the checkpoint beside a MetaGraph that is named as it is. With `split_constants`,
    large Const nodes may have their values in `constants`, and not in `graph_def`.
    """
    path = os.fsdecode(path)
    if folders.is_folder(path):
        path = _model_file_in(path)
    elif not folders.exists(path) and folders.is_file(f"{path}.meta"):
        path += ".meta"  # A saver's prefix is how TensorFlow 1 programs name a model.
    message, constants = parse_model_file_sparingly(path) if split_constants else (parse_model_file(path), {})
    prefix = None if checkpoint is None else find_checkpoint(checkpoint)
    if isinstance(message, protos.GraphDef):
        key = _choose_signature({}, signature)
        return StoredModel("graphdef", message, signature_key=key, checkpoint=prefix, constants=constants)

    folder = os.path.dirname(path) or os.curdir
    if isinstance(message, protos.SavedModel):
        format_name, meta_graph = "savedmodel", _choose_meta_graph(message, tags)
        own_prefix = os.path.join(folder, "variables", "variables")
    else:
        format_name, meta_graph = "metagraph", message
        own_prefix = path.removesuffix(".meta")
    if prefix is None and own_prefix != path:
        for file in checkpoint_files(own_prefix):
            confine(file, folder)
            prefix = own_prefix

    signatures = {
        key: Signature(dict(sorted(_tensor_names(definition.inputs).items())), _tensor_names(definition.outputs))
        for key, definition in sorted(meta_graph.signature_def.items())
        if key not in (_INIT_SIGNATURE, _TRAIN_SIGNATURE)
    }
    return StoredModel(
        format_name,
        meta_graph.graph_def,
        meta_graph,
        signatures,
        _choose_signature(signatures, signature),
        _init_ops(meta_graph),
        _assets(meta_graph, folder),
        prefix,
        trainable_nodes(meta_graph),
    )


def _model_file_in(folder: str) -> str:
    names = folders.list_folder(folder)
    for name in _MODEL_FILES:
        if name in names:
            confine(path := os.path.join(folder, name), folder)
            return path
    nearby = [
        f"'{os.path.join(folder, name)}'"
        for name in names
        if name.endswith((".pb", ".pbtxt", ".meta"))
        or any(folders.is_file(os.path.join(folder, name, inner)) for inner in _MODEL_FILES)
    ]
    hint = f"; did you mean {' or '.join(nearby[:5])}?" if nearby else ""
    raise NotFoundError(f"The folder '{folder}' is not a SavedModel: it has no saved_model.pb{hint}")


def _choose_meta_graph(saved_model: protos.SavedModel, tags: str | Iterable[str] | None) -> protos.MetaGraphDef:
    graphs = saved_model.meta_graphs
    if tags is None and len(graphs) == 1:
        return graphs[0]
    wanted = DEFAULT_TAGS if tags is None else frozenset(tags.split(",") if isinstance(tags, str) else tags)
    by_tags = {frozenset(graph.meta_info_def.tags): graph for graph in reversed(graphs)}
    if wanted in by_tags:
        return by_tags[wanted]
    if tags is None and frozenset() in by_tags:  # A TF Hub module tags only its graph for training.
        return by_tags[frozenset()]
    present = ", ".join(str(sorted(graph.meta_info_def.tags)) for graph in graphs)
    raise NotFoundError(f"The SavedModel has no graph with the tags {sorted(wanted)}; it has {present}")


def _choose_signature(signatures: Mapping[str, Signature], key: str | None) -> str | None:
    if key is None:
        if len(signatures) == 1:
            return next(iter(signatures))
        return next((key for key in (DEFAULT_SIGNATURE, _HUB_SIGNATURE) if key in signatures), None)
    if key not in signatures:
        present = ", ".join(map(repr, signatures)) or "none"
        raise NotFoundError(f"The model has no signature '{key}'; it has {present}")
    return key


def _tensor_names(infos: Mapping[str, protos.TensorInfo]) -> dict[str, str]:
    names = {}
    for key in sorted(infos):
        info = infos[key]
        if info.HasField("coo_sparse"):
            for part in ("indices", "values", "dense_shape"):
                names[f"{key}/{part}"] = getattr(info.coo_sparse, f"{part}_tensor_name")
        elif info.HasField("composite_tensor"):
            for index, component in enumerate(info.composite_tensor.components):
                names[f"{key}/{index}"] = component.name
        else:
            names[key] = info.name
    return names


def _init_ops(meta_graph: protos.MetaGraphDef) -> tuple[str, ...]:
    candidates = []
    if _INIT_SIGNATURE in meta_graph.signature_def:
        candidates.append([info.name for info in meta_graph.signature_def[_INIT_SIGNATURE].outputs.values()])
    collections = meta_graph.collection_def
    candidates += [collections[key].node_list.value for key in _INIT_COLLECTIONS if key in collections]
    return tuple(name.partition(":")[0] for name in next(filter(None, candidates), []))


def _assets(meta_graph: protos.MetaGraphDef, folder: str) -> dict[str, str]:
    definitions = list(meta_graph.asset_file_def)
    if not definitions and "saved_model_assets" in meta_graph.collection_def:
        try:
            packed = meta_graph.collection_def["saved_model_assets"].any_list.value
            definitions = [protos.AssetFileDef.FromString(item.value) for item in packed]
        except (DecodeError, UnicodeDecodeError):
            raise DataLossError("The model's list of assets is damaged") from None
    assets = {}
    for definition in definitions:
        name = definition.tensor_info.name
        if not name or not definition.filename:
            raise InvalidArgumentError("One of the model's assets lacks a tensor name or a file name")
        path = confine(os.path.join(folder, "assets", definition.filename), folder)
        assets[name if ":" in name else f"{name}:0"] = path
    return assets
