"""The printer and the parser."""

import random
import re
from contextlib import suppress

import ml_dtypes
import numpy as np
import pytest
from engines import interpret
from mutations import COUNT, check_mutations
from primitive_table import OTHERS, PACKED, PORTABLE, STATEFUL, STRINGS

from passes import seeded_inputs
from tflower.compiler.core.interpreter import Interpreter
from tflower.compiler.core.primitives import PRIMITIVES
from tflower.compiler.ir.nodes import CONSTANT, ENTRY, WHILE, Block, Function, Module, Op, Symbol, Type, Value
from tflower.compiler.ir.parser import parse_module
from tflower.compiler.ir.printer import print_module
from tflower.compiler.ops import OPS
from tflower.runtime import dtypes
from tflower.runtime.errors import InvalidArgumentError, OpError, ResourceExhaustedError, UnimplementedError
from tflower.runtime.formats.attributes import AttrPlaceholder, FunctionRef, ShapeAttr

CANONICAL = """tflower 2

func @main(%x "x:0": f32[%n0, 3], %p: bool[], %any: i32[*]) -> ("y:0", "z") {
  %0 = constant [[1.5, -0.0, nan], [0.1, 1e-08, -inf]] : f32[2, 3]
  %1 = tf.MatMul %x, %0 {transpose_b = true} : f32[?, 2] @"dense/MatMul"
  %2 = if %p : f32[%n1, 1] @"cond" {
    %3 = slice %x [0, 2, 1, 1] : f32[%n0, 1]
    yield %3
  } else {
    %4 = call @"odd name" %p : f32[4, 1]
    yield %4
  }
  %5 = while %p : bool[] (%6: bool[]) {
    yield %6
  } do (%7: bool[]) {
    %8 = not %7 : bool[]
    yield %8
  }
  return %1, %2
}

func @"odd name"(%0: bool[]) noinline {
  %1 = constant 7.0 : f32[4, 1]
  return %1
}
"""


def through_text(module):
    text = print_module(module)
    parsed = parse_module(text)
    assert print_module(parsed) == text
    return parsed


def module_of(op, params=()):
    return Module({ENTRY: Function(ENTRY, Block(list(params), [op], list(op.results)))})


def constant(array):
    return module_of(Op(CONSTANT, (), [Type(dtypes.as_dtype(array.dtype), array.shape)], {"value": array}))


def test_the_printed_form_is_stable():
    assert print_module(parse_module(CANONICAL)) == CANONICAL


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("  ", "\t").replace("tflower 2\n", ""),
        lambda text: "// größer\n" + text.replace("\n", " // a comment\n\n  // and more\n") + "// the end",
        lambda text: text.replace(", ", ",\n ").replace("} else", "}\nelse").replace("-inf]]", "-inf]\n]"),
    ],
)
def test_layout_does_not_matter(change):
    assert print_module(parse_module(change(CANONICAL))) == CANONICAL


def test_every_primitive_survives_text():
    modules = [through_text(parse_module(text)) for text in (*PORTABLE.values(), PACKED, STATEFUL, STRINGS)]
    assert {op.kind.name for module in modules for op in module.walk()} >= set(PRIMITIVES)


def test_handwritten_text_leaves_out_what_follows():
    module = parse_module("""
        func @square_sum(%x: f32[?], %y: f32[*]) {
          %s = tf.AddV2 %x, %y
          %z = multiply %s, %s
          return %z
        }""")
    assert module.entry.inputs == ("x", "y")
    assert interpret(module, np.float32([1, 2]), np.float32(1))[0].tolist() == [4, 9]


