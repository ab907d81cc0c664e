"""The layers of an eight-bit graph. Each takes and gives levels with the ends of their range."""

from functools import partial, reduce

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.array import shapes
from tflower.compiler.ops.common.layouts import Ints
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.image import resizing
from tflower.compiler.ops.linalg import products
from tflower.compiler.ops.nn import convolution, pooling
from tflower.compiler.ops.quantized.conversions import Range, range_end, saturated
from tflower.compiler.ops.quantized.onednn import plain_convolution
from tflower.runtime.dtypes import DType, float32, float64, int8, int32, int64, uint8


def _ends(*names: str) -> str:
    return ", ".join(f"min_{name}: float32, max_{name}: float32" for name in names)


def _ranges(a: Value, b: Value, ends: tuple[Value, ...], result: DType) -> tuple[Range, Range]:
    core.require(result is int32, "The result must be qint32, not {}", result.name)
    return Range.of(a, *ends[:2]), Range.of(b, *ends[2:])


def _factors(a: Value, b: Value, ends: tuple[Value, ...], result: DType) -> tuple[Value, Value, list[Value]]:
    """The operands counted from their zeros, and the range of their product."""
    first, second = _ranges(a, b, ends, result)
    a, b = (core.convert(x, int32) - core.convert(own.level_of(0.0), int32) for x, own in ((a, first), (b, second)))
    step = first.step * second.step
    return a, b, [step * float(int32.min), step * float(int32.max)]


@op(
    "QuantizedConv2D",
    f"input: Tinput, filter: Tfilter, {_ends('input', 'filter')} -> output: out_type, {_ends('output')}",
    ranks=(4, 4),
)
def convolve(
    x: Value,
    filter: Value,
    *ends: Value,
    strides: Ints,
    padding: str,
    dilations: Ints = (1, 1, 1, 1),
    out_type: DType = int32,
) -> list[Value]:
    if filter.dtype is int8:
        return plain_convolution(
            x, filter, *ends, out_type=out_type, strides=strides, padding=padding, dilations=dilations
        )
    x, filter, limits = _factors(x, filter, ends, out_type)
    return [convolution.convolution(x, filter, strides=strides, padding=padding, dilations=dilations), *limits]


@op("QuantizedMatMul", f"a: T1, b: T2, {_ends('a', 'b')} -> out: Toutput, {_ends('out')}", ranks=(2, 2))
def matmul(
    a: Value, b: Value, *ends: Value, transpose_a: bool = False, transpose_b: bool = False, Toutput: DType = int32
) -> list[Value]:
    for own in _ranges(a, b, ends, Toutput):
        core.require(own.low < own.high, "The end of an operand's range must be above its start")
    a, b, limits = _factors(a, b, ends, Toutput)
    return [products.matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b), *limits]


_ELEMENTWISE = f"x: T1, y: T2, {_ends('x', 'y')} -> z: Toutput, {_ends('z')}"


@op("QuantizedMul", _ELEMENTWISE)
def multiply(x: Value, y: Value, *ends: Value, Toutput: DType = int32) -> list[Value]:
    x, y, limits = _factors(x, y, ends, Toutput)
    return [x * y, *limits]


def _symmetric(ranges: tuple[Range, ...], headroom: int, dtype: DType) -> Range:
    reach = reduce(core.maximum, (core.abs_(end) for own in ranges for end in own.ends)) * headroom
    return Range(-reach, reach, dtype)


@op("QuantizedAdd", _ELEMENTWISE)
def add(x: Value, y: Value, *ends: Value, Toutput: DType = int32) -> list[Value]:
    """A level of each operand becomes a whole number of the sum's levels, but a single number is converted exactly."""
    core.require(x.dtype is uint8 and y.dtype is uint8, "The operands must be quint8")
    ranges = _ranges(x, y, ends, Toutput)
    total = _symmetric(ranges, 1 << 14, Toutput)

    def widened(levels: Value, own: Range, is_single: Value) -> Value:
        first, second = (total.level_of(own.float_of(level)) for level in (0, 1))
        exact = total.level_of(own.float_of(core.reduce(levels, "max")))
        return saturated(core.select(is_single, exact, first + core.convert(levels, int64) * (second - first)), Toutput)

    x_alone, y_alone = (core.equal(core.scalar(core.product(levels.shape)), 1) for levels in (x, y))
    return [widened(x, ranges[0], x_alone) + widened(y, ranges[1], y_alone & ~x_alone), *total.ends]


