"""Damaged files end in a result or a typed error."""

import contextlib
import shutil
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest
from mutations import check_mutations

from tflower.compiler.frontend.model_files.opening import is_ir_text, read_model
from tflower.compiler.frontend.model_files.restoration import table_contents, variable_values
from tflower.runtime import dtypes, errors, protos
from tflower.runtime.formats.attributes import FunctionRef, ShapeAttr, decode_attr, encode_attr
from tflower.runtime.formats.checkpoint_paths import write_checkpoint_state
from tflower.runtime.formats.checkpoints import read_checkpoint

SAMPLES = Path(__file__).parents[1] / "support" / "samples"

pytestmark = pytest.mark.filterwarnings("ignore:invalid .*escape sequence")  # From the text parser of protobuf.


@pytest.fixture
def samples(tmp_path):
    return shutil.copytree(SAMPLES, tmp_path / "samples")


@pytest.mark.parametrize("form", ["binary", "text", "utf-16"])
def test_graphs(tmp_path, form):
    values = [np.arange(3), np.float16(2)[...], np.array([b"a", b"b"], object), np.broadcast_to(1j, (2, 3))]
    values += [(1, 2), "é", ShapeAttr((None, 2)), FunctionRef("f", (("T", dtypes.int8),))]
    attrs = {f"a{index}": encode_attr(value) for index, value in enumerate(values)}
    graph = protos.GraphDef(node=[{"name": "x", "op": "Const", "attr": attrs}])
    sample = graph.SerializeToString(deterministic=True)
    if form != "binary":
        sample = " ".join(str(graph).split()).encode("utf-8" if form == "text" else form)

    def parse(data):
        (tmp_path / "graph").write_bytes(data)
        is_ir_text(tmp_path / "graph")
        return [decode_attr(attr) for n in read_model(tmp_path / "graph").graph_def.node for attr in n.attr.values()]

    check_mutations(sample, parse)


@pytest.mark.parametrize("name", ["saver_v2/model.meta", "saved_model_2/saved_model.pb"])
def test_savers(samples, name):
    def parse(data):
        (samples / name).write_bytes(data)
        model = read_model(samples / name)
        return dict(variable_values(model)), table_contents(model)

    check_mutations((samples / name).read_bytes(), parse)


@pytest.mark.parametrize(
    "name", ["saver_v1/model-00000-of-00003", "saver_v2/model.index", "saver_v2/model.data-00000-of-00003"]
)
def test_checkpoint_files_never_give_wrong_values(samples, name):
    expected = dict(read_checkpoint(samples / name))

    def parse(data):
        (samples / name).write_bytes(data)
        np.testing.assert_equal(dict(read_checkpoint(samples / name)), expected)

    check_mutations((samples / name).read_bytes(), parse)


@pytest.mark.parametrize("name", ["saver_v1/model-00000-of-00003", "saver_v2/model.index"])
def test_checkpoint_tables_whose_checksums_agree_with_the_damage(samples, name, monkeypatch):
    monkeypatch.setattr("tflower.runtime.formats.sorted_table.masked_crc32c", lambda *parts: ANY)

    def parse(data):
        (samples / name).write_bytes(data)
        checkpoint = read_checkpoint(samples / name)
        for key in checkpoint:
            with contextlib.suppress(errors.DataLossError):
                assert checkpoint[key].shape == checkpoint.shape(key)

    check_mutations((samples / name).read_bytes(), parse)


def test_checkpoint_state(samples):
    folder = samples / "saver_v2"
    write_checkpoint_state(folder, [str(folder / "model")])

    def parse(data):
        (folder / "checkpoint").write_bytes(data)
        return read_checkpoint(folder)

    check_mutations((folder / "checkpoint").read_bytes(), parse)
