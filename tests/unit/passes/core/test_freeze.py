import numpy as np

from tflower.compiler.ir.parser import parse_module
from tflower.compiler.ir.printer import print_module
from tflower.passes.core.freeze import freeze
from tflower.passes.graph.prune import prune

BEFORE = """
    func @main() {
      %w = variable {name = "weights"} : variant[]
      %c = variable {name = "counter"} : variant[]
      %a = list_get %w [0] {code = 9, message = "unset"} : f32[2]
      %b = list_get %c [0] {code = 9, message = "unset"} : f32[2]
      %sum = add %a, %b
      list_set %c, %sum [0]
      return %sum
    }
"""
AFTER = """
    func @main() {
      %c = variable {name = "counter"} : variant[]
      %a = constant [1, 2] : f32[2]
      %b = list_get %c [0] {code = 9, message = "unset"} : f32[2]
      %sum = add %a, %b
      list_set %c, %sum [0]
      return %sum
    }
"""


def frozen(values):
    module = parse_module(BEFORE)
    freeze(module, values)
    prune(module)
    return print_module(module)


def test_a_variable_that_is_only_read_becomes_a_constant():
    value = np.array([1, 2], np.float32)
    assert frozen({"weights": value, "counter": value}) == print_module(parse_module(AFTER))


def test_a_value_of_another_shape_is_left_to_fail_at_run_time():
    assert frozen({"weights": np.ones(3, np.float32)}) == print_module(parse_module(BEFORE))
