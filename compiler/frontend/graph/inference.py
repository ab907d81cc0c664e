"""Static shapes and constant values, found by lowering an op into a block that is thrown away.

Each tensor keeps the core value that lowering gave it as its abstract value, so a shape that was sliced and packed
is followed as it is when compiling. The ops of a file are evaluated in this way only when a shape is asked for.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast
from weakref import WeakKeyDictionary

from tflower.compiler import core
from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.graphs import Graph, Operation, Tensor
from tflower.compiler.frontend.graph.shapes import StaticShape, TensorShape, are_compatible, common_shape, merge_shapes
from tflower.compiler.ir.builder import Builder, building
from tflower.compiler.ir.nodes import Block, Type, UnknownRank, Value
from tflower.compiler.ops.common.templates import lower_repeated
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError, OpError
from tflower.runtime.formats.attributes import ShapeAttr

# Integer arguments that TensorFlow looks at only when it runs, unlike shapes and axes.
_DATA = {"x", "y", "input", "data", "indices", "index", "labels", "targets", "segment_ids", "arr", "seq_lengths"}
_MISMATCHES = ("Incompatible shapes", "Matrix size-incompatible")
_TEMPLATES: WeakKeyDictionary[Graph, Builder] = WeakKeyDictionary()


def static_shape(tensor: Tensor) -> StaticShape:
    value = _abstract_value(tensor)
    shape = value.type.erased().shape
    if tensor.known_dtype and tensor.known_dtype.is_ref and isinstance(value.contents, core.Contents):
        held = value.contents
        shape = Type(held.dtype, held.shape if held.is_set else None).erased().shape
    found = cast(StaticShape, shape)
    return merge_shapes(found, tensor.declared_shape) if are_compatible(found, tensor.declared_shape) else found


def constant_value(tensor: Tensor) -> Array | None:
    """The value of a tensor that does not wait for run time, if it is a constant or small."""
    with building(Block()):
        return core.known(_abstract_value(tensor))


def partial_value(tensor: Tensor) -> StaticShape:
    """What is known of a vector of sizes."""
    value = _abstract_value(tensor)
    if value.static_size is None:
        return None
    with building(Block()):
        return tuple(size if isinstance(size, int) and size >= 0 else None for size in core.dims(value))


def narrow(tensor: Tensor, shape: StaticShape) -> None:
    """Let the ops built from now on rely on `shape`."""
    value = _abstract_value(tensor)
    if (
        shape is not None
        and value.contents is None
        and are_compatible(cast(StaticShape, value.type.erased().shape), shape)
    ):
        with building(Block()):
            tensor.abstract_value = core.refine(value, shape)


def assume_shape(tensor: Tensor, shape: StaticShape) -> None:
    """Replace what was inferred."""
    tensor.abstract_value = _blank(tensor, shape)


def check(op: Operation) -> None:
    """Infer the results of a new op, and raise as TensorFlow does if its inputs cannot fit."""
    for tensor in op.inputs:
        _abstract_value(tensor)
    try:
        _infer(op)
    except InvalidArgumentError as error:
        message = error.message
        if message.startswith(_MISMATCHES):
            message = f"Dimensions must be equal. {message}"
        shapes = ", ".join(str(TensorShape(static_shape(tensor))) for tensor in op.inputs)
        raise ValueError(f"{message} for '{op.name}' (op: '{op.type}') with input shapes: {shapes}.") from None


def _abstract_value(tensor: Tensor) -> Value:
    if tensor.abstract_value is not None:
        return tensor.abstract_value
    entered: set[Operation] = set()
    pending = [tensor]
    while tensor.abstract_value is None:
        op = pending[-1].op
        sources = op.inputs if op.mirrored is None else [op.mirrored]
        if op not in entered:
            entered.add(op)
            pending += [source for source in sources if source.abstract_value is None and source.op not in entered]
        elif pending.pop().abstract_value is None:
            try:
                _infer(op)
            except OpError:
                _adopt(op, [])
    return tensor.abstract_value


def _blank(tensor: Tensor, shape: StaticShape = None) -> Value:
    return Value(Type((tensor.known_dtype or dtypes.variant).base_dtype, shape)).bind_unknown_dims()


def _infer(op: Operation) -> None:
    with building(Block()) as builder:
        builder.node = op.qualified_name
        if any(tensor.abstract_value is None for tensor in op.inputs) or op.problem or op.is_open:
            _adopt(op, [])
        elif (outer := op.mirrored) is not None:
            _adopt(op, [_operand(outer, outer.known_dtype and outer.known_dtype.is_ref)])
        elif op.type in kinds.FEEDABLE or op.type == kinds.PARAMETER:
            shape = op.attribute("shape")
            _adopt(op, [_blank(op.outputs[0], shape.dims if isinstance(shape, ShapeAttr) else None)])
        elif op.type in kinds.STRUCTURAL_OPS:
            _adopt(op, _of_structure(op))
        else:
            _adopt(op, _of_lowering(op) if op.definition else [])


def _adopt(op: Operation, values: Sequence[Value]) -> None:
    """What lowering leaves open is taken from the shapes that the file recorded, where it has them."""
    recorded = op.attribute("_output_shapes")
    recorded = recorded if isinstance(recorded, tuple) else ()
    for index, tensor in enumerate(op.outputs):
        tensor.abstract_value = values[index] if index < len(values) else _blank(tensor)
        if tensor.declared_shape is not None:
            narrow(tensor, tensor.declared_shape)
        if tensor.abstract_value.is_box and index < len(recorded) and isinstance(recorded[index], ShapeAttr):
            narrow(tensor, recorded[index].dims)


def _operand(tensor: Tensor, as_ref: Any = False) -> Value:
    is_loaded = tensor.known_dtype and tensor.known_dtype.is_ref and not as_ref
    return _blank(tensor, static_shape(tensor)) if is_loaded else _abstract_value(tensor)


def _of_lowering(op: Operation) -> Sequence[Value]:
    definition, attrs = op.definition, op.attrs
    assert definition
    arguments = [argument for argument in definition.inputs for _ in range(argument.length(attrs))]
    operands = [_operand(tensor, argument.is_ref) for tensor, argument in zip(op.inputs, arguments)]
    attrs = {name: "" if hasattr(value, "building_function") else value for name, value in attrs.items()}
    # The contents of a handle may be unknown while the graph is built, so an error about one is not final.
    is_final = not any(
        tensor.dtype in (dtypes.resource, dtypes.variant) or (argument.is_ref and value.contents is None)
        for tensor, argument, value in zip(op.inputs, arguments, operands)
    )
    if op.graph.outermost not in _TEMPLATES:
        _TEMPLATES[op.graph.outermost] = Builder(Block())
    for is_last_try in (False, True):
        try:
            return lower_repeated(definition, operands, attrs, _TEMPLATES[op.graph.outermost])
        except (UnknownRank, core.NeedsConstant):
            break
        except OpError as error:
            if is_last_try and is_final and isinstance(error, InvalidArgumentError):
                raise
        # Try again without the values: a fault in the data, such as a division by zero, is reported at run time.
        operands = [
            Value(value.type) if value.contents is None and (a.name in _DATA or not value.dtype.is_integer) else value
            for value, a in zip(operands, arguments)
        ]
    return []


def _of_structure(op: Operation) -> Sequence[Value]:
    if op.type in kinds.SWITCHES:
        return [_operand(op.inputs[0], op.type == "RefSwitch")] * 2
    if op.type in kinds.MERGES:
        return [_either(op.outputs[0], op.inputs), _blank(op.outputs[1], ())]
    if op.type in kinds.IFS | kinds.CASES:
        is_if = op.type in kinds.IFS
        branches = [op.function("then_branch"), op.function("else_branch")] if is_if else op.functions("branches")
        if all(branch.is_branch for branch in branches):
            return [_either(out, results) for out, *results in zip(op.outputs, *(b.outputs for b in branches))]
    if op.type in kinds.WHILES and (body := op.function("body")).is_branch:
        return [_either(out, state) for out, *state in zip(op.outputs, op.inputs, body.inputs)]
    if op.type == "OneShotIterator":  # Its `output_shapes` are those of its elements.
        return [_blank(op.outputs[0], ())]
    shapes = op.attribute("Sout" if op.type == kinds.CALL_MODULE.type else "output_shapes")
    shapes = shapes if isinstance(shapes, tuple) else ()
    stated = [(tensor, shape.dims) for tensor, shape in zip(op.outputs, shapes) if isinstance(shape, ShapeAttr)]
    if op.type == "MapDefun":  # Its `output_shapes` are those of one row.
        return [_blank(tensor, None if dims is None else (None, *dims)) for tensor, dims in stated]
    return [_blank(tensor, dims) for tensor, dims in stated]


def _either(result: Tensor, sources: Sequence[Tensor]) -> Value:
    shape = static_shape(sources[0]) if sources else None
    for source in sources[1:]:
        shape = common_shape(shape, static_shape(source))
    return _blank(result, shape)
