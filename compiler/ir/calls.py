"""Which functions of a module lead to which."""

from graphlib import CycleError, TopologicalSorter

from tflower.compiler.ir.nodes import ENTRY, Module, callees


def reachable(module: Module, entry: str = ENTRY) -> list[str]:
    """The names of `entry` and of the functions that it leads to."""
    found = {entry: None}
    pending = [entry]
    while pending and len(found) < len(module.functions):
        for op in module.functions[pending.pop()].body.walk():
            for name in callees(op):
                if name not in found:
                    found[name] = None
                    pending.append(name)
    return list(found)


def callees_first(module: Module) -> tuple[list[str], set[str]]:
    """The functions, each after those that it calls, and the recursive ones that have to be ignored for that."""
    calls = {name: {c for op in f.body.walk() for c in callees(op)} for name, f in module.functions.items()}
    recursive: set[str] = set()
    while True:
        try:
            sorter = TopologicalSorter({name: sorted(called - recursive) for name, called in calls.items()})
            return list(sorter.static_order()), recursive
        except CycleError as error:
            recursive.update(error.args[1])
