import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest

import tflower.v1 as tf
from tflower.compiler.frontend.graph import build
from tflower.runtime.errors import InvalidArgumentError, UnimplementedError

MODELS = np.load(Path(__file__).parents[3] / "support" / "samples" / "tokenizers.npz")
PIECES = MODELS["sentencepiece"].tobytes().decode(errors="surrogateescape")


@pytest.fixture
def run():
    with tf.Graph().as_default(), tf.Session() as session:
        yield lambda *tensors: [x.tolist() for x in session.run(list(tensors))]


def test_a_character_is_normalized_or_else_refused_as_too_new(run):
    outlined = build("CaseFoldUTF8", ["\U0001ccd6"])
    if unicodedata.category("\U0001ccd6") == "Cn":
        with pytest.raises(UnimplementedError, match="1CCD6"):
            run(outlined)
    else:
        assert run(outlined) == [[b"a"]]


def test_bert_folds_splits_and_finds_word_pieces(run):
    table = build("HashTableV2", key_dtype=tf.string, value_dtype=tf.int64)
    fill = build("InitializeTableV2", table, ["un", "##aff", "##able", "!"], np.arange(4))
    words = build("RegexSplitWithOffsets", build("CaseFoldUTF8", ["UNaﬀable no!"]), r"(\s+|\p{P})", r"(\p{P})")[0]
    attrs = {"suffix_indicator": "##", "max_bytes_per_word": 99, "use_unknown_token": True, "unknown_token": "?"}
    with tf.control_dependencies([fill]):
        pieces, lengths, *_ = build("WordpieceTokenizeWithOffsets", words, table, **attrs)
    assert run(pieces, lengths) == [[b"un", b"##aff", b"##able", b"?", b"!"], [3, 1, 1]]


def test_the_fast_tokenizers_read_their_models(run):
    cleaned = build("FastBertNormalize", ["playing\x07a!中 zz"], MODELS["normalizer"])[0]
    _, ids, _, starts, _ = build("FastWordpieceTokenizeWithOffsets", cleaned, MODELS["sentences"])
    assert run(ids, starts) == [[4, 5, 7, 8, 11, 0], [0, 4, 8, 9, 10, 14]]
    with pytest.raises(InvalidArgumentError, match="model is damaged"):
        run(build("FastWordpieceTokenizeWithOffsets", ["a"], MODELS["words"][:40])[1])


def test_sentencepiece_comes_back_to_its_text(run):
    model = build("SentencepieceOp", model=PIECES)
    ids, splits = build("SentencepieceTokenizeOp", model, ["hello world"], 0, 1.0, True, True, False)
    numbers, text = run(ids, build("SentencepieceDetokenizeOp", model, ids, splits, True, True, False))
    assert (numbers[0], numbers[-1], text) == (1, 2, [b"hello world"])


def test_sentencepiece_names_its_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    with pytest.raises(UnimplementedError, match=r"tflower\[text\]"):
        run(build("SentencepieceVocabSizeOp", build("SentencepieceOp", model=PIECES)))


def test_scripts_have_icus_codes_and_part_tokens(run):
    points = [ord(character) for character in "abя 中"]
    _, inner, *_ = build("UnicodeScriptTokenizeWithOffsets", points, np.int64([0, 5]))
    assert run(build("UnicodeScript", [*points, -1, 0x378]), inner) == [[25, 25, 8, 0, 17, -1, 103], [0, 2, 3, 4]]


def test_segments_are_trimmed_in_turn(run):
    segments, splits = [tf.range(5), tf.range(2)], [np.int64([0, 5]), np.int64([0, 2])]
    assert run(*build("TFText>RoundRobinTrim", 5, segments, splits)[0]) == [[0, 1, 2], [0, 1]]
