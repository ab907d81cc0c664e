"""Races models compiled to WebAssembly against onnxruntime-web's WebAssembly build, in Node and on one thread.

    npm install --prefix build/web onnxruntime-web
    python benchmarks/web.py --npm-prefix build/web FOLDER ...

Each FOLDER is a case (see cases.py) whose model is a frozen graph, with a .onnx file of the same stem beside it.
Both engines' results are checked. A download is the model and all the code that runs it, compressed with gzip.
"""

import argparse
import gzip
import json
import statistics
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from cases import Case

from tflower.tools.main import main as tflower

PEER_FILES = ("ort.wasm.min.mjs", "ort-wasm-simd-threaded.mjs", "ort-wasm-simd-threaded.wasm")
"""The least that a page fetches to run onnxruntime-web on a CPU."""


def download_size(files: Iterable[Path]) -> int:
    return sum(len(gzip.compress(file.read_bytes(), 6)) for file in files)


def race(case: Case, folder: Path, peer: Path, seconds: float) -> dict[str, float]:
    """The median milliseconds of a call, by engine. Leaves net.wasm and net.mjs in `folder`."""
    flags, inputs = [f"--output={name}" for name in case.outputs], []
    for number, (name, array) in enumerate(zip(case.inputs, case.feeds)):
        flags += [f"--input={name}", f"--shape={name}={','.join(map(str, array.shape))}"]
        array.tofile(folder / f"input{number}")
        inputs.append({"name": name, "dtype": array.dtype.name, "shape": array.shape})
    if tflower(["compile", str(case.model), "-o", str(folder / "net.wasm"), *flags]):
        raise SystemExit(1)
    onnx = case.model.with_suffix(".onnx")
    plan = {"peer": str(peer), "onnx": str(onnx.resolve()), "inputs": inputs, "outputs": case.outputs}
    command = ["node", str(Path(__file__).resolve().with_name("web.mjs")), json.dumps(plan), str(seconds)]
    reports = json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)
    for report in reports.values():
        case.check([np.fromfile(folder / y["file"], y["dtype"]).reshape(y["shape"]) for y in report["outputs"]])
    return {engine: statistics.median(report["milliseconds"]) for engine, report in reports.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--npm-prefix", type=Path, required=True, help="where onnxruntime-web is installed")
    parser.add_argument("--seconds", type=float, default=5, help="for each engine and model, after a warm-up")
    arguments = parser.parse_args()
    peer = (arguments.npm_prefix / "node_modules/onnxruntime-web/dist").resolve()
    runtime_size = download_size(peer / name for name in PEER_FILES)
    print("| model | tflower | onnxruntime-web | speed | tflower's download | onnxruntime-web's |")
    print("| --- " * 6 + "|")
    for case in map(Case, arguments.folders):
        with tempfile.TemporaryDirectory() as folder:
            times = race(case, Path(folder), peer, arguments.seconds)
            own_size = download_size(Path(folder).glob("net.*"))
        peer_size = runtime_size + download_size([case.model.with_suffix(".onnx")])
        own, other = times["tflower"], times["onnxruntime-web"]
        sizes = f"{own_size / 1e6:.2f} MB | {peer_size / 1e6:.2f} MB"
        print(f"| {case.name} | {own:.3g} ms | {other:.3g} ms | {other / own:.2f} | {sizes} |", flush=True)


if __name__ == "__main__":
    main()
