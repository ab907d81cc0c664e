import codecs
import gzip
from pathlib import Path

import pytest
from google.protobuf import text_format

from tflower.compiler.frontend.model_files.opening import Signature, is_ir_text, read_model
from tflower.runtime import errors, protos
from tflower.runtime.formats.checkpoints import write_checkpoint

SAMPLES = Path(__file__).parents[4] / "support" / "samples"
GRAPH_TEXT = '# graph_def { é\nnode {\n\tname: "x"\n\top: "Placeholder"\n}\n'
GRAPH = text_format.Parse(GRAPH_TEXT, protos.GraphDef())
ONNX = b"\x08\x07\x12\x02tf\x3a\x04\x12\x02gg"


def meta_graph(*signatures, tags=("serve",), **fields):
    definitions = {key: {"inputs": {"in": {"name": "x:0"}}, "outputs": {key: {"name": "x:0"}}} for key in signatures}
    return protos.MetaGraphDef(graph_def=GRAPH, meta_info_def={"tags": tags}, signature_def=definitions, **fields)


def save(folder, *meta_graphs):
    folder.mkdir(exist_ok=True)
    model = protos.SavedModel(saved_model_schema_version=1, meta_graphs=meta_graphs)
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())
    return folder


def read_data(folder, data):
    (folder / "módel").write_bytes(data)
    return read_model(folder / "módel")


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("message", "name"),
    [
        (GRAPH, "graphdef"),
        (meta_graph(), "metagraph"),
        (protos.MetaGraphDef(graph_def=GRAPH), "metagraph"),
        (
            protos.MetaGraphDef(graph_def=GRAPH, meta_info_def={"stripped_op_list": {"op": [{"name": "A"}]}}),
            "metagraph",
        ),
        (protos.SavedModel(saved_model_schema_version=1, meta_graphs=[meta_graph()]), "savedmodel"),
        (protos.SavedModel(meta_graphs=[meta_graph()]), "savedmodel"),
    ],
)
def test_formats_are_told_by_content(tmp_path, message, name, as_text):
    model = read_data(tmp_path, str(message).encode() if as_text else message.SerializeToString())
    assert (model.format, model.graph_def) == (name, GRAPH)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "latin-1"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_in_any_dress(tmp_path, encoding, line_end):
    assert read_data(tmp_path, GRAPH_TEXT.replace("\n", line_end).encode(encoding)).graph_def == GRAPH


