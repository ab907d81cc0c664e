"""The examples and the tables in docs/ir.md and docs/command-line.md."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from passes import check_pass
from tflower.compiler.core.primitives import PRIMITIVES
from tflower.passes.graph.cse import cse

DOCS = Path(__file__).parents[3] / "docs"
IR = (DOCS / "ir.md").read_text()
EXAMPLE = re.search(r"```tfl\n(.*?)```", IR, re.DOTALL)[1]


def test_the_first_example_runs(tflower):
    Path("layers.tfl").write_text(EXAMPLE)
    tflower("", *shlex.split(re.search(r"tflower (run layers.*)", IR)[1]), "-o", "y.npy")
    expected = np.array([[1.0, 2.0]])
    for _ in range(3):
        expected = np.tanh(expected @ np.array([[0.5, -1], [2, 0.25]]).T)
    np.testing.assert_allclose(np.load("y.npy"), expected, 1e-5)


def test_the_syntax_error_is_as_shown(tflower):
    Path("layers.tfl").write_text(EXAMPLE.replace("add %i, %one", "add %i %one"))
    assert tflower("dump layers.tfl", status=1).err.splitlines()[0].removeprefix("tflower: error: ") in IR


def test_the_pass_test_passes():
    exec(re.search(r"```python\n(.*?)```", IR, re.DOTALL)[1], {"check_pass": check_pass, "cse": cse})


def test_every_primitive_is_listed():
    assert set(PRIMITIVES) <= set(re.findall(r"`(\w+)", IR))


@pytest.mark.parametrize("command", ["inspect", "run", "dump", "bench"])
def test_every_option_is_described(tflower, command):
    options = set(re.findall(r"--(?:no-)?([a-z-]+)", tflower(f"{command} --help").out.partition("\n\n")[0]))
    assert options <= set(re.findall(r"--(?:\[no-\])?([a-z-]+)", (DOCS / "command-line.md").read_text()))
