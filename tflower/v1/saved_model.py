"""`tf.saved_model`: a session's graph and variables, to and from a SavedModel."""

import os
from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any

from google.protobuf import text_format

from tflower.compiler.frontend.graph import Graph, Operation, get_default_graph
from tflower.compiler.frontend.model_files.opening import DEFAULT_SIGNATURE, read_model
from tflower.runtime import dtypes, protos
from tflower.runtime.errors import AlreadyExistsError, InvalidArgumentError
from tflower.runtime.formats.attributes import encode_shape
from tflower.runtime.os import files, folders
from tflower.v1.framework.graphs import GraphKeys, get_static_value, group
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.sessions.session import Session
from tflower.v1.state.lookup import tables_initializer
from tflower.v1.state.variables import global_variables_initializer, local_variables_initializer
from tflower.v1.train.meta_graphs import export_meta_graph
from tflower.v1.train.saver import Saver, import_meta_graph

__all__ = [
    "ASSETS_DIRECTORY", "ASSETS_KEY", "CLASSIFY_INPUTS", "CLASSIFY_METHOD_NAME", "CLASSIFY_OUTPUT_CLASSES",
    "CLASSIFY_OUTPUT_SCORES", "DEFAULT_SERVING_SIGNATURE_DEF_KEY", "GPU", "LEGACY_INIT_OP_KEY", "MAIN_OP_KEY",
    "PREDICT_INPUTS", "PREDICT_METHOD_NAME", "PREDICT_OUTPUTS", "REGRESS_INPUTS", "REGRESS_METHOD_NAME",
    "REGRESS_OUTPUTS", "SAVED_MODEL_FILENAME_PB", "SAVED_MODEL_FILENAME_PBTXT", "SERVING", "TPU", "TRAINING",
    "VARIABLES_DIRECTORY", "VARIABLES_FILENAME", "Builder", "build_signature_def", "build_tensor_info", "builder",
    "classification_signature_def", "constants", "contains_saved_model", "get_tensor_from_tensor_info",
    "is_valid_signature", "load", "loader", "main_op", "maybe_saved_model_directory", "predict_signature_def",
    "regression_signature_def", "signature_constants", "signature_def_utils", "simple_save", "tag_constants", "utils",
]  # fmt: skip

SERVING, TRAINING, GPU, TPU = "serve", "train", "gpu", "tpu"
DEFAULT_SERVING_SIGNATURE_DEF_KEY = DEFAULT_SIGNATURE
CLASSIFY_INPUTS = PREDICT_INPUTS = REGRESS_INPUTS = "inputs"
PREDICT_OUTPUTS = REGRESS_OUTPUTS = "outputs"
CLASSIFY_OUTPUT_CLASSES, CLASSIFY_OUTPUT_SCORES = "classes", "scores"
CLASSIFY_METHOD_NAME, PREDICT_METHOD_NAME, REGRESS_METHOD_NAME = (
    f"tensorflow/serving/{method}" for method in ("classify", "predict", "regress")
)
ASSETS_DIRECTORY, VARIABLES_DIRECTORY, VARIABLES_FILENAME = "assets", "variables", "variables"
SAVED_MODEL_FILENAME_PB, SAVED_MODEL_FILENAME_PBTXT = "saved_model.pb", "saved_model.pbtxt"
ASSETS_KEY = "saved_model_assets"
MAIN_OP_KEY, LEGACY_INIT_OP_KEY = "saved_model_main_op", "legacy_init_op"

# Signatures


def build_tensor_info(tensor: Any) -> protos.TensorInfo:
    dtype, shape = tensor.dtype.base_dtype.as_datatype_enum, tensor.shape
    info = protos.TensorInfo(
        dtype=dtype, tensor_shape=encode_shape(None if shape.rank is None else tuple(shape.as_list()))
    )
    if isinstance(tensor, SparseTensor):
        for part in ("values", "indices", "dense_shape"):
            setattr(info.coo_sparse, f"{part}_tensor_name", getattr(tensor, part).name)
    else:
        info.name = tensor.graph.as_graph_element(tensor).name
    return info


def get_tensor_from_tensor_info(tensor_info: Any, graph: Graph | None = None, import_scope: str | None = None) -> Any:
    def find(name: str) -> Any:
        return (graph or get_default_graph()).get_tensor_by_name(f"{import_scope}/{name}" if import_scope else name)

    if tensor_info.name:
        return find(tensor_info.name)
    parts = ("indices", "values", "dense_shape")
    return SparseTensor(*(find(getattr(tensor_info.coo_sparse, f"{part}_tensor_name")) for part in parts))


