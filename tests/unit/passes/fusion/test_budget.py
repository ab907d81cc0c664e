import os

import numpy as np
import pytest
from programs import check_program

import tflower.v1 as tf
from tflower.compiler.frontend.translation.translate import to_module
from tflower.compiler.ir.nodes import KERNEL
from tflower.driver.pipeline import Pipeline
from tflower.passes.fusion import budget
from tflower.passes.fusion.fuse import fuse


def kernels_of(build, shape):
    with tf.Graph().as_default() as graph:
        fed = [tf.placeholder(np.float32, shape) for _ in range(3)]
        module = to_module(graph, fed, build(*fed))
    fuse(fused := Pipeline().to_core(module))
    kernels = (op.regions[0].ops for op in fused.walk() if op.kind is KERNEL)
    return [" ".join(op.kind.name for op in ops[:-1]) for ops in kernels]


def three_chains(x, y, z):
    return [tf.exp(-x), tf.tanh(abs(y)), tf.exp(-z)]


def test_past_the_budget_only_known_forms_are_fused(monkeypatch):
    monkeypatch.setattr(budget, "_MOST_FORMS", 1)
    assert kernels_of(three_chains, [8]) == ["negate exp", "abs", "tanh", "negate exp"]


@pytest.mark.parametrize("shape", [[2000], [None]])
def test_kernels_that_may_be_large_are_not_counted(monkeypatch, shape):
    monkeypatch.setattr(budget, "_MOST_FORMS", 0)
    assert kernels_of(three_chains, shape) == ["negate exp", "abs tanh", "negate exp"]


def test_nor_are_those_of_a_loop(monkeypatch):
    def loop(x, *_):
        return tf.while_loop(lambda i, _: i < 9, lambda i, v: (i + 1, tf.exp(-v)), [0, x])

    monkeypatch.setattr(budget, "_MOST_FORMS", 0)
    assert kernels_of(loop, [8]) == ["negate exp"]


def test_random_programs_with_no_budget(monkeypatch):
    monkeypatch.setattr(budget, "_MOST_FORMS", 0)
    for seed in range(int(os.environ.get("TFLOWER_FUZZ_COUNT", 25))):
        check_program(seed)
