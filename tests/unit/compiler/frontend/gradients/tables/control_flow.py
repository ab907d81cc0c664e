from functools import partial

import numpy as np
from differences import positive, through, values
from functions import case, cond, repeat, traced

from tflower.compiler.frontend.gradients import backpropagate
from tflower.compiler.frontend.graph import get_default_graph, raw
from tflower.compiler.frontend.graph.functional import call
from tflower.runtime import dtypes

f64 = dtypes.float64


def _slope(function):
    """The gradient of a function's first result, so that an entry checks second derivatives."""

    def gradient(*xs):
        y = function(*xs)[0]
        return backpropagate([y], [raw.OnesLike(y)], xs)

    return gradient


def _is_positive(x):
    return raw.Sum(raw.Reshape(x, [-1]), 0) > 0


def _branching(x, w):
    return cond(_is_positive(x), lambda: [raw.Tanh(raw.MatMul(x, w)) * x, w], lambda: [raw.Sin(x) * x, -x])


def _switching(x, w):
    (x0, x1), (_, w1) = (raw.Switch(tensor, _is_positive(x)) for tensor in (x, w))
    with get_default_graph().control_dependencies([raw.Identity(x0)]):
        scale = raw.Const(value=np.array(0.5), dtype=f64)
    return [raw.Merge([raw.Sin(x0 * scale) - 2, -raw.Tanh(raw.MatMul(x1, w1))]).output]


def _recurrence(x, w, count=3):
    return repeat(count, lambda i, h: [raw.Tanh(raw.MatMul(h, w)) + x], x)


def _called(function, *xs):
    return call(traced(function, [x.dtype for x in xs], is_branch=False), xs)


def _as(op_type, function, *xs):
    """The same node under another of its names."""
    results = function(*xs)
    results[0].op.type = op_type
    return results


def _choice(x, index=1):
    return case(index, lambda: x * x, lambda: raw.Sin(x), lambda: raw.OnesLike(x))


def branches():
    for sign in (1, -1):
        yield through(_branching, sign * positive(2, 2), values(2, 2))
        yield through(_switching, sign * positive(2, 2), values(2, 2))
    yield through(_slope(_branching), positive(2, 2), values(2, 2))
    yield through(_slope(_switching), positive(2, 2), values(2, 2))
    yield through(partial(_as, "StatelessIf", _branching), positive(2, 2), values(2, 2))
    yield through(partial(_choice, index=0), values(3))
    yield through(partial(_as, "StatelessCase", _choice), values(3))


def _three_ways(x):
    low, rest = raw.Switch(x, x > 0)
    middle, high = raw.Switch(rest, x > 1)
    return raw.Merge([raw.Exp(low), middle * middle, raw.Sin(high)]).output


def _through_references(x):
    """The derivative by a variable that holds `x`, handed back to `x`."""
    variable = raw.Assign(raw.VariableV2(shape=[2], dtype=f64), x)
    y = raw.Sin(raw.RefMerge(list(raw.RefSwitch(variable, True))).output)
    return backpropagate([y], [raw.OnesLike(y)], [variable])[0] * x


def switches():
    for point in (-0.5, 0.5, 1.5):
        yield through(_three_ways, np.array(point))
    yield through(_through_references, values(2), like=raw.Sin)


def _nested(x, w):
    def outer(i, h):
        (h,) = repeat(i + 1, lambda j, g: _branching(g - 0.5, w)[:1], h)
        return [raw.Sin(h) * x]

    return repeat(2, outer, x)


def loops():
    for function in (_recurrence, _slope(_recurrence), partial(_as, "StatelessWhile", _recurrence), _nested):
        yield through(function, positive(2, 2), values(2, 2))
    yield through(partial(_recurrence, count=0), values(2, 2), values(2, 2))
    yield through(lambda x, w: repeat(3, lambda i, h: _switching(h, w), x), positive(2, 2), positive(2, 2))
    yield through(lambda x, y: repeat(3, lambda i, a, b, c: [b, a * c, c], x, y, x)[:1], values(2), values(2))
    yield through(lambda x: repeat(2, lambda i, a: [raw.ConcatV2([a * a, x], 0)], x), values(2))
    yield through(lambda x, y: repeat(2, lambda i, a: [raw.Sin(y)], x), values(2), values(2))


def _with_state(x):
    """Each run of the function gives another result, so the gradient of a `tf.function` must not run it again."""
    handle = partial(raw.VarHandleOp, dtype=f64, shape=[], shared_name="calls")

    def scaled(x):
        with get_default_graph().control_dependencies([raw.AssignAddVariableOp(handle(), np.array(1.0))]):
            return raw.Sin(x * raw.ReadVariableOp(handle(), dtype=f64))

    with get_default_graph().control_dependencies([raw.AssignVariableOp(handle(), np.array(1.0))]):
        return raw.StatefulPartitionedCall([x], Tout=[f64], f=traced(scaled, [f64], is_branch=False))


def _partitioned(op_type, x):
    return getattr(raw, op_type)([x], Tout=[f64], f=traced(lambda x: raw.Sin(x) * x, [f64], is_branch=False))


def calls():
    for function in (_branching, _recurrence):
        yield through(partial(_called, function), positive(2, 2), values(2, 2))
        yield through(_slope(partial(_called, function)), positive(2, 2), values(2, 2))
    yield through(lambda x, w: repeat(2, lambda i, h: _called(lambda h: raw.Sin(h) * w, h), x), values(2), values())
    yield through(_with_state, values(3))
    yield through(_slope(_with_state), values(3))
    for op_type in ("PartitionedCall", "StatefulPartitionedCall"):
        yield through(partial(_partitioned, op_type), values(3))
