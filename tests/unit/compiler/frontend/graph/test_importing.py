import numpy as np
import pytest
from graph_defs import const, function, graph_def, kinds, loop, module_of, node, placeholder, run
from mutations import check_mutations

from tflower.compiler.frontend.graph_defs.importing import graph_from_def
from tflower.compiler.frontend.translation.endpoints import default_inputs, default_outputs, find_tensor
from tflower.compiler.frontend.translation.translate import to_module
from tflower.runtime import errors, protos
from tflower.runtime.dtypes import bool_, float32, int32
from tflower.runtime.formats.attributes import AttrPlaceholder, FunctionRef, ShapeAttr

TWICE = function(
    "Twice", {"x": "T"}, {"y": ("T", "sum:z:0")}, node("sum", "AddV2", "x", "x", T=AttrPlaceholder("T")), attrs="T"
)
NEGATE = function("Negate", {"x": int32}, {"y": (int32, "neg:y:0")}, node("neg", "Neg", "x"))
SMALL = function(
    "Small", {"x": int32}, {"y": (bool_, "less:z:0")}, const("limit", 20), node("less", "Less", "x", "limit:output:0")
)
TWICE_INT = FunctionRef("Twice", (("T", int32),))


def test_nodes_may_come_in_any_order_and_leave_out_attributes():
    definition = graph_def(node("y", "Sum", "x", "axis"), const("axis", 0), placeholder("x", shape=(None,)))
    assert run(definition, {"x": np.int32([1, 2, 4])}, ["y"]) == [7]


@pytest.mark.parametrize(("producer", "shape"), [(0, None), (21, None), (22, ())])
def test_an_empty_placeholder_shape_once_meant_unknown(producer, shape):
    module = module_of(graph_def(placeholder("x"), producer=producer), ["x"], ["x"])
    assert module.entry.body.params[0].type.shape == shape


def test_faults_matter_only_where_a_run_needs_them():
    huge = const("huge", 1)
    huge.attr["value"].tensor.tensor_shape.dim.add(size=1 << 50)
    quantized = node("quantized", "Identity", "x")
    quantized.attr["T"].type = 29
    good = node("y", "Neg", "x")
    good.attr["_hint"].type = 29
    definition = graph_def(
        placeholder("x"), good, huge, quantized, node("odd", "Unheard", "x"), node("z", "Neg", "odd:3")
    )
    assert run(definition, {"x": 2}, ["y"]) == [-2]
    with pytest.raises(errors.ResourceExhaustedError, match="huge"):
        run(definition, {}, ["huge"])
    with pytest.raises(errors.UnimplementedError, match=r"int4.*quantized"):
        run(definition, {"x": 2}, ["quantized"])


def test_a_fed_unknown_op_takes_its_dtype_from_a_consumer_or_the_array():
    definition = graph_def(node("in", "Unheard"), node("typed", "Neg", "in:1", T=float32), node("open", "Neg", "in"))
    graph = graph_from_def(definition)
    assert find_tensor(graph, "in:1").dtype is float32
    assert not find_tensor(graph, "in").has_dtype
    assert run(definition, {"in": np.float64(1.5), "in:1": np.float32(2)}, ["open", "typed"]) == [-1.5, -2]


def test_all_that_is_lacking_is_listed_at_once():
    inner = function("F", {"x": int32}, {"y": (int32, "b:out:0")}, node("b", "Blorp", "x"))
    nodes = [placeholder("x"), placeholder("w"), node("a", "Zap", "x"), node("y", "F", "a"), node("s", "Add", "x", "w")]
    with pytest.raises(errors.UnimplementedError, match=r"Blorp \(node 'F/b'\), Zap \(node 'a'\)"):
        run(graph_def(*nodes, functions=[inner]), {}, ["y"])
    with pytest.raises(errors.InvalidArgumentError, match=r"must feed .* 'x' with dtype int32.* 'w'"):
        run(graph_def(*nodes, functions=[inner]), {}, ["s"])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([const("a", 1), const("a", 2)], "'a' is not unique"),
        ([node("a", "Neg", "nowhere")], "Unknown input node 'nowhere'"),
        ([const("a", 1), node("b", "Neg", "a:1")], "has 1 outputs"),
        ([node("a", "Neg", "b"), node("b", "Neg", "a")], "cycle that is not a loop"),
        ([const("a", 1, "^a")], "cycle that is not a loop"),
    ],
)
def test_a_meaningless_graph_is_refused(nodes, message):
    with pytest.raises(errors.InvalidArgumentError, match=message):
        graph_from_def(graph_def(*nodes))


def test_a_function_is_instantiated_for_each_set_of_attributes():
    nodes = [const("i", 4), const("f", 0.25, dtype=np.float32), node("a", "Twice", "i", T=int32)]
    nodes += [node("b", "Twice", "f", T=float32), node("c", "PartitionedCall", "a", f=TWICE_INT, Tout=(int32,))]
    definition = graph_def(*nodes, functions=[TWICE])
    assert run(definition, {}, ["a", "b", "c"]) == [8, 0.5, 16]
    assert len(module_of(definition, [], ["a", "b", "c"]).functions) == 3


