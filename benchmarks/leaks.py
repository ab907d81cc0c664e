"""Repeats calls, and the loading and dropping of models, and prints what the process has gained by it.

python benchmarks/leaks.py [--calls 1000000] [--cycles 1000] [NAME ...]

The status is 1 if anything leaks. It needs Linux and glibc, and a C compiler to link a library.
"""

import argparse
import contextlib
import ctypes
import gc
import itertools
import os
import pickle
import resource
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tflower
import tflower.v1 as tf
from tflower.tools.main import main as command_line

MODEL = Path(__file__).parents[1] / "examples" / "spirals.pb"
POINTS = np.ones((64, 2), np.float32)
NOISE = 1 << 20
"""Bytes by which a process may grow without a leak: one a call, or 1 KiB a cycle, at the default counts."""
LOST_BY_LLVMLITE = 1536
"""Bytes for each compilation: llvmlite needs a new pass builder each time, and never frees its callbacks."""
BLOCK = 64
"""The bytes of a typical Python object."""
LIBC = ctypes.CDLL(None)
Step = Callable[[int], object]


class MallocInfo(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t) for name in ("_0", "_1", "_2", "_3", "mapped", "_5", "_6", "used", "_8", "_9")
    )


class Usage(NamedTuple):
    resident: int
    allocated: int
    objects: int
    files: int
    threads: int

    @staticmethod
    def now() -> "Usage":
        while gc.collect():  # A finalizer may leave more garbage.
            pass
        sys._clear_type_cache()  # It holds on to 4,096 names.
        LIBC.malloc_trim(0)
        LIBC.mallinfo2.restype = MallocInfo
        heap, pages = LIBC.mallinfo2(), int(Path("/proc/self/statm").read_text().split()[1])
        files, threads = (len(os.listdir(f"/proc/self/{name}")) for name in ("fd", "task"))
        return Usage(pages * resource.getpagesize(), heap.used + heap.mapped, sys.getallocatedblocks(), files, threads)

    def is_leak(self, steps: int, allowed: int) -> bool:
        """Resident memory also grows as heaps fragment, so it only tells of mappings, which take a page or more."""
        has_mappings = self.resident > allowed + steps * resource.getpagesize() // 2
        return has_mappings or self.allocated + self.objects * BLOCK > allowed or max(self.files, self.threads) > 0


def failing(function: Callable[..., Any], *values: Any) -> None:
    with contextlib.suppress(tflower.errors.OpError):
        function(*values)
        raise AssertionError("The call was meant to fail")


def refuse(values: np.ndarray) -> np.ndarray:
    raise ValueError(f"refused {values.shape}")


def session_of(make_fetch: Callable[[Any], Any], dtype: Any, shape: Any) -> Callable[[Any], Any]:
    with tf.Graph().as_default():
        fetch, session = make_fetch(fed := tf.placeholder(dtype, shape)), tf.Session()
        session.run(tf.global_variables_initializer())
    return lambda value: session.run(fetch, {fed: value})


def collect_sums(x: Any) -> Any:
    return tf.scan(tf.add, tf.boolean_mask(x, x > 0), 0.0)


