import numpy as np
import pytest

from tflower.compiler.frontend.model_files.large_constants import LARGE_BYTES, split_constants
from tflower.runtime import protos
from tflower.runtime.formats.attributes import encode_attr


def graph_of(sizes):
    graph = protos.GraphDef(versions={"producer": 27})
    for number, size in enumerate(sizes):
        graph.node.add(name=f"c{number}", op="Const", attr={"value": encode_attr(np.arange(size).astype(np.uint8))})
    return graph


def test_large_values_are_found_among_nodes_of_every_length(tmp_path):
    short = [*range(1, 400, 3), *range(16_300, 16_400, 7), 40_000]
    sizes = [*short, LARGE_BYTES, *short, LARGE_BYTES + 1, 2 * LARGE_BYTES, 5]
    (path := tmp_path / "graph.pb").write_bytes((graph := graph_of(sizes)).SerializeToString())
    data, constants = split_constants(str(path))
    assert {name: x.size for name, x in constants.items()} == {
        f"c{n}": s for n, s in enumerate(sizes) if s >= LARGE_BYTES
    }
    for name in constants:
        graph.node[int(name[1:])].attr["value"].tensor.ClearField("tensor_content")
    assert protos.GraphDef.FromString(data) == graph


@pytest.mark.parametrize("missing", [5, 6, 7, 150])
def test_a_file_that_is_cut_short_stays_as_it_is(tmp_path, missing):
    (path := tmp_path / "graph.pb").write_bytes(data := graph_of([200] * 500).SerializeToString()[:-missing])
    assert split_constants(str(path)) == (data, {})
