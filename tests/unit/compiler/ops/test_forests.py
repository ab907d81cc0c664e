import pickle

import engines
import numpy as np
import pytest
from forests import tree_ensemble, yggdrasil_files
from graph_defs import const, graph_def, module_of, node, placeholder

import tflower
from tflower.runtime import dtypes
from tflower.runtime.errors import DataLossError
from tflower.runtime.formats.checkpoint_v2 import write_checkpoint

FEATURES = {
    "numbers": np.float32([[0.5, 1], [0.4, -3], [2, np.nan]]),
    "booleans": np.float32([[1], [0], [np.nan]]),
    "categories": np.int32([[2], [1], [9]]),
    "members": np.int32([2, 3, 0]),
    "splits": np.int64([0, 2, 3, 3]),
    "outer": np.arange(4),
}


def _predict(folder, files):
    for name, data in files.items():
        (folder / name).write_bytes(data)
    graph = graph_def(
        *(placeholder(name, dtypes.as_dtype(x.dtype), None) for name, x in FEATURES.items()),
        node("model", "SimpleMLCreateModelResource"),
        const("path", bytes(folder), dtype=object),
        node("load", "SimpleMLLoadModelFromPathWithHandle", "model", "path"),
        node("y", "SimpleMLInferenceOpWithHandle", *FEATURES, "model", "^load", dense_output_dim=1),
    )
    return engines.run_native(module_of(graph, FEATURES, ["y"]), *FEATURES.values())[0]


def test_every_kind_of_condition_sends_an_example_its_way(tmp_path):
    assert _predict(tmp_path, yggdrasil_files(loss=2)).tolist() == [[0b011111 + 0.25], [0.25], [0b110101 + 0.25]]


def test_a_forest_that_lacks_nodes_is_damaged(tmp_path):
    with pytest.raises(DataLossError, match="damaged"):
        _predict(tmp_path, yggdrasil_files() | {"nodes-00000-of-00001": b"BS" + bytes(6)})


def test_boosted_trees_come_from_the_checkpoint_and_survive_pickling(tmp_path):
    graph = graph_def(
        *(placeholder("a", shape=(None,)), placeholder("b", shape=(None, 2))),
        node("trees", "BoostedTreesEnsembleResourceHandleOp"),
        node("y", "BoostedTreesPredict", "trees", "a", "b", logits_dimension=1),
        *(const(name, x, dtype=object) for name, x in (("path", b""), ("keys", [b"s", b"t"]), ("slices", [b"", b""]))),
        node("saved", "RestoreV2", "path", "keys", "slices", dtypes=[dtypes.int64, dtypes.string]),
        node("restore", "BoostedTreesDeserializeEnsemble", "trees", "saved", "saved:1"),
    )
    (tmp_path / "graph.pb").write_bytes(graph.SerializeToString())
    write_checkpoint(tmp_path / "model", {"s": np.int64(0), "t": np.array(tree_ensemble(), object)})
    model = pickle.loads(pickle.dumps(tflower.load(tmp_path / "graph.pb", checkpoint=tmp_path / "model")))
    assert model([2, 3, 3], [[0, 7], [0, 7], [7, 0]]).tolist() == [[11], [12], [13]]
