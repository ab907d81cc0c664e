"""The benchmark's results as Markdown tables."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

Figures = Mapping[str, Any]
Columns = Mapping[str, Callable[[Figures], str]]
TITLES = {
    "tflower": "tflower",
    "tensorflow": "TensorFlow",
    "xla": "XLA",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
}


def figure(number: float) -> str:
    """Three digits, or the whole part if that is longer."""
    return f"{number:,.{0 if number >= 100 else 1 if number >= 10 else 2}f}"


def geometric_means(workloads: Mapping[str, Figures]) -> dict[str, float]:
    """Of the ratios, for each kind whose workloads all have one."""
    kinds: dict[str, list[float]] = {}
    for row in workloads.values():
        kinds.setdefault(row.get("kind", "case"), []).append(row.get("ratio", 0))
    return {kind: statistics.geometric_mean(ratios) for kind, ratios in kinds.items() if all(ratios)}


def _table(title: str, rows: Mapping[str, Figures], columns: Columns) -> Iterator[str]:
    def cell(column: Callable[[Figures], str], row: Figures) -> str:
        try:
            return column(row)
        except KeyError:  # An engine failed, or did not take part.
            return "-"

    body = [[name, *(cell(column, row) for column in columns.values())] for name, row in rows.items()]
    if body := [line for line in body if set(line[1:]) != {"-"}]:
        head = [title, *columns]
        first, *widths = (max(map(len, column)) for column in zip(head, *body))
        rule = ["-" * first, *("-" * (width - 1) + ":" for width in widths)]
        lines = ([name.ljust(first), *map(str.rjust, cells, widths)] for name, *cells in [head, rule, *body])
        yield "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _tables(results: Figures, engines: Sequence[str]) -> Iterator[str]:
    def each(show: Callable[[Figures, Figures], str]) -> Columns:
        return {TITLES[name]: lambda row, name=name: show(row["engines"][name], row) for name in engines}  # type: ignore[misc]

    def over(top: str, bottom: str, key: str, bottom_key: str = "") -> Callable[[Figures], str]:
        return lambda row: f"{row['engines'][top][key] / row['engines'][bottom][bottom_key or key]:.2f}"

    rows, peak = results["workloads"], results["machine"].get("peak_flops")
    calls = {
        **each(lambda own, _: figure(own["call"] * 1e6)),
        "best peer / tflower": lambda row: figure(row["ratio"]),
    }
    if not any("kind" in row for row in rows.values()):
        calls["host ops"] = lambda row: ", ".join(row["engines"]["tflower"]["host_ops"]).replace("host:", "") or "none"
    yield from _table("µs a call", rows, calls)
    if means := geometric_means(rows):
        yield "Geometric means: " + ", ".join(f"{kind} {figure(mean)}" for kind, mean in means.items())
    firsts = {
        **each(lambda own, _: f"{own['first']:.2f}"),
        "tflower, cached": lambda row: f"{row['engines']['tflower']['first_cached']:.2f}",
        "cold / TensorFlow": over("tflower", "tensorflow", "first"),
        "cached / TensorFlow": over("tflower", "tensorflow", "first_cached", "first"),
    }
    yield from _table("seconds to a first result", rows, firsts)
    yield from _table("peak MB, to a first result", rows, each(lambda own, _: f"{own['megabytes']:.0f}"))
    yield from _table("dynamic batch", rows, {"time / specialised": over("tflower_any_batch", "tflower", "call")})
    if peak:
        shares = each(lambda own, row: f"{row['flops'] / own['call'] / peak:.0%}")
        yield from _table(f"share of {peak / 1e9:.0f} GFLOP/s", rows, shares)


def describe_machine(results: Figures) -> str:
    return "{processor}, {cores} cores".format_map(results["machine"])


def report(results: Figures) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    return "\n\n".join([f"{describe_machine(results)}; {versions}", *_tables(results, results["engines"])])
