"""What can be checked of macOS without a Mac."""

import numpy as np
import pytest
from libraries import compile_model, saved_graph, saved_text
from other_systems import zig
from scripts import finish, start

import tflower.v1 as tf
from tflower import errors
from tflower.runtime import load_library
from tflower.runtime.native.container import WEIGHTS, Container

BIAS = np.arange(256, dtype=np.float32)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It reaches the pool, the maths library, the clock and the system's random bits."""
    with saved_graph(path := tmp_path_factory.mktemp("model") / "m.pb"):
        x = tf.placeholder(tf.float32, [None, 256], "x")
        tf.map_fn(tf.sin, x % 3 + BIAS + tf.random_normal(tf.shape(x)), name="rows")
    return path


@pytest.mark.parametrize("architecture", ["aarch64", "x86_64"])
def test_a_dylib_links_against_the_systems_stubs_and_holds_its_model(model, tmp_path, architecture):
    library = compile_model(model, tmp_path / "net.dylib", "--target", f"{architecture}-macos")
    file = Container(library.read_bytes(), "net.dylib")
    assert (file.system, file.architecture, file.is_shared) == ("macos", architecture, True)
    assert [port.name for port in file.manifest().main.description.inputs] == ["x:0"]
    assert BIAS.tobytes() in bytes(file.data[file.sections[WEIGHTS]])
    with pytest.raises(errors.FailedPreconditionError, match="compiled for macos, and this is linux"):
        load_library(library)


@pytest.mark.parametrize("name", ["net.dylib", "net.a"])
def test_a_program_links_with_a_library(model, tmp_path, name):
    compile_model(model, tmp_path / name, "--target", "arm64-apple-darwin")
    saved_text(tmp_path / "main.c", '#include "net.h"\nint main(void) { return net_run(net_create(0), 0, 0); }')
    zig("cc", "-O2", "-s", "-target", "aarch64-macos.11.0", "main.c", name, "-o", "main", cwd=tmp_path)
    assert Container((tmp_path / "main").read_bytes(), "main").architecture == "aarch64"


def test_the_jit_links_apple_silicon_code_in_memory():
    """Nothing runs. The JIT is Linux's, so the test supplies the imports, and the underscore before each name."""
    program = """
        import llvmlite.binding
        from tflower.compiler.codegen import llvm
        from tflower.compiler.codegen.llvm.machine import LoadedObject, object_files
        from tflower.compiler.codegen.llvm.target import Target
        from tflower.compiler.codegen.support import ROUTINES, define_support, heap

        llvmlite.binding.get_process_triple = lambda: "arm64-apple-darwin24.1.0"
        mac = Target.host.__wrapped__()
        llvmlite.binding.get_process_triple = lambda: "x86_64-unknown-linux-gnu"
        with object_files(routines := llvm.Unit(mac), 1) as files:
            define_support(routines)
        called = {*routines.declarations, "bzero", "memcpy", "memset"} - {*routines.definitions}
        imports, exports = {f"_{name}": 1 << 40 for name in called}, [f"_{name}" for name in ROUTINES]
        support = LoadedObject(files, exports, imports)
        with object_files(unit := llvm.Unit(mac), 1) as code, unit.function("main", llvm.PTR, [llvm.I64]) as main:
            llvm.return_(heap.allocate(main.params[0]))
        loaded = LoadedObject(code, ["_main"], support.addresses)
        print(files[0][:8].hex(), loaded.addresses["_main"] > 0)
    """
    assert finish(start(program)) == "cffaedfe0c000001 True\n"  # The magic numbers of Mach-O and of ARM64.
