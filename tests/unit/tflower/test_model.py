"""`tflower.load` and its models: bad input, what loading may touch, pickling, and `apply`."""

import gc
import pickle
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from scripts import finish, start

import tflower
import tflower.v1 as tf
from tflower import errors

SAMPLES = Path(__file__).parents[2] / "support" / "samples"


@pytest.fixture(autouse=True)
def empty_graph():
    with tf.Graph().as_default():
        yield


@pytest.fixture
def export(tmp_path):
    """Writes a SavedModel of a function, which gives its inputs and outputs by key, and perhaps an init op."""

    def export(function):
        folder = tmp_path / function.__name__
        with tf.Graph().as_default(), tf.Session() as session:
            ports = function()
            session.run(tf.global_variables_initializer())
            tf.saved_model.simple_save(session, folder, *ports)
        return folder

    return export


def affine():
    x = tf.placeholder(tf.float32, [None, 2])
    weights = tf.Variable([[1.0], [2.0]], name="weights")
    offset = tf.Variable(10.0, trainable=False, name="offset", use_resource=True)
    return {"x": x}, {"y": tf.matmul(x, weights) + offset}


def counter():
    step, count = tf.placeholder(tf.int32, []), tf.Variable(100, name="count")
    with tf.control_dependencies([tf.assign_add(count, step)]):
        return {"step": step}, {"count": count + 0}


@pytest.fixture
def vocabulary(export, tmp_path):
    """Its table is filled from an asset, whose original is gone."""
    (file := tmp_path / "words.txt").write_text("zero\none\ntwo\n")

    def looking_up():
        lines = tf.lookup.TextFileInitializer(str(file), tf.string, -2, tf.int64, -1)
        words = tf.placeholder(tf.string, [None])
        return {"words": words}, {"ids": tf.lookup.StaticHashTable(lines, -1).lookup(words)}

    folder = export(looking_up)
    file.unlink()
    return folder


def initialized_session():
    session = tf.Session()
    session.run([tf.global_variables_initializer(), tf.tables_initializer()])
    return session