def test_unknown_fields_and_raw_bytes_in_text(tmp_path):
    text = b"""
        novelty { deep { list: [1, 2] } flag: ON }
        collection_def { key: "k" value { any_list { value { [type.googleapis.com/other.Thing] { a: 1 } } } } }
        graph_def { node { name: "x" op: "A" experimental_type { id: B } attr { key: "s" value { s: "\xff" } } } }"""
    assert read_data(tmp_path, text).graph_def.node[0].attr["s"].s == b"\xff"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
        (ONNX, "ONNX"),
        (b"ir_version: 7 graph { node { } }", "ONNX"),
        (b"\x1c\0\0\0TFL3\0\0", "TensorFlow Lite"),
        (b"\x89HDF\r\n\x1a\n\0", "HDF5"),
        (b"PK\x03\x04" + bytes(26) + b"metadata.json", "Keras model"),
        (b"PK\x03\x04" + bytes(30), "zip archive"),
        (gzip.compress(b"model", mtime=0), "gzip"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b'model_checkpoint_path: "model"', "list of checkpoints"),
        ((SAMPLES / "saver_v2/model.index").read_bytes(), "part of a checkpoint"),
        (b"A shopping list", "is text, but not"),
        (b"\x01\x02\x03", "is not a GraphDef"),
        (b"versions { producer: 1 }", "holds no graph"),
        (b"\x22\x02\x08\x01", "holds no graph"),
        (b'node {\n name: "x" op "', "not a valid text GraphDef: 2:"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named(tmp_path, data, message):
    with pytest.raises(errors.InvalidArgumentError, match=message):
        read_data(tmp_path, data)


@pytest.mark.parametrize("sample", ["saver_v2/model.meta", "saved_model_2/saved_model.pb"])
def test_a_cut_file_is_named(tmp_path, sample):
    with pytest.raises(errors.DataLossError, match="cut short after 5,000 bytes"):
        read_data(tmp_path, (SAMPLES / sample).read_bytes()[:5000])


def test_endless_nesting_is_refused(tmp_path):
    with pytest.raises(errors.ResourceExhaustedError, match="too deeply"):
        read_data(tmp_path, b"node { " + b"a { " * 5000)


def test_paths_that_hold_no_model(tmp_path):
    with pytest.raises(errors.NotFoundError, match="absent"):
        read_model(tmp_path / "absent")
    save(tmp_path / "00001", meta_graph())
    with pytest.raises(errors.NotFoundError, match=r"did you mean '.*00001'"):
        read_model(tmp_path)


@pytest.mark.parametrize("path", ["saved_model_2", "saved_model_2/saved_model.pb"])
def test_a_saved_model_of_tensorflow_2(path):
    model = read_model(SAMPLES / path)
    assert list(model.signatures) == ["serving_default"]
    assert (list(model.signature.inputs), list(model.signature.outputs)) == (["word"], ["joined", "number"])
    assert model.init_ops == ("NoOp",)
    assert model.checkpoint == str(SAMPLES / "saved_model_2/variables/variables")


@pytest.mark.parametrize("path", ["saver_v1/model.meta", "saver_v2/model.meta", "saver_v2/model"])
def test_a_meta_graph_finds_the_checkpoint_beside_it(path):
    assert read_model(SAMPLES / path).checkpoint == str(SAMPLES / path).removesuffix(".meta")


def test_choosing_a_signature(tmp_path):
    assert read_model(save(tmp_path, meta_graph("only"))).signature == Signature({"in": "x:0"}, {"only": "x:0"})
    assert read_model(save(tmp_path, meta_graph("a", "serving_default"))).signature_key == "serving_default"
    assert read_model(save(tmp_path, meta_graph("a", "b"))).signature is None
    assert read_model(tmp_path, signature="b").signature_key == "b"
    with pytest.raises(errors.NotFoundError, match="no signature 'c'; it has 'a', 'b'"):
        read_model(tmp_path, signature="c")


def test_a_sparse_input_has_three_keys(tmp_path):
    graph = meta_graph("only")
    parts = {"indices_tensor_name": "i:0", "values_tensor_name": "v:0", "dense_shape_tensor_name": "s:0"}
    graph.signature_def["only"].inputs["in"].CopyFrom(protos.TensorInfo(coo_sparse=parts))
    inputs = read_model(save(tmp_path, graph)).signature.inputs
    assert inputs == {"in/indices": "i:0", "in/values": "v:0", "in/dense_shape": "s:0"}


def test_choosing_by_tags(tmp_path):
    save(tmp_path, meta_graph("on_gpu", tags=["serve", "gpu"]), meta_graph("plain"))
    assert read_model(tmp_path).signature_key == "plain"
    assert read_model(tmp_path, tags="gpu,serve").signature_key == "on_gpu"
    with pytest.raises(errors.NotFoundError, match=r"it has \['gpu', 'serve'\], \['serve'\]"):
        read_model(tmp_path, tags=["train"])


def test_a_hub_module_opens_for_inference(tmp_path):
    save(tmp_path, meta_graph("training", tags=["train"]), meta_graph("default", "features", tags=[]))
    assert read_model(tmp_path).signature_key == "default"
    with pytest.raises(errors.NotFoundError, match="no graph with the tags"):
        read_model(tmp_path, tags=["serve"])


def test_the_main_op_stands_for_the_table_initializers(tmp_path):
    collections = {"table_initializer": {"node_list": {"value": ["a", "b"]}}}
    assert read_model(save(tmp_path, meta_graph(collection_def=collections))).init_ops == ("a", "b")
    collections["legacy_init_op"] = {"node_list": {"value": ["main"]}}
    assert read_model(save(tmp_path, meta_graph(collection_def=collections))).init_ops == ("main",)


def test_assets_in_both_forms_get_absolute_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    asset = protos.AssetFileDef(tensor_info={"name": "x:0"}, filename="words.txt")
    old = meta_graph()
    old.collection_def["saved_model_assets"].any_list.value.add().Pack(asset)
    for graph in (old, meta_graph(asset_file_def=[asset])):
        save(tmp_path / "model", graph)
        assert read_model("model").assets == {"x:0": str(tmp_path / "model/assets/words.txt")}
    (tmp_path / "model/saved_model.pb").unlink()
    text = text_format.MessageToString(protos.SavedModel(meta_graphs=[old]), descriptor_pool=protos.POOL)
    (tmp_path / "model/saved_model.pbtxt").write_text(text)
    assert list(read_model("model").assets) == ["x:0"]


@pytest.mark.parametrize("filename", ["../../private", "{outside}", "link"])
def test_assets_cannot_leave_the_folder(tmp_path, filename):
    asset = {"tensor_info": {"name": "x:0"}, "filename": filename.format(outside=tmp_path / "private")}
    folder = save(tmp_path / "model", meta_graph(asset_file_def=[asset]))
    (folder / "assets").mkdir()
    (folder / "assets/link").symlink_to(tmp_path / "private")
    with pytest.raises(errors.PermissionDeniedError, match="outside the model's folder"):
        read_model(folder)


def test_variables_leave_the_folder_only_at_the_callers_word(tmp_path):
    write_checkpoint(tmp_path / "private/variables", {"v": 1})
    folder = save(tmp_path / "model", meta_graph())
    assert read_model(folder).checkpoint is None
    (folder / "variables").symlink_to(tmp_path / "private")
    with pytest.raises(errors.PermissionDeniedError):
        read_model(folder)
    assert read_model(folder, checkpoint=tmp_path / "private").checkpoint == str(tmp_path / "private/variables")


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"func @f() {}", True),
        (codecs.BOM_UTF8 + b"\r\n// note\r\n\ttflower 1", True),
        ("global @v".encode("utf-16"), True),
        (b"// func\nnode {}", False),
        (b"function {}", False),
        (GRAPH.SerializeToString(), False),
        (b"", False),
    ],
)
def test_recognising_ir_text(tmp_path, data, expected):
    (tmp_path / "file").write_bytes(data)
    assert is_ir_text(tmp_path / "file") is expected
    assert not is_ir_text(tmp_path)
