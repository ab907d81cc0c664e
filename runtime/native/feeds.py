"""Whatever the user passes, as the dense array that native code takes, or as a clear error."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError, NotFoundError, OpError
from tflower.runtime.native.callbacks import as_strings
from tflower.runtime.native.program import Port

_WIDENING = {"b": "biufc", "i": "iufc", "u": "iufc", "f": "fcV", "c": "c", "V": "fc"}


def as_feed(value: Any, port: Port) -> Array:
    """Numbers are converted if only precision can be lost: never floats to integers, or integers that do not fit."""
    array, dtype = _as_array(value, port), port.dtype
    if dtype.kind != "O" and array.dtype != dtype.numpy:
        found = _dtype_of(array, port)
        if array.size and dtype.kind not in _WIDENING.get(found.kind, ""):
            raise InvalidArgumentError(f"'{port.name}' takes {dtype.name}, but was fed {found.name}")
        if dtype.is_integer and array.size and not dtype.min <= int(array.min()) <= int(array.max()) <= dtype.max:
            raise InvalidArgumentError(f"'{port.name}' takes {dtype.name}, which cannot hold the values fed")
    shape = port.shape
    if shape is not None and (len(shape) != array.ndim or any(a not in (None, b) for a, b in zip(shape, array.shape))):
        expected = ", ".join("?" if size is None else str(size) for size in shape)
        raise InvalidArgumentError(f"'{port.name}' takes shape [{expected}], but was fed {list(array.shape)}")
    dense = np.require(array, dtype.numpy, ["C", "A", "E"])
    return dense if dense.dtype is dtype.numpy else dense.view(dtype.numpy)


def _as_array(value: Any, port: Port) -> Array:
    try:
        array = np.asarray(value, object if port.dtype.kind == "O" and not isinstance(value, np.ndarray) else None)
        return as_strings(array) if port.dtype is dtypes.string else array
    except (ValueError, OpError) as error:
        raise InvalidArgumentError(f"'{port.name}' takes {port.dtype.name}: {error}") from None


def _dtype_of(array: Array, port: Port) -> dtypes.DType:
    if array.dtype == object and array.size:  # None, say, or an integer of over 64 bits.
        raise InvalidArgumentError(f"'{port.name}' takes {port.dtype.name}, but was fed Python objects")
    try:
        return dtypes.as_dtype(array.dtype)
    except TypeError:
        raise InvalidArgumentError(f"'{port.name}' takes {port.dtype.name}, but was fed {array.dtype}") from None


def as_feeds(values: Sequence[Any], ports: Sequence[Port]) -> list[Array]:
    if len(values) != len(ports):
        names = ", ".join(f"'{port.name}'" for port in ports)
        raise InvalidArgumentError(f"Expected {len(ports)} inputs ({names}), but got {len(values)}")
    arrays = [as_feed(value, port) for value, port in zip(values, ports)]
    for array, port in zip(arrays, ports):
        for axis, position, other in port.ties:
            if array.shape[axis] != arrays[position].shape[other]:
                raise InvalidArgumentError(
                    f"Axis {axis} of '{port.name}' must equal axis {other} of '{ports[position].name}', "
                    f"but the shapes are {list(array.shape)} and {list(arrays[position].shape)}"
                )
    return arrays


def position_of(name: str, names: Sequence[str], what: str) -> int:
    """`x` and `x:0` are one name."""
    for spelling in (name, f"{name}:0", str(name).removesuffix(":0")):
        if spelling in names:
            return names.index(spelling)
    near = get_close_matches(str(name), names, 3) or names[:10]
    raise NotFoundError(
        f"There is no {what} '{name}'. " + (f"Did you mean {_listed(near)}?" if near else "There are none.")
    )


def in_order(feeds: Mapping[str, Any], names: Sequence[str]) -> list[Any]:
    if not isinstance(feeds, Mapping):
        raise InvalidArgumentError(f"The feeds must be a dict with the keys {_listed(names)}, not {type(feeds)}")
    placed = {position_of(name, names, "input"): value for name, value in feeds.items()}
    if len(placed) < len(feeds):
        raise InvalidArgumentError(f"An input is fed twice among {_listed(feeds)}")
    if missing := [name for position, name in enumerate(names) if position not in placed]:
        raise InvalidArgumentError(f"You must feed a value for {_listed(missing)}")
    return [placed[position] for position in range(len(names))]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)
