"""The export, as far as it can be checked without a consumer. tests/oracle/mlir runs the text in XLA and IREE."""

import re

import numpy as np
import pytest
from primitive_table import ELEMENTWISE, PACKED, PORTABLE, STATEFUL

import tflower
import tflower.v1 as tf
from passes import seeded_inputs
from tflower.compiler.core.interpreter import Interpreter
from tflower.compiler.ir.parser import parse_module
from tflower.compiler.ir.printer import print_module
from tflower.compiler.ir.rewriting import copy_module
from tflower.compiler.ir.verifier import verify
from tflower.driver.stablehlo import StableHlo, export_stablehlo
from tflower.runtime.errors import UnimplementedError
from tflower.tools.main import main


def export(text, **options):
    return export_stablehlo(parse_module(text), **options).text


def test_the_text():
    assert export("""
        func @f(%x "x:0": f32[%n], %count: i32[]) -> ("y\\"\\xff") {
          %c = constant [1e-8, -inf] : f32[2] @"c"
          %i, %y = while %count, %c (%i, %v) {
            %go = less %i, %count
            yield %go
          } do (%i, %v) {
            %w = callback %v, %x {token = "pyfunc_0"} : f32[*] @"py"
            %opened = unbox %w : f32[2]
            yield %i, %opened
          }
          return %y
        }""") == (
        """module @tflower {
  func.func public @main(%arg0: tensor<?xf32> {tflower.name = "x:0"}, %arg1: tensor<i32> {tflower.name = "count"}) \
-> (tensor<2xf32> {tflower.name = "y\\22\\FF"}) {
    %2 = stablehlo.constant dense<[1.0e-08, 0xFF800000]> : tensor<2xf32> loc("c")
    %5, %6 = stablehlo.while(%state3 = %arg1, %state4 = %2) : tensor<i32>, tensor<2xf32>
    cond {
      %7 = stablehlo.compare LT, %state3, %arg1 : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %7 : tensor<i1>
    } do {
      %8 = stablehlo.custom_call @pyfunc_0(%state4, %arg0) {has_side_effect = true} \
: (tensor<2xf32>, tensor<?xf32>) -> tensor<2xf32> loc("py")
      stablehlo.return %state3, %8 : tensor<i32>, tensor<2xf32>
    }
    return %6 : tensor<2xf32>
  }
}
"""
    )


@pytest.mark.parametrize("names", [ELEMENTWISE, *([name] for name in PORTABLE if name not in ELEMENTWISE)], ids=min)
def test_the_rewrites_keep_the_meaning_and_the_original(names):
    for name in names:
        module = parse_module(PORTABLE[name])
        before, prepared = print_module(module), copy_module(module)
        for step in StableHlo().passes(prepared):
            if step.is_enabled and step.name != "windows":  # What it makes has no meaning in NumPy.
                step.run(prepared)
        verify(prepared)
        assert export_stablehlo(module).text.startswith("module @tflower {")
        assert print_module(module) == before
        for inputs in (seeded_inputs(module, seed) for seed in range(4)):
            for got, wanted in zip(*(Interpreter(m, None).run(*inputs) for m in (prepared, module)), strict=True):
                np.testing.assert_allclose(got, wanted, 1e-5 * (got.dtype.kind == "f"), strict=True, err_msg=name)


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("convolution", r"convolution.*stride = \[2, 1\], pad = \[\[1, 0\], \[1, 0\]\], rhs_dilate = \[1, 2\]"),
        ("dynamic-convolution", r"convolution.*tensor<\?x4x4xf32>"),
        ("grouped-convolution", "convolution.*feature_group_count = 3"),
        ("depthwise", "convolution.*feature_group_count = 3"),
        ("filter-gradient", r"convolution.*stride = \[1, 2\].*rhs_dilate = \[2, 1\]"),
        ("pooling", "reduce_window.*window_dimensions = array<i64: 1, 3, 3, 1>"),
    ],
)
def test_windows_become_whole_ops(name, op):
    text = export(PORTABLE[name])
    assert re.search(op, text)
    assert not re.search(r"stablehlo\.(gather|pad)", text)


def test_large_constants_are_bytes_unless_elided():
    text = f"func @f() {{\n %c = constant {list(range(100))} : i16[100]\n return %c\n}}"
    assert 'dense<"0x000001000200' in export(text)
    assert "dense_resource<__elided__>" in export(text, elide=True)


def exported(folder, *outputs, checks="drop"):
    """The default graph, from its initial values, by way of StableHLO: the model, its text and its first state."""
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        prefix = tf.train.Saver().save(session, str(folder / "model"))
    files = ["-o", str(folder / "model.mlir"), "--state", str(folder / "state.npz"), "--checkpoint", prefix]
    main(
        [
            "dump",
            f"{prefix}.meta",
            "--stage=mlir",
            f"--checks={checks}",
            *files,
            *(f"--output={y.name}" for y in outputs),
        ]
    )
    return tflower.load(folder / "model.mlir"), (folder / "model.mlir").read_text(), dict(np.load(folder / "state.npz"))