RANDOM_BITS = np.random.default_rng(0).bytes(16 * 100)
ARRAYS = [
    *(np.frombuffer(RANDOM_BITS, d.numpy, n) for d in dtypes.ALL if d.kind in "iufc" for n in (0, 1, 7, 100)),
    *(np.array([np.nan, -np.nan, -0.0, 0.0, np.inf, 0.1], t) for t in (np.float16, ml_dtypes.bfloat16, np.float64)),
    np.array([0x7FC00001, 0x7F800001, 1, 0x15AE43FD], np.uint32).view(np.float32),  # Payloads; a double rounding.
    np.full((20, 20), 0x7FC00001, np.uint32).view(np.float32),
    np.array([complex(-0.0, np.nan), complex(np.inf, -0.0)], np.complex64),
    np.array([0.0, -0.0]),
    np.arange(200).reshape(10, 20).T[::2] % 3 == 0,
    np.zeros((3, 0, 2), np.int8),
    np.array(2**64 - 1, np.uint64),
    np.array([[b"", b'"\\\n\0'], [b"\xff\xc3", "é\u2028\x85".encode()]], object),
    np.array([b"trailing\0"] * 100, object),
]


def test_constants_are_exact_to_the_bit():
    for array in ARRAYS:
        back = through_text(constant(array)).entry.body.results[0].known
        assert (back.dtype, back.shape) == (array.dtype, array.shape)
        assert back.tolist() == array.tolist() if array.dtype == object else back.tobytes() == array.tobytes()


def test_a_uniform_constant_is_short_and_a_large_one_can_be_elided():
    assert "constant 0.0 : f32[1000, 1000]" in print_module(constant(np.zeros((1000, 1000), np.float32)))
    elided = print_module(constant(np.arange(1000.0)), elide=True)
    assert "constant ... : f64[1000]" in elided
    with pytest.raises(InvalidArgumentError, match="left out"):
        parse_module(elided)


def test_attributes_of_every_form():
    attrs = {
        "plain": (1, -2.5, 1e300, True, None, 'a"\udcff\n', b"\xff"),
        "nested": ((), ((1,), (dtypes.float32.as_ref, dtypes.string))),
        "shapes": (ShapeAttr(None), ShapeAttr(()), ShapeAttr((None, 3))),
        "func": FunctionRef("f", (("T", AttrPlaceholder("T")), ("g", FunctionRef("g")))),
        "odd name": Symbol(ENTRY),
        "if": 1.0,
    }
    x = Value(Type(dtypes.int32, ()))
    op = Op(OPS["Identity"], [x], [x.type], {**attrs, "tensor": np.int16([[1, 2]])})
    back = dict(through_text(module_of(op, [x])).entry.body.ops[0].attrs)
    assert repr(back.pop("tensor")) == repr(np.int16([[1, 2]]))
    assert repr(sorted(back.items())) == repr(sorted(attrs.items()))


def test_shared_names_outlast_a_change():
    module, names = parse_module(OTHERS["views"]), {}
    before = print_module(module, names=names).splitlines()
    del module.entry.body.ops[0], module.entry.body.results[0]
    assert set(print_module(module, names=names).splitlines()) - set(before) == {"  return %3"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%a = add %x %x", r"2:13: Expected .*',', ':'.* or the end of the line, but found '%x'"),
        ("%a = add %x, %x : f32[2", r"2:24: Expected|3:1: Expected '\]', but found '}'"),
        ('%a = negate %x @"oops', "2:16: Expected .* but found '@'"),
        ("%a = add %x, %z", "2:14: %z is not defined here"),
        ("%x = negate %x", "2:1: %x is defined twice"),
        ("%a = negat %x", "2:6: There is no op 'negat'; near it are negate"),
        ("%a = tf.Identiti %x", "near it are tf.Identity"),
        ("%a = reshape %x", "2:6: The type of the result does not follow"),
        ("%a, %b = negate %x", "has 1 results, but 2 are named"),
        ("%a = negate %x : float[2]", "2:18: There is no dtype 'float'"),
        ("%a = constant [1, 2] : i32[3]", r"do not have the shape \[3\]"),
        ("%a = constant 300 : u8[]", "300 is not a value of type u8"),
        ("%a = constant 1.5 : i32[]", "1.5 is not a value of type i32"),
        ('%a = constant base64"AAAA" : i32[2]', "takes 8 bytes, but here are 3"),
        (r'%a = constant "\q" : string[]', "A backslash"),
        ("%a = tf.Identity %x {padding = SAME}", "a string needs quotes"),
        ("%a = slice %x [1, 1] : f32[2]", r"2:6: Position 2 of axis 0 is outside f32\[2\]"),
    ],
)
def test_errors_say_where_and_what(line, message):
    with pytest.raises(InvalidArgumentError, match=message) as raised:
        parse_module(f"func @f(%x: f32[2]) {{\n{line}\n}}", "model.tfl")
    assert re.match(r"model\.tfl:\d+:\d+: .*\n  .*\n +\^$", str(raised.value))


