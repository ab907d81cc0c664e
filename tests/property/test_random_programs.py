"""Native code against the interpreter, on random programs, under every option and for each vector width."""

import os

import numpy as np
import pytest
from engines import run
from programs import COMMON, check_program, random_program

from tflower.compiler.ir.parser import parse_module

FIRST = int(os.environ.get("TFLOWER_FUZZ_SEED", 0))
COUNT = int(os.environ.get("TFLOWER_FUZZ_COUNT", 200))


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_native_code_matches_the_interpreter(seed):
    check_program(seed)


def test_the_programs_have_all_that_they_should():
    found = set()
    for module, arrays in map(random_program, range(60)):
        found |= {op.kind.name for op in module.walk()} | {param.dtype for param in module.entry.body.params}
        found |= {"empty" for array in arrays if not array.size}
        found |= {"dynamic" for param in module.entry.body.params if not param.type.is_static}
    features = ["empty", "dynamic", "broadcast", "dot", "window", "if", "while", "call", "callback", "check"]
    assert [feature for feature in (*features, *COMMON) if feature not in found] == []


@pytest.mark.parametrize(("size", "added"), [(0, 2), (5, 1)])
def test_a_reshape_may_add_an_axis_whose_size_is_not_known_to_be_one(size, added):
    text = """
        func @main(%x: f32[%n, 3], %k: i64[]) {
          %0 = reshape %x : f32[%k, %n, 3]
          %1 = reduce %0 {axes = [0, 1], combiner = "sum"} : f32[3]
          return %1
        }
    """
    (total,) = run(parse_module(text), np.ones((size, 3), np.float32), np.int64(added), dynamic=None)
    assert total.tolist() == [size] * 3
