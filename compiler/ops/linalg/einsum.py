"""Einsum of one or two operands: diagonals, sums, one product, and a transposition."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common.table import op
from tflower.runtime.errors import InvalidArgumentError

ELLIPSIS = "..."
Label = str | int
"""A letter, or for an axis under the ellipsis its negative place from the ellipsis' end."""


class _Term(NamedTuple):
    value: Value
    labels: list[Label]

    def arranged(self, *groups: Sequence[Label]) -> Value:
        return core.transpose(self.value, [self.labels.index(label) for group in groups for label in group])


def parse_equation(equation: str, count: int) -> tuple[list[str], str]:
    """The subscripts of each of `count` operands, and those of the result."""
    subscripts = r"[^.,>-]*(?:\.\.\.)?[^.,>-]*"
    match = re.fullmatch(f"({','.join([subscripts] * count)})->({subscripts})", equation.replace(" ", ""))
    if not match or count > 2:
        raise InvalidArgumentError(f"'{equation}' is not an einsum equation for {count} operands, of at most two")
    return match[1].split(","), match[2]


def _labels(subscripts: str, hidden: int) -> list[Label]:
    before, ellipsis, after = subscripts.partition(ELLIPSIS)
    return [*before, *range(-hidden if ellipsis else 0, 0), *after]


def _labelled(x: Value, subscripts: str) -> _Term:
    labels = _labels(subscripts, x.rank - len(subscripts.replace(ELLIPSIS, "")))
    core.require(len(labels) == x.rank, "The subscripts '{}' do not fit the shape {}", subscripts, x.shape)
    return _Term(x, labels)


def _sizes(terms: Sequence[_Term]) -> dict[Label, Dim]:
    """Axes with one letter must agree; only those under the ellipsis broadcast."""
    sizes: dict[Label, Dim] = {}
    for term in terms:
        for label, size in zip(term.labels, term.value.shape):
            pair = [sizes.get(label, size)], [size]
            if isinstance(label, int):
                (sizes[label],) = core.broadcast_shapes(*pair)
            else:
                (sizes[label],) = core.agree(*pair, "Axes with one label have the sizes {} and {}")
    return sizes


def _simplified(term: _Term, sizes: dict[Label, Dim], needed: Sequence[Label]) -> _Term:
    """Take the diagonal of repeated labels, and sum over those that nothing else has."""
    shape = [size if isinstance(label, int) else sizes[label] for label, size in zip(term.labels, term.value.shape)]
    x, labels = core.reshape(term.value, shape), list(dict.fromkeys(term.labels))
    if len(labels) < x.rank:
        shape = [shape[term.labels.index(label)] for label in labels]
        x = core.gather(x, [core.iota(shape, labels.index(label)) for label in term.labels])
    x = core.reduce(x, "sum", [axis for axis, label in enumerate(labels) if label not in needed])
    return _Term(x, [label for label in labels if label in needed])


def _contracted(a: _Term, b: _Term, sizes: dict[Label, Dim], result: Sequence[Label]) -> _Term:
    a, b = (_Term(core.broadcast(x, [sizes[label] for label in labels]), labels) for x, labels in (a, b))
    batch = [label for label in a.labels if label in b.labels and label in result]
    depth = [label for label in a.labels if label not in result]
    rows, columns = ([label for label in x.labels if label not in y.labels] for x, y in ((a, b), (b, a)))
    left, right = a.arranged(batch, rows, depth), b.arranged(batch, depth, columns)
    if depth:
        product = core.dot(left, right, len(batch), len(depth))
    else:
        shape = (*left.shape, *right.shape[len(batch) :])
        right_axes = [*range(len(batch)), *range(left.rank, len(shape))]
        product = core.broadcast(left, shape, range(left.rank)) * core.broadcast(right, shape, right_axes)
    return _Term(product, [*batch, *rows, *columns])


def _spread(term: _Term, result: list[Label]) -> Value:
    """A label that the result repeats puts the elements on a diagonal."""
    x = term.arranged(list(dict.fromkeys(result)))
    shape = [term.value.shape[term.labels.index(label)] for label in result]
    x = core.broadcast(x, shape, [result.index(label) for label in dict.fromkeys(result)])
    for axis, label in enumerate(result):
        if axis != result.index(label):
            x = core.select(core.equal(core.iota(shape, axis), core.iota(shape, result.index(label))), x, 0)
    return x


@op("Einsum", "inputs: N * T -> output: T")
def einsum(inputs: list[Value], *, equation: str) -> Value:
    operands, output = parse_equation(equation, len(inputs))
    terms = [_labelled(x, subscripts) for x, subscripts in zip(inputs, operands)]
    sizes = _sizes(terms)
    hidden = sum(isinstance(label, int) for label in sizes)
    core.require(not hidden or ELLIPSIS in output, "The result of '{}' needs an ellipsis", equation)
    result = _labels(output, hidden)
    core.require(set(result) <= set(sizes), "The result of '{}' has a label that no operand has", equation)
    if len(terms) == 1:
        return _spread(_simplified(terms[0], sizes, result), result)
    a, b = (_simplified(term, sizes, [*result, *other.labels]) for term, other in (terms, terms[::-1]))
    return _spread(_contracted(a, b, sizes, result), result)
