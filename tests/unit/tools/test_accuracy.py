import json

import numpy as np
import pytest
from libraries import saved_graph

import tflower.v1 as tf
from tflower import errors, load
from tflower.compiler.codegen.llvm.target import Target


@pytest.fixture
def model(tmp_path):
    """One weight of each column of `coarse` is so large that eight bits lose the others, and meets only zeros."""
    fine, coarse = np.random.default_rng(0).normal(size=(2, 128, 128)).astype(np.float32)
    fine[:, 0], coarse[0] = 0, 100
    with saved_graph(tmp_path / "net.pb"):
        x = tf.matmul(tf.placeholder(tf.float32, [4, 128], "x"), fine, name="fine")
        tf.identity(tf.matmul(x, coarse, name="block/coarse"), "y")
    return tmp_path / "net.pb"


def test_bench_names_the_layer_that_loses_most_and_can_keep_it_exact(tflower, model, monkeypatch):
    monkeypatch.setattr(Target, "byte_products", "")  # The figures below are the weights' errors alone.

    def accuracy(more=""):
        return json.loads(tflower(f"bench {model} --precision int8 --seconds 0.001 --json {more}").out)["accuracy"]

    before, after = accuracy(), accuracy("--keep-exact block")
    assert [[layer["node"] for layer in each["layers"]] for each in (before, after)] == [
        ["block/coarse", "fine"],
        ["fine"],
    ]
    assert before["outputs"][0]["error"] == pytest.approx(before["layers"][0]["error"], rel=0.05)
    assert before["outputs"][0]["error"] > 0.1 > 0.01 > after["outputs"][0]["error"] > 0
    assert "block/coarse" in tflower(f"bench {model} --precision bfloat16 --seconds 0.001").out


def test_a_node_to_keep_exact_must_exist(model):
    with pytest.raises(errors.NotFoundError, match="Cannot keep 'blo' exact"):
        load(model, precision="int8", keep_exact=["blo"])
