"""The times of a traced run's kernels: as a StepStats, and from that as a trace for chrome://tracing or Perfetto."""

import json
import time
from typing import Any

from tflower.compiler.frontend.graph import Graph
from tflower.runtime import protos
from tflower.runtime.native.entry import Program

__all__ = ["Timeline"]

DEVICE = "/job:localhost/replica:0/task:0/device:CPU:0"


def record_kernels(program: Program, graph: Graph, stats: protos.StepStats) -> None:
    """Add an entry for each kernel that ran, named after its last node, and reset the timers.

    A timer holds the total of a kernel's runs, so the entries are laid end to end, up to the present.
    """
    totals = list(zip(program.description.timers, *program.timers.T.tolist()))
    program.timers[:] = 0
    clock = time.time_ns() - sum(nanoseconds for _, nanoseconds, _ in totals)
    device = stats.dev_stats.add(device=DEVICE)
    for timer, nanoseconds, runs in totals:
        if not runs:
            continue
        *fused, name = timer.nodes or [timer.label]
        op = graph.nodes.get(name)
        start, clock = clock // 1000, clock + nanoseconds
        device.node_stats.add(
            node_name=name,
            all_start_micros=start,
            op_end_rel_micros=clock // 1000 - start,
            all_end_rel_micros=clock // 1000 - start,
            timeline_label=f"{name} = {op.type if op else 'Kernel'}({', '.join(fused)})",
        )


class Timeline:
    """Formats `RunMetadata.step_stats`."""

    def __init__(self, step_stats: protos.StepStats, graph: Graph | None = None) -> None:
        self._step_stats = step_stats

    def generate_chrome_trace_format(
        self, show_dataflow: bool = True, show_memory: bool = False, op_time: str = "schedule"
    ) -> str:
        """JSON with an event for each kernel. No flow arrows or allocations are recorded, so none are shown."""
        events: list[dict[str, Any]] = []
        for pid, device in enumerate(self._step_stats.dev_stats):
            events.append({"name": "process_name", "ph": "M", "pid": pid, "args": {"name": f"{device.device} Compute"}})
            events += [_event(node, pid) for node in device.node_stats]
        return json.dumps({"traceEvents": events}, indent=4)


def _event(node: protos.NodeExecStats, pid: int) -> dict[str, Any]:
    op_type, _, listed = node.timeline_label.partition(" = ")[2].removesuffix(")").partition("(")
    inputs = {f"input{position}": name for position, name in enumerate(filter(None, listed.split(", ")))}
    times = {"ts": node.all_start_micros, "dur": node.all_end_rel_micros}
    details = {"name": node.node_name, "op": op_type, **inputs}
    return {"name": op_type or node.node_name, "ph": "X", "cat": "Op", "pid": pid, "tid": 0, **times, "args": details}
