"""How names, strings, tensors and attributes are spelt in IR text. Every spelling is exact to the bit."""

import base64
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tflower.compiler.ir.nodes import Symbol
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import InvalidArgumentError, ResourceExhaustedError
from tflower.runtime.formats.attributes import AttrPlaceholder, FunctionRef, ShapeAttr
from tflower.runtime.formats.tensors import MAX_CONSTANT_BYTES, MAX_RANK

LONGEST_LIST = 64
"""A tensor of more numbers than this is written in base64."""
LONGEST_SHOWN = 8
"""`elide` leaves out a tensor of more elements than this, unless they are all the same."""
WORDS: dict[str, Any] = {"true": True, "false": False, "none": None, "nan": math.nan, "inf": math.inf}

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*")
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t", "\r": "\\r"}
_UNESCAPES = {escape.encode(): character.encode() for character, escape in _ESCAPES.items()}
_ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]{2})|.)")
_UNUSUAL = re.compile(r"[^ !#-\[\]-~]")
_ACCEPTED = {"b": (bool,), "i": (int,), "u": (int,), "f": (int, float), "c": (int, float, complex), "O": (str, bytes)}
_ACCEPTED["V"] = _ACCEPTED["f"]


def quote(text: str | bytes) -> str:
    """A string holds UTF-8, with `\\xNN` for each byte that is not part of a printable character."""

    def escape(match: re.Match[str]) -> str:
        character = match[0]
        if character in _ESCAPES or character.isprintable():
            return _ESCAPES.get(character, character)
        return "".join(f"\\x{byte:02x}" for byte in _encode(character))

    return f'"{_UNUSUAL.sub(escape, text if isinstance(text, str) else _decode(text))}"'


def unquote(quoted: str) -> str:
    def unescape(match: re.Match[bytes]) -> bytes:
        if not match[1] and match[0] not in _UNESCAPES:
            raise InvalidArgumentError(r"A backslash in a string starts one of \\ \" \n \t \r \xNN")
        return bytes([int(match[1], 16)]) if match[1] else _UNESCAPES[match[0]]

    return _decode(_ESCAPE.sub(unescape, _encode(quoted[1:-1])))


def unquote_bytes(quoted: str) -> bytes:
    return _encode(unquote(quoted))


