"""Numbers as text, as C's printf writes them."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.imperative import Buffer, Growing, Locals, as_index, counting, each, repeat, when
from tflower.compiler.ops.common.row_splits import bounds
from tflower.compiler.ops.common.sharing import shared
from tflower.compiler.ops.common.strings.building import joined, repeated
from tflower.compiler.ops.common.strings.scanning import between, one_of, text
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.text.decimals import LAYOUTS, Decimal
from tflower.runtime import dtypes

_INTEGER_ROOM = 20


@shared
def _print_integers(x: Value) -> list[Value]:
    """With their minus signs. Each is written backwards from the end of a place of its own."""
    count = core.product(x.shape)
    codes = Buffer(core.full([count * _INTEGER_ROOM], ord("-"), dtypes.uint8))
    starts = Buffer(core.zeros([count], dtypes.int64))
    with each(x) as (index, number):
        magnitude = core.convert(number if x.dtype.is_unsigned else core.abs_(as_index(number)), dtypes.uint64)
        at = Locals(place=(index + 1) * _INTEGER_ROOM, rest=magnitude, goes_on=True)
        with repeat(lambda: at.goes_on):
            at.place, tens = at.place - 1, core.divide(at.rest, 10)
            codes[at.place] = core.convert(at.rest - 10 * tens + ord("0"), dtypes.uint8)
            at.rest, at.goes_on = tens, tens > 0
        starts[index] = at.place - as_index(number < 0)
    return [between(core.to_string(codes.items), starts.items, (core.iota([count]) + 1) * _INTEGER_ROOM)]


def _write_float(codes: Growing, number: Decimal, letter: str, precision: int, keeps_point: bool) -> None:
    def write(code: Value | int) -> None:
        codes.append(core.convert(code, dtypes.uint8) if isinstance(code, Value) else code)

    decimals = max(precision, 1) - 1 if letter == "g" else precision
    number.round_at(core.constant(-decimals) if letter == "f" else number.first - decimals)
    first = number.first
    has_exponent = (first < -4) | (first > decimals) if letter == "g" else core.constant(letter == "e")
    units = core.select(has_exponent, first, 0)
    at = Locals(last=-decimals if letter == "f" else first - decimals)
    if letter == "g" and not keeps_point:
        with repeat(lambda: (at.last < units) & core.equal(number[at.last], 0)):
            at.last += 1
    with counting(1 - at.last, -core.maximum(first, units)) as place:
        write(number[-place] + ord("0"))
        with when(core.equal(-place, units) & ((at.last < units) | keeps_point)):
            write(ord("."))
    with when(has_exponent):
        size = core.abs_(first)
        write(ord("e"))
        write(core.select(first < 0, ord("-"), ord("+")))
        with when(size >= 100):
            write(size // 100 + ord("0"))
        write(size // 10 % 10 + ord("0"))
        write(size % 10 + ord("0"))


@shared
def _print_floats(x: Value, *, letter: str, precision: int, keeps_point: bool) -> tuple[Value, Value, Value]:
    """The texts without signs, which numbers are negative, and which are finite."""
    layout, count = LAYOUTS[x.dtype], core.product(x.shape)
    signed, fraction = core.bitcast(x, layout.bits), layout.precision - 1
    magnitudes = as_index(signed & layout.bits.max)
    codes, splits = Growing(dtypes.uint8, 10 * count), Buffer(core.zeros([count + 1], dtypes.int64))
    with each(magnitudes) as (index, bits):
        with when(bits < layout.infinity):
            scale = (bits >> fraction) - 1
            whole = core.select(scale < 0, 0, bits - (scale << fraction))  # TensorFlow flushes denormals here too.
            _write_float(codes, Decimal(whole, scale + layout.least), letter, precision, keeps_point)
        splits[index + 1] = codes.size
    texts = core.reshape(between(core.to_string(codes.finish()), *bounds(splits.items)), x.shape)
    is_finite, names = magnitudes < layout.infinity, core.select(magnitudes > layout.infinity, text("nan"), text("inf"))
    return core.select(is_finite, texts, names), signed < 0, is_finite


def _laid_out(body: Value, is_negative: Value, takes_zeros: Value, width: int, flag: str) -> Value:
    sign = core.select(is_negative, text("-"), text(flag if flag in " +" else ""))
    if width <= 0:
        return joined([sign, body])
    lacking = width - core.string_size(sign) - core.string_size(body)
    zeros = core.select(takes_zeros & (flag == "0"), lacking, 0)
    spaces = repeated(" ", lacking - zeros, width)
    return joined([sign, body, spaces] if flag == "-" else [spaces, sign, repeated("0", zeros, width), body])


@op("AsString", "input: T -> output: string")
def as_string(
    x: Value, *, precision: int = -1, scientific: bool = False, shortest: bool = False, width: int = -1, fill: str = ""
) -> Value:
    is_fraction, has_form = x.dtype.kind in "fc", scientific or shortest or precision >= 0
    core.require(is_fraction or not has_form, "A precision or notation is not supported for {}", x.dtype.name)
    core.require(not (scientific and shortest), "Cannot select both scientific and shortest notation")
    one_of(fill, "fill", "", " ", "+", "-", "0", "#")
    no, yes = core.constant(False), core.constant(True)
    if x.dtype.is_bool:
        return core.select(x, text("true"), text("false"))
    if x.dtype is dtypes.string:
        return _laid_out(x, no, no, width, fill if fill == "-" else "")
    if x.dtype.is_integer:
        texts = core.reshape(_print_integers(core.flatten(x))[0], x.shape)
        flag = "" if x.dtype.is_unsigned and fill in " +" else fill
        if width <= 0 and flag not in (" ", "+"):
            return texts
        return _laid_out(core.substring(texts, as_index(x < 0), _INTEGER_ROOM), x < 0, yes, width, flag)
    core.require(is_fraction, "A {} cannot be printed", x.dtype.name)
    parts = core.stack([core.real(x), core.imag(x)]) if x.dtype.is_complex else core.widen(x)
    letter = "e" if scientific else "g" if shortest else "f"
    precision = 6 if precision < 0 else precision
    printed = _print_floats(core.flatten(parts), letter=letter, precision=precision, keeps_point=fill == "#")
    bodies, are_negative, are_finite = (core.reshape(part, parts.shape) for part in printed)
    texts = _laid_out(bodies, are_negative, are_finite, width, fill)
    if x.dtype.is_complex:
        return joined([text("("), core.pick(texts, 0), text(","), core.pick(texts, 1), text(")")])
    return texts
