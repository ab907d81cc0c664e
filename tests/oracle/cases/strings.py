"""Strings, their hashes and crosses, and the ops that print or assert."""

import gzip
import zlib

import numpy as np
from notation import (
    array,
    boolean,
    c64,
    case,
    f16,
    f32,
    f64,
    fails,
    grid,
    i8,
    i16,
    i32,
    i64,
    op,
    specials,
    string,
    u8,
    values,
)

WORDS = array([["  Tensor flow\t", "né ÉTÉ"], ["", "a,b,,c "]])
NONE = array([], string)
UNITS = ("BYTE", "UTF8_CHAR")


def characters():
    for x in (WORDS, NONE, "Ab "):
        yield case(op("StringStrip", x), op("StringLower", x), op("StringUpper", x), op("StringLength", x))
    yield case(op("StringLower", WORDS, encoding="utf-8"), op("StringUpper", WORDS, encoding="utf-8"))
    for unit in UNITS:
        yield op("StringLength", WORDS, unit=unit)
        yield op("Substr", ["héllo", "wörld!"], [[1, -3], [5, 0]], [[2, 9], [1, -1]], unit=unit)
        yield op("Substr", "héllo", 1, 3, unit=unit)
        yield fails(op("Substr", ["abc"], 4, 1, unit=unit))


def joining():
    yield op("StringJoin", WORDS, "-", WORDS, separator=", ")
    yield op("StringJoin", "a", "b")
    yield fails(op("StringJoin", WORDS, ["a"]))
    for axes in ([0], [-1], [0, 2], [2, 0, 1], array([], i32)):
        yield op("ReduceJoin", values((2, 3, 2), string), axes, separator="|", keep_dims=len(axes) == 2)
    yield op("ReduceJoin", values((2, 0), string), 1)
    yield op("UnsortedSegmentJoin", values((4, 2), string), [2, 0, 2, 2], 3, separator="+")
    yield fails(op("UnsortedSegmentJoin", ["a"], [1], 1))


def splitting():
    for delimiter in (" ", ", ", "", "]^"):
        for skip_empty in (True, False):
            yield op("StringSplit", WORDS.ravel(), delimiter, skip_empty=skip_empty)
        for maxsplit in (-1, 0, 1):
            yield op("StringSplitV2", WORDS.ravel(), delimiter.strip(), maxsplit=maxsplit)
    yield op("StringSplit", NONE, " ")


def ngrams():
    named = {"separator": "|", "left_pad": "<", "right_pad": ">"}
    for attrs in grid(ngram_widths=[(1, 2), (5,)], pad_width=[0, 1, -1], preserve_short_sequences=[False, True]):
        yield op("StringNGrams", list("abcdef"), [0, 4, 4, 5, 6], **named, **attrs)
    yield op("StringNGrams", NONE, array([0, 0], i64), **named, **attrs)
    yield fails(op("StringNGrams", ["a"], [0, 2], **named, **attrs))


def regular_expressions():
    for pattern, rewrite in (
        (r"(\w)(o)?", r"<\2\1\0>"),
        (r"\pL+", "x"),
        ("[[:punct:]]", r"\\"),
        ("e*", "-"),
        ("^", ">"),
    ):
        yield case(op("RegexReplace", WORDS, pattern, rewrite), op("RegexFullMatch", WORDS, f".*{pattern}"))
        once = op("StaticRegexReplace", WORDS, pattern=pattern, rewrite=rewrite, replace_global=False)
        yield case(once, op("StaticRegexFullMatch", WORDS, pattern=pattern))
    yield fails(op("RegexFullMatch", WORDS, "(a"))


def numbers():
    for attrs in (
        {},
        {"precision": 2},
        {"scientific": True},
        {"shortest": True},
        {"width": 9, "fill": "0", "precision": 1},
    ):
        yield case(op("AsString", values(4), **attrs), op("AsString", values(2, c64), **attrs))
    yield case(op("AsString", specials(f64)), op("AsString", values(2, f16)), op("AsString", values((2, 2), boolean)))
    yield case(
        op("AsString", values(4, i8), width=4), op("AsString", array(2**40, i64)), op("AsString", ["a"], width=3)
    )
    yield fails(op("AsString", [1], precision=2))
    for dtype in (f32, f64):
        yield op("StringToNumber", ["1.5", " -2e3 ", "inf", "NaN", "7", "0x10", "1e60"], out_type=dtype)
    for dtype in (i32, i64):
        yield op("StringToNumber", [["12", " -3"], ["+4", "007"]], out_type=dtype)
    for text, dtype in (("1.5", i32), ("", f32), ("1_0", f32), ("3000000000", i32), ("1 2", f32)):
        yield fails(op("StringToNumber", [text], out_type=dtype))


def encodings():
    raw = [b"\x01\x02\x03\x04\xff\x00\x00\x40", b"tensorfl"]
    for attrs in grid(out_type=[u8, i16, f32], little_endian=[True, False]):
        yield case(op("DecodeRaw", raw, **attrs), op("DecodePaddedRaw", [b"abcd", *raw], 4, **attrs))
    yield case(op("DecodeRaw", "", out_type=i32), op("DecodeRaw", NONE, out_type=i32))
    yield op("DecodePaddedRaw", [["ab"], ["abcdefg"]], 4, out_type=i16)
    yield fails(op("DecodeRaw", ["ab", "abc"], out_type=u8))
    yield fails(op("DecodeRaw", ["abc"], out_type=i16))
    for pad in (False, True):
        encoded = op("EncodeBase64", [b"", b"\xfb\xff", b"a", *raw], pad=pad)
        yield case(encoded, op("DecodeBase64", encoded))
    yield fails(op("DecodeBase64", "a+b/"))
    for name, packed in (("", b"abc"), ("ZLIB", zlib.compress(b"abc" * 9)), ("GZIP", gzip.compress(b"abc", mtime=0))):
        yield op("DecodeCompressed", [packed], compression_type=name)


