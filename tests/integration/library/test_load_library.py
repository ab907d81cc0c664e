"""Compiled libraries from Python."""

import gc
import shutil
import struct
import sys

import numpy as np
import pytest
from libraries import compile_model, needs, on_x86, run_c, saved_graph, saved_text, succeed

import tflower.v1 as tf
from tflower import errors
from tflower.compiler.codegen.llvm.target import Target
from tflower.driver.backends import Cpu
from tflower.driver.libraries import write_library
from tflower.driver.pipeline import Pipeline
from tflower.driver.sources import open_source
from tflower.runtime import load_library
from tflower.runtime.native import abi, container

pytestmark = needs("cc")


def scaling(folder, factor):
    text = f"""
        func @main(%x: f32[3]) -> ("y") {{
          %by = constant [{factor}, {factor}, 1] : f32[3]
          %y = multiply %x, %by : f32[3]
          return %y
        }}"""
    return compile_model(saved_text(folder / "m.tfl", text), folder / f"by_{factor}.so")


@pytest.fixture(scope="module")
def doubling(tmp_path_factory):
    return scaling(tmp_path_factory.mktemp("doubling"), 2)


def test_a_library_is_called_like_a_model(doubling):
    library = load_library(doubling)
    assert (library.inputs, library.outputs) == (("x",), ("y",))
    assert library(np.ones(3, np.float32)).tolist() == [2, 2, 1]
    assert library.run({"x:0": [1, 2, 3]})["y"].tolist() == [2, 4, 3]
    with pytest.raises(errors.InvalidArgumentError, match=r"'x' takes shape \[3\], but was fed \[2\]"):
        library([1, 2])
    with pytest.raises(errors.InvalidArgumentError, match="Expected 1 inputs"):
        library()


def test_neither_llvmlite_nor_the_compiler_is_imported(doubling):
    script = f"""if True:
        import sys, tflower
        print(tflower.runtime.load_library({str(doubling)!r})([1, 2, 3]))
        print([name for name in sys.modules if name.startswith(("llvmlite", "tflower.compiler", "tflower.passes"))])
    """
    assert succeed(sys.executable, "-c", script) == "[2. 4. 3.]\n[]\n"


def test_a_rewritten_file_gives_the_new_model_and_the_old_one_goes_on(doubling, tmp_path):
    path = shutil.copy(doubling, tmp_path / "net.so")
    old = load_library(path)
    shutil.copy(scaling(tmp_path, 5), path)
    assert (load_library(path)([1, 1, 1])[0], old([1, 1, 1])[0]) == (5, 2)


def test_callbacks_are_bound_and_may_give_any_rank_or_fail(tmp_path):
    with saved_graph(tmp_path / "m.pb"):
        tf.raw_ops.PyFunc(input=[tf.placeholder(tf.int32, [], "n")], token="f", Tout=[tf.float64], name="call")
    path = compile_model(tmp_path / "m.pb", tmp_path / "net.so")
    with pytest.raises(errors.NotFoundError, match="'f', and no function is bound"):
        load_library(path)
    library = load_library(path, py_funcs={"f": np.eye})
    np.testing.assert_array_equal(library(3), np.eye(3))
    with pytest.raises(errors.InvalidArgumentError, match=r"negative dimensions.*node 'call'"):
        library(-1)


def test_the_init_op_runs_once_and_only_changing_variables_are_kept(tmp_path):
    with saved_graph(model := tmp_path / "m.pb"):
        total, step, fixed = (tf.Variable(0, name=name) for name in ("total", "step", "fixed"))
        tf.assign_add(total, step * fixed, name="next")
        tf.assign_add(step, 1, name="start")
    module = open_source(model, [], ["next"]).module()
    initializer = open_source(model, [], [], targets=["start"]).module()
    values = {"total": np.array(100, np.int32), "step": np.array(1, np.int32), "fixed": np.array(5, np.int32)}
    write_library(path := tmp_path / "net.so", module, initializer, values, Pipeline(), Cpu())
    first, second = load_library(path), load_library(path)
    assert [first(), first(), second()] == [110, 120, 110]
    assert container.Container(path.read_bytes(), "").manifest().variables.keys() == {"total", "step"}
    body = """
        net_context *context = net_create(1);
        tflower_tensor out;
        for (int i = 0; i < 2; i++) printf("%d ", net_run(context, NULL, &out) ? -1 : *(int32_t *)out.data);
    """
    assert run_c(body, path) == "110 120 "


