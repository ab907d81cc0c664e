"""Assertions, printing and the clock."""

import math

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.checks import Detail
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Trait, Type, Value
from tflower.compiler.ops.common import boxes
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes
from tflower.runtime.host.text.printing import first_elements

_LONGEST_NATIVE = 16  # Integers of one tensor that a native message may show.
_STREAMS = ("stdout", "stderr", "log(info)", "log(warning)", "log(error)")


def _native_summary(x: Value, limit: int) -> tuple[str, list[Detail]] | None:
    """A template and its details, if a check's message can show `x`."""
    if x.known is not None:
        return "{}", [first_elements(x.known, limit)]
    size = x.static_size
    if size is None or x.rank > 1 or x.dtype.kind not in "bi":
        return None
    count = size if limit < 0 else min(size, limit)
    if count > _LONGEST_NATIVE:
        return None
    return " ".join(["{}"] * count) + "..." * (count < size), [core.pick(core.flatten(x), i) for i in range(count)]


def _check(condition: Value, message: str, *details: Detail) -> None:
    """`core.require`, but a failure that is certain waits for run time too, where the effects before it take place."""
    if condition.known is not None and not condition.known:
        condition = current().create(p.NOT, [core.constant(True)], [condition.type]).result
    core.require(condition, message, *details)


@op("Assert", "condition: bool, data: *T ->", traits=Trait.CHECKS)
def assert_(condition: Value, data: list[Value], *, summarize: int = 3) -> None:
    """Only a failure whose data a native message cannot show calls the host. The check behind it fails without one."""
    holds = core.refine(condition, ()) if condition.is_box else condition
    core.require(holds.rank == 0 or holds.shape == (1,), "The condition should be a scalar, but is {}", holds.shape)
    holds = core.reshape(holds, ())
    summaries = [_native_summary(x, summarize) for x in data]
    if None in summaries:
        core.when(~holds, lambda: core.host_call("Assert", data, [], stateful=True, limit=summarize))
    shown = [summary or ("?", []) for summary in summaries]
    message = "assertion failed: " + " ".join(f"[{template}]" for template, _ in shown)
    details = [detail for _, details in shown for detail in details]
    _check(holds, message, *details)


@op("CheckNumerics CheckNumericsV2", "tensor: T -> output: T", traits=Trait.CHECKS)
def check_numerics(x: Value, *, message: str) -> Value:
    elements = boxes.elements_of(x)

    def report() -> None:
        has_nan = core.reduce(core.is_nan(elements), "max")
        has_infinity = core.reduce(core.equal(core.abs_(elements), math.inf), "max")
        for found, what in ((has_nan & has_infinity, "Inf and NaN"), (has_nan, "NaN"), (has_infinity, "Inf")):
            _check(~found, "{} : Tensor had {} values", message, what)

    core.when(~core.reduce(core.abs_(elements) < math.inf, "min"), report)
    return x


@op("Print", "input: T, data: *U -> output: T", traits=Trait.WRITES)
def print_(x: Value, data: list[Value], *, message: str = "", first_n: int = -1, summarize: int = 3) -> Value:
    node = current().node
    core.host_call("Print", data, [], stateful=True, node=node, message=message, first_n=first_n, limit=summarize)
    return x


@op("PrintV2", "input: string ->", ranks=(0,), traits=Trait.WRITES)
def print_string(string: Value, *, output_stream: str = "stderr", end: str = "\n") -> None:
    is_known = output_stream in _STREAMS or output_stream.startswith("file://")
    core.require(is_known, "Unknown output stream '{}': use {} or file://", output_stream, ", ".join(_STREAMS))
    core.host_call("PrintV2", [string], [], stateful=True, stream=output_stream, end=end)


@op("StringFormat", "inputs: *T -> output: string")
def string_format(inputs: list[Value], *, template: str = "%s", placeholder: str = "%s", summarize: int = 3) -> Value:
    pieces = tuple(template.split(placeholder) if placeholder else [template])
    core.require(len(pieces) == len(inputs) + 1, "{} placeholders for {} inputs", len(pieces) - 1, len(inputs))
    return core.host_call("StringFormat", inputs, [Type(dtypes.string, ())], pieces=pieces, count=summarize)[0]


@op("Timestamp", "-> ts: float64", traits=Trait.READS)
def timestamp() -> Value:
    return core.host_call("Timestamp", [], [Type(dtypes.float64, ())], stateful=True)[0]
