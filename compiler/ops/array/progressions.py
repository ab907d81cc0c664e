"""Evenly spaced numbers."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes

_LONGEST = 2.0**62


def _only_element(x: Value) -> Value:
    """Old graphs give these ops vectors of one element for scalars."""
    return core.reshape(core.conform(x, (1,) if x.rank else (), "Shape {} must be that of a scalar, or {}"), ())


def _strides_in(distance: Value, stride: Value) -> Value:
    """Rounded up. Either may be 2^63 or more, so the division is unsigned."""
    distance, stride = (core.convert(x, dtypes.uint64) for x in (distance, stride))
    return core.convert(core.select(distance > 0, (distance - 1) / stride + 1, 0), dtypes.int64)


@op("Range", "start: Tidx, limit: Tidx, delta: Tidx -> output: Tidx", defaults={"Tidx": dtypes.int32})
def range_(start: Value, limit: Value, delta: Value) -> Value:
    dtype = start.dtype
    start, limit, delta = (_only_element(core.refine(x, ()) if x.is_box else x) for x in (start, limit, delta))
    if dtype.is_integer:
        start, limit, delta = (core.scalar(core.dim(x)) for x in (start, limit, delta))
    start, limit, delta = map(core.widen, (start, limit, delta))
    core.require(core.not_equal(delta, 0), "Requires delta != 0")
    core.require((delta < 0) | (start <= limit), "Requires start <= limit when delta > 0")
    core.require((delta > 0) | (start >= limit), "Requires start >= limit when delta < 0")
    distance, stride = core.select(delta > 0, limit - start, start - limit), core.abs_(delta)
    if dtype.is_integer:
        count = distance if core.uniform_value(stride) == 1 else _strides_in(distance, stride)
        core.require(count >= 0, "The range from {} to {} is too long", start, limit)
        first, step = core.convert(start, dtype), core.convert(delta, dtype)
        return first + core.iota([core.as_dim(count)], 0, dtype) * step
    count = core.ceil(distance / stride)
    core.require(count < _LONGEST, "The range is too long")
    steps = core.iota([core.as_dim(core.convert(count, dtypes.int64))])
    return core.convert(start + core.convert(steps, start.dtype) * delta, dtype)


@op("LinSpace", "start: T, stop: T, num: Tidx -> output: T", ranks=(0, 0, 0), defaults={"Tidx": dtypes.int32})
def lin_space(start: Value, stop: Value, num: Value) -> Value:
    count = core.dim(num)
    core.require(count > 0, "Requires num > 0, but it is {}", count)
    steps = core.iota([count])
    inner = start + core.convert(steps, start.dtype) * ((stop - start) / core.scalar(count - 1, start.dtype))
    return core.select(core.equal(steps, 0), start, core.select(core.equal(steps, count - 1), stop, inner))
