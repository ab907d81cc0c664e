"""For and MapDefun. tests/oracle holds their results and failures against TensorFlow's."""

import engines
import numpy as np
import pytest
from functions import traced

from tflower.compiler.frontend.graph import Graph, constant, raw
from tflower.compiler.frontend.graph.functional import call
from tflower.compiler.frontend.translation.translate import to_module
from tflower.runtime.dtypes import float32, int32, resource
from tflower.runtime.errors import InvalidArgumentError


@pytest.fixture(autouse=True)
def graph():
    with Graph().as_default() as default:
        yield default


def function(body, *dtypes):
    return traced(body, dtypes, is_branch=False)


def test_a_step_past_the_largest_integer_ends_the_loop(graph):
    (count,) = raw.For(2**31 - 5, 2**31 - 1, 3, [0], body=function(lambda i, count: count + 1, int32, int32))
    assert engines.run(to_module(graph, [], [count])) == [2]


def test_a_function_keeps_a_loop_that_only_has_effects(graph):
    def step(i, handle):
        raw.AssignAddVariableOp(handle, i)
        return handle

    def loop(handle):
        raw.For(1, 5, 1, [handle], body=function(step, int32, resource))
        return 0

    handle = raw.VarHandleOp(dtype=int32, shape=(), shared_name="total")
    with graph.control_dependencies([raw.AssignVariableOp(handle, 0)]):
        done = call(function(loop, resource), [handle])
    with graph.control_dependencies(done):
        assert engines.run(to_module(graph, [], [raw.ReadVariableOp(handle, dtype=int32)])) == [10]


def test_a_mapped_function_gives_a_row_for_each_row(graph):
    x, scaled = raw.Placeholder(dtype=float32, shape=[None, 2]), function(lambda row, w: row * w, float32, float32)
    (y,) = raw.MapDefun([x], [constant([1.0, 10.0])], output_types=[float32], output_shapes=[[2]], f=scaled)
    assert y.static_shape == (None, 2)
    (found,) = engines.run(to_module(graph, [x], [y]), np.float32([[1, 2], [3, 4]]), dynamic=True)
    assert found.tolist() == [[1, 20], [3, 40]]


@pytest.mark.parametrize(
    ("body", "dtypes", "message"),
    [(lambda x: x, [float32], "must take"), (lambda i, x: i, [int32, float32], "must return")],
)
def test_a_body_that_does_not_fit_names_the_node(graph, body, dtypes, message):
    results = raw.For(0, 1, 1, [1.0], body=function(body, *dtypes), name="loop")
    with pytest.raises(InvalidArgumentError, match=f"{message}.*node 'loop'"):
        to_module(graph, [], results)