def test_written_variables_and_random_ops_are_carried_by_the_caller(tmp_path):
    with tf.Graph().as_default():
        total, step = tf.Variable([1.0, 2.0], name="total"), tf.Variable(10.0, name="step")
        with tf.control_dependencies([tf.Assert(tf.reduce_all(total > 0), ["It must be positive", total])]):
            y = tf.identity(total.assign_add(step + tf.random_uniform([2], seed=3)), name="y")
        model, _, state = exported(tmp_path, y)
        assert list(state) == list(model.inputs) == list(model.outputs[1:])
        assert [name.partition(":")[0] for name in state] == ["random_uniform/RandomUniform", "total"]
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            for _ in range(3):
                state = model.run(state)
                np.testing.assert_array_equal(state.pop("y:0"), session.run(y))


def test_the_gradient_of_a_loop_over_a_tensor_array_has_static_shapes(tmp_path):
    with tf.Graph().as_default():
        x, weight = tf.placeholder(tf.float32, [4, 2], "x"), tf.Variable([0.5, -1.0])
        gradients = tf.gradients(tf.scan(lambda total, row: tf.tanh(total * weight + row), x), [x, weight])
        model, text, _ = exported(tmp_path, *gradients)
        assert "?" not in text
        rows = np.arange(8, dtype=np.float32).reshape(4, 2) / 8
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            for got, wanted in zip(model(rows), session.run(gradients, {x: rows}), strict=True):
                np.testing.assert_allclose(got, wanted, 1e-5)


def test_a_list_may_grow_and_hold_tensors_of_any_size(tmp_path):
    with tf.Graph().as_default():
        count, start = tf.placeholder(tf.int32, [], "count"), tf.Variable(1)
        array = tf.TensorArray(tf.int32, 0, dynamic_size=True, infer_shape=False)
        _, array = tf.while_loop(
            lambda i, _: i < count, lambda i, a: (i + 1, a.write(i, tf.range(i) * start)), [0, array]
        )
        model, *_ = exported(tmp_path, array.concat())
    assert model(5).tolist() == [0, 0, 1, 0, 1, 2, 0, 1, 2, 3]


def test_an_extra_output_tells_which_check_failed_first(tmp_path):
    with tf.Graph().as_default():
        x, count = tf.placeholder(tf.float32, [3], "x"), tf.placeholder(tf.int32, [], "count")

        def add(i, total):
            with tf.control_dependencies([tf.Assert(total >= 0, ["It went\nnegative"], name="sign")]):
                return i + 1, total + tf.gather(x, i, name="pick")

        total = tf.while_loop(lambda i, _: i < count, add, (0, tf.Variable(0.0) + 0))[1]
        product = tf.foldl(tf.multiply, x)
        model, text, _ = exported(tmp_path, total, *tf.gradients(product, x), checks="output")
    nodes = {int(number): node for number, node in re.findall(r'// failed_check (\d+): ".*?(\w+)(?:/Assert)?" ', text)}
    feeds = [([1, 2, 3], 3), ([1, -2, 3], 4), ([1, 2, 3], 4)]
    results = [model.run({"x:0": x, "count:0": count}) for x, count in feeds]
    assert [nodes.get(int(result["failed_check"])) for result in results] == [None, "sign", "pick"]
    assert [x.tolist() for x in results[0].values()] == [6, [6, 3, 2], 0]


def test_no_check_is_dropped_without_a_word(tmp_path, capsys):
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32, [3], "x")
        tf.check_numerics(x, "", name="finite"), tf.gather(x, tf.placeholder(tf.int32, []), name="picked"), tf.abs(x)
        command = ["dump", tf.train.write_graph(graph, str(tmp_path), "m.pbtxt"), "--stage=mlir"]
    for output, status, words in (("finite", 1, "error: .*--checks.*'finite'"), ("picked", 0, "warning: .*'picked'")):
        assert main([*command, f"--output={output}"]) == status
        assert re.search(words, capsys.readouterr().err)
        assert main([*command, f"--output={output}", "--checks=drop"]) == main([*command, "--output=Abs"]) == 0
        assert not capsys.readouterr().err


def with_list(lines):
    return f"func @f(%x: f32[2], %y: f32[3], %p: bool[]) {{\n %l = list_new [2]\n list_set %l, %x [0]\n {lines}\n}}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STATEFUL, "unknown rank(.|\n)*entropy"),
        (PACKED, "packed weights"),
        (
            'func @f(%s: string[]) {\n %n = pure_callback %s {token = "host:Length"} : i32[] @"len"\n return %n\n}',
            "an input of type string, at 's'\n  the host op Length, at 'len'",
        ),
        ("func @f(%p: bool[]) { if %p { call @f %p } }", "no recursion"),
        (with_list('list_set %l, %p [1] @"write"'), r"no one rank and dtype: f32\[2\], bool\[\] \[node 'write'\]"),
        (
            with_list("%m = list_new [2]\n %k = if %p { yield %l } else { yield %m }\n list_set %k, %x [1]"),
            "several names",
        ),
    ],
    ids=["all at once", "packed", "strings", "recursion", "mixed list", "aliased list"],
)
def test_what_has_no_form_is_named(text, message):
    with pytest.raises(UnimplementedError, match=message):
        export(text)