def _encode(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raise InvalidArgumentError(f"The string {text[:40]!r} holds half of a surrogate pair") from None


def _decode(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")


def spell_name(name: str) -> str:
    return name if _NAME.fullmatch(name) else quote(name)


def spell_shape(dims: Iterable[object] | None) -> str:
    return "[*]" if dims is None else f"[{', '.join('?' if dim is None else str(dim) for dim in dims)}]"


def spell_attributes(attrs: Mapping[str, Any], elide: bool = False) -> str:
    return "{" + ", ".join(f"{spell_name(name)} = {spell(attrs[name], elide)}" for name in sorted(attrs)) + "}"


def spell(value: Any, elide: bool = False) -> str:
    """The value of an attribute."""
    match value:
        case None | bool() | np.bool_():
            return str(value).lower()
        case int() | np.integer():
            return str(int(value))
        case float() | np.floating():
            return _spell_float(float(value))
        case complex() | np.complexfloating():
            return f"({spell(value.real)}, {spell(value.imag)})"
        case str():
            return quote(value)
        case bytes():
            return f"b{quote(value)}"
        case tuple() | list():
            return f"[{', '.join(spell(item, elide) for item in value)}]"
        case DType() | np.dtype():
            return dtypes.as_dtype(value).short
        case np.ndarray():
            return f"tensor({spell_elements(value, elide)} : {spell(value.dtype)}{spell_shape(value.shape)})"
        case ShapeAttr():
            return f"shape{spell_shape(value.dims)}"
        case Symbol():
            return f"@{spell_name(value.name)}"
        case FunctionRef():
            return f"func({quote(value.name)}{' ' + spell_attributes(dict(value.attrs), elide) if value.attrs else ''})"
        case AttrPlaceholder():
            return f"${spell_name(value.name)}"
    raise InvalidArgumentError(f"An attribute cannot be a {type(value).__name__}")


def _spell_float(number: Any) -> str:
    if number != number:
        return "-nan" if math.copysign(1, number) < 0 else "nan"
    return repr(float(str(number)))  # NumPy gives the fewest digits that tell a number from its neighbours.


def spell_elements(array: Array, elide: bool = False) -> str:
    """One value if all are the same; else nested lists, or the little-endian bytes of a large tensor."""
    if array.size == 0:
        return "[]"
    if array.ndim and is_uniform(array):
        array = array.flat[:1].reshape(())
    if elide and array.size > LONGEST_SHOWN:
        return "..."
    if array.dtype.kind in "OSU":
        return nest([quote(_as_string(item)) for item in array.flat], array.shape)
    if array.size <= LONGEST_LIST and (words := spell_numbers(array)):
        return nest(words, array.shape)
    return f'base64"{base64.b64encode(array.tobytes()).decode()}"'


def _as_string(item: object) -> str | bytes:
    if not isinstance(item, str | bytes):
        raise InvalidArgumentError(f"A constant cannot hold a {type(item).__name__}")
    return item


def is_uniform(array: Array) -> bool:
    if not any(array.strides):
        return True
    if array.dtype.kind in "OSU":
        return all(item == array.flat[0] for item in array.flat)
    bits = np.ascontiguousarray(array).reshape(-1, 1).view(f"u{min(array.itemsize, 8)}")
    return bool((bits[-1] == bits[0]).all() and (bits == bits[0]).all())


def spell_numbers(array: Array) -> list[str] | None:
    """None where decimals would lose something, such as the payload of a NaN."""
    if array.dtype.kind in "biu":
        return [spell(number) for number in array.flat]
    if array.dtype.kind == "c":
        parts = spell_numbers(array.real), spell_numbers(array.imag)
        return parts[0] and parts[1] and [f"({real}, {imag})" for real, imag in zip(parts[0], parts[1])]
    with np.errstate(all="ignore"):
        words = [_spell_float(number) for number in array.flat]
        return words if np.array(list(map(float, words))).astype(array.dtype).tobytes() == array.tobytes() else None


def nest(words: list[str], shape: Sequence[int]) -> str:
    for size in reversed(shape):
        words = [f"[{', '.join(words[start : start + size])}]" for start in range(0, len(words), size)]
    return words[0]


def _require_storable(dtype: DType, shape: Sequence[int]) -> None:
    if len(shape) > MAX_RANK or math.prod(size or 1 for size in shape) * dtype.size > MAX_CONSTANT_BYTES:
        raise ResourceExhaustedError(f"A constant may have {MAX_RANK} dimensions and {MAX_CONSTANT_BYTES >> 30} GiB")


def tensor_from_base64(text: str, dtype: DType, shape: tuple[int, ...]) -> Array:
    """The inverse of `spell_elements`, for its form in base64."""
    _require_storable(dtype, shape)
    if dtype.kind == "O":
        raise InvalidArgumentError(f"Write the elements of a {dtype.short} tensor as strings, not in base64")
    try:
        raw = base64.b64decode(text, validate=True)
    except ValueError:
        raise InvalidArgumentError("This is not base64") from None
    needed = math.prod(shape) * dtype.size
    if len(raw) not in (needed, dtype.size):
        raise InvalidArgumentError(f"{dtype.short}{spell_shape(shape)} takes {needed} bytes, but here are {len(raw)}")
    array = np.frombuffer(raw, np.uint8) != 0 if dtype.is_bool else np.frombuffer(raw, dtype.numpy)
    return array.reshape(shape) if len(raw) == needed else np.broadcast_to(array.reshape(()), shape)


def tensor_from_lists(nested: Any, dtype: DType, shape: tuple[int, ...]) -> Array:
    """The inverse of `spell_elements`, for one value or nested tuples of them."""
    _require_storable(dtype, shape)
    if nested == () and 0 in shape:
        return np.empty(shape, dtype.numpy)
    items = [nested]
    for size in shape if isinstance(nested, tuple) else ():
        if not all(isinstance(row, tuple) and len(row) == size for row in items):
            raise InvalidArgumentError(f"The lists do not have the shape {spell_shape(shape)}")
        items = [item for row in items for item in row]
    for item in items:
        if type(item) not in _ACCEPTED[dtype.kind] or (dtype.is_integer and not dtype.min <= item <= dtype.max):
            raise InvalidArgumentError(f"{spell(item, elide=True)[:40]} is not a value of type {dtype.short}")
    if dtype.kind == "O":
        items = [_encode(item) if isinstance(item, str) else item for item in items]
    with np.errstate(all="ignore"):
        array = np.array(items, np.float64 if dtype.kind in "fV" else dtype.numpy).astype(dtype.numpy)
    return array.reshape(shape) if isinstance(nested, tuple) or not shape else np.broadcast_to(array.reshape(()), shape)