def calls() -> Iterator[tuple[str, Step]]:
    model, ones = tflower.load(MODEL), np.ones(1024, np.float32)
    yield "plain", lambda _: model(POINTS[:1])
    yield "converted feeds", lambda turn: model([[turn, 0.5]])
    several = tflower.jit(lambda x: (x + 1, tf.reduce_sum(x)))
    yield "large results", lambda _: several(ones)
    sums = tflower.jit(collect_sums)
    yield "dynamic shapes", lambda turn: sums(ones[: turn % 23])
    called = tflower.jit(lambda x: tf.py_func(lambda x: [x * 2, x.size], [x], [tf.float32, tf.int64]))
    yield "callbacks", lambda _: called(ones)
    boxed = tflower.jit(lambda x: tf.exp(tf.py_func(np.negative, [x], tf.float32)))
    yield "unknown ranks", lambda turn: boxed(POINTS if turn % 2 else ones)
    joined = session_of(lambda text: tf.string_join([text, "!"]), tf.string, [])
    yield "strings", lambda turn: joined(b"%d" % turn)
    stored = session_of(lambda text: tf.assign(tf.Variable(""), text), tf.string, [])
    yield "strings in a variable", lambda turn: stored(b"%d" % turn)
    trained = session_of(lambda x: tf.assign_add(tf.Variable(ones), x * tf.random_uniform([])), tf.float32, [1024])
    yield "variables", lambda _: trained(ones)
    taken = tflower.jit(lambda x: tf.gather(collect_sums(x), 99))
    yield "failed checks", lambda _: failing(taken, ones[:5])
    refused = tflower.jit(lambda x: tf.py_func(refuse, [tf.unique(x).y], tf.float32))
    yield "failed callbacks", lambda _: failing(refused, ones[:5])
    yield "wrong feeds", lambda _: failing(model, ones)


def use_session(turn: int) -> None:
    with tf.Graph().as_default(), tf.Session() as session:
        total = tf.Variable(np.zeros(4096, np.float32))
        element = tf.data.make_one_shot_iterator(tf.data.Dataset.range(9).prefetch(1)).get_next()
        session.run(total.initializer)
        session.run(tf.assign_add(total, tf.fill([4096], tf.cast(element, tf.float32))))


def cycles(folder: Path) -> Iterator[tuple[str, Step]]:
    yield "load, from the cache", lambda _: tflower.load(MODEL)(POINTS)
    yield "session, from the cache", use_session
    pickled = pickle.dumps(tflower.load(MODEL))
    yield "unpickle", lambda _: pickle.loads(pickled)(POINTS)
    if command_line(["compile", str(MODEL), "-o", str(folder / "net.so")]) != 0:
        raise SystemExit(1)
    yield "load_library", lambda _: tflower.runtime.load_library(folder / "net.so")(POINTS)


def compilations() -> Iterator[tuple[str, Step]]:
    os.environ["TFLOWER_CACHE_DIR"] = ""
    yield "load, with no cache", lambda _: tflower.load(MODEL)(POINTS)
    yield "jit, with no cache", lambda _: tflower.jit(lambda x: tf.py_func(np.abs, [x * 2], tf.float32))(POINTS)


def growth(step: Step, count: int) -> Usage:
    """Over `count` steps, after a tenth as many have filled whatever tables and pools there are."""
    turns = itertools.count()

    def usage_after(steps: int) -> Usage:
        for turn in itertools.islice(turns, steps):
            step(turn)
        return Usage.now()

    before = usage_after(count // 10)
    return Usage(*(late - early for late, early in zip(usage_after(count), before)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--cycles", type=int, default=1000)
    parser.add_argument("names", nargs="*", help="only the rows that start so")
    arguments, leaks = parser.parse_args(), []
    print("| what | times | resident KiB | malloc KiB | Python blocks | files | threads |\n|" + " --- |" * 7)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TFLOWER_CACHE_DIR"] = folder
        groups = [
            (calls(), arguments.calls, NOISE),
            (cycles(Path(folder)), arguments.cycles, NOISE),
            (compilations(), arguments.cycles, NOISE + arguments.cycles * LOST_BY_LLVMLITE),
        ]
        for steps, count, allowed in groups:
            for name, step in steps:
                if name.startswith(tuple(arguments.names) or ""):
                    gained = growth(step, count)
                    row = (name, f"{count:,}", gained.resident // 1024, gained.allocated // 1024, *gained[2:])
                    print("|", " | ".join(map(str, row)), "|", flush=True)
                    if gained.is_leak(count, allowed):
                        leaks.append(name)
    sys.exit(f"These leak: {'; '.join(leaks)}" if leaks else 0)


if __name__ == "__main__":
    main()
