"""The rules of the container and of both dialects."""

import pytest

from passes import check_pass
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import ENTRY, Block, Function, Module, Op, Type, Value
from tflower.compiler.ir.parser import parse_module
from tflower.compiler.ir.printer import print_module
from tflower.compiler.ir.verifier import MalformedIR, verify
from tflower.runtime import dtypes
from tflower.runtime.errors import InvalidArgumentError


def function(body):
    return f"""
        func @main(%x: f32[2, 3], %v: f32[%n], %i: i32[4], %k: i64[], %p: bool[], %any: f32[*]) {{
          {body}
        }}
        func @pair(%a: f32[%m], %b: f32[%m]) {{
          return %a
        }}"""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%y = add %x", "takes 2 operands"),
        ("%y = add %x, %v", "broadcast it"),
        ("%y = add %i, %k", "one dtype"),
        ("%y = exp %i", "not defined for i32"),
        ("%y = less %x, %x : f32[2, 3]", "must be bool"),
        ("%y = select %x, %x, %x", "condition must be bool"),
        ("%y = bitcast %x : f64[2, 3]", "is no f64"),
        ("%y = negate %x {fast = true}", "no attribute 'fast'"),
        ("%y = negate %x [1]", "takes 0 indices"),
        ("%y = reshape %x : f32[7]", "different numbers of elements"),
        ("%y = reshape %x : f32[%new]", "dimension of the result of reshape is not defined"),
        ("%y = reshape %x : f32[%p]", r"must be an i64\[\]"),
        ("%y = reshape %any : f32[6]", "needs to know the rank"),
        ("%y = reshape %x : f32[?]", "a number or a %name"),
        ("%y = broadcast %x {axes = [0, 1]} : f32[2, 4]", "cannot be stretched"),
        ("%y = broadcast %x {axes = [1, 0]} : f32[3, 2]", "must ascend"),
        ("%y = broadcast %k {axes = []} : i64[4611686018427387904]", "too large"),
        ("%y = broadcast %x : f32[2, 3]", "needs the attribute 'axes'"),
        ("%y = transpose %x {order = 1} : f32[3, 2]", "must be a list, each item an integer"),
        ("%y = transpose %x {order = [1, 0]} : f32[2, 3]", r"must be f32\[3, 2\]"),
        ("%y = slice %x [0, 1, 1, -1] : f32[2, 3]", "Position -1 of axis 1"),
        ("%c = constant 2 : i64[]\n %y = slice %x [%c, 0, 1, 1] : f32[1, 3]", "Position 2 of axis 0"),
        ("%y = window %x {axis = 1, strides = [2], dilations = [1]} : f32[2, 2, 2]", "reach position 3"),
        ("%y = pad %x, %v [0, 0] {steps = [1, 1]} : f32[3, 3]", "must be a scalar"),
        ("%y = concat %x, %x {axis = 0} : f32[5, 3]", "add up to 4"),
        ("%y = concat %x, %x {axis = 0} : f32[4, 2]", r"must be f32\[4, 3\]"),
        ("%y = gather %x, %i {axis = 2} : f32[2, 3, 4]", "index some axes"),
        ('%y = scatter %x, %x, %i {combiner = "sum"}', r"updates must be f32\[4, 3\]"),
        ("%y = update %x, %x [0, 1]", "is outside"),
        ('%y = reduce %x {combiner = "mean", axes = [0]} : f32[3]', "must be one of"),
        ('%y = reduce %x {combiner = "sum", axes = [1], block = 2} : f32[2, 1]', "for each block"),
        ("%y = dot %x, %x {batch = 0, depth = 1} : f32[2, 3]", "do not share"),
        ("%y = argsort %i", "rows of i64"),
        ("%y = fft %v : f32[2, 3]", "one or two parts"),
        ("%y = fft %x : f32[2, 2]", r"must be f32\[2, 3\]"),
        ("%r = reshape %x : f32[1, 6]\n %y = fft %r : f32[2, 6]", r"must be f32\[2, 4\]"),
        ('check %p {message = "{0.real}", code = 3}', "for each index"),
        ("%y = callback %x : f32[2]", "needs the attribute 'token'"),
        ('%y = callback %x {token = "f"} : f32[%s, %s]', "only one axis"),
        ("%y = list_size %x", "A list is a variant"),
        ("%y = list_new [-1]", "must not be negative"),
        ("%y = if %p : f32[2, 3] { yield %x } else { yield %v }", "not known to be"),
        ("%y = if %p { yield %x }", "Expected 1 values"),
        ("%y = while %v (%s) { yield %p } do (%s) { yield %x }", "next value of the state"),
        ("%y = while %v (%s) { yield %p }", "has 2 regions"),
        ("%y = call @pair %v, %x : f32[%s]", "argument at position 1"),
        ("%y = call @pair %v, %v : f32[3]", "result at position 0"),
        ("%y = kernel %x (%a) {\n %b = negate %a\n yield %b }", "results of `store` ops"),
        ("%y = kernel %x (%a) {\n %e = entropy\n %b = store %a\n yield %b }", "entropy cannot be part"),
        ("%y = dot %v, %v {batch = 0, depth = 1, tile = [0]} : f32[]", "A tile has"),
        ("%y = pack %x {batch = 0} : f32[1, 2, 2]", "does not have the panels"),
        ('%y = tf.LeakyRelu %x {alpha = "small"}', "'alpha' must be a number"),
        ("call @nowhere", "no function @nowhere"),
        ("%y = tf.AddV2 %x", "takes 2 inputs"),
        ("%y = tf.AddV2 %x, %i", "Operand 1 must be f32"),
        ("%y = tf.Identity %x : i32[*]", "Result 0 must be f32"),
    ],
)
def test_refused(body, message):
    with pytest.raises(InvalidArgumentError, match=message):
        parse_module(function(body))


