"""Compiles case folders (benchmarks/cases.py describes them) for another system, runs them there and checks them.

    python tests/systems/cases.py node FOLDER ...

Models that need Python, for host ops or callbacks, are left out.
"""

import argparse
import contextlib
import io
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))

from cases import Case
from other_systems import SYSTEMS, run_libraries

from tflower.errors import OpError
from tflower.tools.main import main as tflower


def flags_of(case):
    flags = [f"--output={name}" for name in case.outputs]
    for name, array in zip(case.inputs, case.feeds):
        flags += [f"--input={name}", f"--shape={name}={','.join(map(str, array.shape))}"]
    given = {"signature": case.signature, "checkpoint": case.checkpoint}
    return flags + [f"--{flag}={value}" for flag, value in given.items() if value]


def outcome(case, system, folder):
    if case.py_funcs:
        return "left out"
    library = folder / f"net{SYSTEMS[system].suffix}"
    with contextlib.redirect_stderr(io.StringIO()) as said:
        command = ["compile", str(case.model), "-o", str(library), "--target", SYSTEMS[system].target]
        status = tflower([*command, *flags_of(case)])
    if "--host-ops" in said.getvalue():
        return "left out"
    if status:
        return said.getvalue().strip()
    (results,) = run_libraries(system, [(library, case.feeds, len(case.outputs))])
    if isinstance(results, OpError):
        return results.message
    try:
        case.check(results)
    except ValueError as error:
        return str(error)
    return "matches"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("system", choices=SYSTEMS)
    parser.add_argument("folders", nargs="+", type=Path, help="cases, or folders of cases")
    arguments, outcomes = parser.parse_args(), []
    for file in (file for root in arguments.folders for file in sorted(root.rglob("case.json"))):
        with tempfile.TemporaryDirectory() as folder:
            outcomes.append(outcome(Case(file.parent), arguments.system, Path(folder)))
        print(f"{file.parent.name}: {outcomes[-1]}", flush=True)
    passed, skipped = outcomes.count("matches"), outcomes.count("left out")
    print(f"{passed} passed, {len(outcomes) - passed - skipped} failed, {skipped} skipped")
    return not passed or passed + skipped < len(outcomes)


if __name__ == "__main__":
    sys.exit(main())