class TestBadInput:
    @pytest.fixture(scope="class")
    @staticmethod
    def path(tmp_path_factory):
        with tf.Graph().as_default() as graph:
            values, indices = (tf.placeholder(tf.int32, [3], name=name) for name in ("values", "indices"))
            tf.floordiv(12, tf.gather(values, indices, name="picked"), name="quotient")
        return tf.train.write_graph(graph, tmp_path_factory.mktemp("bad"), "net.pb", as_text=False)

    @pytest.fixture(scope="class")
    @staticmethod
    def model(path):
        return tflower.load(path, ["values", "indices"], ["quotient"])

    @pytest.mark.parametrize(
        ("arguments", "error", "message"),
        [
            ({"outputs": ["quotent"]}, errors.NotFoundError, "quotient"),
            ({"inputs": ["valeus", "indices"]}, errors.NotFoundError, "values"),
            ({"outputs": ["quotient:1"]}, errors.NotFoundError, "quotient"),
            ({"inputs": ["values"]}, errors.InvalidArgumentError, "indices"),
            ({"inputs": ["values", "values:0"]}, errors.InvalidArgumentError, "twice"),
            ({"outputs": []}, errors.InvalidArgumentError, "no outputs"),
            ({"outputs": [0]}, errors.InvalidArgumentError, "names of tensors"),
            ({"outputs": 0}, errors.InvalidArgumentError, "names of tensors"),
            ({"signature": "serve"}, errors.NotFoundError, "no signature 'serve'"),
            ({"checkpoint": "nowhere"}, errors.NotFoundError, "nowhere"),
            ({"py_funcs": [abs]}, errors.InvalidArgumentError, "py_funcs"),
            ({"py_funcs": {"pyfunc_0": "abs"}}, errors.InvalidArgumentError, "pyfunc_0"),
            ({"options": "L0"}, errors.InvalidArgumentError, "OptimizerOptions"),
        ],
    )
    def test_at_load(self, path, arguments, error, message):
        with pytest.raises(error, match=message):
            tflower.load(path, **arguments)

    @pytest.mark.parametrize(
        ("changes", "error", "message", "node"),
        [
            ({"indices": None}, errors.InvalidArgumentError, "must feed a value for 'indices'", None),
            ({"index": [0, 1, 2]}, errors.NotFoundError, "Did you mean 'indices'", None),
            ({"values:0": [1, 2, 3]}, errors.InvalidArgumentError, "fed twice", None),
            ({"values": [1.5, 2, 3]}, errors.InvalidArgumentError, "takes int32, but was fed float64", None),
            ({"values": [1, None, 3]}, errors.InvalidArgumentError, "fed Python objects", None),
            ({"values": [1 << 40, 2, 3]}, errors.InvalidArgumentError, "cannot hold", None),
            ({"values": [[1], [2, 3]]}, errors.InvalidArgumentError, "takes int32", None),
            ({"values": np.int32([1, 2])}, errors.InvalidArgumentError, r"takes shape \[3\], but was fed \[2\]", None),
            ({"indices": [0, 3, 1]}, errors.InvalidArgumentError, "3", "picked"),
            ({"indices": [0, -1, 1]}, errors.InvalidArgumentError, "-1", "picked"),
            ({"values": [1, 0, 3]}, errors.InvalidArgumentError, "by zero", "quotient"),
        ],
    )
    def test_in_a_run(self, model, changes, error, message, node):
        good = {"values": np.int32([1, 2, 3]), "indices": np.int32([2, 1, 0])}
        with pytest.raises(error, match=message) as raised:
            model.run({name: value for name, value in (good | changes).items() if value is not None})
        assert raised.value.node == node
        assert model.run(good)["quotient"].tolist() == [4, 6, 12]

    def test_feeds_in_the_wrong_form(self, model):
        with pytest.raises(errors.InvalidArgumentError, match="Expected 2 inputs"):
            model([1, 2, 3])
        with pytest.raises(errors.InvalidArgumentError, match="dict"):
            model.run(np.int32([1, 2, 3]))

    def test_a_file_that_is_no_graph(self, tmp_path):
        (path := tmp_path / "net.pb").write_text("<html>Not found</html>")
        with pytest.raises(errors.InvalidArgumentError, match=r"net\.pb"):
            tflower.load(path)

    def test_unsupported_ops_are_listed_at_once_and_only_if_needed(self, tmp_path):
        (path := tmp_path / "net.pbtxt").write_text("""
            node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
            node { name: "first" op: "Frobnicate" input: "x" }
            node { name: "second" op: "Twiddle" input: "first" }
            node { name: "y" op: "Neg" input: "second" attr { key: "T" value { type: DT_FLOAT } } }
        """)
        with pytest.raises(errors.UnimplementedError, match=r"(?s)Frobnicate.*first.*Twiddle.*second"):
            tflower.load(path)
        assert tflower.load(path, inputs=["second"], outputs=["y"])(np.float32(2)) == -2

    def test_an_unbound_token_says_how_to_bind_it(self, tmp_path):
        y = tf.py_func(abs, [tf.placeholder(tf.float32, [])], tf.float32)
        with pytest.raises(errors.NotFoundError, match=f"py_funcs={{'{y.op.get_attr('token').decode()}'"):
            tflower.load(tf.train.write_graph(y.graph, tmp_path, "net.pbtxt"))

    def test_variables_without_a_checkpoint(self, tmp_path):
        y = affine()[1]["y"]
        with pytest.raises(errors.FailedPreconditionError, match=r"weights|offset"):
            tflower.load(tf.train.write_graph(y.graph, tmp_path, "net.pbtxt"), outputs=[y.name])([[1, 2]])


