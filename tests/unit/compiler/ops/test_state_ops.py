"""Variables, lists, random numbers and assertions: what the comparison with TensorFlow cannot see."""

import engines
import numpy as np
import pytest

import tflower.v1 as tf
from tflower.compiler.core import primitives as p
from tflower.compiler.frontend.graph import raw
from tflower.compiler.frontend.translation.translate import to_module
from tflower.runtime import errors


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as default:
        yield default


def module_of(fetches, feeds=(), targets=()):
    return to_module(tf.get_default_graph(), list(feeds), fetches, targets)


def interpret(fetches, feeds=None, targets=(), **options):
    feeds = feeds or {}
    return engines.interpret(module_of(fetches, feeds, targets), *feeds.values(), **options)


def lowered(fetches, feeds, targets=(), dynamic=False):
    return engines.lower_for(module_of(fetches, feeds, targets), list(feeds.values()), dynamic)


def calls_host(module):
    return any(op.kind in (p.CALLBACK, p.PURE_CALLBACK) for op in module.walk())


def test_variables_that_differ_only_in_name_stay_apart():
    first, second = (raw.VariableV2(dtype=tf.int32, shape=()) for _ in range(2))
    with tf.control_dependencies([raw.Assign(first, 1), raw.Assign(second, 2)]):
        assert engines.run(module_of([first * 10 + second])) == [12]


def test_a_variable_of_unknown_rank_can_be_updated_from_a_callback():
    handle = raw.VarHandleOp(dtype=tf.float32, shape=tf.TensorShape(None), shared_name="v")
    boxed = raw.PyFunc([], token="ones", Tout=[tf.float32])[0]
    with tf.control_dependencies([raw.AssignVariableOp(handle, boxed)]):
        step = raw.ResourceApplyGradientDescent(handle, 0.25, boxed)
    variables = {}
    interpret([], targets=[step], py_funcs={"ones": lambda: np.ones((2, 1), np.float32)}, variables=variables)
    assert variables["v"][0].tolist() == [[0.75], [0.75]]


def test_a_sparse_update_meets_a_repeated_row_twice():
    var, accum = tf.Variable([[1.0], [1.0]]), tf.Variable([[0.0], [0.0]])
    with tf.control_dependencies([var.initializer, accum.initializer]):
        updated = raw.SparseApplyMomentum(var, accum, 1.0, [[1.0], [1.0]], [1, 1], 0.5)
    assert engines.run(module_of([updated + 0]))[0].tolist() == [[1], [1 - 1 - 1.5]]


def _running_sums_in_a_list(x):
    rows = raw.TensorListFromTensor(x, -1)

    def body(i, total, sums):
        total += raw.TensorListGetItem(rows, i, -1, element_dtype=x.dtype)
        return i + 1, total, raw.TensorListSetItem(sums, i, total)

    start = 0, tf.zeros_like(x[0]), raw.TensorListReserve(-1, tf.shape(x)[0], element_dtype=x.dtype)
    shapes = tf.TensorShape([]), tf.TensorShape(None), tf.TensorShape(None)
    sums = tf.while_loop(lambda i, *_: i < tf.shape(x)[0], body, start, shapes)[2]
    return raw.TensorListStack(sums, -1, element_dtype=x.dtype)


@pytest.mark.parametrize("running_sums", [_running_sums_in_a_list, lambda x: tf.scan(tf.add, x)])
def test_what_a_loop_stacks_has_a_static_shape_though_the_graph_gives_none(running_sums):
    x, array = tf.placeholder(tf.float32), np.arange(24, dtype=np.float32).reshape(4, 3, 2)
    sums = running_sums(x)
    module = lowered([sums], {x: array})
    assert module.entry.body.results[0].shape == (4, 3, 2)
    assert not calls_host(module)
    np.testing.assert_array_equal(engines.run(module_of([sums], [x]), array, dynamic=True)[0], array.cumsum(0))


def test_a_size_from_one_iteration_is_not_taken_for_that_of_another():
    def body(i, parts, total):
        parts = parts.write(i, tf.range(i + 1))
        return i + 1, parts, total + tf.size(parts.read(0))

    start = 0, tf.TensorArray(tf.int32, 3, infer_shape=False, clear_after_read=False), 0
    _, parts, total = tf.while_loop(lambda i, *_: i < 3, body, start)
    assert [x.tolist() for x in interpret([parts.concat(), total])] == [[0, 0, 1, 0, 1, 2], 3]


@pytest.mark.parametrize("grows", [False, True])
@pytest.mark.parametrize(
    "twice",
    [
        lambda array: [array.read(1), array.read(1)],
        lambda array: [array.read(1), array.stack()],
        lambda array: [array.gather([1, 0, 1])],
        lambda array: [array.concat(), array.read(1)],
        lambda array: tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, x + array.read(1)), (0, tf.zeros([1]))),
    ],
    ids=["read", "stack", "gather", "concat", "loop"],
)
def test_an_element_is_read_once_unless_it_is_kept(twice, grows, monkeypatch):
    monkeypatch.setattr(tf.Graph, "clears_arrays", True)
    cleared, kept = (tf.TensorArray(tf.float32, 2, grows, clears).unstack([[1.0], [2.0]]) for clears in (None, False))
    interpret(list(twice(kept)))
    with pytest.raises(errors.InvalidArgumentError, match="Could not read index 1 twice"):
        tf.Session().run(twice(cleared))


