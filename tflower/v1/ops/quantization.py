"""`tf.quantization`: rounding floats as a quantised model would, so that training can allow for it."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from tflower.compiler.frontend.graph import convert_to_tensor
from tflower.v1.framework.wrapping import known_rank, normalize_axis, wrap

__all__ = [
    "fake_quant_with_min_max_args", "fake_quant_with_min_max_args_gradient", "fake_quant_with_min_max_vars",
    "fake_quant_with_min_max_vars_gradient", "fake_quant_with_min_max_vars_per_channel",
    "fake_quant_with_min_max_vars_per_channel_gradient", "quantize_and_dequantize", "quantize_and_dequantize_v2",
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
    settings = {"signed_input": True, "num_bits": 8, "range_given": False, "round_mode": "HALF_TO_EVEN"}
    late = {"narrow_range": False, "axis": None}
    add = wrap(op_type, "input input_min input_max", name=None, late=late, **settings)

    @functools.wraps(add)
    def rounded(*args: Any, **keywords: Any) -> Any:
        given = inspect.signature(add).bind(*args, **keywords).arguments
        if (axis := given.get("axis")) is not None and axis < 0:  # To the op, -1 means no axis.
            given["axis"] = normalize_axis(axis, known_rank(convert_to_tensor(given["input"]), "A negative axis"))
        return add(**given)

    return rounded


quantize_and_dequantize, quantize_and_dequantize_v2 = map(
    _rounding, ("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4")
)
