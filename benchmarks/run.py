"""Races tflower against TensorFlow, XLA, ONNX Runtime and OpenVINO.

    python benchmarks/run.py --peers-python PYTHON [NAME ...] [--json results.json]
    python benchmarks/run.py --peers-python PYTHON --cases FOLDER [NAME ...]

PYTHON is an interpreter that has the peers and tf2onnx. A NAME is a kind (latency, loop, memory or compute), or a part
of a workload's name. `--cases` takes your own models instead, as benchmarks/cases.py describes them, and runs one round
against TensorFlow. A first result's time includes importing the engine. A wrong result is a failure.
"""

import argparse
import importlib
import json
import platform
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import export
from cases import Case, chosen
from contenders import CORES, PEERS
from processes import call_in
from race import race
from report import report

ENGINES = ["tflower", *PEERS]


def warm_up(engines: Sequence[str]) -> dict[str, str]:
    """The versions. Importing each engine once keeps the disk out of the time to a first result."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    packages = dict.fromkeys("tensorflow" if engine == "xla" else engine for engine in engines)
    return {name: importlib.import_module(name).__version__.partition("-")[0] for name in packages}


def processor() -> str:
    match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return match[1] if match else platform.machine()


def stored_cases(root: Path, names: Sequence[str]) -> list[Path]:
    folders = {file.parent.name: file.parent for file in sorted(root.resolve().rglob("case.json"))}
    if not folders:
        raise SystemExit(f"There is no case.json under {root}")
    return [folders[name] for name in chosen(list(folders), names)]


def own_workloads(root: Path, options: argparse.Namespace) -> list[Path]:
    from workloads import WORKLOADS

    names = {f"{workload.kind}/{name}": name for name, workload in WORKLOADS.items()}
    folders = [root / names[name] for name in chosen(list(names), options.names)]
    for folder in folders:
        export.write_graph(folder.name, folder)
    call_in(options.peers_python, export.add_results, folders, "onnxruntime" in options.engines)
    return folders


def measure(folders: Sequence[Path], options: argparse.Namespace) -> dict[str, Any]:
    from peak import peak_flops

    import tflower

    pythons = {engine: options.peers_python if engine in PEERS else sys.executable for engine in options.engines}
    peers = [engine for engine in options.engines if engine in PEERS]
    versions = {"tflower": tflower.__version__, **call_in(options.peers_python, warm_up, peers)}
    machine: dict[str, Any] = {"processor": processor(), "cores": CORES}
    rows = {}
    for number, case in enumerate(map(Case, folders), 1):
        print(f"[{number}/{len(folders)}] {case.name}", end="", file=sys.stderr, flush=True)
        rows[case.name] = row = race(case, pythons, options.rounds, options.seconds)
        print(f": {row['ratio']:.2f} times as fast as {row['best_peer']}" if "ratio" in row else "", file=sys.stderr)
        if "flops" in row:  # The clock of a shared machine wanders, so the peak is the best of several moments.
            machine["peak_flops"] = max(machine.get("peak_flops", 0), peak_flops(CORES))
    return {"machine": machine, "versions": versions, "engines": options.engines, "workloads": rows}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", metavar="NAME", nargs="*", help="what to run (default: all)")
    parser.add_argument("--peers-python", metavar="PYTHON", default=sys.executable, help="(default: this one)")
    parser.add_argument("--cases", metavar="FOLDER", type=Path, help="a case, or a folder of cases")
    parser.add_argument("--engines", type=lambda text: text.split(","), help=f"some of {','.join(ENGINES)}")
    parser.add_argument("--rounds", type=int, help="of which the best counts (default: 4, or 1 with --cases)")
    parser.add_argument("--seconds", type=float, default=0.2, help="for each engine in a round (default: 0.2)")
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the figures here too, for chart.py")
    options = parser.parse_intermixed_args()
    options.engines = options.engines or (["tflower", "tensorflow"] if options.cases else ENGINES)
    options.rounds = (1 if options.cases else 4) if options.rounds is None else options.rounds
    if unknown := set(options.engines) - set(ENGINES):
        parser.error(f"there is no engine {', '.join(sorted(unknown))}: choose among {','.join(ENGINES)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"there is no folder {options.json.parent}")
    return options


def main() -> None:
    options = parse_options()
    with tempfile.TemporaryDirectory() as scratch:
        folders = stored_cases(options.cases, options.names) if options.cases else own_workloads(Path(scratch), options)
        results = measure(folders, options)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1) + "\n")
    print(f"\n{report(results)}")
    failures = [
        f"\n{engine} failed on {name}. {figures['failure']}"
        for name, row in results["workloads"].items()
        for engine, figures in row["engines"].items()
        if "failure" in figures
    ]
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
