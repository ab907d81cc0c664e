import ctypes
import itertools
import math
from functools import cache

import numpy as np
import pytest

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import vector_math
from tflower.compiler.codegen.llvm import I64, PTR, VOID, Ty, machine
from tflower.compiler.codegen.llvm.target import Target
from tflower.compiler.codegen.support.system import processor
from tflower.compiler.core.primitives import flush

HOST = Target.host()
SSE2 = Target("x86_64-unknown-linux-gnu", "x86-64", "+sse2")
AVX2 = Target("x86_64-unknown-linux-gnu", "x86-64", "+sse2,+avx,+avx2,+fma")
NEON = Target("aarch64-unknown-linux-gnu", "generic", "+neon")

EXACT = {
    "cos": np.cos,
    "erf": np.vectorize(math.erf),
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "power": np.power,
    "sin": np.sin,
    "tanh": np.tanh,
}
EXACT |= {f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}
EXACT |= {"cosh": np.cosh, "erfc": np.vectorize(math.erfc), "sinh": np.sinh, "tan": np.tan}
INLINE = [(name, "float32") for name in EXACT] + [(name, "float64") for name in EXACT if name != "tan"]
BINARY = ("atan2", "power")

each_function = pytest.mark.parametrize(("name", "dtype"), INLINE)
with_and_without_fma = pytest.mark.parametrize(
    "target",
    [
        pytest.param(HOST, id="host"),
        pytest.param(SSE2, id="sse2", marks=pytest.mark.skipif(not HOST.is_x86, reason="needs an x86 machine")),
    ],
)


def mapping_text(name, arity, ty, target):
    """A function `map(count, result, *operands)` over arrays."""
    unit = llvm.Unit(target)
    with unit.function("map", VOID, [I64, PTR, *[PTR] * arity]) as function:
        count, result, *operands = function.params
        mode = processor.float_mode()
        processor.set_float_mode(processor.flushing(mode))
        with llvm.loop(0, count, ty.lanes) as i:
            result.at(i, ty).store(vector_math.compute(name, *(operand.at(i, ty).load(ty) for operand in operands)))
        processor.set_float_mode(mode)
    return str(unit)


@cache
def loaded(name, arity, ty, target):
    return machine.LoadedObject([machine.translate(mapping_text(name, arity, ty, target), target)], ["map"], {})


def compute(name, *operands, target=HOST, lanes=4):
    count = len(operands[0])
    padded = [np.pad(x, (0, -count % lanes)) for x in (np.empty_like(operands[0]), *operands)]
    address = loaded(name, len(operands), Ty("f", 8 * operands[0].itemsize, lanes), target).addresses["map"]
    ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * len(padded))(address)(
        count, *(x.ctypes for x in padded)
    )
    return padded[0][:count]


def exact(name, *operands):
    """In a wider type, where the platform has one."""
    wide = np.float64 if operands[0].dtype == np.float32 else np.longdouble
    with np.errstate(all="ignore"):
        return EXACT[name](*(flush(x).astype(wide) for x in operands))


def rounded(wide, dtype):
    with np.errstate(all="ignore"):
        return flush(wide.astype(dtype))


def samples(name, dtype):
    """Every magnitude, the usual ones densely, and where results overflow, vanish or cancel."""
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    sizes = 2 ** random.uniform(limits.minexp, limits.maxexp - 0.01, 2000)
    edges = np.log([limits.max, limits.tiny])[:, None] + np.linspace(-1, 1, 200)
    multiples = np.concatenate([np.arange(3000), np.rint(2 ** random.uniform(9, 40, 1000)), [204551, 9206271]])
    right_angles = multiples * np.arccos(np.longdouble(0))  # The last two come unusually close to a float64.
    usual = random.normal(0, [[0.3], [2], [30]], (3, 1500))
    x = np.concatenate([sizes, -sizes, *edges, right_angles, *usual, 1 + usual[0] / 1000]).astype(dtype)
    if name != "power":
        return [x, random.permutation(x)] if name in BINARY else [x]
    y = random.uniform(-1.02, 1.02, len(x)) * np.log(limits.max) / (np.log(np.abs(x) + 1e-40) + 1e-9)
    return [x, np.where(x < 0, np.rint(y), y).astype(dtype)]


def assert_identical(found, wanted):
    np.testing.assert_array_equal(found, wanted)
    np.testing.assert_array_equal(np.signbit(found) | np.isnan(found), np.signbit(wanted) | np.isnan(wanted))


@each_function
@with_and_without_fma
def test_results_are_within_4_ulp(name, dtype, target):
    operands = samples(name, dtype)
    found, wide = compute(name, *operands, target=target), exact(name, *operands)
    wanted = rounded(wide, dtype)
    is_normal = np.isfinite(wanted) & (wanted != 0)
    ulp = np.ldexp(np.ones(1, wide.dtype), np.frexp(wide[is_normal])[1] - np.finfo(dtype).nmant - 1)
    assert (np.abs(found[is_normal] - wide[is_normal]) / ulp).max() <= 4
    assert_identical(found[~is_normal], wanted[~is_normal])