def test_a_table_that_the_init_op_fills_stays_open(tmp_path):
    with saved_graph(model := tmp_path / "m.pb"):
        table = tf.raw_ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.float32, shared_name="table")
        key = tf.placeholder(tf.int64, [None], "key")
        tf.raw_ops.LookupTableImportV2(table_handle=table, keys=np.array([7]), values=[0.5], name="fill")
        tf.raw_ops.LookupTableFindV2(table_handle=table, keys=key, default_value=-1.0, name="y")
    module = open_source(model, ["key"], ["y"]).module()
    write_library(
        path := tmp_path / "net.so",
        module,
        open_source(model, [], [], targets=["fill"]).module(),
        {},
        Pipeline(),
        Cpu(),
    )
    library = load_library(path)
    gc.collect()
    assert library([7, 8]).tolist() == [0.5, -1]


def test_a_variable_of_strings_starts_from_its_value(tmp_path):
    with saved_graph(model := tmp_path / "m.pb"):
        words = tf.raw_ops.VariableV2(dtype=tf.string, shape=[None], name="words")
        doubled = tf.identity(tf.assign(words, tf.tile(words, [2]), validate_shape=False), "doubled")
        tf.size(doubled, name="count")
    values = {"words": np.array([b"a", b"b"], object)}
    for output in ("doubled", "count"):
        write_library(
            tmp_path / f"{output}.so", open_source(model, [], [output]).module(), None, values, Pipeline(), Cpu()
        )
    assert load_library(tmp_path / "doubled.so")().tolist() == [b"a", b"b"] * 2
    body = 'tflower_tensor out; CHECK(count_run(count_create(1), NULL, &out) == 0); printf("%d", *(int *)out.data);'
    assert run_c(body, tmp_path / "count.so") == "4"


def with_version(data, version):
    data = bytearray(data)
    struct.pack_into("<I", data, container.Container(bytes(data), "").sections[container.MANIFEST].start, version)
    return data


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda data: with_version(data, abi.VERSION + 1), errors.FailedPreconditionError, "Upgrade tflower"),
        (lambda data: data[: len(data) // 2], errors.DataLossError, "cut short"),
        (lambda data: data.replace(b'{"Manifest"', b'{"Manifold"'), errors.DataLossError, "manifest"),
        (lambda data: b"", errors.InvalidArgumentError, "is not a shared library"),
        (lambda data: data.replace(b".tflower.", b".another."), errors.InvalidArgumentError, "is not a library that"),
    ],
)
def test_a_file_that_is_not_right_is_refused(doubling, tmp_path, change, error, message):
    (path := tmp_path / "net.so").write_bytes(change(doubling.read_bytes()))
    with pytest.raises(error, match=message):
        load_library(path)


def test_an_object_file_and_a_missing_file_are_refused(doubling, tmp_path):
    with pytest.raises(errors.InvalidArgumentError, match="is an object file"):
        load_library(compile_model(doubling.with_name("m.tfl"), tmp_path / "net.o"))
    with pytest.raises(errors.NotFoundError, match="Cannot read"):
        load_library(tmp_path / "absent.so")


@on_x86
@needs("aarch64-linux-gnu-gcc")
def test_another_architecture_is_refused(doubling, tmp_path):
    path = compile_model(doubling.with_name("m.tfl"), tmp_path / "net.so", "--target", "aarch64")
    with pytest.raises(errors.FailedPreconditionError, match="compiled for aarch64, and this is x86_64"):
        load_library(path)


@on_x86
def test_a_feature_that_this_processor_lacks_is_reported(doubling, tmp_path):
    """No processor has both AMD's old XOP and AVX-512."""
    target = Target("x86_64-unknown-linux-gnu", "x86-64", "+xop,+avx,+avx512f")
    module = open_source(doubling.with_name("m.tfl")).module()
    write_library(path := tmp_path / "net.so", module, None, {}, Pipeline(), Cpu(target))
    with pytest.raises(errors.FailedPreconditionError, match=r"needs (xop|avx\w*), which this processor lacks"):
        load_library(path)
