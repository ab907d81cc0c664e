"""Bounds how many different small kernels fusion makes.

Each takes milliseconds to compile and saves nanoseconds a run. Graphs that repeat themselves have few of them, however
long they are. In one that does not, the ops beyond the budget stay apart, and so share their code.
"""

from __future__ import annotations

from collections.abc import Sequence

from tflower.compiler.ir.nodes import WHILE, Kind, Op

_MOST_FORMS = 200
_SMALL = 1024
"""Elements."""


class Budget:
    def __init__(self, is_bounded: bool = True) -> None:
        self._is_bounded, self._forms = is_bounded, set[tuple[Kind, ...]]()

    def within(self, op: Op) -> Budget:
        """A loop may run its kernels so often that any of them repays compiling."""
        return Budget(is_bounded=False) if op.kind is WHILE else self

    def allows(self, ops: Sequence[Op]) -> bool:
        """Whether these may be one kernel. If so, others of their kinds may be too."""
        form = tuple([op.kind for op in ops])
        if not self._is_bounded or form in self._forms or not all(map(_is_small, ops)):
            return True
        if len(self._forms) < _MOST_FORMS:
            self._forms.add(form)
        return form in self._forms


def _is_small(op: Op) -> bool:
    return all(x.is_static and (x.static_size or 0) < _SMALL for x in (*op.operands, op.result))
