import itertools
import random

import engines
import numpy as np
import pytest
from graph_defs import const, graph_def, kinds, module_of, node, placeholder, run
from mutations import COUNT

from tflower.runtime import errors
from tflower.runtime.dtypes import bool_


def conditional(name, predicate, source):
    """`-source + 1` or `source`, as tf.cond spells it."""
    return [
        node(f"{name}/pivot", "Switch", predicate, predicate),
        node(f"{name}/true", "Identity", f"{name}/pivot:1"),
        const(f"{name}/one", 1, f"^{name}/true"),
        node(f"{name}/switch", "Switch", source, predicate),
        node(f"{name}/sub", "Sub", f"{name}/one", f"{name}/switch:1"),
        node(name, "Merge", f"{name}/switch", f"{name}/sub"),
    ]


INPUTS = [placeholder("x"), placeholder("p", bool_), placeholder("q", bool_)]


@pytest.mark.parametrize("seed", range(4))
def test_each_conditional_becomes_one_branch_in_any_node_order(seed):
    nodes = [*INPUTS, *conditional("a", "p", "x"), *conditional("b", "q", "a"), *conditional("c", "p", "b")]
    random.Random(seed).shuffle(nodes)
    found = kinds(module_of(graph_def(*nodes), ["x", "p", "q"], ["c"]))
    assert (found.count("if"), found.count("_Absent")) == (3, 0)
    assert run(graph_def(*nodes), {"x": 5, "p": True, "q": False}, ["b", "c", "c:1"]) == [-4, 5, 1]


def test_a_dead_tensor_is_an_error_and_a_dead_target_is_not():
    definition = graph_def(*INPUTS, *conditional("a", "p", "x"))
    assert run(definition, {"x": 5, "p": True}, ["a/sub"]) == [-4]
    assert run(definition, {"x": 5, "p": False}, ["a"], ["a/sub"]) == [5]
    with pytest.raises(errors.InvalidArgumentError, match="'a/sub:0' has no value"):
        run(definition, {"x": 5, "p": False}, ["a/sub"])


def test_a_feed_inside_a_branch_replaces_what_led_to_it():
    definition = graph_def(*INPUTS, *conditional("a", "p", "x"))
    assert [run(definition, {"x": 5, "p": p, "a/one": 9}, ["a"])[0] for p in (True, False)] == [4, 5]


def test_a_placeholder_in_a_branch_is_missed_only_if_that_runs():
    nodes = conditional("a", "p", "x")
    nodes[2] = placeholder("a/one")
    nodes[2].input.append("^a/true")
    assert run(graph_def(*INPUTS, *nodes), {"x": 5, "p": False}, ["a"]) == [5]
    with pytest.raises(errors.InvalidArgumentError, match=r"must feed.*'a/one'"):
        run(graph_def(*INPUTS, *nodes), {"x": 5, "p": True}, ["a"])


def random_nodes(generator):
    nodes, numbers, flags = [], ["x"], ["p", "q"]

    def recent():
        return generator.choice(numbers[-generator.choice([3, 6, 30]) :])

    for index in range(14):
        name, op = (
            f"n{index}",
            generator.choice(["Switch"] * 3 + ["Merge"] * 3 + ["Add", "Sub", "Neg", "Less", "Const"]),
        )
        controls = [f"^{generator.choice(nodes).name}"] if nodes and generator.random() < 0.2 else []
        count = {"Merge": generator.choice([2, 2, 3]), "Switch": 1, "Neg": 1, "Const": 0}.get(op, 2)
        inputs = [recent() for _ in range(count)] + [generator.choice(flags)] * (op == "Switch")
        nodes.append(const(name, index, *controls) if op == "Const" else node(name, op, *inputs, *controls))
        (flags if op == "Less" else numbers).extend([name, f"{name}:1"] if op in ("Switch", "Merge") else [name])
    return nodes, numbers


def simulate(nodes, values):
    """Add each tensor's value by TensorFlow's rules, None if it is dead. What depends on a race is left out."""
    functions = {"Add": np.add, "Sub": np.subtract, "Neg": np.negative, "Less": np.less}
    for each in nodes:
        if not all(x in values for x in each.input):
            continue
        name, inputs = each.name, [values[x] for x in each.input if x[0] != "^"]
        alive = [(x, position) for position, x in enumerate(inputs) if x is not None]
        if each.op == "Merge" and len(alive) > 1:
            continue
        is_dead = not alive if each.op == "Merge" else any(values[x] is None for x in each.input)
        values[f"^{name}"] = None if is_dead else True
        if is_dead or each.op == "Merge":
            values[name], values[f"{name}:1"] = (None, None) if is_dead else alive[0]
        elif each.op == "Switch":
            values[name], values[f"{name}:1"] = (None, inputs[0]) if inputs[1] else (inputs[0], None)
        else:
            values[name] = functions[each.op](*inputs) if inputs else int(name[1:])


@pytest.mark.parametrize("batch", range(3))
def test_random_patterns_follow_the_rules_of_dataflow(batch):
    compared = 0
    for seed in range(batch, COUNT, 3):
        nodes, numbers = random_nodes(random.Random(seed))
        for p, q in itertools.product([False, True], repeat=2):
            values = {"x": 3, "p": p, "q": q}
            simulate(nodes, values)
            known = [name for name in numbers if name in values]
            alive, dead = ([name for name in known if (values[name] is None) is side] for side in (False, True))
            arrays = np.int32(3), np.array(p), np.array(q)
            results = engines.interpret(module_of(graph_def(*INPUTS, *nodes), "xpq", alive), *arrays)
            assert results == [values[name] for name in alive], seed
            compared += len(alive)
            for name in dead[-1:]:
                with pytest.raises(errors.InvalidArgumentError, match="has no value"):
                    engines.interpret(module_of(graph_def(*INPUTS, *nodes), "xpq", [name]), *arrays)
    assert compared > COUNT
