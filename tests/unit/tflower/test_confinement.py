"""Running within bounds: on the threads, on the stack, and on what memory may be executed."""

import pytest
from scripts import finish, start

import tflower


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """The processes share the support routines, to save time."""
    return {"TFLOWER_CACHE_DIR": str(tmp_path_factory.mktemp("cache")), "OPENBLAS_NUM_THREADS": "1"}


def test_each_entry_point_can_bound_its_threads(settings, tmp_path):
    program = """
        import pickle

        x, fed = tf.placeholder(tf.float32, [128, 128], "x"), np.ones((128, 128), np.float32)
        y = tf.matmul(x, x)
        path = tf.train.write_graph(tf.get_default_graph().as_graph_def(), sys.argv[1], "net.pb", as_text=False)
        calls = [
            lambda n: tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=n)).run(y, {x: fed}),
            lambda n: pickle.loads(pickle.dumps(tflower.load(path, threads=n)))(fed),
            lambda n: tflower.jit(threads=n)(lambda x: tf.matmul(x, x))(fed),
        ]

        def threads_after(call, bound):
            assert (call(bound) == 128).all()
            return len(os.listdir("/proc/self/task"))

        print([threads_after(call, 1) for call in calls])
        for call in calls:
            print(in_children(lambda bound: threads_after(call, bound), [3, 0]))
    """
    printed = finish(start(program, tmp_path, TFLOWER_NUM_THREADS="4", **settings))
    assert printed.splitlines() == ["[1, 1, 1]", *["[3, 4]"] * 3]


@pytest.mark.parametrize("threads", [-1, 1.5, "2", True])
def test_a_bound_must_be_a_whole_number(threads):
    with pytest.raises(tflower.errors.InvalidArgumentError, match="threads must be a whole number"):
        tflower.jit(abs, threads=threads)


def test_a_small_request_wakes_few_threads_of_a_large_pool(settings):
    program = """
        import pathlib, re, time

        def tasks(pattern):
            files = sorted(pathlib.Path("/proc/self/task").glob("*/status"))
            return re.findall(pattern, "".join(file.read_text() for file in files))

        def sleeps_after_a_request():
            function(np.ones((128, 128), np.float32))
            while len(tasks(r"State:\\sR")) > 1:
                time.sleep(0.001)
            return list(map(int, tasks(r"\\nvoluntary_ctxt_switches:\\s(\\d+)")))

        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        function = tflower.jit(lambda x: tf.matmul(x, x))
        counts = np.array([sleeps_after_a_request() for _ in range(11)])
        print(counts.shape[1], np.median(np.count_nonzero(np.diff(counts, axis=0), axis=1)))
    """
    threads, disturbed = map(float, finish(start(program, TFLOWER_NUM_THREADS="64", **settings)).split())
    assert threads == 64
    assert disturbed <= 2  # The caller, and one worker.


def test_long_rows_fit_a_small_stack(settings):
    program = """
        import threading

        @tflower.jit(threads=1)
        def function(x):
            for scale in range(2, 5):
                x = tf.nn.softmax(tf.tanh(x) * scale)
            return x

        x = np.zeros((8, 16384))
        function(x)
        threading.stack_size(128 << 10)
        threading.Thread(target=lambda: print(function(x).sum())).start()
    """
    assert finish(start(program, **settings)) == "8.0\n"


def test_a_ban_on_executable_memory_is_an_error(settings):
    program = """
        import ctypes

        PR_SET_MDWE = 65
        if ctypes.CDLL(None).prctl(PR_SET_MDWE, 1, 0, 0, 0) != 0:
            print("no such ban")
        try:
            tflower.jit(lambda x: x + 1)(1)
        except tflower.errors.PermissionDeniedError as error:
            print(error)
    """
    if "no such ban" in (printed := finish(start(program, **settings))):
        pytest.skip("this kernel is older than Linux 6.3")
    assert "may not make memory executable" in printed
