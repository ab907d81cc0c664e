"""Compiled code as a guest in a process: signals, `fork`, the pool, the floating-point mode and the allocator."""

import gc
import os
import signal
import sys
import weakref

import numpy as np
import pytest
from scripts import finish, start

import tflower
import tflower.v1 as tf


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """The processes share the support routines, to save time."""
    return {"TFLOWER_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))}


def test_ctrl_c_stops_an_endless_loop_and_leaves_the_session_whole(cache):
    program = """
        import signal, threading

        signal.alarm(120)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.

        def announce():
            threading.Timer(0.05, print, ["running"], {"flush": True}).start()
            return True

        total, limit = tf.Variable(0.0), tf.placeholder(tf.float64, [])
        matrix = tf.placeholder_with_default(np.eye(256, dtype=np.float32), [None, None])
        bodies = [
            (lambda x: x + 1, 0.0),
            (lambda x: tf.matmul(x, x), matrix),
            (lambda x: tf.reshape(tf.py_func(np.positive, [x], tf.float32), []), 0.0),
            (lambda x: tf.identity(tf.assign_add(total, x)), 0.0),
        ]
        session = tf.Session()
        session.run(total.initializer)
        for body, first in bodies:
            with tf.control_dependencies([tf.cond(limit > 3, lambda: tf.py_func(announce, [], tf.bool), lambda: True)]):
                loop = tf.while_loop(lambda n, x: n < limit, lambda n, x: (n + 1, body(x)), [np.float64(0), first])
            try:
                session.run(loop, {limit: np.inf})
            except KeyboardInterrupt:
                print("stopped, then", session.run(loop, {limit: 3})[0], flush=True)
    """
    process, lines = start(program, **cache), []
    for line in process.stdout:
        lines.append(line)
        if line == "running\n":
            process.send_signal(signal.SIGINT)
    finish(process)
    assert lines == ["running\n", "stopped, then 3.0\n"] * 4


def test_children_run_and_compile_though_other_threads_were_running_at_the_fork(cache):
    program = """
        import threading

        x = np.ones((256, 256), np.float32)
        square = tflower.jit(lambda x: tf.matmul(x, x))
        count = tf.Variable(np.zeros(100_000))
        step, session, done = tf.assign_add(count, np.ones(100_000)).op, tf.Session(), threading.Event()
        numbers = tf.data.make_initializable_iterator(tf.data.Dataset.range(9).prefetch(2))
        following = numbers.get_next()
        session.run([count.initializer, numbers.initializer])
        session.run(following)

        def work():
            session.run(step)
            return (square(x) == 256).all() and len(set(session.run(count)[::1000])) == 1

        def keep_working():
            while not done.is_set():
                work()

        def child(number):
            is_right = work() and tflower.jit(lambda x: x * number)(np.int32(2)) == 2 * number
            assert len(os.listdir("/proc/self/task")) == 3
            with np.testing.assert_raises_regex(tf.errors.FailedPreconditionError, "did not survive a fork"):
                session.run(following)
            session.run(numbers.initializer)
            return is_right and [session.run(following) for _ in range(9)] == list(range(9))

        work()
        busy = threading.Thread(target=keep_working)
        busy.start()
        answers = in_children(child, range(4))
        done.set()
        busy.join()
        print(*answers, work())
    """
    assert finish(start(program, TFLOWER_NUM_THREADS="3", OPENBLAS_NUM_THREADS="1", **cache)).split() == ["True"] * 5


def test_every_thread_count_gives_the_same_bits_and_flushes_denormals(cache):
    program = """
        import hashlib

        def kernels(x, image):
            segments = tf.unsorted_segment_sum(x, np.arange(509) % 7, 7)
            convolved = tf.nn.conv2d(image, tf.reshape(x[:9, :256], [3, 3, 16, 16]), 1, "SAME")
            sums = tf.reduce_sum(x), tf.reduce_sum(x, 0), tf.reduce_sum(x, 1), tf.cumsum(x), segments
            tiny = x * 1e-30 * x * 1e-10
            heads = tf.reshape(x[:504, :96], [4, 504, 24])  # In strips, within strips.
            attended = tf.nn.softmax(tf.matmul(heads, heads, transpose_b=True)) @ heads
            return *sums, attended, tf.matmul(x, x, transpose_b=True), tf.nn.softmax(x), convolved, tiny

        def digest(threads):
            os.environ["TFLOWER_NUM_THREADS"] = str(threads)
            random, function = np.random.default_rng(0), tflower.jit(kernels)
            inputs = [random.standard_normal(shape, np.float32) for shape in ((509, 1021), (2, 47, 47, 16))]
            runs = [function(*inputs) for _ in range(3)]
            assert len(os.listdir("/proc/self/task")) == threads
            assert not runs[-1][-1].view(np.int32).any()
            return {hashlib.sha256(b"".join(map(np.ndarray.tobytes, results))).digest() for results in runs}

        print(len(set.union(*in_children(digest, [1]), *in_children(digest, [2, 3, 8]))))
    """
    assert finish(start(program, OPENBLAS_NUM_THREADS="1", **cache)) == "1\n"


def test_denormals_are_flushed_in_native_code_but_not_in_callbacks_or_afterwards():
    def python_keeps_denormals():
        return sys.float_info.min / 4 * 4 == sys.float_info.min

    def quarters(x, index):
        before = x * 0.25
        with tf.control_dependencies([before]):
            kept = tf.reshape(tf.py_func(python_keeps_denormals, [], tf.bool), [])
        return before, kept, x * tf.where(kept, np.float64(0.25), 1), tf.gather([1, 2], index)

    function, smallest = tflower.jit(quarters), np.float64(sys.float_info.min)
    results = function(smallest, 0)
    assert python_keeps_denormals()
    assert results == (0, True, 0, 1)
    with pytest.raises(tflower.errors.InvalidArgumentError):
        function(smallest, 2)
    assert python_keeps_denormals()


@pytest.mark.parametrize(
    ("shape", "earlier_shapes"),
    [([-1], []), ([-1], [2, 3]), ([4, -1], [[4, 2], [4, 3]]), ([4, -1], [[2, 2], [3, 5]]), ([-1, 4], [[2, 4], [3, 4]])],
    ids=["static", "dynamic", "long rows", "all dynamic", "short rows"],
)
def test_a_long_float32_sum_stays_accurate(shape, earlier_shapes):
    """Equal values are the hard case, as their roundings all go one way."""
    count = 10**8 if "TFLOWER_FUZZ_COUNT" in os.environ else 2 * 10**6
    total = tflower.jit(lambda x: tf.reduce_sum(x))
    for earlier in earlier_shapes:
        total(np.ones(earlier, np.float32))
    for values in (np.random.default_rng(0).random(count, np.float32), np.full(count, 0.1, np.float32)):
        assert abs(total(values.reshape(shape)) / values.sum(dtype=np.float64) - 1) < 1e-5


def test_steady_calls_allocate_nothing_but_their_results(cache):
    program = """
        import ctypes, tracemalloc
        from tflower.driver import loading

        allocations, libc, load = [], ctypes.CDLL(None), loading.LoadedObject

        @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
        def counted(place, alignment, size):
            allocations.append(size)
            return libc.posix_memalign(ctypes.c_void_p(place), alignment, size)

        hook = {"posix_memalign": ctypes.cast(counted, ctypes.c_void_p).value}
        loading.LoadedObject = lambda code, exports, imports: load(code, exports, imports | hook)

        def network(x):
            hidden = tf.nn.softmax(tf.matmul(x, x))
            return tf.scan(tf.add, tf.boolean_mask(hidden, hidden[:, 0] > 0))

        function, x = tflower.jit(network), np.ones((256, 256), np.float32)
        for _ in range(2):
            function(x)
        assert max(allocations) >= x.nbytes
        allocations.clear()
        tracemalloc.start()
        for _ in range(50):
            function(x)
        print(len(allocations), tracemalloc.get_traced_memory()[1])
    """
    native_allocations, most_python_bytes = map(int, finish(start(program, **cache)).split())
    assert native_allocations == 0
    assert most_python_bytes < 512  # The array's object, and the capsule that gives its block back.


def test_the_hosts_objects_end_with_their_session():
    with tf.Graph().as_default(), tf.Session() as session:
        element = tf.data.make_one_shot_iterator(tf.data.Dataset.range(3)).get_next()
        session.run([tf.FIFOQueue(2, tf.int64).enqueue(element), tf.TextLineReader().num_records_produced()])
        resources = [weakref.ref(resource) for resource in session._state.host.resources.values()]
    del session
    gc.collect()
    assert [resource() for resource in resources] == [None] * 3


def test_a_thread_compiles_after_the_main_one_has_ended():
    program = """
        import threading

        def work():
            threading.main_thread().join()
            x = tf.placeholder(tf.float32, [40, 40])
            layers = [tf.reduce_max(tf.erf(x[:rows] @ x)) for rows in range(10, 30)]
            print(tf.Session().run(tf.add_n(layers), {x: np.ones((40, 40))}))

        threading.Thread(target=work).start()
    """
    assert finish(start(program, TFLOWER_CACHE_DIR="", TFLOWER_NUM_THREADS="2")).split() == ["20.0"]
