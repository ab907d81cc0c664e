import pytest

from tflower.compiler.ir.parser import parse_module
from tflower.compiler.ir.verifier import verify
from tflower.passes.cpu.flush import flush_denormals
from tflower.passes.graph.prune import prune


def test_an_input_is_flushed_behind_its_views_and_a_result_only_once():
    module = parse_module("""
        func @main(%x: f32[2, 2]) {
          %t = transpose %x {order = [1, 0]} : f32[2, 2]
          %w = constant [[1.0, 0.0], [2.0, 3.0]] : f32[2, 2]
          %d = dot %t, %w {batch = 0, depth = 1} : f32[2, 2]
          %n = negate %d
          %y = maximum %n, %w
          return %y, %x
        }
    """)
    flush_denormals(module)
    prune(module)
    verify(module)
    kinds = [op.kind.name for op in module.walk() if op.kind.name not in ("constant", "broadcast")]
    flush = ["abs", "less_equal", "convert", "multiply"]
    assert kinds == [*flush, "transpose", "dot", *flush, "negate", "maximum"]


@pytest.mark.parametrize(("bias", "flushes"), [("[1.0, -0.5]", 1), ("[1.0, 0.0]", 3)])
def test_a_bias_needs_no_flush_before_or_after_it_unless_it_may_be_tiny(bias, flushes):
    module = parse_module(f"""
        func @main(%x: f32[2]) {{
          %b = constant {bias} : f32[2]
          %s = multiply %x, %b
          %y = add %s, %b
          return %y
        }}
    """)
    flush_denormals(module)
    prune(module)
    assert [op.kind.name for op in module.walk()].count("abs") == flushes
