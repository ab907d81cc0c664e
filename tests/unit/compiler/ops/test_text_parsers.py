"""The native parsers on a seeded sample of damaged inputs, against what Python's own libraries make of them."""

import os
import pickle
import re
import subprocess
import sys
from fractions import Fraction

import numpy as np
import parsers
import pytest
from engines import lower_for, op_module, run_native

import tflower.v1 as tf
from tflower.runtime import dtypes
from tflower.runtime.host.text import expressions

COUNT = 300


def native(name, strings, **attrs):
    x = np.array(list(strings), object)
    module = op_module(name, [x], attrs)
    assert not any("token" in op.attrs for op in lower_for(module, [x]).walk())
    return run_native(module, x)


def test_no_parser_strays_under_guard_pages(tmp_path):
    names = ["examples", "sequences", "csv", "base64", "utf8"]
    command = [sys.executable, parsers.__file__, "tflower.v1", "100", tmp_path / "outcomes", *names]
    subprocess.run(command, env={**os.environ, "TFLOWER_GUARD_PAGES": "end"}, check=True, timeout=300)
    for name, outcomes in pickle.loads((tmp_path / "outcomes").read_bytes()).items():
        assert 0 < outcomes.count(parsers.FAILS) < 100
        sound = [found for data, found in zip(parsers.mutated(name, 100), outcomes) if data in parsers.PARSERS[name][1]]
        assert sound and parsers.FAILS not in sound


def test_a_float_is_the_nearest_to_its_text():
    texts = [x for x in parsers.mutated("floats", 3 * COUNT) if re.fullmatch(rb" ?-?\d+\.?\d*([eE]-?\d{1,3})?", x)]
    assert (
        native("StringToNumber", texts, out_type=dtypes.float64)[0].tobytes()
        == np.array([*map(float, texts)]).tobytes()
    )
    for text, found in zip(texts, native("StringToNumber", texts)[0]):
        if abs(exact := Fraction(text.decode())) >= 2**128 - 2**103:
            assert np.isinf(found)
            continue
        unit = Fraction(float(np.spacing(min(abs(found), np.float32(3e38)))))
        assert round(exact / unit) * unit == Fraction(float(found)), text


@pytest.mark.parametrize(
    "form, attrs",
    [("%f", {}), ("%+.16e", {"scientific": True, "precision": 16, "fill": "+"}), ("%g", {"shortest": True})],
)
def test_floats_print_as_in_c(form, attrs):
    x = np.frombuffer(b"".join(data.ljust(8, b"\0")[:8] for data in parsers.mutated("printed", COUNT)))
    x = x[np.isfinite(x) & (np.abs(x) >= np.finfo(x.dtype).tiny)]
    assert run_native(op_module("AsString", [x], attrs), x)[0].tolist() == [(form % number).encode() for number in x]


def test_bad_utf8_is_replaced_piece_by_piece():
    texts = list(parsers.mutated("text", COUNT))
    _, points = native("UnicodeDecode", texts, input_encoding="UTF-8")
    assert "".join(map(chr, points)) == "".join(text.decode(errors="replace") for text in texts)


@pytest.mark.parametrize("pattern", [parsers.PATTERNS[i] for i in (3, 4, 5, 6, 8)])
def test_an_automaton_agrees_with_re2(pattern):
    texts = np.array([text.decode(errors="ignore").encode() for text in parsers.mutated("text", COUNT)], object)
    operands = (np.array(x.encode(), object) for x in (pattern, r"<\0>"))
    expected = expressions.replace(None, texts, *operands, everywhere=True)
    assert native("StaticRegexReplace", texts, pattern=pattern, rewrite=r"<\0>")[0].tolist() == expected.tolist()


def test_an_error_says_which_element_is_bad():
    with (
        tf.Graph().as_default(),
        tf.Session() as session,
        pytest.raises(tf.errors.InvalidArgumentError, match="element 2"),
    ):
        session.run(tf.string_to_number(["1", "2", "x"], tf.int32))
