import numpy as np
import pytest
from engines import interpret, run_native
from programs import PY_FUNCS, random_program

from tflower.compiler.codegen.program import parts
from tflower.compiler.ir.nodes import KERNEL, WHILE
from tflower.compiler.ir.parser import parse_module
from tflower.driver.backends import Cpu
from tflower.driver.pipeline import Pipeline
from tflower.runtime.errors import OpError


def chain(length):
    lines = (f"%v{n + 1} = {('add', 'multiply')[n % 2]} %v{n}, %v0" for n in range(length))
    return parse_module("\n".join(["func @main(%v0: i32[]) {", *lines, f"return %v{length}", "}"]))


def test_no_function_is_long_and_the_module_stays_as_it_was():
    module = chain(length := parts.LONGEST_WHOLE + 1)
    assert max(len(function.body.ops) for function in parts.in_parts(module)) <= parts.PART_OPS
    assert len(module.entry.body.ops) == length
    assert run_native(module, np.int32(3)) == list(interpret(module, np.int32(3)))


def test_an_ordinary_function_stays_whole():
    assert len(parts.in_parts(chain(parts.PART_OPS + 1))) == 1


@pytest.mark.parametrize("seed", range(8))
def test_any_value_can_cross_a_cut(seed, monkeypatch):
    for name, value in {"PART_OPS": 1 + seed % 4, "LONGEST_WHOLE": 0, "_OPS_FOR_A_VALUE": 0}.items():
        monkeypatch.setattr(parts, name, value)
    module, arrays = random_program(seed)

    def outcome(engine):
        try:
            return list(engine(module, *arrays, py_funcs=PY_FUNCS, dynamic=None))
        except OpError as error:
            return error.message

    np.testing.assert_equal(outcome(run_native), outcome(interpret))


def test_many_branches_into_one_sum_do_not_all_stay_alive(monkeypatch):
    monkeypatch.setattr(parts, "LONGEST_WHOLE", 0)
    branches = [f"%c{n} = constant {n}.5 : f32[]\n%b{n} = broadcast %c{n} {{axes = []}} : f32[4]" for n in range(600)]
    branches += [f"%p{n} = power %s0, %b{n}" for n in range(600)]
    sums = (f"%s{n + 1} = add %s{n}, %p{n}" for n in range(600))
    module = parse_module("\n".join(["func @main(%s0: f32[4]) {", *branches, *sums, "return %s600", "}"]))
    entry, *called = parts.in_parts(Pipeline().to_backend(module, Cpu()))
    assert called and not any(op.kind is KERNEL for op in entry.body.ops)


def test_a_loop_is_parted_from_the_long_code_around_it():
    lines = [f"%v{n + 1} = add %v{n}, %v0" for n in range(parts.LONGEST_WITH_LOOPS + 1)]
    last = f"%v{len(lines)}"
    test, step = f"%t = less %a, {last}\nyield %t", "%n = add %b, %b\nyield %n"
    loop = f"%r = while %v0 (%a: i32[]) {{\n{test}\n}} do (%b: i32[]) {{\n{step}\n}}"
    module = parse_module("\n".join(["func @main(%v0: i32[]) {", *lines, loop, "return %r", "}"]))
    entry, part = parts.in_parts(module)
    assert [op.kind for op in part.body.ops] == [WHILE] and all(op.kind is not WHILE for op in entry.body.ops)
    assert run_native(module, np.int32(1), dynamic=None) == [256]
