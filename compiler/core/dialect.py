"""The primitives as a dialect: what all of them have in common, and the way to each one's own rule."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tflower.compiler.core import primitives as p
from tflower.compiler.core.state import LIST
from tflower.compiler.core.typing_rules import BOUNDS_RULES, TRUTH, TYPE_RULES, Rule, elementwise_type
from tflower.compiler.ir.dialects import DIALECTS, Dialect, check_attributes
from tflower.compiler.ir.nodes import (
    CONSTANT,
    FUSED,
    INDEX,
    KERNEL,
    SECTIONS,
    STRIPS,
    Block,
    Kind,
    Op,
    Trait,
    Type,
    Value,
)
from tflower.compiler.ir.verifier import expect
from tflower.runtime import dtypes

_FIXED_RESULTS: dict[Kind, Sequence[Type]] = {
    **dict.fromkeys((p.CHECK, p.LIST_RESIZE, p.LIST_SET, p.LIST_LOCK, p.LIST_UNLOCK), ()),
    **dict.fromkeys((p.VARIABLE, p.LIST_NEW, p.LIST_COPY), (LIST,)),
    **dict.fromkeys((p.ENTROPY, p.LIST_SIZE), (INDEX,)),
    p.LIST_HAS: (TRUTH,),
    p.TO_STRING: (Type(dtypes.string, ()),),
}
_INDICES: dict[Kind, Callable[[Op], int]] = {
    **dict.fromkeys((p.LIST_NEW, p.LIST_RESIZE, p.LIST_HAS, p.LIST_GET, p.LIST_SET), lambda op: 1),
    **dict.fromkeys((p.PAD, p.UPDATE), lambda op: op.operand.rank),
    p.SLICE: lambda op: 2 * op.operand.rank,
    p.DOT: lambda op: int("density" in op.attrs or "masked" in op.attrs),
    p.CHECK: lambda op: len(op.indices),
}
_SERIAL = (p.CHECK, p.UPDATE, p.SCATTER, *p.ON_ROWS, p.TO_STRING, p.FROM_STRING)


@functools.cache
def _keywords(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function).parameters
    return {name: parameter for name, parameter in parameters.items() if parameter.kind is parameter.KEYWORD_ONLY}


def _apply(rule: Rule | None, op: Op) -> None:
    if rule:
        rule(op, *op.operands, **{name: op.attrs[name] for name in _keywords(rule) if name in op.attrs})


def _check(op: Op) -> None:
    kind = op.kind
    if kind in FUSED:
        return _FUSED_CHECKS[kind](op, *op.regions)
    assert isinstance(kind, p.Primitive)
    expect(kind.arity in (None, len(op.operands)), "{} takes {} operands, not {}", kind, kind.arity, len(op.operands))
    if kind in _FIXED_RESULTS:
        found, fixed = tuple(result.type for result in op.results), _FIXED_RESULTS[kind]
        expect(found == fixed, "{} gives {}", kind, fixed[0] if fixed else "nothing")
    elif kind not in p.CALLBACKS:
        expect(len(op.results) == 1, "{} has one result, not {}", kind, len(op.results))
    _check_attributes(op, kind)
    _check_ranks(op, kind)
    count = _INDICES[kind](op) if kind in _INDICES else 0
    expect(len(op.indices) == count, "{} takes {} indices here, not {}", kind, count, len(op.indices))
    if kind.evaluate and op.operands:
        computed = op.operands[-1 if kind is p.SELECT else 0].dtype
        expect(computed.kind in kind.kinds, "{} is not defined for {}", kind, computed.short)
    _apply(TYPE_RULES.get(kind), op)


def _check_attributes(op: Op, kind: p.Primitive) -> None:
    """They are the keywords of the primitive's definition, or else of its rule."""
    source = kind.evaluate or TYPE_RULES.get(kind)
    keywords = _keywords(source) if source else {}
    check_attributes(op.attrs, keywords)
    for name, parameter in keywords.items():
        expect(name in op.attrs or parameter.default is not parameter.empty, "{} needs the attribute '{}'", kind, name)
    for name in () if kind in p.CALLBACKS else op.attrs:
        expect(name in keywords, "{} has no attribute '{}'", kind, name)


def _check_ranks(op: Op, kind: p.Primitive) -> None:
    """Among `tf` ops, an elementwise primitive may leave its shape for lowering to work out."""
    for result in op.results:
        expect(not result.dtype.is_ref, "{} cannot give a reference", kind)
        expect(not kind.evaluate or not result.bound_dims(), "A dimension of the result of {} is not defined", kind)
    if not kind.traits & Trait.ELEMENTWISE:
        for value in (*op.operands, *op.results) if kind.evaluate else op.results:
            expect(not kind.evaluate or not value.is_box, "{} needs to know the rank of {}", kind, value)
            expect(None not in (value.type.shape or ()), "{} needs a number or a %name for each `?` in {}", kind, value)
        expect(kind.arity is not None or op.operands or not kind.evaluate, "{} needs an operand", kind)


