"""Native code against the interpreter, on random programs, under every option and for each vector width."""

import itertools
import os

import numpy as np
import pytest
from engines import interpret, run_native
from programs import PY_FUNCS, random_program
from targets import runnable_targets

from tflower import OptimizerOptions
from tflower.runtime.errors import OpError

FIRST = int(os.environ.get("TFLOWER_FUZZ_SEED", 0))
COUNT = int(os.environ.get("TFLOWER_FUZZ_COUNT", 200))
OPTIONS = [OptimizerOptions("L0", *flags) for flags in itertools.product((True, False), repeat=3)] + [None]
TARGETS = runnable_targets()


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_native_code_matches_the_interpreter(seed):
    module, arrays = random_program(seed)
    settings = {"options": OPTIONS[seed % len(OPTIONS)], "target": TARGETS[seed // len(OPTIONS) % len(TARGETS)]}
    settings |= {"py_funcs": PY_FUNCS, "dynamic": None}
    originals = [array.copy() for array in arrays]
    try:
        expected = interpret(module, *arrays, py_funcs=PY_FUNCS, dynamic=None)
    except OpError as error:
        with pytest.raises(type(error)) as raised:
            run_native(module, *arrays, **settings)
        assert raised.value.message == error.message
        return
    for got, want in zip(run_native(module, *arrays, **settings), expected, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
    for array, original in zip(arrays, originals):
        np.testing.assert_array_equal(array, original)
