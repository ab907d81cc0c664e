"""From a file to a model: what loading does not do, text as editors save it, and damage."""

import numpy as np
import pytest
from graph_defs import graph_def, node, placeholder
from libraries import saved_graph
from mutations import check_mutations

import tflower
import tflower.v1 as tf
from tflower.driver.pipeline import Pipeline
from tflower.driver.sources import open_source
from tflower.runtime import dtypes, errors, protos
from tflower.tools.main import main

TEXTS = {
    "pbtxt": ("#", str(graph_def(placeholder("x"), node("y", "Neg", "x")))),
    "tfl": ("//", "func @main(%x: i32[]) {\n  %y = negate %x : i32[]\n  return %y\n}\n"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("suffix", TEXTS)
def test_text_as_an_editor_saves_it(tmp_path, suffix, encoding):
    mark, text = TEXTS[suffix]
    path = tmp_path / "größe (copy 2)" / f"模型.{suffix}"
    path.parent.mkdir()
    path.write_bytes(f"\n{text}".replace("  ", "\t").replace("\n", f" {mark} é {{\r\n").encode(encoding))
    assert tflower.load(path)(3) == -3


def test_only_a_call_runs_the_model(tmp_path):
    secret, by_init, by_call, calls = tmp_path / "secret", tmp_path / "by init", tmp_path / "by call", []
    with tf.Graph().as_default():
        start = tf.write_file(str(by_init), "")
        with tf.control_dependencies([tf.write_file(str(by_call), tf.read_file(str(secret)))]):
            token = tf.py_func(abs, [1.0], tf.float32, stateful=False, name="y").op.get_attr("token").decode()
        collections = {"saved_model_main_op": {"node_list": {"value": [start.name]}}}
        meta_graph = protos.MetaGraphDef(graph_def=start.graph.as_graph_def(), collection_def=collections)
    path = tmp_path / "saved_model.pb"
    path.write_bytes(protos.SavedModel(saved_model_schema_version=1, meta_graphs=[meta_graph]).SerializeToString())

    model = tflower.load(tmp_path, outputs=["y"], py_funcs={token: lambda x: calls.append(x) or x})
    for command in (["inspect"], ["dump", "--stage=llvm"], ["compile", "--host-ops", "-o", str(tmp_path / "a.so")]):
        assert main([*command, str(tmp_path), "--output=y"]) == 0
    assert (by_init.exists(), by_call.exists(), calls) == (False, False, [])

    secret.write_text("It was not there to be read before")
    model()
    assert (by_init.exists(), by_call.read_text(), calls) == (True, secret.read_text(), [1.0])


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (node("y", "GatherV2", "x", "x", "x", batch_dims=(1,)), "'batch_dims' must be an integer"),
        (node("y", "StridedSlice", *"xxxx", end_mask=()), "'end_mask' must be an integer"),
        (node("y", "Squeeze", "x", squeeze_dims=1), "'squeeze_dims' must be a list"),
        (node("y", "Complex", "x", "x", Tout=dtypes.bool_), "must be a complex dtype"),
        (node("y", "OptionalGetValue", "none", output_types=(dtypes.int32,), output_shapes=()), "disagree"),
    ],
    ids=lambda part: getattr(part, "op", ""),
)
def test_an_attribute_of_the_wrong_form_names_its_node(tmp_path, faulty, message):
    path = tmp_path / "net.pb"
    path.write_bytes(graph_def(placeholder("x"), node("none", "OptionalNone"), faulty).SerializeToString())
    with pytest.raises(errors.InvalidArgumentError, match=f"{message}.*node 'y'"):
        tflower.load(path, ["x"], ["y"])(0)


def test_a_damaged_network_is_lowered_or_refused(tmp_path):
    path = tmp_path / "net.pb"
    with saved_graph(path):
        x = tf.placeholder(tf.float32, [None, 6, 6, 1], "x")
        x = tf.nn.max_pool(tf.nn.conv2d(x, np.ones((2, 2, 1, 2), np.float32), [1] * 4, "SAME"), 2, 2, "VALID")
        x = tf.transpose(tf.pad(x, [[0, 0], [1, 0], [0, 1], [0, 0]]), [0, 2, 1, 3])[:, 1:, ::2]
        x = tf.concat(tf.split(tf.reshape(x, [-1, 12]), 2, 1), 0)
        tf.argmax(tf.gather(tf.matmul(x, x, transpose_a=True), [1, 0]), 1, name="y")

    def lower(data):
        path.write_bytes(data)
        pipeline = Pipeline()
        pipeline.to_core(pipeline.optimize(open_source(path, ["x"], ["y"]).module()))

    check_mutations(protos.GraphDef.FromString(path.read_bytes()).SerializeToString(deterministic=True), lower)
