"""The native sort against NumPy's stable one, on keys that take each of its paths."""

import engines
import numpy as np
import pytest

from tflower.compiler.ir.parser import parse_module

LIMITS = np.iinfo(np.int64)


def rows_of(length):
    random = np.random.default_rng(length)
    anything = random.integers(LIMITS.min, LIMITS.max, length)
    few = random.integers(-2, 3, length)
    return np.stack(
        [
            *(anything >> shift for shift in (0, 8, 24, 31, 32, 33, 40, 48, 56)),  # Odd and even numbers of passes.
            *(few << shift for shift in (0, 7, 24, 31, 32, 40, 61)),  # Ties, and low digits to skip.
            anything & 0x00FF_0000_00FF_00FF,
            random.choice([LIMITS.min, LIMITS.min + 1, -1, 0, LIMITS.max - 1, LIMITS.max], length),
            np.full(length, -7),
            np.arange(length),
            -np.arange(length),
        ]
    )


@pytest.mark.parametrize("length", [0, 1, 2, 31, 32, 33, 257, 5000])
@pytest.mark.parametrize("dynamic", [False, True])
def test_rows_are_sorted_and_equal_keys_keep_their_order(length, dynamic):
    keys = rows_of(length)
    shape = f"{len(keys)}, {length}"
    module = parse_module(f"func @f(%keys: i64[{shape}]) {{\n %order = argsort %keys\n return %order\n}}")
    (order,) = engines.run_native(module, keys, dynamic=dynamic)
    np.testing.assert_array_equal(order, np.argsort(keys, kind="stable"))
