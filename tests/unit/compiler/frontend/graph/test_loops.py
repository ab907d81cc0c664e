import pytest
from graph_defs import const, function, graph_def, kinds, loop, module_of, node, placeholder, run

from tflower.compiler.frontend.graph_defs.importing import graph_from_def
from tflower.runtime import errors
from tflower.runtime.dtypes import int32
from tflower.runtime.formats.attributes import ShapeAttr


def counting(frame, counter, limit, others, following, *nodes, start="zero"):
    """A loop whose first variable counts up to `limit`."""
    return loop(
        frame,
        {counter: start, **others},
        f"{frame}/less",
        [f"{frame}/add", *following],
        node(f"{frame}/limit", "Enter", limit, frame_name=frame, is_constant=True),
        node(f"{frame}/less", "Less", counter, f"{frame}/limit"),
        const(f"{frame}/one", 1, f"^{counter}/body"),
        node(f"{frame}/add", "Add", f"{counter}/body", f"{frame}/one"),
        *nodes,
    )


def program(*nodes):
    return graph_def(placeholder("n"), const("zero", 0), *nodes)


def test_nested_loops():
    inner = counting(
        "inner", "j", "i/body", {"t": "s/body"}, ["sum"], node("sum", "Add", "t/body", "j/body"), start="inner/zero"
    )
    definition = program(
        *counting("outer", "i", "n", {"s": "zero"}, ["t/exit"], const("inner/zero", 0, "^i/body"), *inner)
    )
    assert [run(definition, {"n": n}, ["s/exit"])[0] for n in (0, 5)] == [0, 10]
    assert kinds(module_of(definition, ["n"], ["s/exit"])).count("while") == 2
    assert run(graph_from_def(definition).as_graph_def(), {"n": 5}, ["s/exit"]) == [10]


def test_only_the_needed_variables_are_kept():
    definition = program(
        placeholder("u"), *counting("w", "i", "n", {"s": "u"}, ["odd"], node("odd", "Unheard", "s/body"))
    )
    assert run(definition, {"n": 3}, ["i/exit"]) == [3]
    with pytest.raises(errors.UnimplementedError, match="Unheard"):
        run(definition, {"n": 3, "u": 0}, ["s/exit"])


def test_control_edges_inside_a_loop_decide_what_runs():
    nodes = [node(name, "PyFunc", "i/body", token=name, Tout=()) for name in ("kept", "dropped")]
    definition = program(*counting("w", "i", "n", {"s": "zero"}, ["t"], *nodes, node("t", "Neg", "s/body", "^kept")))
    log = []
    run(definition, {"n": 2}, ["s/exit"], py_funcs={"kept": lambda i: log.append(int(i))})
    assert log == [0, 1]


def test_a_loop_sees_its_own_writes_to_a_variable():
    definition = program(
        node("v", "VariableV2", dtype=int32, shape=ShapeAttr(())),
        node("init", "Assign", "v", "n"),
        node("read", "Identity", "init"),
        *counting(
            "w",
            "i",
            "n",
            {"s": "zero"},
            ["sum"],
            node("ref", "RefEnter", "init", frame_name="w", is_constant=True),
            node("value", "Enter", "read", frame_name="w", is_constant=True),
            node("bump", "AssignAdd", "ref", "w/one"),
            node("sum", "Add", "s/body", "value", "^bump"),
        ),
    )
    assert run(definition, {"n": 3}, ["s/exit"]) == [4 + 5 + 6]


def test_the_edges_of_a_loop_can_be_fed_and_its_inside_cannot():
    definition = program(*counting("w", "i", "n", {}, []), node("y", "Neg", "i/exit"))
    assert run(definition, {"i/exit": 4}, ["y"]) == [-4]
    assert run(definition, {"i/enter": 7, "n": 2}, ["y"]) == [-7]
    with pytest.raises(errors.NotFoundError, match="inside a loop"):
        run(definition, {"n": 1}, ["w/add"])


def test_a_broken_loop_matters_only_if_it_is_needed():
    nodes = counting("w", "i", "n", {}, [])
    nodes[0].op = "Identity"
    assert run(program(*nodes), {}, ["zero"]) == [0]
    with pytest.raises(errors.InvalidArgumentError, match="'w' must have one LoopCond"):
        run(program(*nodes), {"n": 1}, ["i/exit"])


def test_a_loop_in_a_function_runs_all_its_effects():
    nodes = counting("w", "i", "n", {}, [], node("say", "PyFunc", "i/body", token="say", Tout=()))
    count = function("Count", {"n": int32}, {"y": (int32, "i/exit:output:0")}, const("zero", 0), *nodes)
    definition, log = graph_def(const("n", 2), node("y", "Count", "n"), functions=[count]), []
    assert run(definition, {}, ["y"], py_funcs={"say": lambda i: log.append(int(i))}) == [2]
    assert log == [0, 1]
