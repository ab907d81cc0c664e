"""From one dtype to another: by value, by bits, and between complex numbers and their parts."""

from collections.abc import Callable
from functools import reduce

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.array import float8
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import UnimplementedError

_MANTISSA_BITS = {dtypes.bfloat16: 7, dtypes.float16: 10, dtypes.float32: 23, dtypes.float64: 52}
_FROM_COMPLEX = {"T": dtypes.complex64, "Tout": dtypes.float32}


def _unsigned(size: int) -> DType:
    return dtypes.as_dtype(f"uint{8 * size}")


def _truncated(x: Value, dtype: DType) -> Value:
    """`x` without the bits of its mantissa that `dtype` has no room for."""
    if x.dtype.is_complex:
        return core.complex_(_truncated(core.real(x), dtype), _truncated(core.imag(x), dtype))
    surplus = _MANTISSA_BITS[x.dtype] - _MANTISSA_BITS[dtype.real_dtype]
    if surplus <= 0:
        return x
    bits = core.bitcast(x, _unsigned(x.dtype.size)) & (-1 << surplus)
    return core.select(core.is_nan(x), x, core.bitcast(bits, x.dtype))


@op("Cast", "x: SrcT -> y: DstT")
def cast(x: Value, *, DstT: DType, Truncate: bool = False) -> Value:
    if x.dtype is not DstT and "V" in (x.dtype.kind, DstT.kind):
        if Truncate and DstT.kind == "V":
            raise UnimplementedError(f"A cast to {DstT.name} cannot truncate")
        x = float8.widened(x) if x.dtype.kind == "V" else x
        return float8.narrowed(x, DstT) if DstT.kind == "V" else core.convert(x, DstT)
    if Truncate and x.dtype.kind in "fc" and DstT.kind in "fc":
        x = _truncated(x, DstT)
    return core.convert(x, DstT)


def _halves(x: Value) -> list[Value]:
    """The low and the high half of each element's bytes."""
    if x.dtype.is_complex:
        return [core.real(x), core.imag(x)]
    bits = core.bitcast(x, _unsigned(x.dtype.size))
    return [core.convert(half, _unsigned(x.dtype.size // 2)) for half in (bits, bits >> 4 * x.dtype.size)]


def _joined(parts: list[Value], dtype: DType) -> Value:
    """One element from its pieces, the lowest first."""
    if len(parts) == 1:
        return core.bitcast(parts[0], dtype)
    if dtype.is_complex:
        middle = len(parts) // 2
        return core.complex_(_joined(parts[:middle], dtype.real_dtype), _joined(parts[middle:], dtype.real_dtype))
    size = parts[0].dtype.size
    wide = [core.convert(core.bitcast(part, _unsigned(size)), _unsigned(dtype.size)) for part in parts]
    return core.bitcast(reduce(core.bitwise_or, (part << 8 * size * i for i, part in enumerate(wide))), dtype)


@op("Bitcast", "input: T -> output: type")
def bitcast(x: Value, *, type: DType) -> Value:
    """A narrower type adds a last axis, and a wider one consumes it."""
    core.require(x.dtype.kind in "iufc" and type.kind in "iufc", "Cannot bitcast {} to {}", x.dtype.name, type.name)
    if type.size == x.dtype.size:
        return core.bitcast(x, type)
    if type.size < x.dtype.size:
        parts = [x]
        while parts[0].dtype.size > type.size:
            parts = [half for part in parts for half in _halves(part)]
        return core.stack([core.bitcast(part, type) for part in parts], -1)
    count = type.size // x.dtype.size
    message = "Cannot bitcast {} to {}: the shape {} must end in {}"
    core.require(x.rank > 0 and core.same_size(x.shape[-1], count), message, x.dtype.name, type.name, x.shape, count)
    return _joined([core.pick(x, position, -1) for position in range(count)], type)


@op("Complex", "real: T, imag: T -> out: Tout", defaults={"T": dtypes.float32})
def complex_(real: Value, imag: Value, *, Tout: DType = dtypes.complex64) -> Value:
    core.require(Tout.is_complex, "Tout must be a complex dtype, not {}", Tout.name)
    return core.complex_(core.convert(real, Tout.real_dtype), core.convert(imag, Tout.real_dtype))


def _define_part(name: str, signature: str, part: Callable[[Value], Value]) -> None:
    @op(name, signature, defaults=_FROM_COMPLEX)
    def lower(x: Value, *, Tout: DType) -> Value:
        return core.convert(part(x), Tout)


_define_part("Real", "input: T -> output: Tout", core.real)
_define_part("Imag", "input: T -> output: Tout", core.imag)
_define_part("Angle", "input: T -> output: Tout", lambda z: core.atan2(core.imag(z), core.real(z)))
_define_part("ComplexAbs", "x: T -> y: Tout", core.abs_)
op("Conj", "input: T -> output: T", defaults={"T": dtypes.complex64})(core.conjugate)
