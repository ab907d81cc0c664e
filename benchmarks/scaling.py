"""CPU time and peak memory from a GraphDef file to the first result, as graphs of several forms grow.

python benchmarks/scaling.py [--nodes 2000 20000 100000] [FORM ...]
"""

import argparse
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import tflower
from tflower.runtime import dtypes, protos
from tflower.runtime.formats.attributes import ShapeAttr, encode_attr

SHAPES = {"tensor-chain": (16, 16), "scalar-chain": (), "wide": (16, 16), "varied": (16, 16)}
Node = tuple[str, str, list[str]]  # Its name, op and inputs.


def chain(count: int) -> Iterator[Node]:
    for n in range(count):
        op = ("Mul", "AddV2", "Tanh", "Sub")[n % 4]
        yield f"n{n}", op, [f"n{n - 1}" if n else "x", *["x"] * (op != "Tanh")]


def wide(count: int) -> Iterator[Node]:
    """Independent branches, each with a constant of its own, that one node adds up."""
    for n in range(count // 3):
        yield f"c{n}", "Const", []
        yield f"m{n}", "Mul", ["x", f"c{n}"]
        yield f"t{n}", "Tanh", [f"m{n}"]
    yield "sum", "AddN", [f"t{n}" for n in range(count // 3)]


def varied(count: int) -> Iterator[Node]:
    """Ops in a random order, some of which look back, so that few stretches repeat."""
    generator, names = random.Random(0), ["x"]
    for n in range(count):
        op = generator.choice(["Tanh", "Relu", "Sigmoid", "Softmax", "Neg", "MatMul", "AddV2", "Mul", "Maximum"])
        is_binary = op in ("MatMul", "AddV2", "Mul", "Maximum")
        yield f"n{n}", op, [names[-1], *[generator.choice(names[-8:])] * is_binary]
        names.append(f"n{n}")


def write_graph(form: str, count: int, path: Path) -> None:
    graph, float32 = protos.GraphDef(versions={"producer": 27}), encode_attr(dtypes.float32)
    graph.node.add(name="x", op="Placeholder", attr={"dtype": float32, "shape": encode_attr(ShapeAttr(SHAPES[form]))})
    for number, (name, op, inputs) in enumerate({"wide": wide, "varied": varied}.get(form, chain)(count)):
        attrs = {"T": float32} | ({"N": encode_attr(len(inputs))} if op == "AddN" else {})
        if op == "Const":
            attrs = {"dtype": float32, "value": encode_attr(np.array(number / count, np.float32))}
        graph.node.add(name=name, op=op, input=inputs, attr=attrs)
    path.write_bytes(graph.SerializeToString())


def measure(form: str, count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, x = Path(folder, "graph.pb"), np.full(SHAPES[form], 0.5, np.float32)
        write_graph(form, 8, path)
        tflower.load(path)(x)  # The cost of starting is left out.
        write_graph(form, count, path)
        start, before = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        model = tflower.load(path)
        loaded = time.process_time()
        model(x)
    total, memory = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    print(f"{form:13}{count:8,}{loaded - start:9.2f}{total:9.2f}{total / count * 1e6:9.0f}{memory / 1024:7.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forms", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--nodes", nargs="+", type=int, default=[2_000, 20_000, 100_000])
    parser.add_argument("--here", action="store_true", help="measure the first form and size in this process")
    arguments = parser.parse_args()
    if arguments.here:
        return measure(arguments.forms[0], arguments.nodes[0])
    print(f"{'form':13}{'nodes':>8}{'load s':>9}{'total s':>9}{'us/node':>9}{'MiB':>7}", flush=True)
    for form in arguments.forms:
        for count in arguments.nodes:
            command = [sys.executable, __file__, form, "--here", "--nodes", str(count)]
            subprocess.run(command, env=os.environ | {"TFLOWER_CACHE_DIR": ""}, check=True)


if __name__ == "__main__":
    main()
