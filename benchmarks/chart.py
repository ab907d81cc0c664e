"""Draws the figures that `run.py --json` wrote: each peer's time over tflower's, for each workload.

python benchmarks/chart.py results.json docs/performance.svg
"""

import argparse
import json
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from report import TITLES, Figures, describe_machine

MARKS = {
    "tensorflow": ("o", "#e69f00"),
    "xla": ("s", "#009e73"),
    "onnxruntime": ("D", "#0072b2"),
    "openvino": ("^", "#cc79a7"),
}


def draw(results: Figures) -> Figure:
    rows = {f"{name} ({row['kind']})" if "kind" in row else name: row for name, row in results["workloads"].items()}
    figure = Figure((8, 1.4 + 0.28 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for peer, (marker, colour) in MARKS.items():
        points = [
            (row["engines"][peer]["call"] / row["engines"]["tflower"]["call"], place)
            for place, row in enumerate(rows.values())
            if "ratio" in row and peer in row["engines"]
        ]
        if points:
            axes.scatter(*zip(*points), marker=marker, color=colour, label=TITLES[peer], zorder=2)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(rows)), list(rows))
    axes.invert_yaxis()
    axes.grid(color="0.9")
    axes.set_xlabel("the peer's time over tflower's: right of the line, tflower is faster")
    axes.set_title(describe_machine(results), fontsize="medium")
    axes.legend(loc="lower right")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path, help="an .svg or .png file")
    options = parser.parse_args()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tflower"}):  # Text stays text, and equal figures equal.
        draw(json.loads(options.results.read_text())).savefig(options.picture, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
