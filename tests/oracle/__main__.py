"""Compares every op with real TensorFlow: `python tests/oracle [FAMILY | FAMILY.GENERATOR | Op ...]`.

TFLOWER_ORACLE_PYTHON names an interpreter that has TensorFlow, and TFLOWER_ADD_ONS_PYTHON one that also has
TensorFlow Text and ydf-tf. notation.py says how to write a case.
"""

import argparse
import gc
import importlib
import inspect
import multiprocessing
import os
import signal
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parent
sys.path.append(str(FOLDER.parent / "support"))

import answers  # noqa: E402
import comparison  # noqa: E402
import graphs  # noqa: E402
import notation  # noqa: E402
import object_code  # noqa: E402
import signatures  # noqa: E402
from notation import DEFINITIONS  # noqa: E402

FAMILIES = sorted(path.stem for path in FOLDER.glob("cases/*.py"))
LONGEST_CASE = 120  # Seconds.
ONLY_FAIL = {"PlaceholderV2"}


class Entry(NamedTuple):
    name: str
    case: notation.Case
    op_types: set
    question: answers.Question


ENTRIES = []  # The workers inherit it, since a case's view cannot be pickled.


def entries_of(module):
    for name, generator in inspect.getmembers(module, inspect.isgeneratorfunction):
        if generator.__module__ == module.__name__ and not name.startswith("_"):
            label = f"{module.__name__.removeprefix('cases.')}.{name}"
            notation.reseed(label)
            for index, case in enumerate(generator()):
                case = case if isinstance(case, notation.Case) else notation.case(case)
                question = answers.about_program(graphs.build(case.stand_in or case), getattr(module, "PEER", "plain"))
                yield Entry(f"{label}[{index}]", case, graphs.build(case).op_types, question)


def is_chosen(entry, names):
    return not names or any(
        entry.name.startswith((f"{n}.", f"{n}[")) or n in (entry.name, *entry.op_types) for n in names
    )


def check(position):
    signal.alarm(LONGEST_CASE)  # Ends this worker, even in native code.
    _, case, op_types, question = ENTRIES[position]
    op_defs = {type: answers.about_op(type, question.peer).answer() for type in op_types}
    return comparison.check(case, question.answer(), op_defs)


def faults(jobs):
    """What is wrong with each entry, in order. Once a worker has crashed, one goes on alone to find the cause."""
    done = 0
    while done < len(ENTRIES):
        try:
            with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
                for fault in pool.map(check, range(done, len(ENTRIES))):
                    done += 1
                    yield fault
        except BrokenProcessPool:
            if jobs == 1:
                done += 1
                yield "the process crashed or hung"
            jobs = 1


def choose(names):
    """The entries that the names select. Only the families that are named are imported, unless an op is."""
    stems = {name.partition(".")[0] for name in names}
    if unknown := stems - {*FAMILIES, *DEFINITIONS}:
        sys.exit(f"Neither a family nor an op: {', '.join(sorted(unknown))}")
    families = sorted(stems) if stems and stems <= {*FAMILIES} else FAMILIES
    entries = (entry for family in families for entry in entries_of(importlib.import_module(f"cases.{family}")))
    return [entry for entry in entries if is_chosen(entry, names)] or sys.exit("There is no such case")


def table_faults(entries, required):
    """Signatures that are not TensorFlow's, and the `required` ops that no case gets a result from."""
    shared = {type: entry.question.peer for entry in entries if not entry.case.stand_in for type in entry.op_types}
    for type, peer in sorted(shared.items()):
        for text in signatures.disagreements(DEFINITIONS[type], answers.about_op(type, peer).answer()):
            yield f"{type}: {text}"
    covered = {type for entry in entries for type in entry.op_types if not entry.case.must_fail or type in ONLY_FAIL}
    if missing := sorted(required - covered):
        yield f"These ops have no case: {' '.join(missing)}"


def main():
    parser = argparse.ArgumentParser(prog="tests/oracle", description=__doc__)
    parser.add_argument("names", nargs="*", help="families, generators, single cases or ops; by default all")
    parser.add_argument("-j", "--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--table", action="store_true", help="only check signatures, and that every op has a case")
    options = parser.parse_args()
    chosen = choose(options.names)
    types = {type for entry in chosen for type in entry.op_types}
    ENTRIES.extend([] if options.table else chosen)
    about_ops = {answers.about_op(type, entry.question.peer) for entry in chosen for type in entry.op_types}
    answers.ask([*about_ops, *(entry.question for entry in ENTRIES)])
    # An op whose name starts with an underscore is tflower's own.
    required = {type for type in options.names or DEFINITIONS if type in DEFINITIONS and not type.startswith("_")}
    failures = 0
    for fault in table_faults(chosen, required):
        failures += 1
        print(fault, flush=True)
    object_code.reuse()
    gc.freeze()  # Or each worker's collector would walk through all the cases, again and again.
    for fault, entry in zip(faults(options.jobs), ENTRIES):
        if fault:
            failures += 1
            print(f"{entry.name} {graphs.describe(entry.case)}\n    {fault}", flush=True)
    print(f"{len(ENTRIES)} cases of {len(types)} ops: {failures} failures")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