def test_a_name_ends_with_its_region():
    with pytest.raises(InvalidArgumentError, match="%a is not defined here"):
        parse_module("func @f(%p: bool[]) {\n if %p { %a = not %p }\n return %a\n}")


def test_a_newer_version_is_refused_whatever_its_syntax():
    with pytest.raises(UnimplementedError, match="format version 3"):
        parse_module("// new\ntflower 3\n<module>")


def test_version_1_calls_a_store_a_stage():
    text = "tflower {}\nfunc @f(%x: f32[2]) {{\n %y = kernel %x (%a) {{\n %b = {} %a\n yield %b }}\n return %y\n}}"
    assert print_module(parse_module(text.format(1, "stage"))) == print_module(parse_module(text.format(2, "store")))
    with pytest.raises(InvalidArgumentError, match="There is no op 'stage'"):
        parse_module(text.format(2, "stage"))


@pytest.mark.parametrize(
    "body",
    [
        "%a = constant 0 : f32[1000000, 1000000, 1000]",
        f"%a = constant {'[' * 2000}{']' * 2000} : f32[1]",
        "if %p {" * 2000 + "}" * 2000,
    ],
    ids=["size", "lists", "regions"],
)
def test_limits(body):
    with pytest.raises(ResourceExhaustedError):
        parse_module(f"func @f(%p: bool[]) {{\n{body}\n}}")


@pytest.mark.parametrize("text", [CANONICAL, OTHERS["lists"]], ids=["tf", "core"])
def test_damaged_bytes_give_a_module_or_a_typed_error(text):
    check_mutations(text.encode(), lambda data: through_text(parse_module(data.decode("utf-8", "surrogateescape"))))


def test_text_with_swapped_words_is_refused_or_runs_in_bounds():
    """Such damage gets past the grammar, so it is the verifier that must keep NumPy from a wrong shape or index."""
    texts = [*OTHERS.values(), PACKED, STATEFUL, STRINGS, CANONICAL]
    words = re.compile(r'%\w+|-?\d+\b|"[^"]*"|\w+|[?*]')
    everything = sorted({word for text in texts for word in words.findall(text)} | set(PRIMITIVES))
    ran = 0
    for seed in range(3 * COUNT):
        generator = random.Random(seed)
        text = generator.choice(texts)
        for _ in range(generator.randint(1, 2)):
            spot = generator.choice(list(words.finditer(text)))
            source = words.findall(text) if generator.random() < 0.7 else everything
            alike = [word for word in source if word[0].isalpha() == spot[0][0].isalpha()]
            alike = [word for word in alike if (word[0] == "%") == (spot[0][0] == "%")] or source
            text = text[: spot.start()] + generator.choice(alike) + text[spot.end() :]
        with suppress(OpError):
            module = through_text(parse_module(text))
            if is_static(module):
                Interpreter(module, None, observe=require_declared_types).run(*seeded_inputs(module, seed))
                ran += 1
    assert ran


def is_static(module):
    values = [*module.entry.body.params, *(result for op in module.walk() for result in op.results)]
    is_plain = all(op.kind is not WHILE and not op.uses()[len(op.operands) :] for op in module.walk())
    return is_plain and all(v.type.is_static and v.static_size < 10**6 and v.dtype.kind != "O" for v in values)


def require_declared_types(op, arrays):
    assert [(array.dtype, array.shape) for array in arrays] == [(v.dtype.numpy, v.shape) for v in op.results], op
