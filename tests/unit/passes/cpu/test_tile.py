from functools import partial

import numpy as np
import pytest

import tflower
from passes import check_pass, pruned
from tflower.compiler.codegen.llvm.target import Target
from tflower.passes.cpu import weights
from tflower.passes.cpu.tile import tile_products

AVX2 = Target("x86_64-unknown-linux-gnu", "x86-64-v3", "+avx2,+fma")


def test_weights_are_packed_and_a_small_operand_is_read_in_place():
    diff = """
        func @main(%x: i32[12, 2], %y: i32[3, 16]) {
    -     %0 = constant [[1, 2, 3], [4, 5, 6]] : i32[2, 3]
    +     %3 = constant [[[1, 2, 3, 0], [4, 5, 6, 0]]] : i32[1, 2, 4]
    -     %1 = dot %x, %0 {batch = 0, depth = 1} : i32[12, 3]
    -     %2 = dot %1, %y {batch = 0, depth = 1} : i32[12, 16]
    +     %4 = dot %x, %3 {batch = 0, depth = 1, packed = true, tile = [12, 4]} : i32[12, 3]
    +     %5 = dot %4, %y {batch = 0, depth = 1, packed = false, tile = [6, 16]} : i32[12, 16]
    -     return %2
    +     return %5
        }
    """
    check_pass(pruned(partial(tile_products, target=AVX2)), diff)


def test_one_column_becomes_a_reduction():
    diff = """
        func @main(%x: i32[5, 9], %y: i32[9]) {
    -     %0 = dot %x, %y {batch = 0, depth = 1} : i32[5]
    +     %1 = broadcast %y {axes = [1]} : i32[5, 9]
    +     %2 = multiply %x, %1 : i32[5, 9]
    +     %3 = reduce %2 {axes = [1], combiner = "sum"} : i32[5]
    -     return %0
    +     return %3
        }
    """
    check_pass(pruned(partial(tile_products, target=AVX2)), diff)


@pytest.mark.parametrize("batch", [(), (2,)])
def test_large_weights_that_end_inside_a_panel_are_packed_in_pieces(batch, monkeypatch):
    monkeypatch.setattr(weights, "_BYTES_AT_A_TIME", 4000)
    x, w = (np.random.default_rng(0).integers(9, size=(*batch, *shape)).astype("f") for shape in ((5, 7), (7, 1001)))
    np.testing.assert_array_equal(tflower.jit(lambda x: x @ w)(x), x @ w)
