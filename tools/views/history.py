"""What a module looked like after each pass, and what changed."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from tflower.compiler.ir.nodes import Module
from tflower.compiler.ir.printer import Line, Names, print_lines


class Snapshot(NamedTuple):
    name: str
    lines: list[Line]
    ops: int
    seconds: float

    @property
    def text(self) -> str:
        return "".join(f"{line.text}\n" for line in self.lines)


@dataclass
class History:
    """Values keep their names from one snapshot to the next, so that a diff shows only what a pass did."""

    elide: bool = True
    snapshots: list[Snapshot] = field(default_factory=list)
    _names: dict[str, Names] = field(default_factory=dict)

    def record(self, name: str, module: Module, seconds: float = 0) -> None:
        for key, function in module.functions.items():
            values = [*function.body.params, *(result for op in function.body.ops for result in op.results)]
            if key in self._names and not any(value in self._names[key] for value in values):
                del self._names[key]  # It is a copy, which is numbered as its original was if counting starts again.
        lines = list(print_lines(module, elide=self.elide, names=self._names))
        self.snapshots.append(Snapshot(name, lines, sum(1 for _ in module.walk()), seconds))

    def changes(self) -> list[Snapshot]:
        """Those that differ from the one before."""
        return [
            *self.snapshots[:1],
            *(after for before, after in pairwise(self.snapshots) if before.lines != after.lines),
        ]

    def report(self, as_diff: bool) -> Iterator[str]:
        """Each snapshot under a heading. A pass that changed nothing has only the heading."""
        for before, after in zip([None, *self.snapshots], self.snapshots):
            facts = f"{before.ops} -> {after.ops} ops, {1000 * after.seconds:.1f} ms" if before else f"{after.ops} ops"
            is_same = before is not None and before.lines == after.lines
            yield f"// ===== {after.name}: {facts}{', no change' if is_same else ''}\n"
            if not is_same:
                yield _diff(before, after) if as_diff and before else after.text


def _diff(before: Snapshot, after: Snapshot) -> str:
    old, new = ([line.text for line in each.lines] for each in (before, after))
    hunks = difflib.unified_diff(old, new, lineterm="", n=2)
    return "".join(f"{line}\n" for line in list(hunks)[2:])
