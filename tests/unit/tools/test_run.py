"""`tflower run`, and what all commands share."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.rewriting import rewrite
from tflower.driver import pipeline
from tflower.driver.backends import Cpu
from tflower.tools.commands import checking

Y = [[15, 18, 21, 24, 27, 18]]
RUN = "run net.pbtxt --input x=x.npy --output y"


def test_results_are_shown_or_written(tflower):
    assert tflower(RUN).out == "y: f32[1, 6]\n[[15., 18., 21., 24., 27., 18.]]\n"
    assert tflower(f"{RUN} --output dense:0 -o results.npz").out == ""
    with np.load("results.npz") as results:
        assert list(results) == ["y", "dense:0"]
        assert results["y"].tolist() == Y
    tflower(f"{RUN} -o y.npy")
    assert np.load("y.npy").tolist() == Y


@pytest.mark.parametrize("given", ["x=[[1,2]]", "inputs.npz", "dense=[[-15,18,21,24,27,18]]"])
def test_inputs_come_as_json_or_in_an_archive_and_feed_any_tensor(tflower, given):
    np.savez("inputs.npz", x=np.float64([[1, 2]]))
    tflower(f"run net.pbtxt --input {given} --output y -o y.npy")
    assert np.load("y.npy").tolist() == Y


def test_strings_and_awkward_names(tflower):
    Path("same.tfl").write_text('func @f(%s: string[2]) -> ("file") {\n return %s\n}')
    tflower("run same.tfl -o out.npz --input", 's=["a", "é"]')
    assert np.load("out.npz")["file"].tolist() == [b"a", "é".encode()]


def test_zero_bytes_that_numpy_would_drop_are_refused(tflower):
    Path("same.tfl").write_text('func @f(%s: string[]) -> ("t") {\n return %s\n}')
    assert "'t' ends in zero bytes" in tflower("run same.tfl -o out.npy --input", r's="a\u0000"', status=1).err
    assert not Path("out.npy").exists()
    assert tflower("run same.tfl -o out.npy --input", r's="\u0000a"').err == ""


def test_a_condition_written_by_hand_may_be_any_number(tflower):
    Path("if.tfl").write_text(
        "func @f(%x: f32[], %y: f32[]) {\n %z = if %x { yield %x } else { yield %y }\n return %z\n}"
    )
    assert tflower("run if.tfl --input x=0 --input y=5").out.endswith("\n5.\n")


def test_a_callback_from_the_current_folder(tflower, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("doubling.py").write_text("def double(x):\n    return 2 * x\n")
    tflower("run net.pbtxt --input x=x.npy --output z --py-func pyfunc_0=doubling:double -o z.npy")
    assert (np.load("z.npy") / -2).tolist() == Y


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run missing.pb", "missing.pb"),
        ("run x.npy", "x.npy"),
        ("run net.pbtxt --output y", "feed a value for 'x:0': give --input"),
        ("run net.pbtxt --input x=x.npy --output dens", "dense"),
        ("run net.pbtxt --input x=x.npy --output stray", "Unheard"),
        ("run net.pbtxt --input x=x.npy --output z", "--py-func pyfunc_0=module:function"),
        ("run net.pbtxt --input x=x.npy --output z --py-func pyfunc_0=numpy:nothing", "Cannot import"),
        ("run net.pbtxt --input x=x.npy --output z --py-func pyfunc_0=numpy:pi", "not a function"),
        ("run net.pbtxt --input x=gone.npy --output y", "Cannot read 'gone.npy'"),
        ("run net.pbtxt --input x=net.pbtxt --output y", "as a .npy file"),
        ("run net.pbtxt --input x=pickled.npy --output y", "as a .npy file"),
        ("run net.pbtxt --input x=[[1,2] --output y", "not JSON"),
        ("run net.pbtxt --input x=[1,2] --output y", "takes shape [?, 2]"),
        (f"{RUN} --input x=x.npy", "given twice"),
        (f"{RUN} --shape x=?,3", "but the model says f32[?, 2]"),
        (f"{RUN} --shape x=4,2", "takes shape [4, 2]"),
        (f"{RUN} --output dense -o both.npy", "use .npz"),
        (f"{RUN} -o nowhere/y.npz", "Cannot write"),
    ],
)
def test_a_failure_is_one_message(tflower, line, message):
    np.save("pickled.npy", np.array([{}]), allow_pickle=True)
    _, out, err = tflower(line, status=1)
    assert (out, err.count("\n")) == ("", 1)
    assert err.startswith("tflower: error: ")
    assert message in err


@pytest.mark.parametrize("line", ["rn", "run", f"{RUN} --shape x=a", f"{RUN} --py-func f", f"{RUN} --tolerance 0"])
def test_a_wrong_command_line(tflower, line):
    assert "error:" in tflower(line, status=2).err


LOOP = """
    func @f(%x: f32[8]) {
      %seed = entropy
      %zero = constant 0 : i64[]
      %one = constant 1 : i64[]
      %end, %y = while %zero, %x (%i, %v) {
        %go = less_equal %i, %one
        yield %go
      } do (%i, %v) {
        %a = tanh %v @"first"
        %b = cos %a @"second"
        %c = abs %b @"third"
        %next = add %i, %one
        yield %next, %c
      }
      return %y, %seed
    }"""
CHECK = "run loop.tfl --check --input x=[1,2,3,4,5,6,7,8]"


def break_cosine(module):
    for function in module.functions.values():
        rewrite(function.body, lambda op: core.sin(op.operand) if op.kind is p.COS else None)


def test_check_passes(tflower):
    Path("loop.tfl").write_text(LOOP)
    assert "agrees" in tflower(CHECK).err


def test_check_names_the_node_that_native_code_gets_wrong(tflower, monkeypatch):
    Path("loop.tfl").write_text(LOOP)
    emit = Cpu.emit
    monkeypatch.setattr(Cpu, "emit", lambda s, m, *a, **k: break_cosine(m) or emit(s, m, *a, **k))
    assert "The first to differ is node 'second' (cos)" in tflower(CHECK, status=1).err


def test_check_names_the_pass_that_changes_the_meaning(tflower, monkeypatch):
    Path("loop.tfl").write_text(LOOP)
    monkeypatch.setattr(pipeline, "simplify", break_cosine)
    assert "The pass 'simplify'" in tflower(CHECK, status=1).err


def test_check_allows_for_rounding_but_not_for_a_lost_nan():
    expected = np.float32([1000, 1e-3, np.nan])
    assert checking.difference(expected + np.float32(0.01), expected, None) is None
    assert "at [1]" in checking.difference(expected + np.float32([0, 0.01, 0]), expected, 1e-6)
    assert "not nan" in checking.difference(np.nan_to_num(expected), expected, None)


def test_progress_shows_on_a_terminal_and_nowhere_else():
    script = """if True:
        import sys
        from tflower.tools.views import terminal
        terminal._QUIET_SECONDS = 0
        with terminal.progress("Compiling") as report:
            report("fuse")
            sys.stdin.read()
    """
    command = [sys.executable, "-c", script]
    assert subprocess.run(command, input=b"", capture_output=True, check=True).stderr == b""
    screen, device = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=device, env=environment) as process:
        os.close(device)
        shown = b""
        while b"Compiling (fuse)" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert process.returncode == 0


def test_a_closed_pipe_is_no_error_to_report(tflower):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "tflower.tools", "dump", "net.pbtxt", "--output", "y"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")
