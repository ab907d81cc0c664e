"""The ops that read other people's bytes, and damaged inputs for them. It imports under TensorFlow too.

    python parsers.py MODULE COUNT FILE [NAME ...]

pickles what `tflower.v1` or `tensorflow.compat.v1` makes of COUNT inputs for each parser.
"""

import importlib
import pickle
import random
import struct
import sys
from decimal import Decimal

import numpy as np

FAILS = "fails"


def _field(number, body):
    size = [len(body)] if len(body) < 128 else [len(body) & 127 | 128, len(body) >> 7]
    return bytes([number << 3 | 2, *size]) + body


def _map(number, **features):
    return _field(number, b"".join(_field(1, _field(1, key.encode()) + _field(2, x)) for key, x in features.items()))


_IDS, _LOOSE_IDS = _field(3, _field(1, b"\1\x96\1" + b"\xff" * 9 + b"\1")), _field(3, b"\x08\5\x08\x81\1")
_SIZE, _LOOSE_SIZE = _field(2, _field(1, struct.pack("<2f", 1.5, -2))), _field(2, b"\x0d\0\0\x80?" * 2)
_TAGS = _field(1, _field(1, b"a") + _field(1, b"") + _field(1, b"flow" * 35))
EXAMPLES = [
    _map(1, ids=_IDS, size=_SIZE, tags=_TAGS),
    _map(1, size=_LOOSE_SIZE, other=_IDS, ids=_LOOSE_IDS) + b"\x10\7\x1d1234" + _map(1, tags=_field(1, b"")),
    _map(1, size=b""),
]
_SEQUENCES = [x + _map(2, steps=_field(1, _SIZE) * 2, words=_field(1, _TAGS) + _field(1, b"")) for x in EXAMPLES[::2]]
_TEXTS = ["  To be,\tor né: 😀 €1.50!\n", "<b>it's</b> a-b_c ÉTÉ", "", "aab abab\nba", "x" * 70 + " 0123456789 " * 6]
TEXTS = [text.encode() for text in _TEXTS]
_TIES = [Decimal(2) ** -150, 1 + Decimal(2) ** -24, 2**53 + 1, 2**128 - 2**103, "2.4703282292062327e-324"]
NUMBERS = [str(x).encode() for x in (*_TIES, 1.25, -0.1, " 3e-45", "1.7976931348623158e308", "0x1.8p-3", "inf", "nan")]
_INTEGERS = [b"12", b" -2147483648", b"+007 ", b"9223372036854775807"]
_RECORDS = [b"1,2.5,a", b',3,"b,""c"""', b" 4 ,NA,", b'"7",1e3,""']
PATTERNS = [
    "[[:punct:]]", r"\s+", "<[^>]*>", r"([?.!,€])", "^ +| +$", r"\b(?:to|or|a)\b", "a*?b|ab?", "(?i)é|t{1,2}", "e*",
    r"[^\pL\pN ]+", "(?m)^.", r"(?s).\B", r"\d{2,}?(\d)",
]  # fmt: skip


def _examples(tf, x):
    features = {"ids": tf.VarLenFeature(tf.int64), "tags": tf.VarLenFeature(tf.string)}
    parsed = tf.parse_example(x, {**features, "size": tf.FixedLenFeature([2], tf.float32, [7.0, 8.0])})
    return [parsed["ids"].indices, parsed["ids"].values, parsed["tags"].values, parsed["size"]]


def _sequences(tf, x):
    lists = {"steps": tf.FixedLenSequenceFeature([2], tf.float32, True), "words": tf.VarLenFeature(tf.string)}
    context, found = tf.parse_single_sequence_example(x[0], {"ids": tf.VarLenFeature(tf.int64)}, lists)
    return [context["ids"].values, found["steps"], found["words"].indices, found["words"].values]


