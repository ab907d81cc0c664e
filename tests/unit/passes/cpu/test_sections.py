import os
import random
from functools import partial

import numpy as np
import pytest
from engines import assert_same, interpret, lower_for, run_native
from programs import check_program, random_program

import tflower.v1 as tf
from passes import check_pass
from tflower.compiler.frontend.translation.translate import to_module
from tflower.compiler.ir.nodes import SECTIONS
from tflower.compiler.ir.parser import parse_module
from tflower.compiler.ir.printer import print_module
from tflower.driver.backends import Cpu
from tflower.driver.executable import State
from tflower.driver.pipeline import Pipeline
from tflower.passes.cpu import sections
from tflower.passes.stablehlo import flatten
from tflower.runtime.errors import InvalidArgumentError

form_sections = partial(sections.form_sections, lanes=8)


def kernel(name, *operands):
    """It negates one operand, or adds two."""
    params = [f"%{name}_{number}" for number in range(len(operands))]
    inner = f"{'negate' if len(operands) == 1 else 'add'} {', '.join(params)}"
    return (
        f"%{name} = kernel {', '.join(operands)} ({', '.join(params)}) {{\n"
        f"%{name}_r = {inner}\n%{name}_s = store %{name}_r\nyield %{name}_s\n}}"
    )


def marked(mark, *lines):
    return "\n".join(mark + line for text in lines for line in text.splitlines())


TOWERS = f"""
func @main(%x: f32[4]) {{
{kernel("t", "%x")}
{marked("-", kernel("a", "%t"), kernel("c", "%t"), kernel("b", "%a"), kernel("d", "%c"))}
+ %b, %d = sections {{threads = [2, 1024]}} : f32[4], f32[4] () {{
{marked("+", kernel("a", "%t"), kernel("p", "%a"), "yield %p", "} do () {", kernel("c", "%t"), kernel("q", "%c"))}
+ yield %q
+ }}
{kernel("y", "%b", "%d")}
return %y
}}
"""


def version(dropped):
    return "\n".join(line.lstrip("+-") for line in TOWERS.splitlines() if not line.startswith(dropped))


@pytest.fixture
def heavy(monkeypatch):
    """Each kernel counts as just too small to divide."""
    monkeypatch.setattr(sections, "kernel_work", lambda kernel: 11_000 * 8)


def fused(module, arrays, **settings):
    pipeline = Pipeline()
    return pipeline.to_backend(pipeline.to_core(lower_for(pipeline.optimize(module), arrays, None)), Cpu(**settings))


def sections_of(module):
    return [op for op in module.walk() if op.kind is SECTIONS]


def test_chains_run_side_by_side_after_their_trunk(heavy):
    check_pass(form_sections, TOWERS)


def test_tiny_chains_stay_on_one_thread():
    check_pass(form_sections, version("+"))


def test_chains_that_read_each_other_stay_in_order(heavy):
    check_pass(form_sections, version("+").replace(kernel("d", "%c"), kernel("d", "%c", "%b")))


def test_an_alias_of_a_result_waits_for_the_sections(heavy):
    alias = "%view = reshape %b : f32[2, 2]\n"
    diff = TOWERS.replace("-%d = ", f"-{alias}-%d = ").replace("%y = ", f"+{alias}%y = ")
    check_pass(form_sections, diff.replace("return %y", "return %y, %view"))


def test_no_kernel_passes_a_callback(heavy):
    call = 'callback %x {token = "log"}\n'
    check_pass(form_sections, version("+").replace("%b = ", call + "%b = "))


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("[2, 1024]", "2", "fewest and its most threads"),
        ("{threads = [2, 1024]}", "", "fewest and its most threads"),
        ("yield %p\n", "yield %t\n", "a kernel's result"),
        ("yield %p\n", "%n = negate %p\nyield %p\n", "kernels alone"),
        ("yield %p\n", "yield %p, %a\n", "sections yield"),
        ("%q = kernel %c", "%q = kernel %a", "%a"),
    ],
)
def test_malformed_sections(right, wrong, message):
    with pytest.raises(InvalidArgumentError, match=message):
        parse_module(version("-").replace(right, wrong))


def test_for_stablehlo_sections_follow_each_other():
    flatten(module := parse_module(version("-")))
    assert not sections_of(module)
    assert interpret(module, np.arange(4, dtype="f"), dynamic=None)[0].tolist() == [0, -2, -4, -6]


