"""What a model's runs may have changed, taken from one state and put into another. Internal."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tflower.compiler.core.primitives import LIST_GET, VARIABLE
from tflower.compiler.ops.text.tables import lookup
from tflower.driver.executable import State
from tflower.driver.modules import Modules
from tflower.driver.sources import Source
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType


@dataclass(frozen=True)
class Snapshot:
    variables: Mapping[str, Array]
    asset_paths: list[bytes]

    @staticmethod
    def of(state: State, source: Source, modules: Modules) -> Snapshot:
        return Snapshot(values_in(state, modules), _asset_paths(source))

    def variables_for(self, source: Source) -> dict[str, Array]:
        """A variable that holds an asset's path follows the file to its new place."""
        moved = dict(zip(self.asset_paths, _asset_paths(source)))
        paths = {name: x.item() for name, x in self.variables.items() if x.dtype == object and not x.ndim}
        return {**self.variables, **{name: np.array(moved.get(path, path), object) for name, path in paths.items()}}

    def restore(self, state: State, source: Source) -> None:
        """Undo the initializer's work on a state that began with these variables."""
        for name, value in self.variables_for(source).items():
            if name not in state.initial:
                state.write(name, value)


def values_in(state: State, modules: Modules) -> dict[str, Array]:
    """Of the variables and tables that are initialized."""
    tables = {name: dtypes.int64 for name in state.names() if name.startswith(lookup.PREFIX)}
    values = {}
    for name, dtype in (_variables_of(modules) | tables).items():
        if (value := state.initial.get(name)) is not None or (value := state.read(name, dtype)) is not None:
            values[name] = value
    return values


def _asset_paths(source: Source) -> list[bytes]:
    return list(map(os.fsencode, source.assets.values()))


def _variables_of(modules: Modules) -> dict[str, DType]:
    found = {name: op.attrs["dtype"].base_dtype for name, op in modules.variable_ops()}
    for op in modules.walk():
        if op.kind is LIST_GET and (variable := op.operand.defined_by(VARIABLE)):
            found[variable.attrs["name"]] = op.result.dtype
    return found
