"""Moving blocks of an image between its spatial axes and its batch or its channels."""

from collections.abc import Sequence

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes
from tflower.runtime.errors import UnimplementedError


def _require_blocks(x: Value, blocks: Sequence[Dim]) -> None:
    core.require(x.rank > len(blocks), "A tensor of shape {} has too few axes for blocks of {}", x.shape, blocks)
    extents.require_addressable([*blocks, *x.shape])
    for block in blocks:
        core.require(block > 0, "The block's sizes must be positive, but are {}", blocks)


def _padded(x: Value, blocks: Sequence[Dim], paddings: Value) -> tuple[list[Dim], list[Dim], list[Dim]]:
    """For each axis that has a block: where `x` starts once it is padded, the size, and the number of blocks."""
    _require_blocks(x, blocks)
    borders = extents.pairs(paddings, len(blocks), "paddings")
    space = [size + (before + after) for size, (before, after) in zip(x.shape[1:], borders)]
    grid = [extents.exact_quotient(size, block, "The padded size") for size, block in zip(space, blocks)]
    return [before for before, _ in borders], space, grid


def _cropped(space: Sequence[Dim], crops: Value) -> tuple[list[Dim], list[Dim]]:
    """The starts and sizes of what is kept."""
    borders = extents.pairs(crops, len(space), "crops")
    cropped = [size - (before + after) for size, (before, after) in zip(space, borders)]
    extents.require_sizes(cropped, "The cropped shape")
    return [before for before, _ in borders], cropped


def _space_to_batch(x: Value, blocks: Sequence[Dim], paddings: Value) -> Value:
    starts, space, grid = _padded(x, blocks, paddings)
    count, batch, rest = len(blocks), x.shape[0], x.shape[1 + len(blocks) :]
    x = core.pad(x, [0, *starts, *[0] * len(rest)], [batch, *space, *rest])
    x = core.reshape(x, [batch, *(size for pair in zip(grid, blocks) for size in pair), *rest])
    end = 2 * count + 1
    x = core.transpose(x, [*range(2, end, 2), 0, *range(1, end, 2), *range(end, x.rank)])
    return core.reshape(x, [core.product([batch, *blocks]), *grid, *rest])


def _batch_to_space(x: Value, blocks: Sequence[Dim], crops: Value) -> Value:
    _require_blocks(x, blocks)
    count = len(blocks)
    grid, rest = x.shape[1 : 1 + count], x.shape[1 + count :]
    batch = extents.exact_quotient(x.shape[0], core.product(blocks), "The batch size")
    x = core.reshape(x, [*blocks, batch, *grid, *rest])
    paired = [axis for place in range(count) for axis in (count + 1 + place, place)]
    x = core.transpose(x, [count, *paired, *range(2 * count + 1, x.rank)])
    space = [size * block for size, block in zip(grid, blocks)]
    starts, cropped = _cropped(space, crops)
    x = core.reshape(x, [batch, *space, *rest])
    return core.slice_(x, [0, *starts, *[0] * len(rest)], [batch, *cropped, *rest])


@op(
    "SpaceToBatchND",
    "input: T, block_shape: Tblock_shape, paddings: Tpaddings -> output: T",
    ranks=(None, 1, 2),
    defaults={"Tblock_shape": dtypes.int32, "Tpaddings": dtypes.int32},
)
def space_to_batch_nd(x: Value, block_shape: Value, paddings: Value) -> Value:
    return _space_to_batch(x, core.dims(block_shape), paddings)


@op(
    "BatchToSpaceND",
    "input: T, block_shape: Tblock_shape, crops: Tcrops -> output: T",
    ranks=(None, 1, 2),
    defaults={"Tblock_shape": dtypes.int32, "Tcrops": dtypes.int32},
)
def batch_to_space_nd(x: Value, block_shape: Value, crops: Value) -> Value:
    return _batch_to_space(x, core.dims(block_shape), crops)


@op(
    "_PadAndCrop",
    "input: T, block_shape: Tblock_shape, paddings: Tpaddings, crops: Tcrops -> output: T",
    ranks=(None, 1, 2, 2),
)
def pad_and_crop(x: Value, block_shape: Value, paddings: Value, crops: Value) -> Value:
    """`SpaceToBatchND` and then `BatchToSpaceND`. It is tflower's own, for `passes/graph/dilate.py`."""
    starts, space, _ = _padded(x, core.dims(block_shape), paddings)
    skipped, cropped = _cropped(space, crops)
    moved, rest = (start - skip for start, skip in zip(starts, skipped)), x.shape[1 + len(space) :]
    return core.pad(x, [0, *moved, *[0] * len(rest)], [x.shape[0], *cropped, *rest])


@op("SpaceToBatch", "input: T, paddings: Tpaddings -> output: T", ranks=(4, 2), defaults={"Tpaddings": dtypes.int32})
def space_to_batch(x: Value, paddings: Value, *, block_size: int) -> Value:
    return _space_to_batch(x, [block_size] * 2, paddings)


@op("BatchToSpace", "input: T, crops: Tidx -> output: T", ranks=(4, 2), defaults={"Tidx": dtypes.int32})
def batch_to_space(x: Value, crops: Value, *, block_size: int) -> Value:
    return _batch_to_space(x, [block_size] * 2, crops)


def _channel_axis(data_format: str, block: int) -> int:
    core.require(block > 0, "block_size must be positive, but is {}", block)
    if data_format not in ("NHWC", "NCHW"):
        raise UnimplementedError(f"The data format must be NHWC or NCHW, not {data_format}")
    return data_format.index("C")


@op("SpaceToDepth", "input: T -> output: T", ranks=(4,))
def space_to_depth(x: Value, *, block_size: int, data_format: str = "NHWC") -> Value:
    axis = _channel_axis(data_format, block_size)
    x = core.move_axis(x, axis, 3)
    batch, *space, channels = x.shape
    rows, columns = (extents.exact_quotient(size, block_size, "The image's size") for size in space)
    x = core.move_axis(core.reshape(x, [batch, rows, block_size, columns, block_size * channels]), 2, 3)
    return core.move_axis(core.reshape(x, [batch, rows, columns, channels * block_size**2]), 3, axis)


@op("DepthToSpace", "input: T -> output: T", ranks=(4,))
def depth_to_space(x: Value, *, block_size: int, data_format: str = "NHWC") -> Value:
    axis = _channel_axis(data_format, block_size)
    x = core.move_axis(x, axis, 3)
    batch, rows, columns, depth = x.shape
    channels = extents.exact_quotient(depth, block_size**2, "The depth")
    x = core.move_axis(core.reshape(x, [batch, rows, columns, block_size, block_size * channels]), 3, 2)
    return core.move_axis(core.reshape(x, [batch, rows * block_size, columns * block_size, channels]), 3, axis)
