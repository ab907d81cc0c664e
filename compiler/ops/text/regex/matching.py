"""The ops. A constant pattern becomes an automaton in native code; the host runs RE2 on any other."""

import re
from contextlib import suppress
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common.host_functions import on_each
from tflower.compiler.ops.common.imperative import Locals, as_index, each, item, map_each, repeat, when
from tflower.compiler.ops.common.strings.building import Strings
from tflower.compiler.ops.common.strings.scanning import after, between, byte, skip, text
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.text.regex import syntax
from tflower.compiler.ops.text.regex.automata import EDGE, Automaton, Search, automaton
from tflower.compiler.ops.text.unicode import read_character
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array

_Piece = bytes | list[tuple[bool, int]]
"""Of a rewrite: literal text, or the edges of a group."""


def _last_match(
    machine: Automaton, string: Value, start: Dim, back_to: Value | None = None, is_search: bool = False
) -> Value:
    """The last position at which the automaton reports a match, or -1."""

    def look_up(table: Array, position: Value) -> Value:
        return as_index(item(core.constant(table), position))

    def code(position: Dim) -> Value:
        is_inside = core.scalar(position, dtypes.uint64) < core.convert(core.string_size(string), dtypes.uint64)
        return core.select(is_inside, byte(string, position), EDGE)

    step, ahead, behind = (1, 0, -1) if back_to is None else (-1, -1, 0)
    first = look_up(machine.starts, code(start + behind))

    def stays(code: Value) -> Value:
        return core.equal(look_up(machine.edges, first + look_up(machine.symbols, code)), first << 1)

    # A search mostly stays in its first state. Until it leaves that, no step has to wait for the one before.
    at = Locals(position=skip(string, start, stays) if is_search else start, state=first, found=-1)
    with repeat(lambda: (at.state > 0) & (True if back_to is None else at.position >= back_to)):
        edge = look_up(machine.edges, at.state + look_up(machine.symbols, code(at.position + ahead)))
        at.found = core.select(core.equal(edge & 1, 1), at.position, at.found)
        at.state, at.position = edge >> 1, at.position + step
    return at.found


def _constant(string: Value) -> bytes:
    if string.known is None:
        raise syntax.Unsupported
    return bytes(string.known.item())


@op("RegexFullMatch", "input: string, pattern: string -> output: bool", ranks=(None, 0))
def full_match(x: Value, pattern: Value) -> Value:
    with suppress(syntax.Unsupported):
        machine = automaton(syntax.parse(_constant(pattern)), Search.WHOLE)
        return map_each(lambda s: core.equal(_last_match(machine, s, 0), core.string_size(s)), dtypes.bool_, x)
    return on_each("RegexFullMatch", x, pattern, gives=dtypes.bool_)


@op("StaticRegexFullMatch", "input: string -> output: bool")
def static_full_match(x: Value, *, pattern: str) -> Value:
    return full_match(x, text(pattern))


class _Replacement(NamedTuple):
    forward: Automaton
    backward: Automaton | int  # Or the width of every match.
    pieces: list[_Piece]
    may_be_empty: bool


def _plan(pattern: bytes, rewrite: bytes) -> _Replacement:
    tree, pieces = syntax.parse(pattern), list[_Piece]()
    for token in re.findall(rb"\\.?|[^\\]+", rewrite, re.DOTALL):
        if token.startswith(b"\\") and token[1:].isdigit():
            pieces.append(syntax.group_edges(tree, int(token[1:])))
        elif token.startswith(b"\\") and token != rb"\\":
            raise syntax.Unsupported
        else:
            pieces.append(token.removeprefix(b"\\"))
    width = syntax.fixed_width(tree)
    backward = automaton(tree, Search.BACKWARD) if width is None else width
    return _Replacement(automaton(tree, Search.LEFTMOST), backward, pieces, not syntax.widths(tree)[0])


def _rewrite(string: Value, plan: _Replacement, everywhere: bool, results: Strings) -> None:
    """By RE2's rule, no empty match comes straight after a match."""
    at = Locals(position=0, copied=0, last_end=-1, goes_on=True)
    with repeat(lambda: at.goes_on & (at.position <= core.string_size(string))):
        end = _last_match(plan.forward, string, at.position, is_search=True)
        is_repeated = core.equal(end, at.last_end) & (end >= 0) & plan.may_be_empty
        at.goes_on = (end >= 0) & everywhere
        if plan.may_be_empty:
            with when(is_repeated):
                point, stop = read_character(string, end)
                at.position = core.select(point < 0, end + 1, stop)
        with when((end >= 0) & ~is_repeated):
            backward = plan.backward
            start = end - backward if isinstance(backward, int) else _last_match(backward, string, end, at.position)
            results.add(between(string, at.copied, start))
            for piece in plan.pieces:
                if isinstance(piece, bytes):
                    results.add(core.constant(piece))
                else:
                    results.add(between(string, *((end if from_end else start) + far for from_end, far in piece)))
            at.position = at.copied = at.last_end = end
    results.add(after(string, at.copied))
    results.end_string()


@op("RegexReplace", "input: string, pattern: string, rewrite: string -> output: string", ranks=(None, 0, 0))
def replace(x: Value, pattern: Value, rewrite: Value, *, replace_global: bool = True) -> Value:
    try:
        plan = _plan(_constant(pattern), _constant(rewrite))
    except syntax.Unsupported:
        return on_each("RegexReplace", x, pattern, rewrite, everywhere=replace_global)
    results = Strings(core.product(x.shape))
    with each(x) as (_, string):
        _rewrite(string, plan, replace_global, results)
    return core.reshape(results.finish(), x.shape)


@op("StaticRegexReplace", "input: string -> output: string")
def static_replace(x: Value, *, pattern: str, rewrite: str, replace_global: bool = True) -> Value:
    return replace(x, text(pattern), text(rewrite), replace_global=replace_global)
