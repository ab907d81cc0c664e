import numpy as np
import pytest

import tflower
import tflower.v1 as tf
from tflower.compiler.codegen.llvm import Effort


def effort_of(unit, text):
    (effort,) = {d.effort for d in unit.definitions.values() if d.start == "define " and text in d.rest}
    return effort


def test_only_the_kernel_that_does_the_work_is_optimised(units):
    large, small = np.full((300, 300), 4, np.float32), np.full(100, -1.5, np.float32)
    roots, floors = tflower.jit(lambda x, y: (tf.sqrt(x), tf.floor(y)))(large, small)
    assert (roots == 2).all() and (floors == -2).all()
    assert (effort_of(units[0], "llvm.sqrt"), effort_of(units[0], "llvm.floor")) == (Effort.KERNEL, Effort.COLD)


def test_a_small_kernel_in_a_loop_is_not_measured_against_a_large_one_outside(units):
    def program(x, y, count):
        return tf.sqrt(x), tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, tf.floor(y * 1.5)), [0, y])[1]

    _, floors = tflower.jit(program)(np.ones((900, 900), np.float32), np.full(4000, 2, np.float32), np.int32(3))
    assert (floors == 6).all()
    assert effort_of(units[0], "llvm.floor") is Effort.KERNEL


@pytest.mark.parametrize(("size", "effort"), [(4, Effort.FULL), (4000, Effort.KERNEL)])
def test_a_loop_is_optimised_fully_only_if_its_own_instructions_count(units, size, effort):
    def program(y, count):
        return tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, y * 2), [0, y])[1]

    assert (tflower.jit(program)(np.ones(size, np.float32), np.int32(3)) == 8).all()
    assert units[0].definitions["tflower_main"].effort is effort


def test_a_sum_has_the_same_bits_whatever_else_is_computed():
    x, other = np.random.default_rng(0).standard_normal((5, 3000), np.float32), np.ones((2000, 2000), np.float32)
    alone = tflower.jit(lambda x: tf.reduce_sum(tf.tanh(x), 1))(x)
    beside, _ = tflower.jit(lambda x, y: (tf.reduce_sum(tf.tanh(x), 1), tf.exp(y)))(x, other)
    assert np.array_equal(alone, beside)


def test_minor_kernels_compile_beside_a_fully_optimised_loop():
    diagonals, rhs = np.array([[1] * 7, [4] * 7, [1] * 7], np.float32), np.ones((7, 2), np.float32)
    solve = tflower.jit(lambda a, b: tf.raw_ops.TridiagonalSolve(diagonals=a, rhs=b))
    matrix = 4 * np.eye(7) + np.eye(7, k=1) + np.eye(7, k=-1)
    assert np.allclose(matrix @ solve(diagonals, rhs), rhs)


def test_the_code_around_a_very_large_kernel_is_not_optimised(units):
    assert (tflower.jit(tf.sqrt)(np.full((500, 500), 4, np.float32)) == 2).all()
    assert units[0].definitions["tflower_main"].effort is Effort.COLD
