import numpy as np
import pytest
from engines import run

from passes import check_pass, pruned
from tflower.compiler.ir.parser import parse_module
from tflower.passes.core.lower import NeedsInputs, lower
from tflower.runtime.errors import InvalidArgumentError, ResourceExhaustedError


def lower_in_place(module):
    module.functions = lower(module).functions


def test_a_shape_that_is_sliced_and_packed_is_the_same_dimension():
    module = parse_module("""
        func @main(%x: f32[?, 2, 3]) {
          %shape = tf.Shape %x
          %batch, %rows, %columns = tf.Unpack %shape {num = 3}
          %size = tf.Mul %rows, %columns
          %flat = tf.Pack %batch, %size
          %y = tf.Reshape %x, %flat
          return %y
        }
    """)
    lowered = lower(module).entry.body
    assert lowered.results[0].shape == (lowered.params[0].shape[0], 6)
    assert run(module, np.ones((5, 2, 3), np.float32), dynamic=True)[0].shape == (5, 6)


def test_an_op_becomes_primitives_with_its_broadcast_spelt_out():
    diff = """
        func @main(%x: f32[2, 3], %y: f32[3]) {
    -     %z = tf.Sub %x, %y
    +     %wide = broadcast %y {axes = [1]} : f32[2, 3]
    +     %z = subtract %x, %wide
          return %z
        }
    """
    check_pass(pruned(lower_in_place), diff)


def test_a_fed_axis_is_asked_for():
    module = parse_module("func @f(%x: f32[2, 3], %order: i32[2]) {\n %y = tf.Transpose %x, %order\n return %y\n}")
    with pytest.raises(NeedsInputs, match="order") as raised:
        lower(module)
    assert raised.value.values == {1}


def test_a_mistake_in_a_branch_fails_only_if_the_branch_runs():
    module = parse_module("""
        func @f(%p: bool[], %x: f32[2], %y: f32[3]) {
          %r = if %p {
            %bad = tf.AddV2 %x, %y @"bad"
            yield %bad
          } else {
            yield %x
          }
          return %r
        }
    """)
    x, y = np.ones(2, np.float32), np.ones(3, np.float32)
    assert run(module, np.array(False), x, y)[0].tolist() == [1, 1]
    with pytest.raises(InvalidArgumentError, match=r"Incompatible shapes.*'bad'"):
        run(module, np.array(True), x, y)


COUNTDOWN = """
    func @main(%n: i32[]) {
      %r = call @down %n : i32[*]
      return %r
    }
    func @down(%n: i32[*]) {
      %one = constant 1 : i32[]
      %more = tf.NotEqual %n, %one
      %r = if %more {
        %m = tf.Sub %n, %one
        %inner = call @down %m : i32[*]
        %total = tf.AddV2 %inner, %n
        yield %total
      } else {
        yield %n
      }
      return %r
    }
"""


def test_recursion_finds_its_result_type_and_has_a_limit():
    assert run(parse_module(COUNTDOWN), np.array(10, np.int32))[0] == 55
    with pytest.raises(ResourceExhaustedError):
        run(parse_module(COUNTDOWN), np.array(0, np.int32))
