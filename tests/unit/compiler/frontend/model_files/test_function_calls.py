import pickle
from pathlib import Path

import pytest

import tflower
import tflower.v1 as tf
from tflower.runtime.errors import InvalidArgumentError, NotFoundError

SAMPLES = Path(__file__).parents[4] / "support" / "samples"
TOWER = SAMPLES / "no_signature"
FEEDS = {"word": ["b", "z"], "scale": 2}


def test_keras_3_weights_are_bound_through_their_objects():
    assert tflower.load(SAMPLES / "keras_3")([[1, 1]]).tolist() == [[15]]


def test_a_model_without_a_signature_is_called_with_its_default_arguments():
    model = tflower.load(TOWER)
    assert (model.inputs, model.outputs) == (("scale", "word"), ("bias", "rows"))
    for each in (model, pickle.loads(pickle.dumps(model))):
        results = {key: x.tolist() for key, x in each.run(FEEDS).items()}
        assert results == {"bias": [20, -1], "rows": [[6, 80], [10, 120]]}


def test_another_trace_is_chosen_by_its_number():
    assert tflower.load(TOWER, function="__call__:0", outputs=["rows"]).run(FEEDS)["rows"][0].tolist() == [-6, -80]
    assert tflower.load(TOWER, function="tools/double:1")([1, 2, 3]).tolist() == [2, 4, 6]


def test_arguments_keep_their_order_and_variables_their_values():
    model = tflower.load(TOWER, function="pool")
    assert model.inputs == ("rows/0", "rows/1", "extra")
    model([1], [0, 1], 0)
    assert [x.tolist() for x in model([1, 2, 4], [0, 2, 3], 10)] == [[13, 14], b"a\nb\n", 2]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"function": "tools.double"}, InvalidArgumentError, "Choose one of .* 'tools.double:0' .* 'tools.double:1'"),
        ({"function": "pool:7"}, InvalidArgumentError, "Choose one of"),
        ({"function": "rows"}, NotFoundError, "no saved function 'rows'; it has '__call__'"),
        ({"function": "pool", "signature": "x"}, InvalidArgumentError, "not both"),
    ],
)
def test_a_wrong_choice_is_explained(arguments, error, message):
    with pytest.raises(error, match=message):
        tflower.load(TOWER, **arguments)


def test_a_function_can_be_applied_with_its_tables_and_trainable_variables():
    with tf.Graph().as_default(), tf.Session() as session:
        results = tflower.load(TOWER).apply({**FEEDS, "scale": 2.0})
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        assert session.run(results["bias"]).tolist() == [20, -1]
        assert [variable.shape.as_list() for variable in tf.trainable_variables()] == [[3, 2]]
