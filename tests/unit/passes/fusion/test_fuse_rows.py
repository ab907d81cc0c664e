import numpy as np
import pytest
from engines import run

from passes import check_pass
from tflower.compiler.ir.nodes import KERNEL
from tflower.compiler.ir.parser import parse_module
from tflower.driver.backends import Cpu
from tflower.driver.pipeline import Pipeline
from tflower.passes.fusion.fuse_rows import fuse_rows


def test_a_row_goes_through_both_kernels_at_once():
    diff = """
        func @main(%x: f32[64, 64]) {
    -     %0 = kernel %x : f32[64] (%1: f32[64, 64]) {
    +     %4 = kernel %x {rows = 1} : f32[64, 64] (%10: f32[64, 64]) {
    -       %2 = reduce %1 {axes = [1], combiner = "max"} : f32[64]
    +       %11 = reduce %10 {axes = [1], combiner = "max"} : f32[64]
    -       %3 = store %2 : f32[64]
    +       %12 = store %11 : f32[64]
    -       yield %3
    -     }
    -     %4 = kernel %0, %x : f32[64, 64] (%5: f32[64], %6: f32[64, 64]) {
    -       %7 = broadcast %5 {axes = [0]} : f32[64, 64]
    +       %13 = broadcast %12 {axes = [0]} : f32[64, 64]
    -       %8 = subtract %6, %7 : f32[64, 64]
    +       %14 = subtract %10, %13 : f32[64, 64]
    -       %9 = store %8 : f32[64, 64]
    +       %15 = store %14 : f32[64, 64]
    -       yield %9
    +       yield %15
          }
          return %4
        }
    """
    check_pass(fuse_rows, diff)


def test_kernels_that_read_across_rows_stay_apart():
    diff = """
        func @main(%x: f32[64, 64]) {
          %0 = kernel %x : f32[64] (%1: f32[64, 64]) {
            %2 = reduce %1 {axes = [1], combiner = "max"} : f32[64]
            %3 = store %2 : f32[64]
            yield %3
          }
          %4 = kernel %0, %x : f32[64, 64] (%5: f32[64], %6: f32[64, 64]) {
            %7 = broadcast %5 {axes = [1]} : f32[64, 64]
            %8 = subtract %6, %7 : f32[64, 64]
            %9 = store %8 : f32[64, 64]
            yield %9
          }
          return %4
        }
    """
    check_pass(fuse_rows, diff)


def test_a_kernel_reads_a_tensor_before_it_is_changed_in_place():
    diff = """
        func @main(%x: f32[64, 64], %row: f32[1, 64]) {
          %0 = kernel %x : f32[64] (%1: f32[64, 64]) {
            %2 = reduce %1 {axes = [1], combiner = "max"} : f32[64]
            %3 = store %2 : f32[64]
            yield %3
          }
          %4 = update %x, %row [0, 0]
          return %0, %4
        }
    """
    check_pass(fuse_rows, diff)


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (5, 7), (2, 1024), (3, 683), (300, 301)])
def test_pointwise_kernels_of_run_time_sizes_become_one_loop(shape):
    text = """
        func @main(%x: f32[?, ?]) {
          %a = exp %x
          %b = multiply %a, %x
          %c = add %a, %b
          return %a, %b, %c
        }
    """
    x, pipeline = np.random.default_rng(0).random(shape, np.float32), Pipeline()
    fused = pipeline.to_backend(pipeline.to_core(parse_module(text)), Cpu())
    assert [len(op.results) for op in fused.entry.body.ops if op.kind is KERNEL] == [3]
    np.testing.assert_allclose(run(parse_module(text), x, dynamic=True)[2], np.exp(x) * (1 + x), 1e-6)
