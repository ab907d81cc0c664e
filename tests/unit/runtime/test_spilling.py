import pickle
import tempfile

import ml_dtypes
import numpy as np
import pytest

import tflower
import tflower.v1 as tf
from tflower.runtime.os import spilling

ARRAYS = {
    "weights": np.arange(100_001, dtype=np.float32).reshape(11, -1),
    "halves": np.arange(50_000).astype(ml_dtypes.bfloat16),
    "small": np.arange(3),
    "repeated": np.broadcast_to(np.float32(2), (1000, 1000)),
    "strings": np.array([b"word"] * 10_000, object),
}


@pytest.fixture(autouse=True)
def nothing_resident(monkeypatch):
    monkeypatch.setattr(spilling, "RESIDENT_BYTES", 0)


def spilled():
    with spilling.SpillFile() as spill:
        for name, array in ARRAYS.items():
            spill.put(name, array)
        return spill.arrays()


def test_large_numeric_arrays_move_and_keep_their_values():
    found = spilled()
    assert [name for name in ARRAYS if found[name] is not ARRAYS[name]] == ["weights", "halves"]
    for name, array in found.items():
        spilling.evict(array[1:].T)
        assert array.dtype == ARRAYS[name].dtype
        assert np.array_equal(array, ARRAYS[name])


def test_without_a_temporary_folder_they_stay(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert all(array is ARRAYS[name] for name, array in spilled().items())


def test_a_model_compiles_again_and_pickles_after_its_file_is_overwritten(tmp_path):
    weights = np.random.default_rng(0).integers(-9, 9, (200, 300)).astype(np.float32)
    with tf.Graph().as_default() as graph:
        tf.matmul(tf.placeholder(tf.float32, [None, 200], "x"), weights)
    path = tmp_path / "model.pb"
    path.write_bytes(graph.as_graph_def().SerializeToString())
    model = tflower.load(path)
    path.write_bytes(b"")
    for rows, candidate in enumerate([model, model, pickle.loads(pickle.dumps(model))], 1):
        assert np.array_equal(candidate(np.eye(rows, 200, dtype=np.float32)), weights[:rows])