def _text(tf, x):
    raw = tf.raw_ops
    points = raw.UnicodeDecodeWithOffsets(input=x, input_encoding="UTF-8")
    forms = ("UTF-8", "UTF-16-BE", "UTF-32-BE")
    return [
        *points,
        *(raw.UnicodeEncode(input_values=points[1], input_splits=points[0], output_encoding=form) for form in forms),
        raw.StringLength(input=x, unit="UTF8_CHAR"),
        raw.StringStrip(input=raw.StringUpper(input=x)),
        *(raw.StringSplitV2(input=x, sep=sep, maxsplit=most)[1] for sep, most in (("", 3), ("ab", -1))),
        raw.StringSplit(input=x, delimiter=", ", skip_empty=False)[1],
        raw.EncodeBase64(input=x),
        raw.StringToHashBucket(string_tensor=x, num_buckets=2**62),
        raw.StringToHashBucketFast(input=x, num_buckets=2**62),
        raw.StringToHashBucketStrong(input=x, num_buckets=2**62, key=[1, 2]),
    ]


def _expressions(tf, x):
    rewrites = (r"<\1>" if "(" in pattern.replace("(?", "") else r"\0\0" for pattern in PATTERNS)
    replaced = [tf.strings.regex_replace(x, *pair) for pair in zip(PATTERNS, rewrites)]
    return [*replaced, *(tf.strings.regex_full_match(x, f"(?s).*(?:{pattern}).?") for pattern in PATTERNS[:7])]


def _printed(tf, x):
    numbers = tf.raw_ops.DecodePaddedRaw(input_bytes=x, fixed_length=8, out_type=tf.float64)
    forms = {}, {"scientific": True, "precision": 16}, {"shortest": True, "width": 12}
    small = tf.raw_ops.DecodePaddedRaw(input_bytes=x, fixed_length=8, out_type=tf.float32)
    return [*(tf.as_string(numbers, **form) for form in forms), tf.as_string(small, shortest=True, precision=3)]


PARSERS = {
    "examples": (_examples, EXAMPLES),
    "sequences": (_sequences, _SEQUENCES),
    "csv": (lambda tf, x: tf.decode_csv(x, [[7], [0.5], ["none"]], na_value="NA"), _RECORDS),
    "floats": (lambda tf, x: [tf.strings.to_number(x, dtype) for dtype in (tf.float32, tf.float64)], NUMBERS),
    "integers": (lambda tf, x: [tf.strings.to_number(x, tf.int64)], _INTEGERS),
    "base64": (lambda tf, x: [tf.decode_base64(x)], [b"", b"-_8=", b"YQ==", b"dGVuc29yZmxvdw"]),
    "utf8": (lambda tf, x: tf.raw_ops.UnicodeDecode(input=x, input_encoding="UTF-8", errors="strict"), TEXTS[:2]),
    "substrings": (lambda tf, x: [tf.strings.substr(x, at, 3, unit="UTF8_CHAR") for at in (2, -4)], TEXTS[:2]),
    "text": (_text, TEXTS),
    "expressions": (_expressions, TEXTS),
    "printed": (_printed, [struct.pack("<d", x) for x in (0.5, 2.5e-7, 999999.5, -1e21, 1e-4)]),
}


def mutated(name, count):
    """Bytes are replaced, added, dropped and moved, mostly for others that such inputs have."""
    rng, seeds = random.Random(name), PARSERS[name][1]
    alphabet = b"".join(seeds)
    for _ in range(count):
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.choice([0, 1, 1, 1, 2, 4])):
            place, new = rng.randrange(len(data) + 1), rng.choice([rng.choice(alphabet)] * 3 + [rng.randrange(256)])
            changes = (1, [new]), (1, [new]), (0, [new]), (1, []), (len(data), []), (0, data[rng.randrange(9) :][:9])
            dropped, added = rng.choice(changes)
            data[place : place + dropped] = added
        yield bytes(data)


def _plain(array):
    """Floats as their bits, but all NaNs alike."""
    if array.dtype.kind == "f":
        array = np.where(np.isnan(array), np.nan, array).astype(array.dtype).view(f"u{array.itemsize}")
    return array.tolist()


def outcomes(tf, name, count):
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.string, [1])
        call = session.make_callable(list(PARSERS[name][0](tf, x)), [x])
        for data in mutated(name, count):
            try:
                yield list(map(_plain, call(np.array([data], object))))
            except (tf.errors.InvalidArgumentError, UnicodeDecodeError):  # TensorFlow quotes the bad bytes.
                yield FAILS


if __name__ == "__main__":
    module, count, path, *names = sys.argv[1:]
    found = {name: list(outcomes(importlib.import_module(module), name, int(count))) for name in names or PARSERS}
    with open(path, "wb") as file:
        pickle.dump(found, file)
