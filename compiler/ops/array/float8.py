"""Eight-bit floats. As in TensorFlow, they are stored, moved and cast, but nothing computes in them."""

import numpy as np

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.runtime.dtypes import DType, float32, float64, int32, int64, uint8

_SIGN, _NAN = 0x80, 0x7F


def widened(x: Value) -> Value:
    """As float32, which holds each of the 256 values."""
    numbers = np.arange(256, dtype=np.uint8).view(x.dtype.numpy).astype(np.float32)
    return core.gather(core.constant(numbers, float32), [core.convert(core.bitcast(x, uint8), int32)])


def narrowed(x: Value, dtype: DType) -> Value:
    """The nearest value, ties to even. Beyond the largest comes infinity, or NaN in a format that has none."""
    fraction_bits, least = dtype.limits.nmant, dtype.limits.minexp
    x = core.convert(x, float64)
    size = core.minimum(core.abs_(x), float(dtype.max) * 2)
    exponent = core.maximum((core.bitcast(size, int64) >> 52) - 1023, least)
    steps = core.round_(size * core.bitcast((1023 + fraction_bits - exponent) << 52, float64))
    code = core.convert(steps, int64) + ((exponent - least) << fraction_bits)
    beyond = int(np.array(dtype.max, dtype.numpy).view(np.uint8)) + 1
    code = core.select(core.is_nan(x), _NAN, core.minimum(code, beyond))
    return core.bitcast(core.convert(core.select(core.bitcast(x, int64) < 0, code | _SIGN, code), uint8), dtype)
