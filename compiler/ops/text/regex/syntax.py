"""A pattern as a tree over bytes. RE2 checks it, and is asked which characters each class holds."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TypeAlias

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.host.text.expressions import expression

_TOKEN = re.compile(
    r"""\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]                      # A class.
    | \\[pPx]\{[^}]*\} | \\[pP]. | \\x.. | \\[0-7]{1,3} | \\.      # An escape.
    | \((?:\?P?<\w+>|\?[imsU-]*[:)])?                              # A group opens, or flags change.
    | (?:[*+?]|\{(?:0|[1-9][0-9]*)(?:,(?:0|[1-9][0-9]*)?)?\})\??   # A repetition.
    | .""",
    re.VERBOSE | re.DOTALL,
)
_POINTS = 0x110000
_BOUNDS = {"*": "0,", "+": "1,", "?": "0,1"}


class Unsupported(Exception):
    """The pattern is left to RE2."""


@dataclass(frozen=True, eq=False)
class Bytes:
    members: frozenset[int]


@dataclass(frozen=True, eq=False)
class Sequence:
    parts: tuple[Node, ...]
    group: int | None = None


@dataclass(frozen=True, eq=False)
class Choice:
    options: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Repetition:
    body: Node
    least: int
    most: int | None
    is_greedy: bool


@dataclass(frozen=True, eq=False)
class Anchor:
    spelling: str  # ^ and $ are those of lines.


Node: TypeAlias = Bytes | Sequence | Choice | Repetition | Anchor


def widths(node: Node) -> tuple[float, float]:
    """The fewest and the most bytes that it matches."""
    match node:
        case Bytes():
            return 1, 1
        case Sequence(parts):
            found = list(map(widths, parts))
            return sum(least for least, _ in found), sum(most for _, most in found)
        case Choice(options):
            found = list(map(widths, options)) or [(1, 1)]
            return min(least for least, _ in found), max(most for _, most in found)
        case Repetition(body, least, most):
            low, high = widths(body)
            return low * least, float("inf") if most is None else high * most
    return 0, 0


def fixed_width(node: Node) -> int | None:
    least, most = widths(node)
    return int(least) if least == most else None


def _among(first: int, blocks: list[bytes]) -> Node:
    """The byte `first + i`, followed by the rest of a character of `blocks[i]`, which has a flag for each."""
    alike = defaultdict(set)
    for code, block in enumerate(blocks, first):
        if any(block):
            alike[block].add(code)
    heads = ((Bytes(frozenset(codes)), block) for block, codes in alike.items())
    return Choice(tuple(head if len(block) == 1 else Sequence((head, _tail(block))) for head, block in heads))


@lru_cache(1024)
def _tail(block: bytes) -> Node:
    size = len(block) // 64
    return _among(0x80, [block[start : start + size] for start in range(0, len(block), size)])


def _in_utf8(members: Array) -> Node:
    """If all that is beyond ASCII belongs, RE2 also lets long forms and numbers past Unicode's end through."""
    is_lenient, options = members[0x80:].all(), []
    for lead, count, size, least in (
        (0, 128, 1, 0),
        (0xC0, 32, 64, 0x80),
        (0xE0, 16, 4096, 0x800),
        (0xF0, 5, 64**3, 65536),
    ):
        flags = np.zeros(count * size, bool)
        flags[least:_POINTS] = members[least : count * size]
        flags |= is_lenient and size > 64
        options.append(_among(lead, [block.tobytes() for block in flags.reshape(count, size)]))
    return Choice(tuple(option for option in options if option.options))  # type: ignore[union-attr]


@cache
def _alphabet(count: int) -> tuple[bytes, Array]:
    """The first characters in order, and where each starts."""
    points = np.arange(count, dtype="<u4")
    sizes = 1 + np.searchsorted([0x80, 0x800, 0x10000], points, "right")
    text = points.tobytes().decode("utf-32-le", "surrogatepass")
    return text.encode("utf-8", "surrogatepass"), np.cumsum(sizes) - sizes


