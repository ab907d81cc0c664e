"""Keras's HDF5 files: a group for each layer, which lists its weights in order."""

import io
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tflower.runtime.errors import DataLossError
from tflower.runtime.os import files, folders
from tflower.v1.framework.graphs import dimension_value
from tflower.v1.keras import backend as K
from tflower.v1.keras.engine.extras import require
from tflower.v1.keras.serialization import serialize

VERSION = "2.2.4-tf"
ENDINGS = "h5", "hdf5", "keras"
_MOST_BYTES = 64512  # In one attribute. A longer list of names is split over several.


def is_hdf5(path: Any) -> bool:
    if not folders.is_file(path):
        return os.path.splitext(path)[1][1:] in ENDINGS
    return files.read_bytes(path, 4) == b"\x89HDF"


def to_json(value: Any) -> str:
    def plain(x: Any) -> Any:
        if hasattr(x, "tolist"):
            return x.tolist()
        x = x.as_list() if hasattr(x, "as_list") else serialize(dimension_value(x))
        if not isinstance(x, dict | list | str | int | float | None):
            raise TypeError(f"A configuration cannot hold {x!r}")
        return x

    return json.dumps(value, default=plain)


@contextmanager
def writing(path: Any, **records: Any) -> Iterator[Any]:
    """`records` become attributes, as JSON."""
    h5py, buffer = require("h5py"), io.BytesIO()
    with h5py.File(buffer, "w") as file:
        _stamp(file)
        file.attrs.update({name: np.bytes_(to_json(value).encode()) for name, value in records.items()})
        yield file
    with files.write_atomically(path) as target:
        target.write(buffer.getbuffer())


@contextmanager
def reading(path: Any) -> Iterator[Any]:
    h5py = require("h5py")
    with files.open_file(path) as source:
        try:
            file = h5py.File(source, "r")
        except OSError as error:
            raise DataLossError(f"'{os.fspath(path)}' is not a whole HDF5 file: {error}") from None
        with file:
            yield file


def _stamp(group: Any) -> None:
    group.attrs.update(backend=np.bytes_(b"tensorflow"), keras_version=np.bytes_(VERSION.encode()))


def _write_names(group: Any, key: str, names: Sequence[str]) -> None:
    array = np.array([name.encode() for name in names], "S")
    parts = np.array_split(array, array.nbytes // _MOST_BYTES + 1)
    group.attrs.update({key: array} if len(parts) == 1 else {f"{key}{number}": x for number, x in enumerate(parts)})


def _read_names(group: Any, key: str) -> list[str]:
    keys = [key] if key in group.attrs else [f"{key}{n}" for n in range(len(group.attrs)) if f"{key}{n}" in group.attrs]
    return [os.fsdecode(name) for key in keys for name in group.attrs[key]]


def write_variables(group: Any, values: Mapping[Any, Any]) -> None:
    _write_names(group, "weight_names", [variable.name for variable in values])
    for variable, value in values.items():
        group[variable.name] = value


def read_values(group: Any) -> list[Any]:
    return [np.asarray(group[name]) for name in _read_names(group, "weight_names")]


def _stored_order(layer: Any) -> list[Any]:
    return [*layer.trainable_weights, *layer.non_trainable_weights]


def write_weights(group: Any, layers: Sequence[Any]) -> None:
    _stamp(group)
    _write_names(group, "layer_names", [layer.name for layer in layers])
    values = dict(
        zip(everything := [x for layer in layers for x in _stored_order(layer)], K.batch_get_value(everything))
    )
    for layer in layers:
        write_variables(group.require_group(layer.name), {x: values[x] for x in _stored_order(layer)})


def read_weights(group: Any, layers: Sequence[Any], by_name: bool) -> None:
    """The layers that have weights are matched in order, or by their names."""
    group = group["model_weights"] if "layer_names" not in group.attrs and "model_weights" in group else group
    stored = {name: values for name in _read_names(group, "layer_names") if (values := read_values(group[name]))}
    own = [layer for layer in layers if _stored_order(layer) and (not by_name or layer.name in stored)]
    if not by_name and len(own) != len(stored):
        raise ValueError(f"The file has weights for {len(stored)} layers, but the model has {len(own)} with weights")
    pairs: list[tuple[Any, Any]] = []
    for layer, values in zip(own, (stored[layer.name] for layer in own) if by_name else stored.values()):
        if len(values) != len(variables := _stored_order(layer)):
            raise ValueError(f"The layer {layer.name} has {len(variables)} weights, but the file has {len(values)}")
        pairs += zip(variables, values)
    K.batch_set_value(pairs)
