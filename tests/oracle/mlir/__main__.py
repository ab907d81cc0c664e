"""Runs the StableHLO export in XLA, IREE and tflower: `python tests/oracle/mlir [PROGRAM | CASE_FOLDER ...]`.

TFLOWER_MLIR_PYTHON names an interpreter with jax, iree-base-compiler and iree-base-runtime. With no names, every
program in tests/support/primitive_table.py is compared with tflower's interpreter. A case folder holds a model,
its inputs and TensorFlow's results, as case.json describes them.
"""

import argparse
import hashlib
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from importing import difference

FOLDER = Path(__file__).parent
sys.path[:0] = [str(FOLDER.parent), str(FOLDER.parents[1] / "support")]

import kept  # noqa: E402
from primitive_table import PORTABLE  # noqa: E402

import tflower  # noqa: E402
from passes import seeded_inputs  # noqa: E402
from tflower.compiler.core.interpreter import Interpreter  # noqa: E402
from tflower.compiler.ir.parser import parse_module  # noqa: E402
from tflower.driver.stablehlo import export_stablehlo  # noqa: E402

ENGINES = ("xla", "iree", "tflower")
GAPS = {
    ("iree", "power-f32"): "its pow(nan, 0) is nan",
    ("iree", "atan2-f32"): "its atan2(inf, inf) is nan",
    ("iree", "fft"): "it has no sine in float64",
    ("iree", "dynamic-fft"): "it has no sine in float64",
    ("iree", "dynamic-views"): "it has no dynamic_reshape",
    ("iree", "dynamic-pad-and-scan"): "it has no dynamic_reshape",
}
"""What a consumer is known to lack. These are run and reported, but do not fail the script."""


class Case(NamedTuple):
    name: str
    text: str
    inputs: list  # For each run.
    expected: list
    rtol: float = 1e-5
    atol: float = 1e-6


def from_table(name):
    module = parse_module(PORTABLE[name], name)
    inputs = [seeded_inputs(module, seed) for seed in (0, 1, 3)]
    return Case(
        name, export_stablehlo(module).text, inputs, [Interpreter(module, None).run(*arrays) for arrays in inputs]
    )


def from_folder(folder):
    """Through the command line, as a user would."""
    case = json.loads((folder / "case.json").read_text())
    wanted = np.load(folder / "expected.npz")
    feeds = {name: np.load(folder / "inputs.npz")[key] for name, key in case["feeds"].items()}
    command = [sys.executable, "-m", "tflower.tools", "dump", str(folder / case["model"]), "--stage", "mlir"]
    command += [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in feeds.items()]
    command += ["--checks=drop", *(f"--input={name}" for name in feeds)]
    command += [f"--signature={case['signature']}"] if case.get("signature") else []
    command += [f"--checkpoint={folder / case['checkpoint']}"] if case.get("checkpoint") else []
    command += [f"--output={name}" for name in case["fetches"]]
    with tempfile.TemporaryDirectory() as scratch:
        text = subprocess.check_output([*command, f"--state={scratch}/state.npz"], text=True)
        state = dict(np.load(f"{scratch}/state.npz"))
    expected = [wanted[key] for key in case["fetches"].values()]
    return Case(
        folder.name,
        text,
        [[*feeds.values(), *state.values()]],
        [expected],
        case["rtol"],
        case["atol"],
    )


def read_back(case):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.mlir").write_text(case.text)
        try:
            model = tflower.load(Path(folder, "model.mlir"))
            return [list(model.run(dict(zip(model.inputs, inputs))).values()) for inputs in case.inputs]
        except tflower.errors.OpError as error:
            return repr(error)


def ask(engine, cases):
    if engine == "tflower":
        return list(map(read_back, cases))
    python, script = os.environ.get("TFLOWER_MLIR_PYTHON", sys.executable), FOLDER / "consumers.py"
    files = [kept.path("answers", kept.version(python, script), engine, digest(case)) for case in cases]
    found = {file: pickle.loads(file.read_bytes()) for file in files if file.exists()}
    if pending := {file: (case.text, case.inputs) for file, case in zip(files, cases) if file not in found}:
        with tempfile.TemporaryDirectory() as folder:
            questions, answers = Path(folder, "questions"), Path(folder, "answers")
            questions.write_bytes(pickle.dumps(list(pending.values())))
            subprocess.run([python, script, engine, questions, answers], check=True)
            found |= zip(pending, pickle.loads(answers.read_bytes()), strict=True)
        for file in pending:
            if not isinstance(found[file], str):  # An error may pass.
                kept.write(file, pickle.dumps(found[file]))
    return [found[file] for file in files]


def digest(case):
    inputs = [[(x.dtype.str, x.shape, x.tobytes()) for x in run] for run in case.inputs]
    return hashlib.sha256(pickle.dumps((case.text, inputs))).hexdigest()


def complaint(case, answer):
    if isinstance(answer, str):
        return answer[:1500]
    for results, expected in zip(answer, case.expected, strict=True):
        # IREE's integers have no sign. A model's variables follow its results.
        results = [y.view(x.dtype) if y.dtype.kind + x.dtype.kind == "iu" else y for y, x in zip(results, expected)]
        if found := difference(results, expected, case.rtol, case.atol):
            return found
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PORTABLE))
    parser.add_argument("--engine", choices=ENGINES, action="append")
    arguments = parser.parse_args()
    cases = [from_table(name) if name in PORTABLE else from_folder(Path(name)) for name in arguments.names]
    failures = 0
    for engine in arguments.engine or ENGINES:
        found = {case.name: complaint(case, answer) for case, answer in zip(cases, ask(engine, cases))}
        wrong = {name: text for name, text in found.items() if text}
        for name, text in wrong.items():
            print(f"{engine}: {name}:", f"known gap: {GAPS[engine, name]}" if (engine, name) in GAPS else text)
        print(f"{engine}: {len(cases) - len(wrong)} of {len(cases)} agree")
        failures += sum((engine, name) not in GAPS for name in wrong)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
