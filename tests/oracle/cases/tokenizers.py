"""TensorFlow Text's normalisers and tokenisers."""

from pathlib import Path

import numpy as np
from notation import array, case, fails, grid, i32, i64, op, string, values

PEER = "add-ons"
MODELS = np.load(Path(__file__).parents[2] / "support" / "samples" / "tokenizers.npz")
TEXTS = [
    "Unaffable, né playing!! 中文",
    "",
    "  ﬁne\tİß\u200d ǅ e\u0301\x00x\u00a0y\u3000",
    "мир ! ? 12a #a ##a " + "a" * 21,
]
WORDS = ["unaffable", "playing", "playa", "playé", "né", "", "##", "##ing", "x", "a" * 21]
VOCABULARY = ["[UNK]", "un", "##aff", "##able", "play", "##ing", "##a", "a", "né"]


def normalizers():
    broken = array([b"A\xff\xc3B"])
    for x in (array([TEXTS]), broken):
        yield op("CaseFoldUTF8", x)
        for form in ("NFC", "NFD", "NFKC", "nfkd"):
            yield op("NormalizeUTF8", x, normalization_form=form)
    yield op("FastBertNormalize", TEXTS, MODELS["normalizer"], get_offsets=True)
    yield case(op("FastBertNormalize", TEXTS, MODELS["normalizer"])[0])
    yield fails(op("NormalizeUTF8", TEXTS, normalization_form="NFX"))


def splitters():
    for delimiter, kept in ((r"(\s+|\p{P})", r"(\p{P})"), (r"(\s)", ""), (r"(^a|!)\s*", "(a)")):
        yield op("RegexSplitWithOffsets", TEXTS, delimiter, kept)
    yield fails(op("RegexSplitWithOffsets", TEXTS, "(", ""))
    spaces = np.packbits(np.isin(np.arange(0x3008), [9, 32, 0xA0, 0x3000]), bitorder="little").tobytes()
    yield op("TFText>WhitespaceTokenizeWithOffsetsV2", TEXTS, spaces)
    yield op("TFText>ByteSplitWithOffsets", TEXTS)
    splits = np.cumsum([0, *map(len, TEXTS)]).astype(np.int32)
    for at_spaces in (True, False):
        labels = values(splits[-1], i32, 0, 2)
        yield op("SplitMergeTokenizeWithOffsets", TEXTS, labels, splits, force_split_at_break_character=at_spaces)
        yield op("TokenizerFromLogits", TEXTS, values((len(TEXTS), 50, 2)), at_spaces)
    yield fails(op("TokenizerFromLogits", TEXTS, values((len(TEXTS), 2, 2)), True))


def code_points():
    points = array([ord(character) for text in TEXTS for character in text], i32)
    splits = np.cumsum([0, *map(len, TEXTS)])
    yield op("UnicodeScript", [[-1, 0, 0x378, 0xD800, 0xE0001], [0x10FFFF, 0x110000, 0x3042, 0x1F600, 0x20000]])
    yield op("UnicodeScript", np.arange(0, 0x600, 7, dtype=np.int32))
    yield op("WhitespaceTokenizeWithOffsets", points, splits)
    for keep in (False, True):
        yield op("UnicodeScriptTokenizeWithOffsets", points, splits.astype(np.int32), keep_whitespace=keep)
    segments = np.arange(12), np.arange(7), array([0, 6, 6, 12], i64), array([0, 5, 6, 7], i64)
    for budget in (0, 5, 99):
        yield case(*(op(f"TFText>RoundRobin{name}", budget, *segments) for name in ("Trim", "GenerateMasks")))


def wordpiece():
    table = op("HashTableV2", key_dtype=string, value_dtype=i64)
    start = op("InitializeTableV2", table, VOCABULARY, np.arange(len(VOCABULARY)))
    usual = {"suffix_indicator": "##", "max_bytes_per_word": 20, "unknown_token": "[UNK]"}
    others = {"use_unknown_token": True, "max_chars_per_token": 3, "output_row_partition_type": "row_splits"}
    for attrs in (*grid(use_unknown_token=(True, False), split_unknown_characters=(True, False)), others):
        yield case(start, op("WordpieceTokenizeWithOffsets", WORDS, table, **usual, **attrs))
    yield op("FastWordpieceTokenizeWithOffsets", WORDS, MODELS["words"])
    yield op("FastWordpieceTokenizeWithOffsets", [text.lower() for text in TEXTS], MODELS["sentences"])
    yield op("TFText>FastWordpieceDetokenize", [5, 1, 2, 3, 4, 0], array([0, 5, 5, 6], i64), MODELS["words"])


def sentencepiece():
    model = op("SentencepieceOp", model=MODELS["sentencepiece"].tobytes().decode(errors="surrogateescape"))
    texts = ["hello  world", "", "né played"]
    for flags in ((False, False, False), (True, True, False), (False, True, True)):
        yield op("SentencepieceTokenizeWithOffsetsOp", model, texts, 0, 1.0, *flags)
        tokens = op("SentencepieceTokenizeOp", model, texts, 1, 1.0, *flags, out_type=string, Tsplits=i32)
        yield case(tokens, op("SentencepieceDetokenizeOp", model, tokens[0], tokens[1], *flags))
    yield op("SentencepieceTokenizeOp", model, ["played"], 2, 1.0, False, False, False, return_nbest=True)
    drawn = op("SentencepieceTokenizeOp", model, texts[:2], -1, 0.1, False, False, False)
    yield op("SentencepieceDetokenizeOp", model, drawn[0], drawn[1], False, False, False)
    yield op("SentencepieceVocabSizeOp", model)
    yield op("SentencepieceIdToStringOp", model, [[0, 1], [5, 25]])
    yield op("SentencepieceStringToIdOp", model, ["<s>", "e", "absent"])
