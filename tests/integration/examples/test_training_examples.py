import runpy
from pathlib import Path

import pytest

import tflower.v1 as tf

EXAMPLES = Path(__file__).parents[3] / "examples"


def last_number(capsys, name, *arguments):
    with tf.Graph().as_default():
        runpy.run_path(str(EXAMPLES / name))["main"](*arguments)
    return float(capsys.readouterr().out.split()[-1])


def test_the_convolutional_network_learns(capsys):
    assert last_number(capsys, "train_convolutional.py", 120) > 0.95


def test_the_fit_through_python_finds_the_eccentricity(capsys):
    assert last_number(capsys, "train_through_python.py") == pytest.approx(0.6, abs=0.01)


def test_the_demo_tells_the_spirals_apart(capsys):
    assert last_number(capsys, "spirals.py") > 0.98


def test_the_demo_model_can_be_trained_again(capsys, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(EXAMPLES)
    last_number(capsys, "train_spirals.py", tmp_path / "again.pb")
    assert last_number(capsys, "spirals.py", tmp_path / "again.pb") > 0.98
