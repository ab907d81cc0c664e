import pickle
import subprocess
import sys

import pytest
from google.protobuf import descriptor_pool

from tflower.runtime import protos


def test_messages_have_tensorflows_wire_form():
    node = protos.NodeDef(name="a", op="B", input=["c"], attr={"T": protos.AttrValue(type=1)})
    assert node.SerializeToString() == b"\x0a\x01a\x12\x01B\x1a\x01c\x2a\x07\x0a\x01T\x12\x02\x30\x01"


def test_a_zero_in_a_oneof_is_still_present():
    assert protos.AttrValue.FromString(protos.AttrValue(i=0).SerializeToString()).WhichOneof("value") == "i"


def test_nested_types_are_reached_as_tensorflow_programs_do():
    config = protos.ConfigProto(device_count={"GPU": 0}, gpu_options=protos.GPUOptions(allow_growth=True))
    config.graph_options.optimizer_options.opt_level = protos.OptimizerOptions.L0
    config.graph_options.rewrite_options.constant_folding = protos.RewriterConfig.OFF
    assert "opt_level: L0" in str(config)
    assert protos.Summary(value=[protos.Summary.Value(tag="loss", simple_value=2)]).value[0].simple_value == 2
    assert (protos.DataType.DT_HALF, protos.DataType.Name(101)) == (19, "DT_FLOAT_REF")


def test_messages_pickle():
    graph = protos.GraphDef(node=[{"name": "a"}])
    assert pickle.loads(pickle.dumps(graph)) == graph


def test_the_default_pool_is_left_for_tensorflow():
    assert protos.GraphDef.DESCRIPTOR.full_name == "tensorflow.GraphDef"
    with pytest.raises(KeyError):
        descriptor_pool.Default().FindFileByName(protos.GraphDef.DESCRIPTOR.file.name)


def test_the_descriptors_are_those_of_the_proto_files(tmp_path):
    folder, fresh = protos.DESCRIPTORS.parent, tmp_path / "descriptors"
    sources = sorted(path.name for path in folder.glob("*.proto"))
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", f"-I{folder}", f"-o{fresh}", *sources], check=True)
    assert fresh.read_bytes() == protos.DESCRIPTORS.read_bytes(), "Run `make protos`"