@contextmanager
def opened_files():
    """An audit hook cannot be removed, so it only falls silent."""
    opened, listening = [], [True]
    sys.addaudithook(lambda event, args: opened.append(str(args[0])) if listening and event == "open" else None)
    try:
        yield opened
    finally:
        listening.clear()


def test_loading_runs_no_code_and_touches_no_file_that_the_model_names(export, tmp_path):
    (read := tmp_path / "outside-read").write_text("content")
    written, calls, tokens = tmp_path / "outside-written", [], []

    def meddling():
        calling = tf.py_func(lambda: 0, [], tf.int64, stateful=False)
        tokens.append(calling.op.get_attr("token").decode())
        content = tf.read_file(str(read))
        return {}, {"content": content, "called": calling}, tf.write_file(str(written), content)

    folder = export(meddling)
    with opened_files() as opened:
        model = tflower.load(folder, py_funcs={tokens[0]: lambda: calls.append(1) or np.int64(7)})
        assert not [name for name in opened if "outside-" in name] and not calls and not written.exists()
        assert model.run() == {"called": 7, "content": b"content"}
        assert str(read) in opened and len(calls) == 1 and written.read_text() == "content"


def test_the_init_op_runs_once_and_after_the_variables_are_restored(export):
    def starting():
        count = tf.Variable(100)
        return {}, {"count": count + 0}, tf.assign_add(count, 1).op

    model = tflower.load(export(starting))
    assert [model(), model()] == [101, 101]


def test_quantised_weights_are_read_as_their_integers(tmp_path):
    (path := tmp_path / "net.pbtxt").write_text("""
        node { name: "w" op: "Const" attr { key: "dtype" value { type: DT_QUINT8 } } attr { key: "value" value {
            tensor { dtype: DT_QUINT8 tensor_shape { dim { size: 3 } } int_val: [0, 51, 255] } } } }
        node { name: "low" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "high" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "y" op: "Dequantize" input: ["w", "low", "high"]
            attr { key: "T" value { type: DT_QUINT8 } } attr { key: "mode" value { s: "MIN_FIRST" } } }
    """)
    stored, weights = tflower.load(path, ["low", "high"], ["w", "y"])(-1, 4)
    assert stored.dtype == np.uint8 and np.allclose(weights, [-1, 0, 4], atol=1e-6)


def test_a_table_is_filled_from_an_asset(vocabulary):
    assert tflower.load(vocabulary)(["two", b"zero", "many"]).tolist() == [2, 0, -1]


def test_each_model_has_its_own_state(export):
    folder = export(counter)
    first, second = tflower.load(folder), tflower.load(folder)
    assert [first(1), first(2), second(5)] == [101, 103, 105]


class TestPickling:
    def test_the_copy_starts_from_the_present_state_and_needs_no_files(self, export):
        model = tflower.load(folder := export(counter))
        model(5)
        pickled = pickle.dumps(model)
        shutil.rmtree(folder)
        copy = pickle.loads(pickled)
        assert [copy(1), model(2), pickle.loads(pickle.dumps(copy))(10)] == [106, 107, 116]

    def test_the_init_op_does_not_undo_later_changes(self, export):
        def starting():
            count = tf.Variable(0, collections=[tf.GraphKeys.LOCAL_VARIABLES])
            return {}, {"count": tf.assign_add(count, 1) + 0}, count.initializer

        model = tflower.load(export(starting))
        assert [model(), model(), pickle.loads(pickle.dumps(model))()] == [1, 2, 3]

    def test_assets_come_along(self, vocabulary):
        pickled = pickle.dumps(tflower.load(vocabulary))
        shutil.rmtree(vocabulary)
        copy = pickle.loads(pickled)
        gc.collect()
        assert copy(["one"]).tolist() == [1]

    def test_assets_outlast_a_forked_child_that_drops_the_model(self, vocabulary):
        program = """
            import gc, pickle

            copies = [pickle.loads(pickle.dumps(tflower.load(sys.argv[1])))]
            in_children(lambda _: (copies.clear(), gc.collect()), [0])
            print(copies[0](["one"]))
        """
        assert finish(start(program, vocabulary)) == "[1]\n"

    def test_a_restored_table_comes_along(self):
        copy = pickle.loads(pickle.dumps(tflower.load(SAMPLES / "saved_model_2")))
        results = copy.run({"word": "five"})
        assert (results["number"], results["joined"].tolist()) == (5, [1, 2, 3, 4, 5])

    def test_ir_text(self, tmp_path):
        (path := tmp_path / "net.tfl").write_text("func @f(%x: f32[2]) {\n %y = negate %x\n return %y\n}")
        assert pickle.loads(pickle.dumps(tflower.load(path)))([1, -2]).tolist() == [-1, 2]


