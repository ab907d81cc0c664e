"""Under TFLOWER_GUARD_PAGES sound programs run as ever, and a stray access is a signal."""

import os
import signal
import subprocess
import sys

import pytest
from mutations import COUNT

# The `slice` primitive trusts its start: a lowering checks that first, and this program does not.
SCRIPT = """
import resource, sys
import numpy as np
from engines import run_native
from programs import check_program
from tflower.compiler.ir.parser import parse_module

first, count, stray = map(int, sys.argv[1:])
for seed in range(first, first + count):
    print(f"seed {seed}", file=sys.stderr, flush=True)
    check_program(seed)

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
module = parse_module('''
    func @main(%x: f32[5], %at: i64[]) {
      %0 = slice %x [%at, 1] : f32[1]
      %1 = negate %0 : f32[1]
      return %1
    }
''')
for position in (0, 4, stray):
    print(run_native(module, np.float32([1, 2, 3, 4, 5]), np.int64(position), dynamic=None)[0], flush=True)
"""


@pytest.mark.parametrize(("side", "first", "stray"), [("end", 0, 5), ("start", COUNT, -1)])
def test_random_programs_pass_and_one_element_too_far_is_caught(side, first, stray):
    settings = {"TFLOWER_GUARD_PAGES": side, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", SCRIPT, *map(str, (first, COUNT // 40, stray))]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert (done.stdout.split(), done.returncode) == (["[-1.]", "[-5.]"], -signal.SIGSEGV), done.stderr[-2000:]
