"""Compiles models to libraries, and builds and runs C programs against them."""

import platform
import shutil
import subprocess
from contextlib import contextmanager

import pytest

import tflower.v1 as tf
from tflower.tools.main import main

PRELUDE = r"""
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(holds) do { if (!(holds)) { fprintf(stderr, "line %d: %s\n", __LINE__, #holds); exit(1); } } while (0)
#define SHAPE(...) ((const int64_t[]){__VA_ARGS__})
#define FLOATS(tensor) ((float *)(tensor).data)
"""


def needs(*tools):
    missing = [tool for tool in tools if shutil.which(tool) is None]
    return pytest.mark.skipif(bool(missing), reason=f"{', '.join(missing)} is not installed")


on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="this machine is not x86-64")


@contextmanager
def saved_graph(path):
    """Writes the graph that the block builds."""
    with tf.Graph().as_default() as graph:
        yield
    path.write_bytes(graph.as_graph_def().SerializeToString())


def saved_text(path, text):
    path.write_text(text)
    return path


def compile_model(model, library, *flags):
    assert main(["compile", str(model), "-o", str(library), *map(str, flags)]) == 0
    return library


def run_c(body, *libraries, before="", compiler="cc", flags=(), under=()):
    """Runs `body` as a C program's `main`, and gives what it printed."""
    folder = libraries[0].parent
    includes = "".join(f'#include "{library.with_suffix(".h")}"\n' for library in libraries)
    source = saved_text(folder / "main.c", f"{PRELUDE}{includes}{before}\nint main(void) {{\n{body}\nreturn 0;\n}}\n")
    succeed(
        compiler, "-Wall", "-Wextra", "-Werror", *flags, source, *libraries, "-lm", "-pthread", "-o", folder / "main"
    )
    return succeed(*under, folder / "main")


def succeed(*command, **settings):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **settings)
    assert done.returncode == 0, f"status {done.returncode}: {done.stderr}"
    return done.stdout
