"""`tflower inspect` and `tflower bench`."""

import json
import shlex
from pathlib import Path

import pytest
from google.protobuf import text_format

from tflower.runtime import protos


def test_inspect(tflower):
    facts = json.loads(tflower("inspect net.pbtxt --output z --json").out)
    assert facts["inputs"] == [{"name": "x:0", "dtype": "float32", "shape": [None, 2], "tensor": "x:0"}]
    assert facts["parameters"] == {"count": 12, "bytes": 48}
    assert (facts["format"], facts["ops"]["Neg"], facts["py_funcs"]) == ("graphdef", 2, ["pyfunc_0"])
    assert (facts["unsupported"], facts["problem"]) == ({"Unheard": "stray"}, None)
    text = tflower("inspect net.pbtxt --output y").out
    assert "\n  y  float32  [?, 6]\n" in text
    assert "which these outputs do not need" in text


def test_inspect_reports_what_stands_in_the_way(tflower):
    text = tflower("inspect net.pbtxt").out
    assert "It cannot run as it is" in text
    assert "pyfunc_0" in text
    assert "Try:" not in text


def test_the_suggested_command_works(tflower):
    suggested = shlex.split(tflower("inspect net.pbtxt --output y").out.partition("Try: tflower ")[2])
    assert "x:0 f32[1, 2]" in tflower("", *suggested, "--seconds", "0.01").out


def test_inspect_lists_signatures_where_none_is_the_default(tflower):
    signatures = {key: {"inputs": {"in": {"name": "x:0"}}, "outputs": {"out": {"name": f"{key}:0"}}} for key in "yz"}
    graph = text_format.Parse(Path("net.pbtxt").read_text(), protos.GraphDef())
    meta = {"meta_info_def": {"tags": ["serve"]}, "graph_def": graph, "signature_def": signatures}
    Path("saved_model.pb").write_bytes(protos.SavedModel(meta_graphs=[meta]).SerializeToString())
    text = tflower("inspect .").out
    assert "y (shown below)  in      out\n  z  " in text
    assert "the tensor y:0" in text
    assert "--signature y" in text


@pytest.mark.parametrize(("init_op", "words"), [("stray", "It cannot run as it is"), ("z", "--py-func pyfunc_0=")])
def test_inspect_knows_what_the_init_op_needs(tflower, init_op, words):
    graph = text_format.Parse(Path("net.pbtxt").read_text(), protos.GraphDef())
    for node in graph.node:
        node.input[:] = ["w" if node.name in ("py", "stray") else name for name in node.input]
    meta = {"graph_def": graph, "collection_def": {"saved_model_main_op": {"node_list": {"value": [init_op]}}}}
    Path("saved_model.pb").write_bytes(protos.SavedModel(meta_graphs=[meta]).SerializeToString())
    assert words in tflower("inspect . --output y").out


def test_inspect_shows_names_as_text(tflower):
    Path("f.tfl").write_text('func @f(%x "[red]\\x1b[2J": f32[2]) {\n return %x\n}')
    assert "[red]\\x1b[2J  float32" in tflower("inspect f.tfl").out


def test_bench_counts_each_kernel_with_its_nodes(tflower):
    facts = json.loads(tflower("bench net.pbtxt --output y --shape x=64,2 --seconds 0.01 --json").out)
    (kernel,) = facts["kernels"]
    assert kernel["runs"] == 1
    assert {"dense", "y"} <= set(kernel["nodes"])
    assert facts["inputs"] == {"x:0": "f32[64, 2]"}
    assert facts["fastest_seconds"] <= facts["median_seconds"] <= facts["slowest_seconds"]
    assert facts["peak_memory_bytes"] > 10 << 20


def test_bench_asks_for_the_sizes_that_it_cannot_know(tflower):
    assert "'x:0' is f32[?, 2]: give its sizes with --shape" in tflower("bench net.pbtxt --output y", status=1).err
