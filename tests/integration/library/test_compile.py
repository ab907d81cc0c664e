"""The files that `tflower compile` writes, and what it refuses."""

import re
import sys

import numpy as np
import pytest
from libraries import compile_model, needs, saved_graph, succeed

import tflower.v1 as tf
from tflower.compiler.codegen.llvm.target import Target
from tflower.runtime import load_library
from tflower.runtime.formats.checkpoint_v2 import write_checkpoint
from tflower.runtime.native import container
from tflower.tools.main import main

WEIGHTS = np.random.default_rng(0).normal(size=(64, 256)).astype(np.float32)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with saved_graph(path := tmp_path_factory.mktemp("model") / "m.pb"):
        tf.sigmoid(tf.matmul(tf.placeholder(tf.float32, None, "x"), WEIGHTS), name="y")
    return path


@pytest.fixture
def refusal(tmp_path, capsys):
    """The message of a command that must fail and write nothing."""

    def refuse(model, *flags, name="net.o"):
        assert main(["compile", str(model), "-o", str(tmp_path / name), *flags]) == 1
        assert {path.suffix for path in tmp_path.iterdir()} <= {".pb"}
        return capsys.readouterr().err

    return refuse


@needs("cc", "ar")
@pytest.mark.parametrize("suffix", [".so", ".a", ".o"])
def test_equal_input_gives_equal_bytes(model, tmp_path, suffix):
    folders = [tmp_path / "here", tmp_path / "elsewhere"]
    for folder in folders:
        folder.mkdir()
        compile_model(model, folder / f"net{suffix}", "--shape", "x=1,64")
    first, second = ({path.name: path.read_bytes() for path in folder.iterdir()} for folder in folders)
    assert first == second
    assert first.keys() == {f"net{suffix}", "net.h"}
    assert len(first[f"net{suffix}"]) < WEIGHTS.nbytes + 50_000


@needs("cc", "readelf", "nm")
def test_a_library_needs_only_the_c_library_and_exports_only_its_stem(model, tmp_path):
    library = compile_model(model, tmp_path / "net.so", "--shape", "x=?,64")
    needed = re.findall(r"NEEDED.*\[(\w+)\.so", succeed("readelf", "-d", library))
    assert "libc" in needed and set(needed) <= {"libc", "libm", "libpthread"}
    exported = succeed("nm", "-D", "--defined-only", "--format=just-symbols", library).split()
    assert exported == [f"net_{name}" for name in ("bind", "create", "destroy", "error", "manifest", "python", "run")]
    assert container.Container(library.read_bytes(), "").sections[container.WEIGHTS].start % 64 == 0
    header = (tmp_path / "net.h").read_text()
    assert 'inputs[0]  "x:0"  float32 [?, 64]' in header and 'outputs[0]  "y:0"  float32 [?, 256]' in header


def test_without_tools_only_an_object_file_can_be_made(model, tmp_path, refusal, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "ziglang", None)
    for variable in ("CC", "AR"):
        monkeypatch.delenv(variable, raising=False)
    assert re.search(r"Found no linker: looked for cc.*write a \.o file", refusal(model, name="net.so"))
    assert re.search("no linker for wasm32.*link extra", refusal(model, name="net.wasm"))
    assert "Found no archiver" in refusal(model, name="net.a")
    assert compile_model(model, tmp_path / "net.o", "--shape", "x=1,64").read_bytes().startswith(b"\x7fELF")


def test_a_failing_linker_is_reported(model, refusal, monkeypatch):
    monkeypatch.setenv("CC", "sh -c 'echo no room >&2; exit 1'")
    assert re.search("could not make net.so.*no room", refusal(model, "--shape", "x=1,64", name="net.so"))


@pytest.mark.parametrize(
    ("flags", "name", "message"),
    [
        ("", "net.o", "The rank of 'x:0' is not known.*--shape 'x:0="),
        ("--target riscv64-linux-gnu", "net.o", "Cannot compile for 'riscv64-linux-gnu'"),
        ("--target aarch64-windows", "net.obj", "Cannot compile for"),
        ("--target wasm32", "net.o", r"for wasm32 must end in \.wasm,"),
        ("--target aarch64 --cpu haswell", "net.o", "no aarch64 processor 'haswell'.*armv8-a"),
        ("", "net.exe", r"must end in \.so or \.a or \.o"),
        ("--shape x=1,64", "missing/net.o", "Cannot write"),
        ("--shape x=1,64", "pthread.o", "pthread_create"),
        ("--run absent", "net.o", "absent"),
    ],
)
def test_a_wrong_command_is_refused(model, refusal, flags, name, message):
    assert re.search(message, refusal(model, *flags.split(), name=name))


