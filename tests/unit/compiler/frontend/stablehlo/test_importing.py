"""StableHLO as a way in. tests/oracle/mlir/importing.py compares JAX's own exports with XLA."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from engines import assert_same, interpret
from mutations import check_mutations
from primitive_table import ELEMENTWISE, PORTABLE

import tflower
from passes import seeded_inputs
from tflower.compiler.core.interpreter import Interpreter
from tflower.compiler.frontend.stablehlo.importing import Importer
from tflower.compiler.frontend.stablehlo.parser import parse
from tflower.compiler.ir.nodes import WHILE, Module
from tflower.compiler.ir.parser import parse_module
from tflower.compiler.ir.printer import print_module
from tflower.driver.pipeline import Pipeline
from tflower.driver.stablehlo import export_stablehlo
from tflower.errors import DataLossError, InvalidArgumentError, ResourceExhaustedError, UnimplementedError
from tflower.runtime import dtypes, protos
from tflower.runtime.formats.attributes import ShapeAttr, encode_attr
from tflower.tools.main import main

PROGRAM = """
#loc1 = loc("rows")
module @classifier attributes {mhlo.num_replicas = 1 : i32} {
  func.func public @main(%x: tensor<?x3xf32> loc(#loc1)) -> (tensor<?xf32>, tensor<?xi32> {jax.result_info = ""}) {
    %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x3xf32>) -> tensor<i32>
    %c = stablehlo.constant dense<2> : tensor<i32>
    %fits = stablehlo.compare GE, %n, %c, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.custom_call @shape_assertion(%fits, %n) {error_message = "Only {0} row"} : (tensor<i1>, tensor<i32>) -> ()
    %rows = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
    %columns = stablehlo.constant dense<3> : tensor<1xi32>
    %shape = stablehlo.concatenate %rows, %columns, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
    %places = stablehlo.dynamic_iota %shape, dim = 1 : (tensor<2xi32>) -> tensor<?x3xi32>
    %w = stablehlo.constant dense<[[2.0, 0.0, 0.0], [0.0, 2.0, 0.0], [0.0, 0.0, 2.0e+00]]> : tensor<3x3xf32>
    %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT]
      : (tensor<?x3xf32>, tensor<3x3xf32>) -> tensor<?x3xf32>
    %0:2 = call @argmax(%y, %places) : (tensor<?x3xf32>, tensor<?x3xi32>) -> (tensor<?xf32>, tensor<?xi32>)
    return %0#0, %0#1 : tensor<?xf32>, tensor<?xi32>  // The largest, and its place.
  }
  func.func private @argmax(%x: tensor<?x3xf32>, %places: tensor<?x3xi32>) -> (tensor<?xf32>, tensor<?xi32>) {
    %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %0:2 = stablehlo.reduce(%x init: %lowest), (%places init: %zero) across dimensions = [1]
      : (tensor<?x3xf32>, tensor<?x3xi32>, tensor<f32>, tensor<i32>) -> (tensor<?xf32>, tensor<?xi32>)
     reducer(%a: tensor<f32>, %b: tensor<f32>) (%i: tensor<i32>, %j: tensor<i32>) {
      %1 = stablehlo.compare GT, %a, %b, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %2 = stablehlo.compare NE, %a, %a, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %3 = stablehlo.or %1, %2 : tensor<i1>
      %4 = stablehlo.compare EQ, %a, %b, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %5 = stablehlo.compare LT, %i, %j, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %6 = stablehlo.and %4, %5 : tensor<i1>
      %7 = stablehlo.or %3, %6 : tensor<i1>
      %8 = stablehlo.select %3, %a, %b : tensor<i1>, tensor<f32>
      %9 = stablehlo.select %7, %i, %j : tensor<i1>, tensor<i32>
      stablehlo.return %8, %9 : tensor<f32>, tensor<i32>
    } loc("largest"(#loc1))
    return %0#0, %0#1 : tensor<?xf32>, tensor<?xi32>
  }
}"""
ROWS = np.float32([[1, 5, 5], [-2, 0, 7]])
EXPECTED = np.float32([10, 14]), np.int32([1, 2])


def read(text):
    return Module(Importer(parse(text, "the text")).functions())


def function(body, gives="tensor<2x3xf32>", takes="%x: tensor<2x3xf32>"):
    return f"func.func @main({takes}) -> {gives} {{\n{body}\n return %y : {gives}\n}}"


def kinds_in(text):
    pipeline = Pipeline()
    return [op.kind for op in pipeline.to_core(pipeline.optimize(read(text))).walk()]


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "model").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "model"

    return write


def test_a_file_loads_runs_and_pickles(file):
    model = tflower.load(file(PROGRAM))
    assert (model.inputs, model.outputs) == (("rows",), ("output_0", "output_1"))
    assert_same(model(ROWS), EXPECTED)
    assert_same(pickle.loads(pickle.dumps(model))(ROWS), EXPECTED)
    with pytest.raises(InvalidArgumentError, match="Only 1 row"):
        model(ROWS[:1])


def test_the_commands_take_it(file, capsys, tmp_path):
    main(["inspect", str(file(PROGRAM)), "--json"])
    facts = json.loads(capsys.readouterr().out)
    assert (facts["format"], facts["inputs"][0]["shape"], facts["ops"]["hlo.reduce"]) == ("stablehlo", [None, 3], 1)
    main(["compile", str(file(PROGRAM)), "-o", str(tmp_path / "libclassifier.so")])
    assert_same(tflower.runtime.load_library(tmp_path / "libclassifier.so")(ROWS), EXPECTED)


def test_its_ir_prints_and_parses():
    text = print_module(read(PROGRAM))
    assert print_module(parse_module(text)) == text


def test_an_argmax_is_no_loop_but_its_near_relative_is():
    last_of_equals = PROGRAM.replace("LT, %i, %j", "GT, %i, %j")
    assert WHILE not in kinds_in(PROGRAM)
    assert WHILE in kinds_in(last_of_equals)
    assert interpret(read(last_of_equals), ROWS)[1].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("comparison", "is_a_loop"),
    [("GT, %a, %b", False), ("LT, %b, %a, TOTALORDER", False), ("LT, %difference, %zero", True)],
)
def test_a_sort_by_keys_is_no_loop(comparison, is_a_loop):
    text = function(f"""
        %zero = stablehlo.constant dense<0.0> : tensor<f32>
        %y = "stablehlo.sort"(%x) <{{dimension = 1 : i64}}> ({{
        ^bb0(%a: tensor<f32>, %b: tensor<f32>):
          %difference = stablehlo.subtract %b, %a : tensor<f32>
          %c = stablehlo.compare {comparison} : (tensor<f32>, tensor<f32>) -> tensor<i1>
          stablehlo.return %c : tensor<i1>
        }}) : (tensor<2x3xf32>) -> tensor<2x3xf32>""")
    assert (WHILE in kinds_in(text)) == is_a_loop
    assert interpret(read(text), ROWS)[0].tolist() == [[5, 5, 1], [7, 0, -2]]


def test_a_region_with_control_flow_runs_for_each_element():
    text = function("""
        %y = "stablehlo.map"(%x) ({
        ^bb0(%a: tensor<f32>):
          %one = stablehlo.constant dense<1.0> : tensor<f32>
          %0 = stablehlo.while(%v = %a) : tensor<f32> cond {
            %c = stablehlo.compare GT, %v, %one : (tensor<f32>, tensor<f32>) -> tensor<i1>
            stablehlo.return %c : tensor<i1>
          } do {
            %1 = stablehlo.subtract %v, %one : tensor<f32>
            stablehlo.return %1 : tensor<f32>
          }
          stablehlo.return %0 : tensor<f32>
        }) {dimensions = dense<[0, 1]> : tensor<2xi64>} : (tensor<2x3xf32>) -> tensor<2x3xf32>""")
    assert_same(interpret(read(text), ROWS), [np.minimum(ROWS, 1)])


def test_tuples_are_flattened_and_tokens_left_out():
    text = """
    func.func @forward(%t: !stablehlo.token, %x: tensor<2x3xf32>) -> (!stablehlo.token, tuple<tensor<2x3xf32>>) {
      %u = stablehlo.after_all %t : !stablehlo.token
      %y = stablehlo.negate %x : tensor<2x3xf32>
      %inner = stablehlo.tuple %y : tuple<tensor<2x3xf32>>
      %outer = stablehlo.tuple %x, %inner : tuple<tensor<2x3xf32>, tuple<tensor<2x3xf32>>>
      %part = stablehlo.get_tuple_element %outer[1]
        : (tuple<tensor<2x3xf32>, tuple<tensor<2x3xf32>>>) -> tuple<tensor<2x3xf32>>
      func.return %u, %part : !stablehlo.token, tuple<tensor<2x3xf32>>
    }"""
    assert_same(interpret(read(text), ROWS), [-ROWS])


def test_batch_normalization_and_its_gradient():
    vector, matrix = "tensor<3xf32>", "tensor<2x3xf32>"
    results, attrs = f"({matrix}, {vector}, {vector})", "{epsilon = 2.5e-01 : f32, feature_index = 1 : i64}"
    text = f"""func.func @main(%x: {matrix}, %scale: {vector}, %dy: {matrix}) -> ({matrix}, {matrix}, {vector}) {{
      %0:3 = "stablehlo.batch_norm_training"(%x, %scale, %scale) {attrs} : ({matrix}, {vector}, {vector}) -> {results}
      %1:3 = "stablehlo.batch_norm_grad"(%x, %scale, %0#1, %0#2, %dy) {attrs}
        : ({matrix}, {vector}, {vector}, {vector}, {matrix}) -> {results}
      return %0#0, %1#0, %1#1 : {matrix}, {matrix}, {vector}
    }}"""

    def normalized(x):
        return (x - x.mean(0)) / np.sqrt(x.var(0) + 0.25)

    x, scale, dy = np.float32([[1, 2, 3], [0, 4, 3.5]]), np.float32([2, 3, 4]), np.float32([[1, 0, 2], [3, 1, -1]])
    steps = np.eye(6).reshape(6, 2, 3) * 1e-6
    slopes = [((normalized(x + step) - normalized(x - step)) * scale * dy).sum() / 2e-6 for step in steps]
    expected = (normalized(x) + 1) * scale, np.reshape(slopes, (2, 3)), (normalized(x) * dy).sum(0)
    assert_same(interpret(read(text), x, scale, dy), list(map(np.float32, expected)), rtol=1e-5)


@pytest.mark.parametrize(
    ("elements", "type", "expected"),
    [
        ("dense<-3>", "2xsi8", np.int8([-3, -3])),
        ("dense<[0x7C00, 1.5]>", "2xf16", np.float16([np.inf, 1.5])),
        ("dense<[(1.0, 2.0), (3.0, -4.0)]>", "2xcomplex<f32>", np.complex64([1 + 2j, 3 - 4j])),
        ('dense<"0x0100FFFF">', "2xui16", np.uint16([1, 65535])),
        ('dense<"0x05">', "3xi1", np.array([True, False, True])),
        ('dense<"0x010001">', "3xi1", np.array([True, False, True])),
        ("dense<>", "0x2xf64", np.zeros((0, 2))),
        ("dense_resource<weights>", "2xi16", np.int16([1, 2])),
    ],
)
def test_constants(elements, type, expected):
    text = function(f"%y = stablehlo.constant {elements} : tensor<{type}>", f"tensor<{type}>", "")
    resources = '\n{-# dialect_resources: { builtin: { weights: "0x0200000001000200" } } #-}'
    np.testing.assert_array_equal(interpret(read(text + resources))[0], expected, strict=True)


def test_a_plain_custom_call_is_a_callback(file):
    text = function("%y = stablehlo.custom_call @twice(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>")
    assert_same([tflower.load(file(text), py_funcs={"twice": lambda x: x * 2})(ROWS)], [ROWS * 2])


@pytest.mark.parametrize("names", [ELEMENTWISE, *([name] for name in PORTABLE if name not in ELEMENTWISE)], ids=min)
def test_the_export_reads_back(names):
    for name in names:
        module = parse_module(PORTABLE[name])
        inputs = seeded_inputs(module, 1)
        assert_same(interpret(read(export_stablehlo(module).text), *inputs), Interpreter(module, None).run(*inputs))


UNARY = "(tensor<2x3xf32>) -> tensor<2x3xf32>"


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("%y = stablehlo.negate %z : tensor<2x3xf32>", InvalidArgumentError, "line 2.*%z is not defined"),
        ("%y = stablehlo.negate %x : tensor<2x3xf32", InvalidArgumentError, "line 3: Expected '>', but found 'return"),
        ("%y = stablehlo.negate %x : tensor<2x3xi32>", InvalidArgumentError, r"returns \(i32.*declares \(f32"),
        ("%y = stablehlo.add %x : tensor<2x3xf32>", InvalidArgumentError, "add takes 2 inputs, but has 1.*line 2"),
        (f"%y = stablehlo.transpose %x, dims = [1, 0] : {UNARY}", InvalidArgumentError, r"\[3,2\].*\[2,3\].*line 2"),
        (f"%y = stablehlo.transpose %x : {UNARY}", InvalidArgumentError, "needs the attribute 'permutation'"),
        (f"%y = stablehlo.slice %x [1:3, 0:3] : {UNARY}", InvalidArgumentError, "Cannot slice"),
        (f"%y = call @other(%x) : {UNARY}", InvalidArgumentError, "no function @other"),
        (f"%y = call @main(%x) : {UNARY}", InvalidArgumentError, "calls itself without end"),
        ("%y = stablehlo.constant dense<[1.0]> : tensor<2x3xf32>", InvalidArgumentError, "does not hold the 6"),
        ("%y = stablehlo.constant dense_resource<__elided__> : tensor<2x3xf32>", InvalidArgumentError, "lacks the"),
        ("%y = stablehlo.convert %x : (tensor<2x3xf32>) -> tensor<2x3xi4>", UnimplementedError, "no tensors of i4"),
        (
            f'%z = "stablehlo.all_gather"(%x) : {UNARY}\n%y = stablehlo.custom_call @cublas(%z) {{a = 1}} : {UNARY}',
            UnimplementedError,
            r"all_gather \(line 2\), the custom call cublas \(line 3\)",
        ),
        ('"a.b"() ({' * 200, ResourceExhaustedError, "nest"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_mistake_is_told_at_load(file, body, error, message):
    with pytest.raises(error, match=message):
        tflower.load(file(function(body)))


def test_damaged_text_gets_a_typed_error():
    check_mutations(PROGRAM.encode(), lambda data: kinds_in(data.decode("utf-8", "surrogateescape")))


def serialized(text):
    from jaxlib.mlir.dialects import stablehlo

    return stablehlo.serialize_portable_artifact_str(text, stablehlo.get_minimum_version())


def calling(module, takes=dtypes.float32):
    attrs = {
        "module": module,
        "Tin": (takes,),
        "Tout": (dtypes.float32, dtypes.int32),
        "Sout": (ShapeAttr((None,)),) * 2,
    }
    graph = protos.GraphDef()
    graph.node.add(name="x", op="Placeholder", attr={"dtype": encode_attr(takes)})
    graph.node.add(name="call", op="XlaCallModule", input=["x"], attr={k: encode_attr(v) for k, v in attrs.items()})
    return graph.SerializeToString()


def test_the_serialized_form_loads_alone_and_in_a_graph(file):
    module = serialized(PROGRAM)
    assert_same(tflower.load(file(module))(ROWS), EXPECTED)
    assert_same(tflower.load(file(calling(module)), outputs=["call:0", "call:1"])(ROWS), EXPECTED)
    with pytest.raises(DataLossError, match=r"damaged, or needs a newer jaxlib.*node 'call'"):
        tflower.load(file(calling(module[:300])))
    with pytest.raises(InvalidArgumentError, match=r"takes \(float32\), but the node has \(int8\)"):
        tflower.load(file(calling(module, dtypes.int8)))


def test_only_the_serialized_form_needs_jaxlib(file):
    program = f"""
import sys, tflower
sys.modules["jaxlib"] = None
print(tflower.load({str(file(PROGRAM))!r}).inputs)
open({str(file(PROGRAM))!r}, "wb").write({serialized(PROGRAM)!r})
tflower.load({str(file(PROGRAM))!r})
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "('rows',)\n"
    assert "UnimplementedError" in done.stderr
    assert "tflower[stablehlo]" in done.stderr
