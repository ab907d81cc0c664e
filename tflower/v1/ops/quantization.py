"""`tf.quantization`: floats as small integers, and the rounding that lets training allow for those."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, raw
from tflower.v1.framework.wrapping import known_rank, normalize_axis, wrap

__all__ = [
    "dequantize", "fake_quant_with_min_max_args", "fake_quant_with_min_max_args_gradient",
    "fake_quant_with_min_max_vars", "fake_quant_with_min_max_vars_gradient", "fake_quant_with_min_max_vars_per_channel",
    "fake_quant_with_min_max_vars_per_channel_gradient", "quantize", "quantize_and_dequantize",
    "quantize_and_dequantize_v2",
]  # fmt: skip

fake_quant_with_min_max_args = wrap(
    "FakeQuantWithMinMaxArgs", "inputs", min=-6.0, max=6.0, num_bits=8, narrow_range=False
)
fake_quant_with_min_max_vars, fake_quant_with_min_max_vars_per_channel = (
    wrap(f"FakeQuantWithMinMax{form}", "inputs min max", num_bits=8, narrow_range=False)
    for form in ("Vars", "VarsPerChannel")
)
fake_quant_with_min_max_args_gradient = wrap(
    "FakeQuantWithMinMaxArgsGradient", "gradients inputs", min=-6.0, max=6.0, num_bits=8, narrow_range=False
)
fake_quant_with_min_max_vars_gradient, fake_quant_with_min_max_vars_per_channel_gradient = (
    wrap(f"FakeQuantWithMinMax{form}Gradient", "gradients inputs min max", num_bits=8, narrow_range=False)
    for form in ("Vars", "VarsPerChannel")
)


def _rounding(op_type: str) -> Callable[..., Any]:
    settings: dict[str, Any] = {"signed_input": True, "num_bits": 8, "range_given": False, "round_mode": "HALF_TO_EVEN"}
    late = {"narrow_range": False, "axis": None}
    add = wrap(op_type, "input input_min input_max", name=None, late=late, **settings)

    @functools.wraps(add)
    def rounded(*args: Any, **keywords: Any) -> Any:
        given = inspect.signature(add).bind(*args, **keywords).arguments
        return add(**given | {"axis": _axis_of(given["input"], given.get("axis"))})

    return rounded


quantize_and_dequantize, quantize_and_dequantize_v2 = map(
    _rounding, ("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4")
)


class Quantized(NamedTuple):
    output: Tensor
    output_min: Tensor
    output_max: Tensor


def _axis_of(x: Any, axis: int | None) -> int:
    """To the ops, -1 means no axis."""
    if axis is None:
        return -1
    return axis if axis >= 0 else normalize_axis(axis, known_rank(convert_to_tensor(x), "A negative axis"))


def quantize(
    input: Any,
    min_range: Any,
    max_range: Any,
    T: Any,
    mode: str = "MIN_COMBINED",
    round_mode: str = "HALF_AWAY_FROM_ZERO",
    name: str | None = None,
    narrow_range: bool = False,
    axis: int | None = None,
    ensure_minimum_range: float = 0.01,
) -> Quantized:
    ranges = {"narrow_range": narrow_range, "axis": _axis_of(input, axis), "ensure_minimum_range": ensure_minimum_range}
    operands = (convert_to_tensor(x, "float32") for x in (input, min_range, max_range))
    return Quantized(*raw.QuantizeV2(*operands, T=T, mode=mode, round_mode=round_mode, name=name, **ranges))


def dequantize(
    input: Any,
    min_range: Any,
    max_range: Any,
    mode: str = "MIN_COMBINED",
    name: str | None = None,
    axis: int | None = None,
    narrow_range: bool = False,
    dtype: Any = "float32",
) -> Any:
    limits = (convert_to_tensor(x, "float32") for x in (min_range, max_range))
    ranges = {"narrow_range": narrow_range, "axis": _axis_of(input, axis)}
    return raw.Dequantize(input, *limits, mode=mode, name=name, dtype=dtype, **ranges)