@needs("cc")
@pytest.mark.parametrize("use", [tf.transpose, tf.reduce_sum])
def test_an_op_on_an_unknown_rank_says_what_shape_to_give(tmp_path, refusal, use):
    with saved_graph(model := tmp_path / "m.pb"):
        x = tf.placeholder(tf.float32, [2, 3], "x")
        results = tf.raw_ops.PyFunc(input=[x], token="f", Tout=[tf.float32] * 2, name="call")
        use(results[1], name="y")
    assert re.search(r"The rank of 'call:1'.*--shape 'call:1=.*node 'y", refusal(model, "--output", "y"))
    library = compile_model(model, tmp_path / "net.so", "--output", "y", "--shape", "call:1=?,3")
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    expected = -x.T if use is tf.transpose else -x.sum()
    np.testing.assert_array_equal(load_library(library, {"f": lambda x: (x, -x)})(x), expected)


def branches():
    x = tf.placeholder(tf.float32, [2, 3], "x")
    return tf.cond(x[0, 0] > 0, lambda: (x[0, 0], x), lambda: (x[0, 1], x[0]))[1]


def reference_variable():
    return tf.identity(tf.raw_ops.VariableV2(dtype=tf.float32, shape=None))


def resource_variable():
    handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=None)
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)


@pytest.mark.parametrize("unranked", [branches, reference_variable, resource_variable])
def test_the_flag_that_an_error_suggests_mends_it(tmp_path, tmp_path_factory, refusal, unranked):
    with saved_graph(model := tmp_path / "m.pb"):
        tf.add(tf.placeholder(tf.float32, None, "other"), unranked(), name="y")
    values = tmp_path_factory.mktemp("checkpoint") / "values"
    write_checkpoint(values, dict.fromkeys(("VariableV2", "VarHandleOp"), np.ones((2, 3), np.float32)))
    flags = ["--output", "y", "--shape", "other=3", "--checkpoint", str(values)]
    suggested = re.search("--shape '(.*?)'", refusal(model, *flags))[1]
    compile_model(model, tmp_path / "net.o", *flags, "--shape", suggested)


@needs("cc")
def test_the_gradient_of_a_broadcast_of_any_sizes_needs_no_host(tmp_path, capsys):
    """As TensorFlow 1 writes it for Sub. The sum's rank depends on which sizes are 1."""
    with saved_graph(model := tmp_path / "m.pb"):
        x, y = (tf.placeholder(tf.float32, [None, None], name) for name in "xy")
        _, axes = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(x), s1=tf.shape(y))
        tf.reshape(-tf.reduce_sum(x, axes), tf.shape(y), name="dy")
    library = load_library(compile_model(model, tmp_path / "net.so", "--output", "dy"))
    assert capsys.readouterr().err == ""
    assert library([[1, 2], [3, 4]], [[0, 0]]).tolist() == [[-4, -6]]
    assert library([[1, 2], [3, 4]], [[0], [0]]).tolist() == [[-3], [-7]]


def test_a_value_that_decides_the_code_is_named(tmp_path, refusal):
    with saved_graph(model := tmp_path / "m.pb"):
        x = tf.placeholder(tf.float32, [None, 3], "x")
        tf.transpose(x, tf.placeholder(tf.int32, [2], "order"), name="by_value")
        tf.expand_dims(x, tf.shape(x)[0], name="by_size")
    assert "A library cannot be fed 'order:0'" in refusal(model, "--output", "by_value")
    assert "--shape 'x:0=N,3'" in refusal(model, "--output", "by_size")


def test_a_dataset_function_is_refused(tmp_path, refusal):
    with saved_graph(model := tmp_path / "m.pb"):
        tf.identity(tf.data.Dataset.range(5).map(tf.square).make_one_shot_iterator().get_next(), "y")
    assert "MapDataset has a function compiled while it runs" in refusal(model, "--output", "y")


def test_a_level_has_the_features_of_those_below():
    target = Target.named("x86_64-pc-linux-gnu", "znver3")
    assert (target.cpu, target.vector_bytes, target.has_fma, target.has("sse4.2")) == ("x86-64-v3", 32, True, True)
    assert Target.named("amd64").cpu == "x86-64"
    assert Target.named("x86_64", "x86-64-v4").vector_bytes == 64
