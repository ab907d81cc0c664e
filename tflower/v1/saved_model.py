"""`tf.saved_model`: a session's graph and variables, to and from a SavedModel."""

import os
import shutil
from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any

from tflower.compiler.frontend.graph import Operation, Tensor
from tflower.compiler.frontend.model_files.opening import DEFAULT_SIGNATURE, read_model
from tflower.runtime import protos
from tflower.runtime.errors import AlreadyExistsError, InvalidArgumentError
from tflower.runtime.formats.attributes import encode_shape
from tflower.runtime.os import files
from tflower.v1.framework.graphs import GraphKeys, group
from tflower.v1.sessions.session import Session
from tflower.v1.train.meta_graphs import export_meta_graph
from tflower.v1.train.saver import Saver, import_meta_graph

__all__ = [
    "DEFAULT_SERVING_SIGNATURE_DEF_KEY", "SERVING", "TRAINING", "load", "loader", "signature_constants", "simple_save",
    "tag_constants",
]  # fmt: skip

SERVING, TRAINING = "serve", "train"
DEFAULT_SERVING_SIGNATURE_DEF_KEY = DEFAULT_SIGNATURE


def load(sess: Session, tags: Iterable[str], export_dir: Any, import_scope: str | None = None) -> protos.MetaGraphDef:
    """Add a SavedModel's graph to the session's, restore its variables and run its init op."""
    stored = read_model(os.fsdecode(export_dir), tags=tags)
    if stored.format != "savedmodel":
        raise InvalidArgumentError(f"'{export_dir}' holds a {stored.format}, not a SavedModel")
    with sess.graph.as_default(), sess.graph.name_scope(import_scope) as prefix:
        saver = import_meta_graph(stored.meta_graph, import_scope=prefix)
    if saver and stored.checkpoint:
        saver.restore(sess, stored.checkpoint)
    sess.run([prefix + op for op in stored.init_ops], {prefix + name: path for name, path in stored.assets.items()})
    return stored.meta_graph


def simple_save(
    session: Session,
    export_dir: Any,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    legacy_init_op: Operation | None = None,
) -> None:
    """Write a SavedModel with one signature. The files of the collection ASSET_FILEPATHS are copied into it."""
    folder, graph = os.fsdecode(export_dir), session.graph
    if os.path.isdir(folder) and os.listdir(folder):
        raise AlreadyExistsError(f"The folder '{folder}' is not empty: give a new one")
    takes, gives = ({key: _info(graph.as_graph_element(x)) for key, x in side.items()} for side in (inputs, outputs))
    with graph.as_default():
        saver = Saver(allow_empty=True)
        start = legacy_init_op or group(graph.get_collection(GraphKeys.TABLE_INITIALIZERS), name="main_op")
    meta_graph = export_meta_graph(graph=graph, saver_def=saver.saver_def, clear_devices=True)
    meta_graph.meta_info_def.tags.append(SERVING)
    meta_graph.collection_def["saved_model_main_op"].CopyFrom(protos.CollectionDef(node_list={"value": [start.name]}))
    signature = protos.SignatureDef(inputs=takes, outputs=gives, method_name="tensorflow/serving/predict")
    meta_graph.signature_def[DEFAULT_SIGNATURE].CopyFrom(signature)
    with files.translate_os_errors("write", folder):
        os.makedirs(os.path.join(folder, "variables"), exist_ok=True)
    for number, tensor in enumerate(graph.get_collection(GraphKeys.ASSET_FILEPATHS)):
        name = _copy_asset(os.fsdecode(session.run(tensor)), number, os.path.join(folder, "assets"))
        meta_graph.asset_file_def.add(tensor_info=_info(tensor), filename=name)
    if not saver.save(session, f"{folder}/variables/variables", write_meta_graph=False, write_state=False):
        meta_graph.ClearField("saver_def")
    with files.write_atomically(os.path.join(folder, "saved_model.pb")) as file:  # Last, as it marks the model whole.
        file.write(protos.SavedModel(saved_model_schema_version=1, meta_graphs=[meta_graph]).SerializeToString())


def _info(tensor: Tensor) -> protos.TensorInfo:
    dtype = tensor.dtype.base_dtype.as_datatype_enum
    return protos.TensorInfo(name=tensor.name, dtype=dtype, tensor_shape=encode_shape(tensor.static_shape))


def _copy_asset(path: str, number: int, folder: str) -> str:
    name = os.path.basename(path)
    if os.path.exists(os.path.join(folder, name)):
        name += f"_{number}"
    with files.translate_os_errors("copy", path):
        os.makedirs(folder, exist_ok=True)
        shutil.copyfile(path, os.path.join(folder, name))
    return name


loader = SimpleNamespace(load=load)
tag_constants = SimpleNamespace(SERVING=SERVING, TRAINING=TRAINING)
signature_constants = SimpleNamespace(DEFAULT_SERVING_SIGNATURE_DEF_KEY=DEFAULT_SERVING_SIGNATURE_DEF_KEY)