def csv():
    defaults = [7], array([], f32), ["none"]
    yield op("DecodeCSV", ["1,2.5,a", ',3,"b,""c"""', " 4 ,-1,"], *defaults)
    yield op(
        "DecodeCSV",
        'NA;1;x;"y',
        *defaults,
        field_delim=";",
        use_quote_delim=False,
        na_value="NA",
        select_cols=(0, 1, 3),
    )
    for record in ("1,2", "1,,a", "x,1,a", '1,2,a"b', '1,2,"a'):
        yield fails(op("DecodeCSV", [record], *defaults))


def unicode():
    texts = ["né\t😀".encode(), b"", b"a\xffb\xe2\x82"]
    for attrs in grid(errors=["replace", "ignore"], replace_control_characters=[False, True]):
        yield op("UnicodeDecode", texts, input_encoding="UTF-8", Tsplits=i32, **attrs)
    yield op("UnicodeDecodeWithOffsets", texts, input_encoding="UTF-8", replacement_char=63)
    yield fails(op("UnicodeDecode", texts, input_encoding="UTF-8", errors="strict"))
    for encoding in ("UTF-8", "UTF-16-BE", "UTF-32-BE"):
        yield op("UnicodeEncode", [110, 233, 0x1F600, 0x110000], [0, 3, 3, 4], output_encoding=encoding)
        yield op("UnicodeTranscode", [[b"n\xe9"]], input_encoding="ISO-8859-1", output_encoding=encoding)


def hashes():
    texts = [bytes(range(200, 200 + size % 50)) * (1 + size // 50) for size in (0, 1, 3, 7, 8, 16, 17, 33, 99, 249)]
    for buckets in (10, 2**62):
        yield case(*(op(f"StringToHashBucket{kind}", texts, num_buckets=buckets) for kind in ("", "Fast")))
        yield op("StringToHashBucketStrong", texts, num_buckets=buckets, key=(98765, -1))
    for x in (values((2, 3)), array(texts), WORDS, values((0, 2), i32)):
        yield op("Fingerprint", x, "farmhash64")
    yield fails(op("Fingerprint", [1], "md5"))


def crosses():
    indices = array([[0, 0], [0, 1], [2, 0]], i64), array([[0, 0], [1, 0], [2, 1]], i64)
    inputs = *indices, ["a", "b", "c"], array([5, -6, 2**40], i64), *[array([3, 2], i64)] * 2
    inputs += values((3, 2), string), values((3, 1), i64)
    listed = {"N": 2, "sparse_types": (string, i64), "dense_types": (string, i64)}
    for hashed, buckets in ((False, 0), (True, 0), (True, 100)):
        dtype = i64 if hashed else string
        attrs = {"hashed_output": hashed, "num_buckets": buckets, "out_type": dtype, "internal_type": i64}
        yield op("SparseCross", *inputs, hash_key=956888297470, **attrs, **listed)
    yield op("SparseCrossV2", *inputs, "+", **listed)
    buckets, salt = array(1000, i64), array([137, 173], i64)
    yield op("SparseCrossHashed", *inputs, buckets, False, salt, **listed)
    yield op("SparseCrossHashed", *inputs[:-1], buckets, True, salt, **listed | {"dense_types": (string,)})
    longs = array([1, -2, 3, 4], i64)
    ragged = ["x", "y", "z"], longs, [0, 2, 2, 3], [0, 1, 2, 4]
    types = {"ragged_values_types": (string, i64), "ragged_splits_types": (i32, i32), "dense_types": (i64,)}
    types |= {"Nsparse": 1, "sparse_values_types": (string,), "out_row_splits_type": i32, "hash_key": 956888297470}
    inputs = *ragged, indices[0], ["a", "b", "c"], array([3, 2], i64), longs[:3, None]
    for order, dtype, buckets in (("RSDR", string, 0), ("DRRS", i64, 0), ("SRRD", i64, 100)):
        attrs = {"input_order": order, "hashed_output": dtype is i64, "num_buckets": buckets, "out_values_type": dtype}
        yield op("RaggedCross", *inputs, **attrs, **types)
    yield fails(op("RaggedCross", *inputs[:-1], longs[:, None], **attrs, **types))
    yield fails(op("RaggedCross", *inputs, **attrs | {"input_order": "RRD"}, **types))


def formatting():
    tensors = values((), i32), values(9), values((7, 2, 8), i32), WORDS, "a\nb", values(2, boolean)
    for x in (*tensors, array([0.1, 1e-7, 1e20, np.nan, 1 / 3]), array([1 / 3], f64), values(2, f16)):
        yield op("StringFormat", x, template="<%s>")
    yield op("StringFormat", values(9), 1, template="{} and {}", placeholder="{}", summarize=-1)
    yield fails(op("StringFormat", 1, 2))


def debugging():
    yield case(op("Assert", True, "never", values(5)), op("Print", values(2), 1, first_n=0), op("PrintV2", "", end=""))
    yield fails(op("Assert", False, "always", values(5)))
    yield fails(op("Assert", [True, True], 1))
    for name in ("CheckNumerics", "CheckNumericsV2"):
        yield op(name, values((2, 3)), message="x")
        for bad in (np.nan, -np.inf):
            yield fails(op(name, [1.0, bad], message="x"))
    yield case(op("Timestamp"), view=lambda seconds: seconds > 1e9)