@op(
    "QuantizedBiasAdd",
    f"input: T1, bias: T2, {_ends('input', 'bias')} -> output: out_type, {_ends('out')}",
    ranks=(None, 1),
)
def bias_add(x: Value, bias: Value, *ends: Value, out_type: DType) -> list[Value]:
    core.require(x.rank >= 2, "The input must be at least a matrix, but has shape {}", x.shape)
    bias = core.conform(bias, x.shape[-1:], "Must provide as many biases as the last dimension: {} vs. {}")
    first, second = _ranges(x, bias, ends, out_type)
    total = _symmetric((first, second), 1 << 17, out_type)
    shift = total.levels(second.floats(bias)) + saturated(total.level_of(0.0), out_type)
    return [total.levels(first.floats(x)) + shift, *total.ends]


def _relu(limit: float | None, x: Value, low: Value, high: Value, *, out_type: DType = uint8) -> list[Value]:
    core.require(out_type is x.dtype, "out_type must be the type of the features")
    own = Range.of(x, low, high)
    x = core.maximum(x, saturated(own.level_of(0.0), x.dtype))
    return [x if limit is None else core.minimum(x, saturated(own.level_of(limit), x.dtype)), *own.ends]


_ACTIVATION = f"features: Tinput, {_ends('features')} -> activations: out_type, {_ends('activations')}"
op("QuantizedRelu", _ACTIVATION)(partial(_relu, None))
op("QuantizedRelu6", _ACTIVATION)(partial(_relu, 6.0))

_POOL = f"input: T, {_ends('input')} -> output: T, {_ends('output')}"


@op("QuantizedMaxPool", _POOL, ranks=(4,))
def max_pool(x: Value, *ends: Value, ksize: Ints, strides: Ints, padding: str) -> list[Value]:
    return [pooling.max_pool(x, ksize=ksize, strides=strides, padding=padding), *map(range_end, ends)]


@op("QuantizedAvgPool", _POOL, ranks=(4,))
def average_pool(x: Value, *ends: Value, ksize: Ints, strides: Ints, padding: str) -> list[Value]:
    """The mean is truncated. A whole one must not come out just below itself, and no other is within 1e-9 of that."""
    mean = pooling.avg_pool(core.convert(x, float64), ksize=ksize, strides=strides, padding=padding)
    return [saturated(mean * (1 + 1e-12), x.dtype), *map(range_end, ends)]


@op(
    "QuantizedReshape",
    "tensor: T, shape: Tshape, input_min: float32, input_max: float32"
    " -> output: T, output_min: float32, output_max: float32",
    defaults={"Tshape": int32},
)
def reshape(x: Value, shape: Value, *ends: Value) -> list[Value]:
    return [shapes.reshape(x, shape), *map(range_end, ends)]


@op(
    "QuantizedConcat",
    "concat_dim: int32, values: N * T, input_mins: N * float32, input_maxes: N * float32"
    " -> output: T, output_min: float32, output_max: float32",
    ranks=(0,),
)
def concat(axis: Value, parts: list[Value], lows: list[Value], highs: list[Value]) -> list[Value]:
    """The parts move into one range, which holds zero, and is symmetric for a signed type."""
    core.require(bool(parts), "There is nothing to join")
    ranges, dtype = tuple(map(Range.of, parts, lows, highs)), parts[0].dtype
    low, high = reduce(core.minimum, (r.low for r in ranges)), reduce(core.maximum, (r.high for r in ranges))
    total = Range(core.minimum(low, 0), high, dtype) if dtype.is_unsigned else _symmetric(ranges, 1, dtype)
    moved = [
        core.select(core.equal(own.low, total.low) & core.equal(own.high, total.high), x, total.levels(own.floats(x)))
        for x, own in zip(parts, ranges)
    ]
    return [core.concat(moved, core.static_int(axis, "concat_dim")), *total.ends]


@op(
    "QuantizedConcatV2",
    "values: N * T, axis: Tidx, input_mins: N * float32, input_maxes: N * float32"
    " -> output: T, output_min: float32, output_max: float32",
    ranks=(None, 0),
    defaults={"Tidx": int32},
)
def concat_v2(parts: list[Value], axis: Value, lows: list[Value], highs: list[Value]) -> list[Value]:
    return concat(axis, parts, lows, highs)


@op(
    "QuantizedResizeBilinear",
    "images: T, size: int32, min: float32, max: float32 -> resized_images: T, out_min: float32, out_max: float32",
    ranks=(4, 1),
)
def resize(
    x: Value, size: Value, *ends: Value, align_corners: bool = False, half_pixel_centers: bool = False
) -> list[Value]:
    if x.dtype is float32:
        resized = resizing.resize_bilinear(x, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers)
    else:
        resized = resizing.resize_in_fixed_point(
            x, size, 7 if x.dtype.size == 1 else 30, align_corners, half_pixel_centers
        )
    return [resized, *map(range_end, ends)]