def ensemble(members, batch, width):
    rng = np.random.default_rng(0)
    with tf.Graph().as_default() as graph:
        fed = tf.placeholder(tf.float32, [batch, width])
        votes = [fed] * members
        for _ in range(4):
            votes = [tf.tanh(x @ rng.standard_normal((width, width), np.float32) / 16) for x in votes]
        return to_module(graph, [fed], [tf.concat(votes, 1)]), rng.standard_normal((batch, width), np.float32)


@pytest.mark.parametrize(("members", "batch", "width"), [(2, 1, 256), (5, 1, 128), (2, 16, 128)])
def test_any_number_of_threads_gives_the_bits_of_one(monkeypatch, members, batch, width):
    module, x = ensemble(members, batch, width)
    (op,) = sections_of(parallel := parse_module(print_module(fused(module, [x]))))
    assert len(op.regions) == members
    serial = fused(module, [x], is_profiled=True)
    assert not sections_of(serial)
    for threads in (1, 2, 3, 16):
        monkeypatch.setenv("TFLOWER_NUM_THREADS", str(threads))
        assert State().pool_size == threads
        np.testing.assert_array_equal(run_native(parallel, x, dynamic=None), run_native(serial, x, dynamic=None))


@pytest.mark.parametrize("rows", [0, 5])
def test_a_section_may_read_a_tensor_of_run_time_size(heavy, rows):
    x, w = (np.random.default_rng(0).integers(-3, 4, shape).astype("f") for shape in ((rows, 4), (4, 4)))
    with tf.Graph().as_default() as graph:
        fed = tf.placeholder(tf.float32, [None, 4])
        towers = [w @ tf.matmul(fed, fed, transpose_a=True), w @ (w @ tf.reduce_sum(fed, 0)[:, None])]
        module = fused(to_module(graph, [fed], towers), [x])
    (op,) = sections_of(module)
    assert not all(value.is_static for value in op.captures())
    assert_same(run_native(module, x, dynamic=None), [w @ x.T @ x, w @ w @ x.sum(0)[:, None]])


def test_large_products_are_divided_among_the_threads():
    module, x = ensemble(2, 512, 512)
    assert not sections_of(fused(module, [x]))


def tangle(seed):
    """Products, aliases, scalars and checks, of which each mostly follows the latest of one of a few chains."""
    choose, rng = random.Random(seed), np.random.default_rng(seed)

    def step(x, other, weights):
        steps = [
            lambda: x @ weights[:4],
            lambda: x @ weights[:4] + other,
            lambda: tf.reshape(tf.reshape(x, [2, 8]) @ np.tile(weights, 2), [4, 4]),
            lambda: (weights @ x)[2:6],
            lambda: tf.cond(other[0, 0] > 0, lambda: x, lambda: -x),
            lambda: x - tf.reduce_max(other),
            lambda: tf.check_numerics(x, "finite"),
        ]
        return choose.choices(steps, [20, 20, 20, 20, 1, 2, 2])[0]()

    with tf.Graph().as_default() as graph:
        fed = tf.placeholder(tf.float32, [4, 4])
        chains = [[fed] for _ in range(choose.randint(2, 4))]
        for _ in range(40):
            chain = choose.choice(chains)
            x, other = chain[-1], choose.choice(choose.choice(chains) if choose.random() < 0.1 else chain)
            chain.append(step(x, other, rng.integers(-1, 2, (8, 4)).astype("f") / 2))
        fetched = [x for chain in chains for x in (chain[-1], tf.reshape(choose.choice(chain), [-1]))]
        return to_module(graph, [fed], fetched), rng.integers(-2, 3, (4, 4)).astype("f")


def test_random_tangles(heavy):
    count = 0
    for seed in range(int(os.environ.get("TFLOWER_FUZZ_COUNT", 15))):
        module, x = tangle(seed)
        parallel = parse_module(print_module(fused(module, [x])))
        count += len(sections_of(parallel))
        serial = run_native(fused(module, [x], is_profiled=True), x, dynamic=None)
        for got, expected in zip(run_native(parallel, x, dynamic=None), serial, strict=True):
            np.testing.assert_array_equal(got, expected)
        assert_same(interpret(parallel, x, dynamic=None), serial, of_sums=True)
    assert count >= 10


def test_random_programs_in_sections(heavy, monkeypatch):
    monkeypatch.setattr(sections, "_HANDOVER_CYCLES", 0)
    seeds = range(int(os.environ.get("TFLOWER_FUZZ_COUNT", 80)))
    with_sections = [seed for seed in seeds if sections_of(fused(*random_program(seed)))]
    assert len(with_sections) >= 5
    for seed in with_sections:
        check_program(seed)