@pytest.mark.parametrize(
    "body",
    [
        "%y = call @pair %v, %v : f32[%n]",
        "%y = slice %v [%k, 1] : f32[100]",
        '%no = constant false : bool[]\n check %no {message = "", code = 3}\n %y = reshape %x : f32[7]',
        "%no = constant false : bool[]\n if %no { %y = reshape %x : f32[7] }",
    ],
    ids=["dimensions pass through calls", "left to run time", "behind a failure", "in a branch not taken"],
)
def test_accepted(body):
    assert len(parse_module(function(body)).entry.body.ops) == body.count("\n") + 1


def test_a_use_before_its_definition_names_the_op_and_the_node():
    module = parse_module(function('%a = negate %x\n %b = abs %a @"layer/Abs"'))
    module.entry.body.ops.reverse()
    with pytest.raises(MalformedIR, match=r"In @main, at `%0 = abs %1 .*not defined before.*'layer/Abs'"):
        verify(module)


def test_an_op_cannot_stand_in_two_places():
    module = parse_module(function("%a = negate %x"))
    module.entry.body.ops *= 2
    with pytest.raises(MalformedIR, match="defined twice"):
        verify(module)


def test_a_long_chain_needs_no_recursion():
    body = Block([value := Value(Type(dtypes.float32, ()))])
    for _ in range(5000):
        body.ops.append(Op(p.NEGATE, [value], [value.type]))
        value = body.ops[-1].result
    assert len(parse_module(print_module(Module({ENTRY: Function(ENTRY, body)}))).entry.body.ops) == 5000


def drop_first_op(module):
    body = module.entry.body
    dropped = body.ops.pop(0)
    body.results = [dropped.operand if value in dropped.results else value for value in body.results]


@pytest.mark.parametrize(
    ("lines", "is_right"),
    [
        ("- %y = maximum %x, %x\n - return %y\n + return %x", True),
        ("%y = maximum %x, %x\n return %y", False),
        ("- %y = abs %x\n - return %y\n + return %x", False),
        ('- callback %x {token = "log"}', False),
    ],
    ids=["right", "other text", "other values", "other effects"],
)
def test_check_pass_notices_a_wrong_pass(lines, is_right):
    diff = f"func @f(%x: f32[8]) {{\n {lines}\n}}"
    if is_right:
        check_pass(drop_first_op, diff)
    else:
        with pytest.raises(AssertionError):
            check_pass(drop_first_op, diff)