def test_functional_control_flow():
    negate = FunctionRef("Negate")
    definition = graph_def(
        placeholder("x"),
        node("if", "If", "x", "x", then_branch=TWICE_INT, else_branch=negate, Tout=(int32,)),
        node("case", "Case", "x", "x", branches=(negate, TWICE_INT, negate, TWICE_INT), Tout=(int32,)),
        node("while", "StatelessWhile", "x", cond=FunctionRef("Small"), body=TWICE_INT),
        functions=[TWICE, NEGATE, SMALL],
    )
    assert [run(definition, {"x": x}, ["case"])[0] for x in (-2, 1, 2, 3, 9)] == [-4, 2, -2, 6, 18]
    assert run(definition, {"x": 3}, ["if", "while"]) == [6, 24]


def test_all_effects_of_a_function_run():
    body = [node(name, "PyFunc", "x", token=name, Tout=()) for name in ("first", "second")]
    noisy = function("Noisy", {"x": int32}, {"y": (int32, "x")}, *body, control=["second"])
    log = []
    py_funcs = {name: lambda x, name=name: log.append(name) for name in ("first", "second")}
    assert run(graph_def(const("x", 1), node("y", "Noisy", "x"), functions=[noisy]), {}, ["y"], py_funcs=py_funcs) == [
        1
    ]
    assert log == ["first", "second"]


def test_recorded_shapes_bind_only_callbacks():
    recorded = {"_output_shapes": (ShapeAttr((2,)),)}
    definition = graph_def(
        placeholder("x", shape=None),
        node("y", "Neg", "x", **recorded),
        node("z", "PyFunc", "y", token="f", Tout=(int32,), **recorded),
    )
    assert find_tensor(graph_from_def(definition), "y").static_shape == (2,)
    assert run(definition, {"x": np.int32([1, 2, 3])}, ["y"]) == [[-1, -2, -3]]
    with pytest.raises(errors.InvalidArgumentError, match=r"\[3\].*\[2\]"):
        run(definition, {"x": np.int32([1, 2, 3])}, ["z"], py_funcs={"f": np.abs})


@pytest.mark.parametrize(("callee", "message"), [("f{}", "more than 500 branches"), ("f0", "nest more than")])
def test_branches_cannot_multiply_or_nest_without_end(callee, message, monkeypatch):
    monkeypatch.setattr("tflower.compiler.frontend.graph.liveness.MOST_REGIONS", 500)

    def level(index):
        inner = FunctionRef(callee.format(index + 1))
        branch = node("if", "If", "x", "x", then_branch=inner, else_branch=inner, Tout=(int32,))
        return function(f"f{index}", {"x": int32}, {"y": (int32, "if:output:0")}, branch)

    functions = [*map(level, range(40)), function("f40", {"x": int32}, {"y": (int32, "x")})]
    with pytest.raises(errors.ResourceExhaustedError, match=message):
        run(graph_def(placeholder("x"), node("y", "f0", "x"), functions=functions), {"x": 1}, ["y"])


def test_a_long_chain_needs_no_recursion():
    count = 5000
    chain = [node(f"n{i + 1}", "Neg", f"n{i}") for i in reversed(range(count))]
    graph = graph_from_def(graph_def(*chain, placeholder("n0", shape=(3,))))
    last = find_tensor(graph, f"n{count}")
    assert last.static_shape == (3,)
    assert kinds(to_module(graph, default_inputs(graph, [last]), [last])) == ["Neg"] * count


def test_default_endpoints_and_suggestions():
    nodes = [placeholder("unused"), placeholder("image"), node("net/logits", "Neg", "image"), const("stray", 1)]
    nodes += [node("v", "VariableV2", dtype=int32), node("init", "Assign", "v", "image")]
    graph = graph_from_def(graph_def(*nodes))
    outputs = default_outputs(graph)
    assert [[t.name for t in side] for side in (default_inputs(graph, outputs), outputs)] == [
        ["image:0"],
        ["net/logits:0"],
    ]
    for typo, meant in [("logits", "net/logits"), ("imgae:0", "image")]:
        with pytest.raises(errors.NotFoundError, match=f"Did you mean '{meant}'"):
            find_tensor(graph, typo)


def test_damaged_graphs_give_typed_errors():
    sample = graph_def(
        placeholder("x"),
        node("v", "VariableV2", dtype=int32, shape=ShapeAttr(())),
        node("set", "Assign", "v", "x", T=int32, validate_shape=False),
        node("p", "Small", "set"),
        node("s", "Switch", "x", "p", T=int32),
        node("a", "Twice", "s:1", T=int32),
        node("b", "Case", "s", "x", branches=(FunctionRef("Negate"), TWICE_INT), Tin=(int32,), Tout=(int32,)),
        node("m", "Merge", "a", "b", N=2, T=int32),
        *loop(
            "w", {"i": "m"}, "small", ["twice"], node("small", "Small", "i"), node("twice", "Twice", "i/body", T=int32)
        ),
        node("y", "While", "i/exit", cond=FunctionRef("Small"), body=TWICE_INT, T=(int32,)),
        functions=[TWICE, NEGATE, SMALL],
    )

    def translate(data):
        try:
            definition = protos.GraphDef.FromString(data)
        except Exception as error:
            raise errors.DataLossError(str(error)) from None
        default_outputs(graph_from_def(definition))
        module_of(definition, ["x"], ["y"])

    check_mutations(sample.SerializeToString(deterministic=True), translate)
