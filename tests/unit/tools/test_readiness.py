import json
from pathlib import Path

import numpy as np
import pytest
from graph_defs import const, graph_def, node, placeholder

from tflower.runtime.dtypes import bool_, float32, int64, string
from tflower.runtime.formats.attributes import ShapeAttr

X, V = placeholder("x", float32), node("v", "VariableV2", dtype=float32, shape=ShapeAttr(()))
TABLE = (
    node("t", "HashTableV2", key_dtype=string, value_dtype=int64),
    *(const("word", b"a", dtype=object), const("none", -1, dtype=np.int64)),
    node("y", "LookupTableFindV2", "t", "word", "none"),
)
FILL = node("fill", "InitializeTableFromTextFileV2", "t", "word", key_index=-2, value_index=-1)
ROWS = placeholder("rows", float32, (1, 1))
CANNOT_RUN = {
    "The variable 'v' is read, but nothing initializes it": (X, V, node("y", "Mul", "x", "v")),
    "The variable 'v' is read": (X, V, node("y", "AssignAdd", "v", "x")),
    "The table 't' is read": TABLE,
    "Give its results as inputs": (
        node("i", "IteratorV2", shared_name=""),
        node("y", "IteratorGetNext", "i", output_types=[float32], output_shapes=[ShapeAttr(())]),
    ),
    "'Unheard' is not known": (ROWS, node("y", "_FusedMatMul", "rows", "rows", num_args=0, fused_ops=["Unheard"])),
}


def _write(*nodes):
    Path("model.pb").write_bytes(graph_def(*nodes).SerializeToString())


@pytest.mark.parametrize("reason", CANNOT_RUN)
def test_inspect_and_compile_tell_that_a_model_cannot_run(tflower, reason):
    _write(*CANNOT_RUN[reason])
    assert reason in json.loads(tflower("inspect model.pb --output y --json").out)["problem"]
    assert reason in tflower("compile model.pb --output y -o model.o", status=1).err
    assert not Path("model.o").exists()


def test_inspect_misses_a_vocabulary(tflower):
    _write(*TABLE, FILL)
    assert "file 'a' does not exist" in tflower("inspect model.pb").out
    Path("a").write_text("a\n")
    assert "Try: " in tflower("inspect model.pb").out


def test_a_read_after_a_write_or_in_a_branch_is_no_fault(tflower):
    _write(X, V, node("set", "Assign", "v", "x"), node("y", "Neg", "set"))
    assert "Try: " in tflower("inspect model.pb --output y").out
    branches = node("s", "Switch", "x", "p"), node("m", "Mul", "s:1", "v"), node("y", "Merge", "s", "m")
    _write(X, V, placeholder("p", bool_), *branches)
    assert "Try: " in tflower("inspect model.pb --output y").out


def test_inspect_lists_saved_functions_and_run_calls_one(tflower):
    tower = str(Path(__file__).parents[2] / "support" / "samples" / "no_signature")
    facts = json.loads(tflower("inspect --json", tower).out)
    assert list(facts["saved_functions"]) == ["__call__", "__call__:0", "pool", "tools.double:0", "tools.double:1"]
    assert facts["saved_functions"]["__call__:0"]["settings"] == {"training": True}
    assert "--function __call__" in facts["next"] and "saver_filename" not in facts["next"]
    assert "42" in tflower("run --function tools.double:1 --input x=[21]", tower).out
