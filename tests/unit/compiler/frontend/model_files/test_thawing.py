import pickle

import numpy as np
import pytest
from graph_defs import const, function, graph_def, loop, node, placeholder

import tflower
import tflower.v1 as tf
from tflower.runtime.dtypes import bool_, float32, int32, int64, resource, string
from tflower.runtime.errors import FailedPreconditionError
from tflower.runtime.formats.attributes import FunctionRef

X, W = placeholder("x", float32), const("w", 3, dtype=np.float32)


@pytest.fixture
def load(tmp_path):
    def load(*nodes, functions=(), outputs=("y",)):
        (tmp_path / "frozen.pb").write_bytes(graph_def(*nodes, functions=functions).SerializeToString())
        return tflower.load(tmp_path / "frozen.pb", outputs=outputs)

    return load


def test_an_update_in_a_branch_changes_what_later_calls_read(load):
    model = load(
        *(X, W, placeholder("training", bool_), node("read", "Identity", "w")),
        node("ref", "RefSwitch", "w", "training"),
        node("side", "Switch", "x", "training"),
        node("update", "AssignSub", "ref:1", "side:1"),
        node("trained", "Identity", "side:1", "^update"),
        node("other", "Switch", "read", "training"),
        node("y", "Merge", "other", "trained"),
    )
    assert [model(1, training).item() for training in (False, True, False)] == [3, 1, 2]
    assert pickle.loads(pickle.dumps(model))(0, False) == 2


def test_what_was_a_read_still_comes_before_the_write(load):
    nodes = node("old", "Identity", "w", T=float32), node("store", "AssignVariableOp", "w", "x", "^old", dtype=float32)
    model = load(X, W, *nodes, node("y", "Identity", "old", "^store"), outputs=None)
    assert model.outputs == ("y:0",)
    assert [model(x).item() for x in (5, 7)] == [3, 5]


def test_a_read_that_lost_its_edge_from_a_write_gets_it_back(load):
    before, after = (node(name, "Identity", "w", T=float32) for name in ("before", "after"))
    store, end = node("store", "AssignVariableOp", "w", "x", "^before"), node("end", "NoOp", "^store", "^after")
    assert load(X, W, before, after, store, end, node("y", "Sub", "after", "before", "^end"))(10) == 7


@pytest.mark.parametrize("entering", [resource, float32])
@pytest.mark.parametrize("reading", [("ReadVariableOp", "dtype"), ("Identity", "T")])
def test_a_loop_reads_a_constant_whatever_the_freezer_patched(load, entering, reading):
    inside = (
        node("w/enter", "Enter", "w", frame_name="loop", is_constant=True, T=entering),
        node("w/read", reading[0], "w/enter", "^y/body", **{reading[1]: float32}),
        node("grown", "Mul", "y/body", "w/read"),
        const("limit", 20, "^y", dtype=np.float32),
        node("small", "Less", "y", "limit"),
    )
    assert load(X, W, *loop("loop", {"y": "x"}, "small", ["grown"], *inside), outputs=["y/exit"])(1) == 27


def test_a_large_embedding_is_gathered_and_can_be_trained(load):
    table = np.arange(1 << 19, dtype=np.float32).reshape(-1, 2)
    gather = node("y", "ResourceGather", "table", "ids", dtype=float32)
    model = load(placeholder("ids", shape=(None,)), const("table", table, dtype=np.float32), gather)
    assert model([2]).tolist() == [[4, 5]]
    with tf.Graph().as_default(), tf.Session() as session:
        rows = model.apply([1])
        session.run(tf.global_variables_initializer())
        assert session.run(rows).tolist() == [[2, 3]] and len(tf.trainable_variables()) == 1


def test_functions_that_were_retyped_for_values_take_the_variable_again(load):
    """`while i < 2: (w += 1 if i == 0); total += w`, and then `total + w`."""
    state, one = {"i": int32, "total": float32, "w": float32}, const("one", 1, dtype=np.float32)
    add = node("add", "AssignAddVariableOp", "w", "one:output:0", dtype=float32)
    change = function("change", {"w": float32}, {"r": (float32, "one:output:0")}, one, add, control=["add"])
    keep = function("keep", {"w": float32}, {"r": (float32, "w")})
    branches = {"then_branch": FunctionRef("keep"), "else_branch": FunctionRef("change")}
    body = function(
        *("body", state, {"a": (int32, "next:z:0"), "b": (float32, "sum:z:0"), "c": (float32, "w")}),
        node("if", "If", "i", "w", Tin=[float32], Tout=[float32], **branches),
        node("read", "Identity", "w", "^if", T=float32),
        node("sum", "AddV2", "total", "read:output:0"),
        *(const("step", 1), node("next", "AddV2", "i", "step:output:0")),
    )
    less = const("n", 2), node("less", "Less", "i", "n:output:0")
    test = function("test", state, {"r": (bool_, "less:z:0")}, *less)
    repeat = node(
        "loop", "While", "0", "x", "w", T=[*state.values()], cond=FunctionRef("test"), body=FunctionRef("body")
    )
    model = load(
        X, W, const("0", 0), repeat, node("y", "AddV2", "loop:1", "loop:2"), functions=[change, keep, body, test]
    )
    assert [model(0).item(), model(0).item()] == [12, 15]


def _lookup(name, keys):
    table = node(name, "HashTableV2", key_dtype=string, value_dtype=int64)
    return table, node(f"{name}/init", "InitializeTableV2", name, keys, "ids")


WORDS = const("words", [b"a", b"b"], dtype=object), const("ids", [4, 5], dtype=np.int64), placeholder("x", string)
FIND = const("none", -1, dtype=np.int64), node("y", "LookupTableFindV2", "table", "x", "none")


def test_only_the_tables_that_are_used_are_filled(load):
    broken = node("absent", "Unheard"), *_lookup("unused", "absent")
    model = load(*WORDS, *_lookup("table", "words"), *broken, *FIND)
    assert [model("b").item(), pickle.loads(pickle.dumps(model))("a").item()] == [5, 4]


def test_a_table_that_waits_for_a_feed_stays_empty(load):
    model = load(*WORDS, placeholder("fed", string, (2,)), *_lookup("table", "fed"), *FIND)
    with pytest.raises(FailedPreconditionError, match="Table not initialized"):
        model("a")