def test_reads_that_have_to_be_marked_have_gradients():
    x, order = tf.constant([1.0, 2.0, 3.0]), tf.constant([2, 0, 1])
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True).unstack(x)
    _, y = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * array.read(order[i])), (0, 1.0))
    assert [x.tolist() for x in engines.run(module_of([y, *tf.gradients(y, x)]))] == [6, [6, 3, 2]]


def test_the_length_of_a_list_is_constant_only_if_no_path_changes_it():
    grows, fixed = tf.placeholder(tf.bool, []), raw.TensorListFromTensor([1.0, 2.0], -1)
    either = tf.cond(grows, lambda: fixed, lambda: raw.TensorListPushBack(fixed, 3.0))
    lengths = [raw.TensorListLength(handle) for handle in (fixed, either)]
    assert [interpret(lengths, {grows: np.array(taken)}) for taken in (True, False)] == [[2, 2], [2, 3]]


def test_a_list_that_a_loop_body_makes_and_widens_does_not_keep_lowering_going():
    def length(taken):
        short, long = (lambda size=size: raw.TensorListFromTensor(tf.zeros(size), -1) for size in (1, 2))
        return raw.TensorListLength(tf.cond(taken, short, long))

    assert interpret([tf.map_fn(length, tf.constant([True, False]), tf.int32)])[0].tolist() == [1, 2]


def test_elements_of_unknown_rank_are_stacked_and_unstacked():
    boxed = raw.PyFunc([], token="grid", Tout=[tf.float32])[0]
    listed, grid = raw.TensorListFromTensor(boxed, -1), np.arange(6, dtype=np.float32).reshape(3, 2)
    doubled = raw.TensorListStack(raw.AddN([listed, listed]), -1, element_dtype=tf.float32)
    np.testing.assert_array_equal(interpret([doubled], py_funcs={"grid": lambda: grid})[0], 2 * grid)


def test_an_optional_keeps_its_shape_through_a_branch():
    taken = tf.placeholder(tf.bool, [])
    optional = tf.cond(taken, raw.OptionalNone, lambda: raw.OptionalFromValue([tf.constant([[1, 2]])]))
    (value,) = raw.OptionalGetValue(optional, output_types=[tf.int32], output_shapes=[None])
    assert lowered([value], {taken: np.array(False)}).entry.body.results[0].shape == (1, 2)
    with pytest.raises(errors.InvalidArgumentError, match="does not have a value"):
        interpret([value], {taken: np.array(True)})


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        (0, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        (2**64 - 1, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    ],
)
def test_philox_gives_its_published_test_vectors(word, expected):
    inputs = [[4], np.full(1, word, np.uint64), np.full(2, word, np.uint64), np.int32(1)]
    assert engines.run_op("StatelessRandomUniformFullIntV2", inputs, {"dtype": tf.uint32})[0].tolist() == expected


def test_each_iteration_and_each_run_draws_anew():
    draws, variables = tf.map_fn(lambda _: tf.random_uniform([], seed=1), tf.zeros(3)), {}
    first, second = (interpret([draws], variables=variables)[0].tolist() for _ in range(2))
    assert len({*first, *second}) == 6
    assert interpret([draws])[0].tolist() == first


def test_truncated_normal_values_fill_their_range():
    (values,) = interpret([tf.truncated_normal([4001], seed=3)])
    assert 1.95 < np.abs(values).max() < 2 and values.all()
    assert values.std() == pytest.approx(0.88, abs=0.03)


@pytest.mark.parametrize(
    "sample", [lambda mean: tf.random_gamma([5000], mean), lambda mean: tf.random_poisson(mean, [5000])]
)
def test_gamma_and_poisson_values_have_their_parameter_for_mean_and_variance(sample):
    tf.set_random_seed(1)
    (values,) = interpret([sample([0.5, 30.0])])
    np.testing.assert_allclose([values.mean(0), values.var(0)], [[0.5, 30]] * 2, 0.15)


def test_an_assertion_on_integers_needs_no_host():
    x, feeds = tf.placeholder(tf.int32), np.arange(5, dtype=np.int32)
    check = raw.Assert(tf.size(x) < 5, ["too {long}:", x])
    assert not calls_host(lowered([], {x: feeds}, [check]))
    with pytest.raises(errors.InvalidArgumentError, match=r"assertion failed: \[too \{long\}:\] \[0 1 2\.\.\.\]"):
        engines.run(module_of([], [x], [check]), feeds)


def test_an_assertion_shows_floats():
    x = tf.placeholder(tf.float32)
    with pytest.raises(errors.InvalidArgumentError, match=r"\[\[-1.5 2\]\[3\.\.\.\]\.\.\.\]"):
        interpret([], {x: np.float32([[-1.5, 2], [3, 4]])}, [raw.Assert(x[0, 0] > 0, [x])])


def test_check_numerics_says_what_it_found():
    with pytest.raises(errors.InvalidArgumentError, match="loss : Tensor had Inf and NaN values"):
        engines.run_op("CheckNumerics", [np.float32([np.inf, np.nan])], {"message": "loss"})


def test_print_stops_after_first_n(capsys):
    interpret([tf.map_fn(lambda x: raw.Print(x, [x], message="x=", first_n=2), tf.range(4))])
    assert capsys.readouterr().err == "x=[0]\nx=[1]\n"
