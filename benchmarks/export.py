"""Writes workloads as case folders: tflower.v1 builds the graphs, and the peers' interpreter adds the rest."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from cases import Case

_RTOL, _ATOL_OF_LARGEST = 1e-3, 1e-4


def _build(name: str, any_batch: bool) -> Any:
    from workloads import WORKLOADS, Layers, tf

    shapes = [(None, *shape[1:]) if any_batch else shape for shape in WORKLOADS[name].shapes]
    with tf.Graph().as_default() as graph:
        inputs = [tf.placeholder(tf.float32, shape, f"x{position}") for position, shape in enumerate(shapes)]
        tf.identity(WORKLOADS[name].build(Layers(), *inputs), "y")
    return graph


def _flops(op: Any) -> int:
    """Of a product or a convolution by its definition, whatever an engine saves."""
    if op.type == "Conv2D":
        depth = math.prod(op.inputs[1].static_shape[:3])
    elif "MatMul" in op.type:
        depth = op.inputs[0].static_shape[-2 if op.attrs.get("transpose_a") or op.attrs.get("adj_x") else -1]
    else:
        return 0
    return int(2 * depth * math.prod(op.outputs[0].static_shape))


def write_graph(name: str, folder: Path) -> None:
    from workloads import WORKLOADS

    workload, graph, random = WORKLOADS[name], _build(name, any_batch=False), np.random.default_rng(0)
    inputs: dict[str, Any] = {f"x{i}": random.standard_normal(s, np.float32) for i, s in enumerate(workload.shapes)}
    fields = {"model": "graph.pb", "feeds": {f"{key}:0": key for key in inputs}, "fetches": {"y:0": "y"}}
    extras: dict[str, Any] = {"kind": workload.kind, "stateless": True}
    folder.mkdir()
    np.savez(folder / "inputs.npz", **inputs)
    (folder / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    if workload.is_batch:
        extras["any_batch"] = "any_batch.pb"
        (folder / "any_batch.pb").write_bytes(_build(name, any_batch=True).as_graph_def().SerializeToString())
    if workload.kind == "compute":
        extras["flops"] = sum(map(_flops, graph.get_operations()))
    (folder / "case.json").write_text(json.dumps(fields | extras))


def add_results(folders: Sequence[str], with_onnx: bool) -> None:
    """Under the peers' interpreter. Converting to ONNX is no part of anybody's time."""
    from contenders import tensorflow

    for case in map(Case, folders):
        (result,) = tensorflow(case)()
        np.savez(case.folder / "expected.npz", y=result)
        tolerances = {"rtol": _RTOL, "atol": _ATOL_OF_LARGEST * float(np.abs(result).max())}
        (case.folder / "case.json").write_text(json.dumps(case.fields | tolerances))
        if with_onnx:
            _write_onnx(case)


def _write_onnx(case: Case) -> None:
    import tensorflow.compat.v1 as tf
    from tf2onnx.convert import from_graph_def

    graph_def, path = tf.GraphDef.FromString(case.model.read_bytes()), str(case.model.with_suffix(".onnx"))
    from_graph_def(graph_def, input_names=case.inputs, output_names=case.outputs, opset=18, output_path=path)
