import numpy as np
import pytest
from graph_defs import const, graph_def, node, run

from tflower.runtime import errors
from tflower.runtime.dtypes import int32
from tflower.runtime.formats.attributes import ShapeAttr


def variable(name, shape=()):
    return [node(name, "VariableV2", dtype=int32, shape=ShapeAttr(shape)), node(f"{name}/read", "Identity", name)]


def run_with(nodes, fetches, targets=(), **start):
    """The fetches, and the variables afterwards."""
    variables = {name: [np.array(value, np.int32)] for name, value in start.items()}
    results = run(graph_def(const("ten", 10), *nodes), {}, fetches, targets, variables=variables)
    return results, {name: slots[0].tolist() for name, slots in variables.items()}


def test_ops_that_no_edge_orders_read_before_writes_and_fetches_after():
    nodes = [*variable("a"), node("bump", "AssignAdd", "a", "ten"), node("late", "Neg", "a/read")]
    assert run_with(nodes, ["late", "a", "a/read"], ["bump"], a=1) == ([-1, 11, 11], {"a": 11})


def test_a_write_that_a_read_waits_for_goes_before_other_writes():
    nodes = [*variable("a"), *variable("b"), node("set_a", "Assign", "a", "ten"), node("set_b", "Assign", "b", "ten")]
    assert run_with([*nodes, node("y", "Add", "a/read", "set_b")], ["y"], ["set_a"], a=1, b=2)[0] == [11]


def test_each_consumer_sees_the_writes_that_it_depends_on():
    nodes = [*variable("a"), node("before", "Identity", "a/read"), node("bump", "AssignAdd", "a", "ten", "^before")]
    nodes += [node("after", "Neg", "a/read", "^bump"), node("kept", "Neg", "before", "^bump")]
    assert run_with(nodes, ["after", "kept"], a=1)[0] == [-11, -1]


def test_an_assignment_that_does_not_validate_may_change_the_shape():
    nodes = [
        *variable("a", shape=(1,)),
        const("pair", [1, 2]),
        node("set", "Assign", "a", "pair", validate_shape=False),
    ]
    assert run_with(nodes, ["a/read"], a=[4, 5, 6])[0] == [[4, 5, 6]]


def test_a_fed_variable_cannot_be_assigned():
    definition = graph_def(const("ten", 10), *variable("a"), node("set", "Assign", "a", "ten"))
    assert run(definition, {"a": 3}, ["a/read"]) == [3]
    with pytest.raises(errors.InvalidArgumentError, match="must be a variable"):
        run(definition, {"a": 3}, ["set"])