def _check_kernel(op: Op, body: Block) -> None:
    """The form that fusion gives, and code generation counts on."""
    rows = op.attrs.get("rows", 0)
    expect(type(rows) is int and rows >= 0 and op.attrs.keys() <= {"rows"}, "A kernel's one attribute counts its rows")
    expect(rows or len(body.results) == 1, "A kernel without rows has one result")
    expect(all(result.defined_by(p.STORE) for result in body.results), "A kernel yields the results of `store` ops")
    for inner in body.ops:
        is_loop = isinstance(inner.kind, p.Primitive) and inner.kind.evaluate and inner.kind not in _SERIAL
        expect(is_loop or inner.kind is CONSTANT, "{} cannot be part of a kernel", inner.kind)
        if "density" in inner.attrs:
            stored = [result.op.operand for result in body.results if result.op]
            expect(stored == [inner.result], "A product with a density is stored as it is")


def _check_kernels_alone(body: Block, kinds: Sequence[Kind], what: str) -> None:
    expect(body.ops and all(inner.kind in kinds for inner in body.ops), "A {} is computed by kernels alone", what)
    computed = [result for inner in body.ops for result in inner.results]
    for value in (*(param for param in body.params if param.type != INDEX), *computed):
        expect(value.is_static and value.rank, "A {} has axes of fixed sizes, which {} has not", what, value)
    is_own = set(body.results) <= set(computed) and len(set(body.results)) == len(body.results)
    expect(is_own, "Each result of {}s needs a kernel's result to itself", what)


def _check_strips(op: Op, body: Block) -> None:
    expect(len(op.indices) == 1 and not op.attrs, "strips takes their number as its one index, and no attribute")
    (count,) = op.indices
    expect(not isinstance(count, int) or count > 0, "There must be at least one strip")
    _check_kernels_alone(body, (KERNEL, STRIPS), "strip")
    for wholes, strips in ((op.operands, body.params), (op.results, body.results)):
        expect(len(wholes) == len(strips), "There are {} strips for {} tensors", len(strips), len(wholes))
        for whole, strip in zip(wholes, strips):
            fits = whole.dtype is strip.dtype and not whole.is_box and whole.rank and None not in whole.shape
            if isinstance(count, int):
                fits = fits and _covers(count, strip.static_size or 0, whole.static_size)
            expect(fits and not (whole.op is op and whole.bound_dims()), "{} is not a strip of {}", strip, whole)


def _covers(count: int, size: int, total: int | None) -> bool:
    """The last of the strips may overlap the one before."""
    return total is not None and (total == count * size or max(count - 1, 1) * size < total < count * size)


def _check_sections(op: Op, *regions: Block) -> None:
    threads = op.attrs.get("threads")
    is_range = isinstance(threads, tuple) and [type(count) for count in threads] == [int, int]
    expect(is_range and len(op.attrs) == 1, "The one attribute of sections is its fewest and its most threads")
    yielded = [result for region in regions for result in region.results]
    for region in regions:
        expect(not region.params, "A section takes no parameters")
        _check_kernels_alone(region, (KERNEL,), "section")
    expect([x.type for x in yielded] == [x.type for x in op.results], "The sections yield {}", yielded)


_FUSED_CHECKS: dict[Kind, Callable[..., None]] = {
    KERNEL: _check_kernel,
    STRIPS: _check_strips,
    SECTIONS: _check_sections,
}


def _check_bounds(op: Op) -> None:
    for result in op.results:
        for dim in result.free_dims():
            expect(dim.known is None or dim.known >= 0, "A dimension of {} is negative", result)
    _apply(BOUNDS_RULES.get(op.kind), op)


def _infer(kind: Kind, operands: Sequence[Value], attrs: Mapping[str, Any]) -> Sequence[Type] | None:
    if kind in _FIXED_RESULTS or not operands:
        return _FIXED_RESULTS.get(kind)
    if kind.traits & Trait.ELEMENTWISE and kind not in (p.CONVERT, p.BITCAST, p.STRING_WORD):
        return [elementwise_type(kind, operands)]
    if kind in (p.UPDATE, p.SCATTER, p.SCAN, p.ARGSORT, p.STORE):
        return [operands[0].type]
    return [Type(operands[0].dtype, None)] if kind is p.BOX else None


def _ends_run(op: Op) -> bool:
    return op.kind is p.CHECK and op.operand.known is not None and not op.operand.known


DIALECTS[""] = Dialect(p.PRIMITIVES, _infer, _check, _check_bounds, _ends_run)
