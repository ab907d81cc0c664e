"""Small files that ask for too much are refused, in a process with caps on memory and time."""

import json
import subprocess
import sys

from graph_defs import const, function, graph_def, loop, node, placeholder

from tflower.runtime.dtypes import bool_, int32
from tflower.runtime.formats.attributes import FunctionRef

CAPPED = """
import json, resource, sys
import numpy as np
from tflower import load

resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in sys.argv[1:]:
    try:
        model = load(path)
        outcome = f"The result is {model(*[np.int32(1)] * len(model.inputs))}"
    except Exception as error:
        outcome = f"{type(error).__name__}: {error}"
    print(json.dumps(outcome), flush=True)
"""
X = placeholder("x")


def ones(*shape):
    """The node `c`, which lists one value for all of its elements."""
    made = const("c", 1)
    for size in shape:
        made.attr["value"].tensor.tensor_shape.dim.add(size=size)
    return made


def unary(name, result, *nodes):
    return function(name, {"x": int32}, {"y": (int32, result)}, *nodes)


def calling(*functions):
    never = function("Never", {"x": int32}, {"y": (bool_, "less:z:0")}, node("less", "Less", "x", "x"))
    return graph_def(X, node("y", "f0", "x"), functions=[*functions, unary("Same", "x"), never])


def tower(levels, body, noinline=False):
    """Each function is `body` around the next."""
    functions = [unary(f"f{n}", *body(f"f{n + 1}")) for n in range(levels)]
    for each in functions:
        each.attr["_noinline"].b = noinline
    return calling(*functions, unary(f"f{levels}", "negated:y:0", node("negated", "Neg", "x")))


def once(inner):
    return "a:y:0", node("a", inner, "x")


def twice(inner):
    return "b:y:0", node("a", inner, "x"), node("b", inner, "a:y:0")


def branch(inner, other="Same"):
    branches = {"then_branch": FunctionRef(inner), "else_branch": FunctionRef(other)}
    return "if:output:0", node("if", "If", "x", "x", Tout=(int32,), **branches)


def repeat(inner):
    return "while:output:0", node("while", "While", "x", cond=FunctionRef("Never"), body=FunctionRef(inner), T=(int32,))


def switches(depth):
    nodes = [placeholder("v0"), node(f"m{depth}", "Identity", f"v{depth}")]
    for n in range(depth):
        nodes += [node(f"p{n}", "Equal", f"v{n}", f"v{n}"), node(f"s{n}", "Switch", f"v{n}", f"p{n}")]
        nodes += [node(f"v{n + 1}", "Neg", f"s{n}:1"), node(f"m{n}", "Merge", f"s{n}", f"m{n + 1}")]
    return graph_def(*nodes, node("y", "Identity", "m0"))


def frames(depth):
    nodes = [placeholder("v0/body"), node(f"v{depth + 1}/exit", "Identity", f"v{depth}/body")]
    for n in range(1, depth + 1):
        test = node(f"p{n}", "Less", f"v{n}", f"v{n}")
        nodes += loop(f"loop{n}", {f"v{n}": f"v{n - 1}/body"}, test.name, [f"v{n + 1}/exit"], test)
    return graph_def(*nodes, node("y", "Identity", "v1/exit"))


def doubled(levels):
    joins = (node(f"c{n + 1}", "ConcatV2", f"c{n}", f"c{n}", "axis", N=2) for n in range(levels))
    return graph_def(const("axis", 0), const("c0", [1, 2]), *joins)


EXHAUSTED = {
    "a petabyte constant": (graph_def(ones(1 << 24, 1 << 24), node("y", "Neg", "c")), "the limit is 8 GiB"),
    "a petabyte result": (graph_def(X, const("c", [1 << 24] * 2), node("y", "Fill", "c", "x")), "Out of memory"),
    "a constant that doubles": (doubled(45), "Out of memory"),
    "a constant of many axes": (graph_def(ones(*[1] * 65), node("y", "Neg", "c")), "the limit is 64"),
    "a result of many axes": (graph_def(X, ones(60_000), node("y", "Reshape", "x", "c")), "may have 64 dimensions"),
    "a long shape": (graph_def(X, ones(1 << 30), node("y", "Fill", "c", "x")), "may have 65,536 elements"),
    "a long list of axes": (graph_def(X, ones(1 << 30), node("y", "Sum", "x", "c")), "may have 65,536 elements"),
    "many outputs": (graph_def(ones(1 << 20), node("y", "Unpack", "c", num=1 << 20)), "the limit is 65536"),
    "calls that double": (tower(40, twice), "more than 5,000,000 ops"),
    "calls that double and stay calls": (tower(40, twice, noinline=True), "more than 5,000,000 ops"),
    "branches that double": (tower(40, lambda inner: branch(inner, inner)), "more than 100,000 branches"),
    "deep calls": (tower(70, once, noinline=True), "more than 64 deep"),
    "deep branches": (tower(400, branch), "more than 100 deep"),
    "deep loops": (tower(400, repeat), "more than 100 deep"),
    "deep switches": (switches(110), "more than 100 deep"),
    "deep frames": (frames(110), "more than 100 deep"),
    "deep text": (b"node { " + b"attr { key: 'a' value { func { " * 5000, "too deeply"),
    "deep text of unknown fields": (b"node { " + b"a { " * 5000, "too deeply"),
    "endless recursion": (calling(unary("f0", *once("f0"))), "may have no end"),
    "endless recursion in a branch": (calling(unary("f0", *branch("g")), unary("g", *twice("f0"))), "may have no end"),
}
INVALID = {
    "a cycle": (graph_def(X, node("a", "Add", "x", "b"), node("b", "Neg", "a")), "a cycle that is not a loop"),
    "a cycle of control": (graph_def(X, node("a", "Neg", "x", "^a")), "a cycle that is not a loop"),
    "a loop with no frame": (
        graph_def(X, node("a", "Merge", "x", "next"), node("next", "NextIteration", "a"), node("y", "Neg", "a")),
        "not part of a whole loop",
    ),
}
WITHIN = {
    "calls that double 19 times": (tower(19, twice), "is 1"),
    "95 branches": (tower(95, branch), "is -1"),
    "95 frames": (frames(95), "is 1"),
}
KINDS = {"ResourceExhaustedError": EXHAUSTED, "InvalidArgumentError": INVALID, "The result": WITHIN}
CASES = {name: (kind, *case) for kind, cases in KINDS.items() for name, case in cases.items()}


def test_each_is_refused_or_runs(tmp_path, monkeypatch):
    for name in ("TFLOWER_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.setenv(name, "1")  # The stacks of threads count against the cap.
    for name, (_, model, _) in CASES.items():
        (tmp_path / name).write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    command = [sys.executable, "-c", CAPPED, *(tmp_path / name for name in CASES)]
    done = subprocess.run(command, capture_output=True, text=True)
    outcomes = dict(zip(CASES, map(json.loads, done.stdout.splitlines())))
    for name, (kind, _, words) in CASES.items():
        outcome = outcomes.get(name, f"The process ended with {done.returncode}: {done.stderr}")
        assert outcome.startswith(kind), name
        assert words in outcome, name
