"""Compiled libraries, called from C on other systems and from JavaScript in Node."""

import itertools
import os

import numpy as np
import pytest
from engines import interpret
from libraries import compile_model, saved_graph, saved_text
from other_systems import SYSTEMS, execute, run_libraries, zig
from programs import random_program

import tflower
import tflower.v1 as tf
from tflower import errors
from tflower.compiler.ir.printer import print_module

COUNT = int(os.environ.get("TFLOWER_FUZZ_COUNT", 10))
ON_EACH_SYSTEM = pytest.mark.parametrize("system", SYSTEMS)


def compiled(system, model, folder, *flags):
    folder.mkdir(exist_ok=True)
    return compile_model(model, folder / f"net{SYSTEMS[system].suffix}", "--target", SYSTEMS[system].target, *flags)


def programs_without_callbacks(first):
    for module, arrays in map(random_program, itertools.count(first)):
        if not any("token" in op.attrs for op in module.walk()):
            yield module, arrays


@pytest.mark.parametrize("system", ["aarch64", "windows", "node"])
def test_random_programs_match_the_interpreter(system, tmp_path):
    programs, calls = list(itertools.islice(programs_without_callbacks(0), COUNT)), []
    for number, (module, arrays) in enumerate(programs):
        library = compiled(system, saved_text(tmp_path / "m.tfl", print_module(module)), tmp_path / str(number))
        calls.append((library, arrays, len(module.entry.body.results)))
    for (module, arrays), results in zip(programs, run_libraries(system, calls), strict=True):
        try:
            expected = interpret(module, *arrays, dynamic=None)
        except errors.OpError as error:
            assert type(results) is type(error) and results.message.startswith(error.message)
            continue
        for got, want in zip(results, expected, strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


@ON_EACH_SYSTEM
def test_threads_the_maths_library_callbacks_and_random_bits(system, tmp_path):
    with saved_graph(model := tmp_path / "m.pb"):
        x = tf.placeholder(tf.float32, [None, 256], "x")
        tf.nn.softmax(tf.matmul(x, x, transpose_b=True) / 16, name="product")
        tf.add(tf.sin(x * 1e7), tf.floormod(tf.round(x * 9), 4), name="maths")
        (doubled,) = tf.raw_ops.PyFunc(input=[x[0, 0]], token="twice", Tout=[tf.float32])
        tf.identity(doubled, name="called")
        tf.random_uniform([], 0, 2**62, tf.int64, name="drawn")
    outputs, fed = ["product", "maths", "called", "drawn"], np.random.default_rng(0).random((200, 256), np.float32)
    library = compiled(system, model, tmp_path, "--input", "x", *(f"--output={name}" for name in outputs))
    first, second = (run_libraries(system, [(library, [fed], 4)])[0] for _ in range(2))
    expected = tflower.load(model, ["x"], outputs, py_funcs={"twice": lambda x: x * 2})(fed)
    for got, want in zip(first[:3], expected):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)
    assert first[3] != second[3]


@ON_EACH_SYSTEM
def test_a_weights_gradient_and_a_transform_of_any_length(system, tmp_path):
    with saved_graph(model := tmp_path / "m.pb"):
        x = tf.placeholder(tf.float32, [None, 256], "x")
        tf.matmul(x, x, transpose_a=True, name="gradient")
        tf.abs(tf.signal.rfft(tf.transpose(x[:, :3])), name="spectrum")
    library = compiled(system, model, tmp_path, "--input", "x", "--output", "gradient", "--output", "spectrum")
    for rows in (128, 75):
        fed = np.random.default_rng(rows).integers(-3, 4, (rows, 256)).astype(np.float32)
        ((gradient, spectrum),) = run_libraries(system, [(library, [fed], 2)])
        assert np.array_equal(gradient, fed.T @ fed)
        np.testing.assert_allclose(spectrum, np.abs(np.fft.rfft(fed[:, :3].T.astype(float))), atol=1e-4)


RECURSION = """
    func @main(%n: i64[]) {
      %total = call @count %n : i64[]
      return %total
    }
    func @count(%n: i64[]) noinline {
      %zero = constant 0 : i64[]
      %is_done = equal %n, %zero : bool[]
      %total = if %is_done : i64[] {
        yield %zero
      } else {
        %one = constant 1 : i64[]
        %less = subtract %n, %one : i64[]
        %rest = call @count %less : i64[]
        %more = add %rest, %one : i64[]
        yield %more
      }
      return %total
    }
"""


@ON_EACH_SYSTEM
def test_strings_go_in_and_come_out(system, tmp_path):
    with tf.Graph().as_default() as graph:
        text, number = tf.placeholder(tf.string, [None], "text"), tf.placeholder(tf.int32, [], "number")
        tf.add(text, tf.as_string(number), "joined"), tf.strings.length(text, "lengths")
    tf.train.write_graph(graph, tmp_path, "m.pbtxt")
    flags = "--input=text", "--input=number", "--output=joined", "--output=lengths"
    library = compiled(system, tmp_path / "m.pbtxt", tmp_path / "library", *flags)
    ((joined, lengths),) = run_libraries(system, [(library, [np.array([b"a\0b", b""], object), np.int32(42)], 2)])
    assert joined.tolist() == [b"a\0b42", b"42"] and lengths.tolist() == [3, 0]


@ON_EACH_SYSTEM
def test_a_recursion_may_go_deep_and_an_endless_one_is_an_error(system, tmp_path):
    library = compiled(system, saved_text(tmp_path / "m.tfl", RECURSION), tmp_path)
    depth = 5000 if SYSTEMS[system].suffix == ".so" else 400
    deep, endless, refused = (run_libraries(system, [(library, [n], 1)])[0] for n in (depth, -1, np.int32(1)))
    assert deep == [depth]
    assert isinstance(endless, errors.ResourceExhaustedError) and "nest too deeply" in endless.message
    assert system == "node" or refused.message.endswith("takes int64 (9), but was fed dtype int32 (3)")


@pytest.mark.parametrize(("library", "linked"), [("net.dll", "net.dll.lib"), ("net.lib", "net.lib")])
def test_a_windows_program_links_with_a_library(tmp_path, library, linked):
    with saved_graph(model := tmp_path / "m.pb"):
        tf.exp(tf.placeholder(tf.float32, [], "x"))
    compile_model(model, tmp_path / library)
    source = r"""
        #include <stdio.h>
        #include "net.h"
        int main(void) {
            float x = 1;
            tflower_tensor input = {&x, NULL, 0, TFLOWER_FLOAT32}, output;
            if (net_run(net_create(0), &input, &output) == 0) printf("%.4f", *(float *)output.data);
        }
    """
    saved_text(tmp_path / "main.c", source)
    zig("cc", "-O2", "-s", "-target", "x86_64-windows-gnu", "main.c", linked, "-o", "main.exe", cwd=tmp_path)
    assert execute("wine", "main.exe", cwd=tmp_path) == "2.7183"