@pytest.mark.parametrize(("name", "dtype"), [case for case in INLINE if case[0] not in BINARY])
@with_and_without_fma
def test_special_values_are_exact(name, dtype, target):
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, *{"log": [1], "log1p": [-1]}.get(name, [])], dtype)
    assert_identical(compute(name, x, target=target), rounded(exact(name, x), dtype))


@pytest.mark.parametrize(("name", "dtype"), [case for case in INLINE if case[0] not in BINARY])
def test_denormals_count_as_zero(name, dtype):
    x = np.array([0.5, -0.5], dtype) * np.finfo(dtype).tiny
    assert_identical(compute(name, x), rounded(exact(name, x), dtype))


@with_and_without_fma
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_and_representable_powers_are_exact(dtype, target):
    limits = np.finfo(dtype)
    sizes = [0, 0.5, 1, 2, 3, 4, 10, 2**limits.nmant + 1, 2 ** (limits.nmant + 1), limits.max / 4, np.inf, np.nan]
    x, y = np.array(list(itertools.product([*sizes, *np.negative(sizes)], repeat=2)), dtype).T
    found, wanted = compute("power", x, y, target=target), rounded(exact("power", x, y), dtype)
    is_rounded = (dtype is np.float64) & np.isfinite(wanted) & (wanted != np.rint(wanted))
    assert_identical(found[~is_rounded], wanted[~is_rounded])
    np.testing.assert_allclose(found[is_rounded], wanted[is_rounded], limits.eps)


@with_and_without_fma
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_angles_along_the_axes_and_diagonals_are_exact(dtype, target):
    y, x = np.array(list(itertools.product([0, -0.0, 3, -3, np.inf, -np.inf, np.nan], repeat=2)), dtype).T
    assert_identical(compute("atan2", y, x, target=target), rounded(exact("atan2", y, x), dtype))


@pytest.mark.parametrize("name", ["cos", "erf", "logistic", "sin", "tanh"])
@with_and_without_fma
def test_bounded_functions_reach_1_and_never_pass_it(name, target):
    x = np.linspace(-20, 20, 200_000, dtype=np.float32)
    assert np.abs(compute(name, x, target=target)).max() == 1


@each_function
def test_a_lane_depends_neither_on_its_neighbours_nor_on_their_number(name, dtype):
    operands = [np.append(x, np.array([np.inf, -np.inf, np.nan, -0.0], dtype)) for x in samples(name, dtype)]
    order = np.random.default_rng(1).permutation(len(operands[0]))
    alone = compute(name, *operands, lanes=1)
    for lanes in (2, 16, 64) if name == "exp" else (32,):
        assert_identical(compute(name, *(x[order] for x in operands), lanes=lanes), alone[order])


@pytest.mark.parametrize("target", [SSE2, AVX2, NEON], ids=["sse2", "avx2", "neon"])
def test_only_huge_angles_need_the_c_library(target):
    unit = llvm.Unit(target)
    with unit.function("all", VOID, [PTR]) as function:
        for name, dtype in INLINE:
            x = function.params[0].load(Ty("f", 8 * np.dtype(dtype).itemsize, 4))
            function.params[0].store(vector_math.compute(name, *[x] * (2 if name in BINARY else 1)))
    lines = map(str.split, machine.translate(str(unit), target, "asm").splitlines())
    called = {line[1].split("@")[0].split(".")[0] for line in lines if line and line[0] in ("callq", "bl")}
    assert called == {"sin", "sinf", "cos", "cosf"}


@pytest.mark.parametrize("lanes", [1, 8])
def test_other_functions_come_from_the_c_library(lanes):
    x, y = np.linspace(-9, 9, 20), np.linspace(1, 4, 20)
    assert_identical(compute("remainder", x, y, lanes=lanes), np.fmod(x, y))
    np.testing.assert_allclose(compute("tan", x, lanes=lanes), np.tan(x), rtol=1e-15)


@with_and_without_fma
def test_whole_powers_that_float64_can_hold_are_exact(target):
    cases = [(n, k, n**k) for n in range(2, 1000) for k in range(54) if n**k <= 2**53]
    cases += [(n * n, 0.5, n) for n in range(1, 3000)] + [(2, k, 2.0**k) for k in range(-1022, 1024)]
    x, y, wanted = np.array(cases, np.float64).T.copy()
    assert_identical(compute("power", x, y, target=target), wanted)


@with_and_without_fma
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_exp_has_the_same_bits_where_it_is_known_not_to_overflow(dtype, target, monkeypatch):
    table = vector_math._INLINE[np.finfo(dtype).bits]
    monkeypatch.setitem(table, "capped exp", lambda x: table["exp"](llvm.minimum(3, x)))
    x = np.concatenate([*samples("exp", dtype), np.array([np.nan, -np.inf, np.inf, -0.0], dtype)])
    expected = compute("exp", np.minimum(x, 3), target=target)
    np.testing.assert_array_equal(compute("capped exp", x, target=target), expected)
