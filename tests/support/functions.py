"""Branches, loops and functions from Python functions, with nothing but the graph package."""

import itertools

from tflower.compiler.frontend.graph import FunctionGraph, convert_to_tensor, get_default_graph
from tflower.compiler.frontend.graph.functional import make_case, make_if, make_while

_serials = itertools.count()


def traced(body, dtypes=(), is_branch=True):
    function = FunctionGraph(f"function_{next(_serials)}", get_default_graph(), is_branch)
    with function.as_default():
        results = body(*map(function.parameter, dtypes))
        results = results if isinstance(results, list | tuple) else [results]
        function.outputs = [function.capture(convert_to_tensor(result)) for result in results]
    return function


def cond(predicate, if_true, if_false):
    return make_if(predicate, traced(if_true), traced(if_false))


def case(index, *branches):
    return make_case(convert_to_tensor(index), list(map(traced, branches)))


def repeat(count, body, *start):
    """The state after `count` times `body(i, *state)`."""
    start = [convert_to_tensor(0), *start]
    dtypes = [x.dtype for x in start]
    step = traced(lambda i, *state: [i + 1, *body(i, *state)], dtypes)
    return make_while(traced(lambda i, *_: i < count, dtypes), step, start)[1:]
