"""Strings, hashes and files through their lowerings, with results that TensorFlow gives."""

import engines
import numpy as np
import pytest

import tflower
import tflower.v1 as tf
from tflower.runtime import dtypes, errors, protos
from tflower.runtime.formats.tensors import encode_tensor
from tflower.runtime.native.callbacks import as_strings


def run(name, *inputs, **attrs):
    arrays = [as_strings(x) if x.dtype.kind in "SU" else x for x in map(np.asarray, inputs)]
    results = [x.tolist() for x in engines.interpret(engines.op_module(name, arrays, attrs), *arrays)]
    return results[0] if len(results) == 1 else results


NGRAMS = {"separator": " ", "left_pad": "<", "right_pad": ">", "pad_width": -1, "preserve_short_sequences": False}
WORDS = ["Hello", "TensorFlow", "2.x"]


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "expected"),
    [
        ("StringToHashBucketFast", [WORDS], {"num_buckets": 3}, [0, 2, 2]),
        ("StringToHashBucket", [WORDS], {"num_buckets": 3}, [2, 0, 1]),
        ("StringToHashBucketStrong", [["Hello", "TF"]], {"num_buckets": 3, "key": (1, 2)}, [2, 0]),
        ("StringSplit", [["a b", "", ",c"], " ,"], {}, [[[0, 0], [0, 1], [2, 0]], [b"a", b"b", b"c"], [3, 2]]),
        ("StringNGrams", [["a", "b"], [0, 2]], {"ngram_widths": (2,), **NGRAMS}, [[b"< a", b"a b", b"b >"], [0, 3]]),
        ("ReduceJoin", [[["a", "b"], ["c", "d"]], np.int32([0, 1])], {}, b"acbd"),
        ("Substr", ["héllo", 1, 2], {"unit": "UTF8_CHAR"}, "él".encode()),
        ("RegexReplace", ["beet", "e*", "-"], {}, b"-b-t-"),
        ("RegexFullMatch", [["été", "e1"], r"\pL+"], {}, [True, False]),
        ("AsString", [[1.5, -2.0]], {"width": 6, "precision": 1, "fill": "0"}, [b"0001.5", b"-002.0"]),
        ("StringToNumber", [[" 12", "-3"]], {"out_type": dtypes.int32}, [12, -3]),
        ("DecodeRaw", [["\1\2"]], {"out_type": dtypes.int16, "little_endian": False}, [[258]]),
        ("DecodeCSV", [['"a,""b""",'], ["-"], [7]], {}, [[b'a,"b"'], [7]]),
        ("UnicodeDecode", [[b"\xc3\xa9\xff"]], {"input_encoding": "UTF-8"}, [[0, 2], [233, 0xFFFD]]),
        ("StringFormat", [np.arange(14).reshape(2, 7)], {"summarize": 1}, b"[[0 ... 6]\n [7 ... 13]]"),
    ],
)
def test_result(name, inputs, attrs, expected):
    assert run(name, *inputs, **attrs) == expected


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "message"),
    [
        ("StringToNumber", ["1_0"], {}, "could not correctly convert string: element 0"),
        ("RegexFullMatch", ["a", "(a"], {}, r"Invalid pattern: \(a"),
        ("Substr", ["abc", 4, 1], {}, "out of range for the string at index 0"),
        ("DecodeRaw", [["a", "ab"]], {"out_type": dtypes.uint8}, "same size"),
        ("DecodeCSV", ["1,2", [0]], {}, "Expect 1 fields but have 2"),
        ("DecodeBase64", ["a+b/"], {}, "base64"),
        ("StringNGrams", [["a"], [0, 2]], {"ngram_widths": (1,), **NGRAMS}, "splits must ascend"),
    ],
)
def test_mistake(name, inputs, attrs, message):
    with pytest.raises(errors.InvalidArgumentError, match=message):
        run(name, *inputs, **attrs)


def test_files_are_written_listed_and_read(tmp_path):
    path = str(tmp_path / "new" / "note.txt")
    run("WriteFile", path, "text")
    assert run("MatchingFiles", str(tmp_path / "*" / "*.txt")) == [path.encode()]
    assert run("ReadFile", path) == b"text"
    with pytest.raises(errors.NotFoundError, match="absent"):
        run("ReadFile", str(tmp_path / "absent"))


def test_raw_bytes_become_bools_that_native_code_can_count():
    inputs = [np.array([b"\0\1\2"], object)]
    module = engines.op_module("DecodeRaw", inputs, {"out_type": dtypes.bool_})
    assert engines.run_native(module, *inputs)[0].view(np.uint8).tolist() == [[0, 1, 1]]


def test_a_sparse_tensor_of_strings_is_read_as_tensorflow_serializes_it():
    indices, shape = (encode_tensor(np.int64(x)).SerializeToString() for x in ([[0, 1], [2, 0]], [3, 2]))
    values = protos.TensorProto(dtype="DT_STRING", tensor_shape={"dim": [{"size": 2}]}, tensor_content=b"\1\2abc")
    packed = np.array([indices, values.SerializeToString(), shape], object)
    assert run("DeserializeSparse", packed, dtype=dtypes.string) == [[[0, 1], [2, 0]], [b"a", b"bc"], [3, 2]]
    values.tensor_content = b"\1\3abc"
    packed[1] = values.SerializeToString()
    with pytest.raises(errors.InvalidArgumentError, match="Could not parse"):
        run("DeserializeSparse", packed, dtype=dtypes.string)


def test_stretches_of_one_string_give_what_each_would():
    def function(i, j):
        x, y = tf.gather(words, i), tf.gather(words, j)  # Equal strings have equal handles.
        return tf.equal(x, y), x + y, tf.strings.length(x), tf.string_to_number(y)

    words = np.array([b"0", b"1", b"22"], object)
    i, j = np.random.default_rng(0).choice(3, (2, 3, 500), p=[0.8, 0.1, 0.1])
    expected = i == j, words[i] + words[j], np.array([1, 1, 2])[i], np.array([0, 1, 22])[j]
    np.testing.assert_equal(tflower.jit(function)(i, j), expected)