def build_signature_def(inputs: Any = None, outputs: Any = None, method_name: str | None = None) -> protos.SignatureDef:
    return protos.SignatureDef(inputs=inputs, outputs=outputs, method_name=method_name)


def _signature(inputs: Mapping[str, Any], outputs: Mapping[str, Any], method: str) -> protos.SignatureDef:
    sides = [{key: build_tensor_info(x) for key, x in side.items() if x is not None} for side in (inputs, outputs)]
    if not all(sides):
        raise ValueError("A signature needs at least one input and one output")
    if not is_valid_signature(signature := build_signature_def(sides[0], sides[1], method)):
        raise ValueError(f"{method} takes strings, and gives classes as strings and all else as float32")
    return signature


def predict_signature_def(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> protos.SignatureDef:
    return _signature(inputs or {}, outputs or {}, PREDICT_METHOD_NAME)


def classification_signature_def(examples: Any, classes: Any, scores: Any) -> protos.SignatureDef:
    return _signature({"inputs": examples}, {"classes": classes, "scores": scores}, CLASSIFY_METHOD_NAME)


def regression_signature_def(examples: Any, predictions: Any) -> protos.SignatureDef:
    return _signature({"inputs": examples}, {"outputs": predictions}, REGRESS_METHOD_NAME)


def is_valid_signature(signature_def: Any) -> bool:
    """Whether TensorFlow Serving would take it."""
    if signature_def is None or not signature_def.inputs or not signature_def.outputs:
        return False
    text, number = dtypes.string.as_datatype_enum, dtypes.float32.as_datatype_enum
    allowed = {
        CLASSIFY_METHOD_NAME: {("classes", text), ("scores", number)},
        REGRESS_METHOD_NAME: {("outputs", number)},
    }
    takes, gives = ({(k, x.dtype) for k, x in side.items()} for side in (signature_def.inputs, signature_def.outputs))
    method = signature_def.method_name
    return method == PREDICT_METHOD_NAME or (takes == {("inputs", text)} and gives <= allowed.get(method, set()))


# Writing


class Builder:
    """Gathers one set of variables and any number of graphs. The model is there once `save` is called."""

    def __init__(self, export_dir: Any) -> None:
        self._folder, self._model = os.fsdecode(export_dir), protos.SavedModel(saved_model_schema_version=1)
        if folders.names_in(self._folder):
            raise AlreadyExistsError(f"The folder '{self._folder}' is not empty: give a new one")
        folders.make_folders(os.path.join(self._folder, VARIABLES_DIRECTORY))

    def add_meta_graph_and_variables(self, sess: Session, tags: Iterable[str], *args: Any, **options: Any) -> None:
        """Takes the further arguments of `add_meta_graph`."""
        if self._model.meta_graphs:
            raise AssertionError("The variables have been saved already: add further graphs with add_meta_graph")
        with sess.graph.as_default():
            saver = self._add(tags, *args, **options)
        prefix = os.path.join(self._folder, VARIABLES_DIRECTORY, VARIABLES_FILENAME)
        saver.save(sess, prefix, write_meta_graph=False, write_state=False)

    def add_meta_graph(self, tags: Iterable[str], *args: Any, **options: Any) -> None:
        if not self._model.meta_graphs:
            raise AssertionError("The first graph must be added with add_meta_graph_and_variables")
        self._add(tags, *args, **options)

    def _add(
        self,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Iterable[Any] | None = None,
        legacy_init_op: Operation | None = None,
        clear_devices: bool = False,
        main_op: Operation | None = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> Saver:
        saver = saver or Saver(allow_empty=True)
        saver_def = saver.saver_def if saver.saver_def.restore_op_name else None
        meta_graph = export_meta_graph(saver_def=saver_def, clear_devices=clear_devices)
        meta_graph.meta_info_def.tags.extend(tags)
        if (start := main_op or legacy_init_op) is not None:
            meta_graph.collection_def[MAIN_OP_KEY].CopyFrom(protos.CollectionDef(node_list={"value": [start.name]}))
        for key, signature in (signature_def_map or {}).items():
            meta_graph.signature_def[key].CopyFrom(signature)
        for tensor in assets_collection or ():
            if (path := get_static_value(tensor)) is None:
                raise TypeError(f"The path of an asset must be a constant, not {tensor!r}")
            meta_graph.asset_file_def.add(tensor_info=build_tensor_info(tensor), filename=self._copy(os.fsdecode(path)))
        self._model.meta_graphs.append(meta_graph)
        return saver

    def _copy(self, path: str) -> str:
        """Different files of one name are numbered."""
        folder, name, number = os.path.join(self._folder, ASSETS_DIRECTORY), os.path.basename(path), 0
        contents = files.read_bytes(path)
        folders.make_folders(folder)
        while folders.exists(target := os.path.join(folder, name)) and files.read_bytes(target) != contents:
            name = f"{os.path.basename(path)}_{(number := number + 1)}"
        folders.copy(path, target)
        return name

    def save(self, as_text: bool = False) -> bytes:
        path = os.path.join(self._folder, SAVED_MODEL_FILENAME_PBTXT if as_text else SAVED_MODEL_FILENAME_PB)
        with files.write_atomically(path) as file:
            file.write(
                text_format.MessageToString(self._model).encode() if as_text else self._model.SerializeToString()
            )
        return os.fsencode(path)


def simple_save(
    session: Session,
    export_dir: Any,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    legacy_init_op: Operation | None = None,
) -> None:
    """Write a SavedModel with one signature. The files of the collection ASSET_FILEPATHS are copied into it."""
    graph, writer = session.graph, Builder(export_dir)
    takes, gives = (
        {key: build_tensor_info(graph.as_graph_element(x) if isinstance(x, str) else x) for key, x in side.items()}
        for side in (inputs, outputs)
    )
    with graph.as_default():
        start = legacy_init_op or tables_initializer("main_op")
    signatures = {DEFAULT_SIGNATURE: build_signature_def(takes, gives, PREDICT_METHOD_NAME)}
    assets = graph.get_collection(GraphKeys.ASSET_FILEPATHS)
    writer.add_meta_graph_and_variables(session, [SERVING], signatures, assets, start, clear_devices=True)
    writer.save()


def _initialize_everything() -> Operation:
    return group(global_variables_initializer(), local_variables_initializer(), tables_initializer())


# Reading


def contains_saved_model(export_dir: Any) -> bool:
    names = SAVED_MODEL_FILENAME_PB, SAVED_MODEL_FILENAME_PBTXT
    return any(folders.is_file(os.path.join(os.fsdecode(export_dir), name)) for name in names)


def load(
    sess: Session, tags: Iterable[str], export_dir: Any, import_scope: str | None = None, **saver_kwargs: Any
) -> protos.MetaGraphDef:
    """Add a SavedModel's graph to the session's, restore its variables and run its init op."""
    stored = read_model(os.fsdecode(export_dir), tags=tags)
    if stored.format != "savedmodel":
        raise InvalidArgumentError(f"'{export_dir}' holds a {stored.format}, not a SavedModel")
    with sess.graph.as_default(), sess.graph.name_scope(import_scope) as prefix:
        saver = import_meta_graph(stored.meta_graph, import_scope=prefix, **saver_kwargs)
    if saver and stored.checkpoint:
        saver.restore(sess, stored.checkpoint)
    sess.run([prefix + op for op in stored.init_ops], {prefix + name: path for name, path in stored.assets.items()})
    return stored.meta_graph


maybe_saved_model_directory = contains_saved_model


def _namespace(*patterns: str) -> SimpleNamespace:
    """The older spelling of the public names that contain one of the patterns."""
    return SimpleNamespace(**{k: x for k, x in globals().items() if k in __all__ and any(p in k for p in patterns)})


loader = _namespace("load", "maybe_saved_model_directory")
utils = _namespace("tensor_info")
signature_def_utils = _namespace("signature")
tag_constants = SimpleNamespace(SERVING=SERVING, TRAINING=TRAINING, GPU=GPU, TPU=TPU)
signature_constants = _namespace("CLASSIFY_", "PREDICT_", "REGRESS_", "SIGNATURE")
constants = _namespace("DIRECTORY", "FILENAME", "OP_KEY", "ASSETS_KEY")
builder = SimpleNamespace(SavedModelBuilder=Builder)
main_op = SimpleNamespace(main_op=_initialize_everything)
