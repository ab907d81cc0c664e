"""The host ops that only libraries of version 1 call."""

from pathlib import Path

import numpy as np

from tflower.runtime import dtypes, protos
from tflower.runtime.host import find_host_op
from tflower.runtime.host.common.table import Host

TOKENS = [
    "AsString",
    "CrossHashed",
    "CrossJoined",
    "CrossRagged",
    "CrossSalted",
    "DecodeBase64",
    "DecodeCSV",
    "DecodeRaw",
    "DenseFeatureList",
    "DenseFeatures",
    "EncodeBase64",
    "Fingerprint",
    "HashBucket",
    "JoinLastAxis",
    "ParseExamples",
    "RaggedFeature",
    "RaggedFeatureList",
    "SegmentJoin",
    "SparseFeature",
    "SparseFeatureList",
    "StringAdd",
    "StringEqual",
    "StringLength",
    "StringNGrams",
    "StringRanks",
    "StringSplit",
    "StringSplitV2",
    "StringStrip",
    "StringToNumber",
    "Substr",
    "Table",
    "TableExport",
    "TableFill",
    "TableFillFromFile",
    "TableFind",
    "TableInsert",
    "TableRemove",
    "TableSize",
    "UnicodeEncode",
]
HOST = Host()


def call(name, /, *operands, **attrs):
    return find_host_op(name)(HOST, *operands, **attrs)


def strings(*items):
    return np.array(items, object)


def test_every_token_is_bound_and_nothing_else_uses_the_folder():
    assert all(".version_1." in find_host_op(token).__module__ for token in TOKENS)
    root = Path(__file__).parents[4]
    sources = (
        path for folder in ("compiler", "passes", "runtime", "tflower") for path in (root / folder).rglob("*.py")
    )
    assert not [
        path for path in sources if "version_1" not in path.parts and "host.version_1" in path.read_text("utf-8")
    ]


def test_the_hashes_are_tensorflows():
    x = strings(b"Hello", b"TensorFlow", b"2.x")
    assert call("HashBucket", x, method="farm", buckets=3).tolist() == [0, 2, 2]
    assert call("HashBucket", x, method="murmur", buckets=3).tolist() == [2, 0, 1]
    assert call("HashBucket", strings(b"Hello", b"TF"), method="keyed", buckets=3, key=(1, 2)).tolist() == [2, 0]


def test_examples_are_parsed_and_looked_up():
    example = protos.Example(features={"feature": {"words": {"bytes_list": {"value": [b"b", b"z"]}}}})
    parsed = call("ParseExamples", strings(example.SerializeToString()))
    _, words, _ = call("SparseFeature", parsed, np.array(b"words", object), dtype=dtypes.string)
    kind = {"key_dtype": dtypes.string, "value_dtype": dtypes.int64, "key_shape": (), "value_shape": ()}
    table = call("Table", name="ids", is_shared=True, is_mutable=False, **kind)
    call("TableFill", table, strings(b"a", b"b"), np.array([1, 2]))
    assert call("TableFind", table, words, np.array(-1)).tolist() == [2, -1]
