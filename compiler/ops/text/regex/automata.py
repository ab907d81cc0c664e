"""A pattern's tree as a deterministic automaton over bytes: Thompson's construction, then the subset construction.

An anchor depends on the bytes on both sides of it. So a state knows what kind of byte came last, and a match is
reported on the edge that reads the byte after it.
"""

from collections.abc import Callable
from enum import Enum, auto
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from tflower.compiler.ops.text.regex.syntax import Anchor, Bytes, Choice, Node, Repetition, Sequence, Unsupported
from tflower.runtime.dtypes import Array

EDGE = 256
"""Stands for a byte before the start of the text, or after its end."""
_MOST_INSTRUCTIONS, _MOST_STATES = 20_000, 4000
_WORD = frozenset(code for code in range(128) if chr(code).isalnum() or chr(code) == "_")
_LINE_END, _MATCH = ord("\n"), 0
_HOLDS: dict[str, Callable[[int, int], bool]] = {
    r"\A": lambda before, after: before == EDGE,
    r"\z": lambda before, after: after == EDGE,
    "^": lambda before, after: before in (EDGE, _LINE_END),
    "$": lambda before, after: after in (EDGE, _LINE_END),
    r"\b": lambda before, after: (before in _WORD) != (after in _WORD),
    r"\B": lambda before, after: (before in _WORD) == (after in _WORD),
}


class Search(Enum):
    WHOLE = auto()  # Every end of a match that starts here.
    LEFTMOST = auto()  # The last end reported is that of the leftmost match, by the pattern's preferences.
    BACKWARD = auto()  # Every start of a match that ends here.


class Automaton(NamedTuple):
    """A state is the offset of its row in `edges`. State 0 is dead."""

    symbols: Array  # The column for each byte, and for EDGE.
    starts: Array  # The state to start in, by the byte before.
    edges: Array  # Twice the next state, plus 1 if a match ends before the byte.


class _Program:
    """An instruction has a test, or none, and its successors in order of preference."""

    def __init__(self, is_backward: bool) -> None:
        self.is_backward = is_backward
        self.instructions: list[tuple[Bytes | Anchor | None, list[int]]] = [(None, [])]
        self.compile = cache(self._compile)  # Characters that end alike share their last instructions.

    def _add(self, test: Bytes | Anchor | None, *successors: int) -> int:
        if len(self.instructions) > _MOST_INSTRUCTIONS:
            raise Unsupported
        self.instructions.append((test, list(successors)))
        return len(self.instructions) - 1

    def _compile(self, node: Node, then: int) -> int:
        match node:
            case Sequence(parts):
                for part in parts if self.is_backward else reversed(parts):
                    then = self.compile(part, then)
                return then
            case Choice(options):
                return self._add(None, *(self.compile(option, then) for option in options))
            case Repetition(body, least, most, is_greedy):
                entry, order = then, 1 if is_greedy else -1
                for _ in range(1 if most is None else most - least):
                    fork = self._add(None)
                    self.instructions[fork][1].extend(
                        [self.compile(body, fork if most is None else entry), then][::order]
                    )
                    entry = fork
                return self.compile(Sequence((body,) * least), entry)
        return self._add(node, then)

    def closure(self, threads: tuple[int, ...], last: int, following: int) -> list[int]:
        """The instructions that read a byte or match, in order of preference."""
        sides = (following, last) if self.is_backward else (last, following)
        found, seen, pending = [], set(), list(reversed(threads))
        while pending:
            if (place := pending.pop()) in seen:
                continue
            seen.add(place)
            test, successors = self.instructions[place]
            if place == _MATCH or isinstance(test, Bytes):
                found.append(place)
            elif test is None or _HOLDS[test.spelling](*sides):
                pending += reversed(successors)
        return found


@lru_cache(256)
def automaton(pattern: Node, search: Search) -> Automaton:
    program = _Program(search is Search.BACKWARD)
    if search is Search.LEFTMOST:
        pattern = Sequence((Repetition(Bytes(frozenset(range(256))), 0, None, is_greedy=False), pattern))
    entry = program.compile(pattern, _MATCH)
    tests = [test for test, _ in program.instructions]
    has_anchors, sets = any(isinstance(t, Anchor) for t in tests), {t.members for t in tests if isinstance(t, Bytes)}

    def kind_of(code: int) -> int:
        """A byte that no anchor tells from this one."""
        return 0 if not has_anchors else code if code in (EDGE, _LINE_END) else ord("a") if code in _WORD else 0

    columns: dict[tuple[int, ...], int] = {}
    symbols = [columns.setdefault((kind_of(c), *(c in s for s in sets)), len(columns)) for c in range(EDGE + 1)]
    samples = [symbols.index(column) for column in range(len(columns))]
    states: list[tuple[tuple[int, ...], int]] = [((), 0)]
    offsets = {states[0]: 0}

    def offset(threads: tuple[int, ...], code: int) -> int:
        if (state := (threads, kind_of(code) if threads else 0)) not in offsets:
            if len(states) > _MOST_STATES:
                raise Unsupported
            offsets[state] = len(states) * len(samples)
            states.append(state)
        return offsets[state]

    starts, edges, closure = [offset((entry,), code) for code in range(EDGE + 1)], [], cache(program.closure)
    for threads, last in states:
        for code in samples:
            live = closure(threads, last, kind_of(code))
            if (matches := _MATCH in live) and search is Search.LEFTMOST:
                live = live[: live.index(_MATCH)]
            steps = (program.instructions[place] for place in live)
            moved = dict.fromkeys(then[0] for test, then in steps if isinstance(test, Bytes) and code in test.members)
            edges.append(2 * offset(tuple(moved if search is Search.LEFTMOST else sorted(moved)), code) + matches)
    return Automaton(*(np.array(table, np.int32) for table in (symbols, starts, edges)))
