"""Finds the dilated convolutions that TensorFlow's Python API has spelt as plain ones on a shuffled image.

    %s = tf.SpaceToBatchND %x, %rates, %paddings          %p = tf._PadAndCrop %x, %rates, %paddings, %crops
    %c = tf.Conv2D %s, %w {padding = "VALID"}       ->    %y = tf.Conv2D %p, %w {dilations = (1, 4, 4, 1), ...}
    %y = tf.BatchToSpaceND %c, %rates, %crops

That saves two copies and the results that would be cropped, and what follows becomes the convolution's epilogue.
In one dimension, the convolution stands between an `ExpandDims` and a `Squeeze`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Kind, Module, Op, Type, Value
from tflower.compiler.ir.rewriting import count_uses, rewrite
from tflower.compiler.ops import OPS

BATCH_TO_SPACE = OPS["BatchToSpaceND"]
_FORMATS: dict[Kind, str] = {OPS["Conv2D"]: "NHWC", OPS["DepthwiseConv2dNative"]: "NHWC", OPS["Conv3D"]: "NDHWC"}
_HEIGHT = ((1,), (-3,))


def dilate(module: Module) -> None:
    for function in module.functions.values():
        rewrite(function.body, partial(_dilated, count_uses(function.body)))


def _dilated(uses: Counter[Value], back: Op) -> Value | None:
    if back.kind is not BATCH_TO_SPACE:
        return None
    squeeze = back.operand.defined_by(OPS["Squeeze"])
    convolution = (squeeze or back).operand.op
    if not (convolution and _is_plain(convolution) and uses[convolution.result] == uses[back.operand] == 1):
        return None
    expand = convolution.operand.defined_by(OPS["ExpandDims"])
    forth = (expand or convolution).operand.defined_by(OPS["SpaceToBatchND"])
    if not forth or ((expand or squeeze) and not _lend_a_height(expand, squeeze)):
        return None
    rates = _integers(forth.operands[1])
    dilations = (1, 1, *rates, 1) if expand else (1, *rates, 1)
    if rates != _integers(back.operands[1]) or len(dilations) != len(_FORMATS[convolution.kind]):
        return None

    def in_place_of(op: Op, kind: Kind, operands: Sequence[Value], attrs: Mapping[str, Any]) -> Value:
        type = back.result.type.erased() if op is back.operand.op else Type(op.result.dtype, None)
        current().node = op.node
        return current().create(kind, operands, [type], attrs).result

    x = in_place_of(forth, OPS["_PadAndCrop"], [*forth.operands, back.operands[2]], {})
    for op in filter(None, (expand, convolution, squeeze)):
        attrs = {**op.attrs, "dilations": dilations} if op is convolution else op.attrs
        x = in_place_of(op, op.kind, [x, *op.operands[1:]], attrs)
    return x


def _is_plain(op: Op) -> bool:
    """Whether it is a convolution with channels last that neither pads nor skips."""
    if (layout := _FORMATS.get(op.kind)) is None:
        return False
    ones = (1,) * len(layout)
    plain = {"data_format": layout, "padding": "VALID", "strides": ones, "dilations": ones}
    return all(op.attrs.get(name, value) == value for name, value in plain.items())


def _lend_a_height(expand: Op | None, squeeze: Op | None) -> bool:
    if not (expand and squeeze):
        return False
    return _integers(expand.operands[1]) in _HEIGHT and squeeze.attrs.get("squeeze_dims") in _HEIGHT


def _integers(value: Value) -> tuple[int, ...]:
    """Empty unless they are known."""
    return tuple(map(int, value.known.flat)) if value.known is not None and value.dtype.is_integer else ()