@lru_cache(256)
def _character(token: str, flags: frozenset[str]) -> Node:
    if len(token) == 1 and token != "." and "i" not in flags:
        return Sequence(tuple(Bytes(frozenset([code])) for code in token.encode()))
    is_plain = token.isascii() and "i" not in flags and not re.search(r"\\[pPx0-7]", token)
    count, members = 0x81 if is_plain else _POINTS, np.zeros(_POINTS, bool)
    text, starts = _alphabet(count)
    source = f"(?{''.join(flags & {'i', 's'})}:{token})+"
    for match in expression(source.encode()).finditer(text):
        members[slice(*np.searchsorted(starts, match.span()))] = True
    members[count:] = members[count - 1]
    return _in_utf8(members)


class _Parser:
    def __init__(self, pattern: str) -> None:
        self._tokens, self._groups = iter(_TOKEN.findall(pattern)), 0

    def group(self, flags: frozenset[str], number: int | None) -> Sequence:
        """What comes before the closing bracket."""
        options: list[list[Node]] = [[]]
        for token in self._tokens:
            parts = options[-1]
            if token == ")":
                break
            if token == "|":
                options.append([])
            elif token.startswith("(?") and token[-1] in ":)":
                added, _, removed = token[2:-1].partition("-")
                changed = (flags | set(added)) - set(removed)
                parts.append(self.group(changed, None) if token[-1] == ":" else Sequence(()))
                flags = flags if token[-1] == ":" else changed
            elif token[0] == "(":
                self._groups += 1
                parts.append(self.group(flags, self._groups))
            elif token[0] in _BOUNDS or (token[0] == "{" and len(token) > 1):
                parts.append(_repetition(parts.pop(), token, flags))
            else:
                parts.append(_atom(token, flags))
        choices = tuple(Sequence(tuple(parts)) for parts in options)
        return Sequence(choices if len(choices) == 1 else (Choice(choices),), number)


def _repetition(body: Node, token: str, flags: frozenset[str]) -> Node:
    if not widths(body)[0]:
        raise Unsupported  # Which way RE2 prefers through an empty loop depends on how it has rewritten the pattern.
    least, comma, most = _BOUNDS.get(token[0], token.strip("{}?")).partition(",")
    is_lazy = len(token) > 1 and token[-1] == "?"
    return Repetition(body, int(least), int(most) if most else None if comma else int(least), is_lazy == ("U" in flags))


def _atom(token: str, flags: frozenset[str]) -> Node:
    if token in (r"\Q", r"\C"):
        raise Unsupported
    if token in ("^", "$"):
        return Anchor(token if "m" in flags else r"\A" if token == "^" else r"\z")
    return Anchor(token) if token in (r"\A", r"\z", r"\b", r"\B") else _character(token, flags)


@lru_cache(256)
def parse(pattern: bytes) -> Sequence:
    """The whole is group 0."""
    expression(pattern)
    return _Parser(pattern.decode("utf-8", "surrogatepass")).group(frozenset(), 0)


def group_edges(whole: Sequence, number: int) -> list[tuple[bool, int]]:
    """Where a group starts and ends: for each, whether it is measured from the match's end, and how far it is."""
    parts: list[Node] = []
    edges: list[int] = []

    def flatten(node: Node) -> None:
        if not isinstance(node, Sequence):
            return parts.append(node)
        start = len(parts)
        for part in node.parts:
            flatten(part)
        if node.group == number:
            edges.extend((start, len(parts)))

    def measure(edge: int) -> tuple[bool, int]:
        if (before := fixed_width(Sequence(tuple(parts[:edge])))) is not None:
            return False, before
        if (behind := fixed_width(Sequence(tuple(parts[edge:])))) is not None:
            return True, -behind
        raise Unsupported

    flatten(whole)
    if not edges:
        raise Unsupported
    return list(map(measure, edges))
