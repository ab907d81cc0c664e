"""An array of tensors that loops fill and read."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any

from tflower.compiler.frontend.graph import Operation, Tensor, TensorShape, build, convert_to_tensor, name_scope, raw
from tflower.compiler.frontend.graph.inference import assume_shape, partial_value
from tflower.runtime import dtypes


@dataclass
class _Elements:
    """What is known of the elements' shape. All versions of one array share it."""

    shape: TensorShape


class TensorArray:
    """Each method that writes returns a new object, whose `flow` orders later uses after the write."""

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Tensor | None = None,
        flow: Tensor | None = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if (handle is None) == (size is None):
            raise ValueError("Give either `size` or `handle`: size must be provided if handle is not provided")
        if (handle is None) != (flow is None):
            raise ValueError("Give `flow` if, and only if, you give `handle`")
        self.dtype = dtypes.as_dtype(dtype).base_dtype
        self.dynamic_size = bool(dynamic_size)
        self._infer_shape = infer_shape
        self._elements = _Elements(TensorShape(element_shape))
        self._size: int | None = None
        if handle is None or flow is None:
            with name_scope(name, "TensorArray", [size]) as scope:
                size = convert_to_tensor(size, dtypes.int32, "size")
                handle, flow = raw.TensorArrayV3(
                    size,
                    dtype=self.dtype,
                    element_shape=self.element_shape,
                    identical_element_shapes=infer_shape,
                    dynamic_size=self.dynamic_size,
                    clear_after_read=clear_after_read if size.graph.clears_arrays else False,
                    tensor_array_name=tensor_array_name,
                    name=scope,
                )
            self._size = None if dynamic_size else (partial_value(size) or [None])[0]
        self.handle: Tensor = handle
        self.flow: Tensor = flow

    @property
    def element_shape(self) -> TensorShape:
        return self._elements.shape

    def with_flow(self, flow: Tensor, handle: Tensor | None = None) -> TensorArray:
        array = copy.copy(self)
        array.flow, array.handle = flow, self.handle if handle is None else handle
        return array

    def identity(self) -> TensorArray:
        return self.with_flow(raw.Identity(self.flow))

    def grad(self, source: str, flow: Tensor | None = None, name: str | None = None) -> TensorArray:
        handle, flow = raw.TensorArrayGradV3(self.handle, self.flow if flow is None else flow, source=source, name=name)
        return self.with_flow(flow, handle)

    def _get(self, op_type: str, *inputs: Any, shape: TensorShape, name: str | None, **attrs: Any) -> Tensor:
        result = build(op_type, self.handle, *inputs, self.flow, dtype=self.dtype, name=name, **attrs)
        value: Tensor = result if isinstance(result, Tensor) else result[0]
        assume_shape(value, shape.sizes)  # Lowering has seen only the writes so far, and a loop may have later ones.
        return value

    def size(self, name: str | None = None) -> Tensor:
        size: Tensor = raw.TensorArraySizeV3(self.handle, self.flow, name=name)
        return size

    def close(self, name: str | None = None) -> Operation:
        op: Operation = raw.TensorArrayCloseV3(self.handle, name=name)
        return op

    def read(self, index: Any, name: str | None = None) -> Tensor:
        return self._get("TensorArrayReadV3", index, shape=self.element_shape, name=name)

    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        indices = convert_to_tensor(indices, dtypes.int32)
        return self._gather(indices, indices.shape.with_rank(1), name)

    def _gather(self, indices: Tensor, count: TensorShape, name: str | None) -> Tensor:
        elements = self.element_shape
        return self._get("TensorArrayGatherV3", indices, shape=count + elements, name=name, element_shape=elements)

    def stack(self, name: str | None = None) -> Tensor:
        with name_scope(name, "TensorArrayStack", [self.handle]):
            return self._gather(raw.Range(0, self.size(), 1), TensorShape([self._size]), None)

    def concat(self, name: str | None = None) -> Tensor:
        rest = self.element_shape[1:]
        return self._get("TensorArrayConcatV3", shape=TensorShape([None]) + rest, name=name, element_shape_except0=rest)

    def _learn(self, shape: TensorShape) -> None:
        if not self.element_shape.is_compatible_with(shape):
            raise ValueError(f"Inconsistent shapes: saw {shape} but expected {self.element_shape}")
        if self._infer_shape:
            self._elements.shape = self.element_shape.merge_with(shape)

    def _value(self, value: Any) -> Tensor:
        return convert_to_tensor(value, name="value", preferred_dtype=self.dtype)

    def write(self, index: Any, value: Any, name: str | None = None) -> TensorArray:
        with name_scope(name, "TensorArrayWrite", [self.handle, index, value]):
            value = self._value(value)
            self._learn(value.shape)
            return self.with_flow(raw.TensorArrayWriteV3(self.handle, index, value, self.flow))

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> TensorArray:
        with name_scope(name, "TensorArrayScatter", [self.handle, value, indices]):
            value = self._value(value)
            self._learn(value.shape[1:])
            return self.with_flow(raw.TensorArrayScatterV3(self.handle, indices, value, self.flow))

    def unstack(self, value: Any, name: str | None = None) -> TensorArray:
        with name_scope(name, "TensorArrayUnstack", [self.handle, value]):
            value = self._value(value)
            return self.scatter(raw.Range(0, raw.Shape(value)[0], 1), value)

    def split(self, value: Any, lengths: Any, name: str | None = None) -> TensorArray:
        with name_scope(name, "TensorArraySplit", [self.handle, value, lengths]):
            value, lengths = self._value(value), raw.Cast(lengths, DstT=dtypes.int64)
            sizes = set(partial_value(lengths) or ())
            self._learn(TensorShape([sizes.pop() if len(sizes) == 1 else None]) + value.shape[1:])
            return self.with_flow(raw.TensorArraySplitV3(self.handle, value, lengths, self.flow))

    pack, unpack = stack, unstack
