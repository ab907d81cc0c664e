"""Times each case at every precision, beside ONNX Runtime's int8: `python benchmarks/precision.py CASE_FOLDER ...`.

The engines have a process each, and take turns. The error is against TensorFlow's float32 results: for floats the
relative root mean square, and else the share of values that differ. ONNX Runtime takes part where the folder has the
model as an .onnx file too. Its static form is calibrated on the very inputs that it is timed with.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from cases import Case
from contenders import CORES, Call
from processes import ProcessFailed, running
from race import median_seconds

PRECISIONS = ("exact", "fast", "bfloat16", "int8")
ONNX_FORMS = ("dynamic", "static")


def _tflower(case: Case, precision: str) -> Call:
    from tflower import load

    model = load(case.model, case.inputs, case.outputs, case.signature, case.checkpoint, precision=precision)
    return partial(model, *case.feeds)


def _onnxruntime(case: Case, form: str) -> Call:
    import onnxruntime
    from onnxruntime import quantization

    source, feeds = case.model.with_suffix(".onnx"), dict(zip(case.inputs, case.feeds))

    class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
        get_next = staticmethod(partial(next, iter([feeds]), None))

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "int8.onnx")
        if form == "dynamic":
            quantization.quantize_dynamic(source, file, weight_type=quantization.QuantType.QUInt8)
        else:
            unsigned = quantization.QuantType.QUInt8
            quantization.quantize_static(source, file, Calibration(), per_channel=True, activation_type=unsigned)
        return partial(onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"]).run, case.outputs, feeds)


def compete(engine: str, folder: str, seconds: float) -> Iterator[float]:
    """In an engine's process: the error of its worst output, and then a round at each step."""
    case = Case(folder)
    call = _tflower(case, engine) if engine in PRECISIONS else _onnxruntime(case, engine)
    results = call()
    yield max(map(_error, results if isinstance(results, list | tuple) else [results], case.expected()))
    while True:
        yield median_seconds(call, seconds)


def _error(found: Any, expected: Any) -> float:
    if expected.dtype.kind != "f":
        return float(np.mean(found != expected))
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Case)
    parser.add_argument("--peers-python", metavar="PYTHON", default=sys.executable, help="(default: this one)")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each engine in a round")
    arguments = parser.parse_args()
    for case in arguments.cases:
        pythons = dict.fromkeys(PRECISIONS, sys.executable)
        if case.model.with_suffix(".onnx").exists():
            pythons |= dict.fromkeys(ONNX_FORMS, arguments.peers_python)
        with ExitStack() as processes:
            steps = {
                engine: processes.enter_context(running(python, compete, engine, case.folder, arguments.seconds))
                for engine, python in pythons.items()
            }
            errors = {}
            for engine, step in list(steps.items()):
                try:
                    errors[engine] = step()
                except ProcessFailed as failure:
                    print(f"{engine} fails on {case.name}: {str(failure).splitlines()[-1]}", file=sys.stderr)
                    del steps[engine]
            best = dict.fromkeys(steps, np.inf)
            for engine in [*steps] * arguments.rounds:
                time.sleep(0.1)  # For the threads of the engine before to stop spinning.
                best[engine] = min(best[engine], steps[engine]())
        print(f"{case.name:28}{'ms':>10}{'exact / it':>12}{'error':>10}")
        for engine, seconds in best.items():
            name = engine if engine in PRECISIONS else f"ONNX Runtime, {engine}"
            print(f"  {name:26}{seconds * 1e3:10.2f}{best['exact'] / seconds:12.2f}{errors[engine]:10.1e}", flush=True)


if __name__ == "__main__":
    main()
