"""Cuts a unit into LLVM modules that compile at the same time, each with the effort that it deserves.

Functions are handed over in batches while the rest is still being written. Cold ones have batches of their own, which
compile many times as fast.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tflower.compiler.codegen.llvm.units import Definition, Effort, Unit

_SHORTEST, _SHORTEST_COLD = 25_000, 120_000
"""Characters that are worth a module of their own."""
_FEWEST_APART = 4000
"""Characters of cold functions that are not worth compiling with the hot ones."""
_MOST_PARTS = 16
"""A batch is at least this fraction of all before it. Nothing depends on the number of cores, so the code does not."""
_GLOBAL = re.compile(r"@([\w.]+)")


class Partition(NamedTuple):
    text: str
    effort: Effort  # The most that any of its functions deserves.


class Partitioner:
    """Follows a unit from now on, and gives each batch to `deliver` as soon as it is full."""

    def __init__(self, unit: Unit, deliver: Callable[[Partition], None]) -> None:
        self._unit, self._deliver = unit, deliver
        self._delivered: set[str] = set()
        self._batches: dict[bool, dict[str, int]] = {False: {}, True: {}}  # Sizes by name, of hot ones and of cold.
        self._delivered_size = 0
        unit.on_function = self._offer

    def _offer(self, name: str) -> None:
        definition, unit = self._unit.definitions[name], self._unit
        is_cold = definition.effort is Effort.COLD
        batch, shortest = self._batches[is_cold], _SHORTEST_COLD if is_cold else _SHORTEST
        if not definition.declaration or name in self._delivered or name in batch:
            return
        if all(used in unit.definitions or used in unit.declarations for used in _GLOBAL.findall(definition.rest)):
            batch[name] = len(definition.rest)
        if (size := sum(batch.values())) >= max(shortest, self._delivered_size // _MOST_PARTS):
            self._deliver(self._cut(list(batch)))
            self._delivered_size += size
            batch.clear()

    def finish(self) -> list[Partition]:
        """What has not been delivered."""
        self._unit.on_function = None
        left = {name: d for name, d in self._unit.definitions.items() if d.declaration and name not in self._delivered}
        cold = {name: len(d.rest) for name, d in left.items() if d.effort is Effort.COLD}
        cold = cold if sum(cold.values()) >= _FEWEST_APART else {}
        runs = _in_equal_runs({name: len(d.rest) for name, d in left.items() if name not in cold})
        runs = [run for run in (*runs, list(cold)) if run]
        if len(runs) == 1 and not self._delivered:
            return [self._partition(str(self._unit), runs[0])]
        return [self._cut(run) for run in runs]

    def _cut(self, names: Sequence[str]) -> Partition:
        self._delivered.update(names)
        return self._partition("\n".join(self._lines(names)), names)

    def _partition(self, text: str, names: Sequence[str]) -> Partition:
        return Partition(text, max(self._unit.definitions[name].effort for name in names))

    def _lines(self, names: Sequence[str]) -> Iterator[str]:
        definitions, own = self._unit.definitions, set(names)
        for name in _needs(definitions, names):
            if (definition := definitions.get(name)) is None:
                yield self._unit.declarations[name]
            elif name in own:
                yield str(definition._replace(linkage=""))  # Another partition may refer to it.
            else:
                yield definition.declaration or str(definition)


def _in_equal_runs(sizes: Mapping[str, int]) -> list[list[str]]:
    total, done = sum(sizes.values()), 0
    runs: list[list[str]] = [[] for _ in range(min(max(total // _SHORTEST, 1), _MOST_PARTS))]
    for name, size in sizes.items():
        runs[(done + size // 2) * len(runs) // total].append(name)
        done += size
    return runs


def _needs(definitions: Mapping[str, Definition], group: Iterable[str]) -> dict[str, None]:
    """The group's own names and all that it refers to, also through the functions that it holds copies of."""
    found = dict.fromkeys(group)
    pending = list(found)
    while pending:
        definition = definitions[pending.pop()]
        for name in _GLOBAL.findall(definition.rest) if definition.start == "define " else ():
            if name not in found:
                found[name] = None
                pending += [name] if name in definitions and not definitions[name].declaration else []
    return found