class TestApply:
    def test_variables_are_shared_by_name_and_can_be_trained(self, export):
        model = tflower.load(export(affine))
        y, again, other = (model.apply([[1.0, 1.0]], name=name) for name in ("model", "model", "other"))
        assert [x.op.name for x in tf.trainable_variables()] == ["model/weights", "other/weights"]
        step = tf.train.GradientDescentOptimizer(1.0).minimize(tf.reduce_sum(y))
        session = initialized_session()
        session.run(step)
        assert np.ravel(session.run([y, again, other])).tolist() == [11, 11, 13]
        assert model([[1, 1]]) == 13

    def test_in_a_function_and_in_a_loop(self, export):
        model = tflower.load(export(affine))
        function = tf.function.Defun(tf.float32)(lambda x: model.apply({"x": x})["y"])
        twice = tf.while_loop(
            lambda i, x: i < 2, lambda i, x: (i + 1, tf.tile(model.apply(x), [1, 2])), [0, tf.ones([1, 2])]
        )
        results = function([[1.0, 2.0]]), twice[1]
        assert len(tf.global_variables()) == 2
        assert [x.tolist() for x in initialized_session().run(results)] == [[[15]], [[49, 49]]]

    def test_control_dependencies_are_kept(self, export):
        model = tflower.load(export(counter))
        model(5)
        count = model.apply(2)
        session = initialized_session()
        assert [session.run(count), session.run(count), model(0)] == [107, 109, 105]

    def test_what_an_output_does_not_need_is_not_run(self, export):
        def two_ways():
            a, b = tf.placeholder(tf.float32, []), tf.placeholder(tf.float32, [])
            return {"a": a, "b": b}, {"double": a * 2, "sum": a + b}

        results = tflower.load(export(two_ways)).apply({"a": 3.0, "b": tf.placeholder(tf.float32, [], name="unfed")})
        assert tf.Session().run(results["double"]) == 6
        with pytest.raises(errors.InvalidArgumentError, match="unfed"):
            tf.Session().run(results["sum"])

    def test_tables_wait_for_their_initializer(self, vocabulary):
        ids = tflower.load(vocabulary).apply(["one", "two"])
        with pytest.raises(errors.FailedPreconditionError, match="not initialized"):
            tf.Session().run(ids)
        assert initialized_session().run(ids).tolist() == [1, 2]

    def test_a_model_of_tensorflow_2(self):
        joined, number = tflower.load(SAMPLES / "saved_model_2").apply("five")
        slopes = tf.gradients(tf.reduce_sum(joined * joined), tf.trainable_variables())
        number, slopes = initialized_session().run([number, slopes])
        assert (number, sorted(x.tolist() for x in slopes)) == (5, [[2, 4], [6, 8, 10]])

    def test_inside_jit(self, export):
        model = tflower.load(export(affine))
        assert tflower.jit(lambda x: -model.apply(x))(np.float32([[1, 2]])) == -15

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [((), "Expected 1 inputs"), ((np.ones((1, 3), np.float32),), "takes shape"), (([["a", "b"]],), "float32")],
    )
    def test_wrong_arguments(self, export, arguments, message):
        with pytest.raises(errors.InvalidArgumentError, match=message):
            tflower.load(export(affine)).apply(*arguments)
