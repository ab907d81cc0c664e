"""Cuts a unit into LLVM modules that compile at the same time, each with the effort that it deserves.

The code between a graph's kernels is long and runs once a call. Unoptimised, it compiles twenty times as fast.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tflower.compiler.codegen.llvm.units import Definition, Unit

_SHORTEST = 30_000
"""Characters that are worth a module of their own."""
_MOST_OPTIMISED = 8
"""Modules. It does not depend on the number of cores, so neither does the code."""
_GLOBAL = re.compile(r"@([\w.]+)")


class Partition(NamedTuple):
    text: str
    is_cold: bool = False


def partitions(unit: Unit) -> list[Partition]:
    """The optimised ones, which take longest, come first."""
    definitions = unit.definitions
    owned = [name for name, definition in definitions.items() if definition.declaration]
    cold = [name for name in owned if definitions[name].is_cold]
    groups = _in_equal_runs({name: len(definitions[name].rest) for name in owned if not definitions[name].is_cold})
    if not cold and len(groups) == 1:
        return [Partition(str(unit))]
    groups = [group for group in (*groups, cold) if group]
    needs = [_needs(definitions, group) for group in groups]
    users = Counter(name for needed in needs for name in needed)

    def line(name: str, own: set[str]) -> str:
        if (definition := definitions.get(name)) is None:
            return unit.declarations[name]
        if name in own:
            return str(definition._replace(linkage="") if users[name] > 1 else definition)
        return definition.declaration or str(definition)

    def text(own: set[str], needed: Iterable[str]) -> str:
        return "\n".join(line(name, own) for name in needed)

    return [Partition(text(set(group), needed), group is cold) for group, needed in zip(groups, needs)]


def _in_equal_runs(sizes: Mapping[str, int]) -> list[list[str]]:
    """In order, so that a kernel mostly stays with the tasks that it launches."""
    total, done = sum(sizes.values()), 0
    runs: list[list[str]] = [[] for _ in range(min(max(total // _SHORTEST, 1), _MOST_OPTIMISED))]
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
