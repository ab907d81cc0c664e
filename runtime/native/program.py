"""What a loader must know of a compiled program, and the JSON that carries it in caches and libraries."""

import base64
import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType

FIRST_BINDING = 3
"""Before the variables and callbacks come the constants, the constant strings, and the timers."""


class _Document:
    """A record that is stored by itself."""

    def to_json(self) -> str:
        return json.dumps(_encode(self), separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        if not isinstance(record := _decode(json.loads(text)), cls):
            raise TypeError(f"Expected a {cls.__name__}")
        return record


@dataclass(frozen=True)
class Port:
    """An input or output. None is a size, or a rank, that is left to run time."""

    name: str
    dtype: DType
    shape: tuple[int | None, ...] | None
    ties: tuple[tuple[int, int, int], ...] = ()  # An axis, with the earlier input and axis that it must equal.


@dataclass(frozen=True)
class CallbackSite:
    binding: int
    token: str
    attrs: Mapping[str, Any]
    operands: tuple[DType, ...]
    results: tuple[DType, ...]
    node: str


@dataclass(frozen=True)
class Timer:
    """A kernel of a profiled program, which counts its nanoseconds and its runs."""

    label: str
    nodes: tuple[str, ...]


@dataclass(frozen=True)
class Description(_Document):
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    variables: Mapping[str, int]  # The place of each among the bindings.
    callbacks: tuple[CallbackSite, ...]
    strings: tuple[bytes, ...]
    binding_count: int
    is_brief: bool  # Too short to be worth letting other Python threads run.
    keeps_objects: bool  # The host's objects may stay in variables, so their handles must outlive a run.
    timers: tuple[Timer, ...] = ()


@dataclass(frozen=True)
class Placed:
    """An array among the weights of a library."""

    offset: int
    dtype: DType
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Part:
    """A program in a library."""

    symbol: str
    description: Description
    constants: Placed


@dataclass(frozen=True)
class Manifest(_Document):
    """What a library holds. The function that `exporter` names fills an array with the addresses of the `exports`."""

    main: Part
    initializer: Part | None
    variables: Mapping[str, Placed | Array]  # Their first values. Strings are not among the weights.
    exporter: str
    exports: tuple[str, ...]

    @property
    def parts(self) -> tuple[Part, ...]:
        return (self.main, self.initializer) if self.initializer else (self.main,)


_RECORDS = {record.__name__: record for record in (Port, CallbackSite, Timer, Description, Placed, Part, Manifest)}


def _encode(thing: Any) -> Any:
    """What JSON lacks becomes an object whose one key says what it is."""
    if isinstance(thing, tuple | list):
        return [_encode(item) for item in thing]
    if isinstance(thing, Mapping):
        return {"map": {key: _encode(item) for key, item in thing.items()}}
    if isinstance(thing, DType):
        return {"dtype": thing.as_datatype_enum}
    if isinstance(thing, bytes):
        return {"bytes": base64.b64encode(thing).decode()}
    if isinstance(thing, np.ndarray):
        items = thing.ravel().tolist() if thing.dtype == object else thing.tobytes()
        return {"array": _encode((dtypes.as_dtype(thing.dtype), thing.shape, items))}
    if type(thing).__name__ in _RECORDS:
        return {type(thing).__name__: _encode([getattr(thing, field.name) for field in dataclasses.fields(thing)])}
    return thing.item() if isinstance(thing, np.generic) else thing


def _decode(thing: Any) -> Any:
    if isinstance(thing, list):
        return tuple(_decode(item) for item in thing)
    if not isinstance(thing, dict):
        return thing
    ((tag, content),) = thing.items()
    match tag:
        case "map":
            return {key: _decode(item) for key, item in content.items()}
        case "dtype":
            return dtypes.as_dtype(content)
        case "bytes":
            return base64.b64decode(content)
        case "array":
            dtype, shape, items = _decode(content)
            return (np.array(items, object) if dtype.kind == "O" else np.frombuffer(items, dtype.numpy)).reshape(shape)
    return _RECORDS[tag](*_decode(content))


def aligned_bytes(size: int) -> Array:
    """Zeros that start on a cache line."""
    room = np.zeros(size + 64, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + size]
