"""However an array lies in memory, every entry point gives one answer, leaves it alone, and hands back its own."""

import mmap

import numpy as np
import pytest
from libraries import compile_model, saved_graph

import tflower
import tflower.v1 as tf
from tflower.runtime import load_library

SIZE = 40  # Large enough for the heap, where buffers are changed in place and reused.
PLAIN = np.arange(SIZE * SIZE, dtype=np.float32).reshape(SIZE, SIZE) % 7


def program(x, scale):
    """Results that could share the input's memory, and ops that work in place when they can."""
    first_row_cleared = tf.tensor_scatter_nd_update(x, [[0]], tf.zeros([1, SIZE]))
    looped = tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, y * scale), [0, x])[1]
    return tf.identity(x), x[1:], first_row_cleared, looped, tf.matmul(x, x), tf.constant(PLAIN)


def expected(x):
    return x, x[1:], np.vstack([0 * x[0], x[1:]]), x * 9, x @ x, PLAIN


@pytest.fixture(scope="module", params=["load", "Session", "jit", "load_library"])
def call(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("layouts") / "net.pb"
    with saved_graph(path):
        feeds = tf.placeholder(tf.float32, [SIZE, SIZE], "x"), tf.placeholder(tf.float32, [], "scale")
        fetches, session = program(*feeds), tf.Session()
    names = [fetch.name for fetch in fetches]
    match request.param:
        case "load":
            return tflower.load(path, ["x", "scale"], names)
        case "Session":
            return lambda *values: session.run(fetches, dict(zip(feeds, values)))
        case "jit":
            jitted = tflower.jit(program)  # To it, a list is a Python value.
            return lambda x, scale: jitted(np.array(x, np.float32) if isinstance(x, list) else x, scale)
    return load_library(compile_model(path, path.with_suffix(".so"), *(f"--output={name}" for name in names)))


def unaligned(x):
    moved = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


def in_read_only_pages(x, path):
    x.tofile(path)
    with open(path, "rb") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ), x.dtype).reshape(x.shape)


LAYOUTS = {
    "plain": np.copy,
    "strided": lambda x: np.repeat(x, 2, 1)[:, ::2],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "padded rows": lambda x: np.pad(x, 3)[3:-3, 3:-3],
    "Fortran": np.asfortranarray,
    "unaligned": unaligned,
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "subclass": lambda x: x.copy().view(np.recarray),
    "memoryview": lambda x: memoryview(x.copy()),
    "list": np.ndarray.tolist,
    "list of rows": lambda x: list(x.copy()),
}


def check(call, value, scale, plain=PLAIN):
    """A plain call comes first, so that the native entry is the one to meet the value."""
    call(PLAIN, np.array(3, np.float32))
    for got, want in zip(call(value, scale), expected(plain), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
    np.testing.assert_array_equal(value, plain)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(call, layout):
    check(call, LAYOUTS[layout](PLAIN), np.array(3, np.float32))


def test_a_stretched_array(call):
    stretched = np.broadcast_to(PLAIN[0], PLAIN.shape)
    check(call, stretched, np.array(3, np.float32), stretched.copy())


def test_memory_that_cannot_be_written(call, tmp_path):
    check(call, in_read_only_pages(PLAIN, tmp_path / "x"), np.array(3, np.float32))


@pytest.mark.parametrize(
    "scale", [3.0, np.float32(3), np.array(3, ">f4"), unaligned(np.array(3, np.float32))], ids=repr
)
def test_scalars(call, scale):
    check(call, PLAIN.copy(), scale)


def test_a_result_never_changes_and_changing_it_harms_nothing(call):
    x = PLAIN.copy()
    kept = call(x, 3.0)
    x += 1
    for _ in range(3):
        for result, want in zip(call(x, 3.0), expected(PLAIN + 1)):
            np.testing.assert_array_equal(result, want)
            result[...] = -1
    np.testing.assert_equal(tuple(kept), expected(PLAIN))


def test_a_variable_shares_memory_with_neither_its_feed_nor_its_fetch():
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, PLAIN.shape)
        variable, fed = tf.Variable(x), PLAIN.copy()
        step = variable.assign_add(x)
        session.run(variable.initializer, {x: fed})
        fed[...] = 0
        first, second, third = session.run(variable), session.run(step, {x: PLAIN}), session.run(step, {x: PLAIN})
        np.testing.assert_equal([first, second, third], [PLAIN, 2 * PLAIN, 3 * PLAIN])
        session.run(variable)[...] = 0
        np.testing.assert_array_equal(session.run(variable), 3 * PLAIN)


def test_a_callback_may_give_any_layout_and_change_what_it_is_given():
    def callback(x):
        results = [layout(PLAIN) for name, layout in LAYOUTS.items() if name != "list"]
        x[...] = 0
        return results

    def function(x):
        return *tf.py_func(callback, [x], [tf.float32] * (len(LAYOUTS) - 1)), x

    x = PLAIN.copy()
    for result in (*tflower.jit(function)(x), x):
        np.testing.assert_array_equal(result, PLAIN, strict=True)
