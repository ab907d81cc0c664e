"""Looking into a checkpoint without a graph, and starting variables from one."""

import os
from collections.abc import Mapping
from typing import Any

from tflower.compiler.frontend.graph import TensorShape, name_scope, raw
from tflower.runtime import protos
from tflower.runtime.dtypes import DType
from tflower.runtime.formats.checkpoints import read_checkpoint
from tflower.runtime.formats.tensors import decode_dtype
from tflower.v1.state.partitioning import by_stored_name, parts_of, slice_spec
from tflower.v1.state.variables import Variable, global_variables


class CheckpointReader:
    def __init__(self, filepattern: Any) -> None:
        self._checkpoint = read_checkpoint(os.fsdecode(filepattern))

    def debug_string(self) -> bytes:
        kinds = {
            name: protos.DataType.Name(kind.as_datatype_enum) for name, kind in self.get_variable_to_dtype_map().items()
        }
        shapes = {name: ",".join(map(str, shape)) for name, shape in self.get_variable_to_shape_map().items()}
        return "".join(f"{name} ({kinds[name]}) [{shapes[name]}]\n" for name in sorted(kinds)).encode()

    def has_tensor(self, name: str) -> bool:
        return name in self._checkpoint

    def get_tensor(self, name: str) -> Any:
        return self._checkpoint[name].copy()[()]

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {name: list(self._checkpoint.shape(name)) for name in self._checkpoint}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        return {name: decode_dtype(self._checkpoint.dtype_number(name)) for name in self._checkpoint}


def load_checkpoint(ckpt_dir_or_file: Any) -> CheckpointReader:
    return CheckpointReader(ckpt_dir_or_file)


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    return list(CheckpointReader(ckpt_dir_or_file).get_variable_to_shape_map().items())


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    return CheckpointReader(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))


def _sources(assignment_map: Mapping[str, Any]) -> list[tuple[str, list[Variable]]]:
    variables = by_stored_name(global_variables())
    pairs = []
    for key, target in assignment_map.items():
        if not isinstance(target, str):
            pairs.append((key, target if isinstance(target, list) else parts_of(target)))
        elif target in variables:
            pairs.append((key, variables[target]))
        elif key.endswith("/") and target.endswith("/"):
            stored, scope = key.lstrip("/"), target.lstrip("/")
            pairs += [(stored + name.removeprefix(scope), v) for name, v in variables.items() if name.startswith(scope)]
        else:
            raise ValueError(f"'{target}' is not a variable; to map a scope, end both it and '{key}' with a slash")
    return pairs


def init_from_checkpoint(ckpt_dir_or_file: Any, assignment_map: Mapping[str, Any]) -> None:
    """Have variables' initializers read a checkpoint. The map goes from its names or scopes to those of the graph."""
    checkpoint = read_checkpoint(os.fsdecode(ckpt_dir_or_file))
    for key, variable in ((key, part) for key, parts in _sources(assignment_map) for part in parts):
        if key not in checkpoint:
            raise ValueError(f"Tensor {key} is not found in the checkpoint {checkpoint.prefix}")
        place, shape = variable._save_slice_info, checkpoint.shape(key)
        if not TensorShape(place.full_shape if place else variable.shape).is_compatible_with(shape):
            raise ValueError(f"The shape of {variable!r} does not match {shape}, that of {key} in the checkpoint")
        with name_scope("checkpoint_initializer", values=[variable]):
            (value,) = raw.RestoreV2(checkpoint.prefix, [key], [slice_spec(variable)], dtypes=[variable.dtype])
            value.set_shape(place.var_shape if place else shape)
            variable._start_from(value)
