"""What an earlier release stored must still open. make.py wrote these files."""

import platform
from pathlib import Path

import numpy as np
import pytest

import tflower
import tflower.v1 as tf
from tflower.runtime import load_library

FOLDER = Path(__file__).parent
PY_FUNCS = {"pyfunc_0": np.negative}
X, Y = np.float32([[1, 0], [1, 3]]), [[-7.5, -15.5], [-7.5, 8.5]]


def stored(pattern):
    paths = sorted(FOLDER.glob(f"version_*/{pattern}"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}-{path.name}")


@stored("*.tfl")
def test_ir_text_runs(path):
    assert tflower.load(path, py_funcs=PY_FUNCS)(X).tolist() == Y


@stored("*.so")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the libraries are for x86-64")
def test_a_library_runs(path):
    assert load_library(path, PY_FUNCS)(X).tolist() == Y


@stored("*.index")
def test_a_checkpoint_is_read(path):
    assert tf.train.load_variable(str(path.with_suffix("")), "weights").tolist() == [[1, 2], [0, -1]]
