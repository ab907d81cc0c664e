"""Non-max suppression: a loop that takes the best box left and strikes out those it overlaps, all at once."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Operand, Value
from tflower.compiler.ops.indexing import with_row
from tflower.compiler.ops.rounding import single
from tflower.compiler.ops.table import op
from tflower.runtime.dtypes import float32, int32, int64

_INPUTS = "boxes: T, scores: T, max_output_size: int32"
_THRESHOLDS = "iou_threshold: T_threshold, score_threshold: T_threshold"


class _Selection(NamedTuple):
    """For each round and each list of scores, the box taken and its score; -inf where the list had run out."""

    indices: Value
    scores: Value
    rounds: Dim


def _select(
    scores: Value,
    overlaps: Callable[[Value], Value],
    most: Dim,
    overlap_threshold: Value,
    score_threshold: Value,
    sigma: Value | None = None,
) -> _Selection:
    """`scores` is [lists, boxes], and `overlaps` compares one box of each list with all. A `sigma` above 0 is soft."""
    core.require(most >= 0, "max_output_size must not be negative, but is {}", most)
    lists, boxes = scores.shape
    most, numbers = core.smaller(most, boxes), core.iota(scores.shape, 1, int32)

    def eligible(scores: Value) -> Value:
        return core.select(scores > score_threshold, scores, -math.inf)

    def goes_on(round: Value, left: Value, *_: Value) -> Value:
        return (round < most) & (core.reduce(left, "max") > -math.inf)

    def take(round: Value, left: Value, indices: Value, taken: Value) -> list[Value]:
        top = core.reduce(left, "max", [1])
        best = core.reduce(core.select(core.equal(left, core.expand_dims(top, 1)), numbers, int32.max), "min", [1])
        overlap = overlaps(best)
        rest = core.select(overlap > overlap_threshold, -math.inf, left)
        if sigma is not None:
            rest = core.select(sigma > 0, eligible(left * core.exp(-0.5 / sigma * overlap * overlap)), rest)
        rest = core.select(core.equal(numbers, core.expand_dims(best, 1)), -math.inf, rest)
        return [round + 1, rest, with_row(indices, round, best), with_row(taken, round, top)]

    logs = core.zeros([most, lists], int32), core.full([most, lists], -math.inf, float32)
    rounds, _, indices, taken = core.while_loop(goes_on, take, [core.constant(0), eligible(scores), *logs])
    return _Selection(indices, taken, rounds)


def _intersections_over_unions(boxes: Value) -> Callable[[Value], Value]:
    """`boxes` is [lists, boxes, 4]: any two opposite corners."""
    y1, x1, y2, x2 = (core.pick(boxes, i, 2) for i in range(4))
    edges = [core.minimum(y1, y2), core.minimum(x1, x2), core.maximum(y1, y2), core.maximum(x1, x2)]
    top, left, bottom, right = edges
    areas = (bottom - top) * (right - left)

    def overlaps(chosen: Value) -> Value:
        where = [core.iota([boxes.shape[0], 1]), core.expand_dims(chosen, 1)]
        its_top, its_left, its_bottom, its_right, its_area = (core.gather(x, where) for x in (*edges, areas))
        height = core.maximum(core.minimum(bottom, its_bottom) - core.maximum(top, its_top), 0)
        shared = height * core.maximum(core.minimum(right, its_right) - core.maximum(left, its_left), 0)
        return core.select((areas > 0) & (its_area > 0), shared / (areas + its_area - shared), 0)

    return overlaps


def _iou_threshold(x: Operand) -> Value:
    threshold = single(x)
    core.require((threshold >= 0) & (threshold <= 1), "iou_threshold must be in [0, 1]")
    return threshold


def _suppress(
    boxes: Value,
    scores: Value,
    most: Value,
    iou_threshold: Operand,
    score_threshold: Operand = -math.inf,
    sigma: Value | None = None,
    *,
    pad_to_max_output_size: bool = False,
) -> list[Value]:
    """The indices of the boxes kept, their scores and their number."""
    boxes = core.conform(boxes, [scores.shape[0], 4], "boxes has the shape {}, but the scores need {}")
    overlaps = _intersections_over_unions(core.expand_dims(single(boxes), 0))
    thresholds = _iou_threshold(iou_threshold), single(score_threshold)
    if sigma is not None:
        sigma = single(sigma)
        core.require(sigma >= 0, "soft_nms_sigma must not be negative")
    *logs, count = _select(core.expand_dims(single(scores), 0), overlaps, core.dim(most), *thresholds, sigma)
    kept = [core.slice_(core.flatten(log), [0], [count]) for log in logs]
    indices, taken = (core.pad(x, [0], [core.dim(most)]) for x in kept) if pad_to_max_output_size else kept
    return [indices, core.convert(taken, scores.dtype), core.scalar(count, int32)]


@op(
    "NonMaxSuppression",
    "boxes: float32, scores: float32, max_output_size: int32 -> selected_indices: int32",
    ranks=(2, 1, 0),
)
def non_max_suppression(boxes: Value, scores: Value, most: Value, *, iou_threshold: float = 0.5) -> Value:
    return _suppress(boxes, scores, most, iou_threshold)[0]


@op("NonMaxSuppressionV2", f"{_INPUTS}, iou_threshold: T_threshold -> selected_indices: int32", ranks=(2, 1, 0, 0))
@op("NonMaxSuppressionV3", f"{_INPUTS}, {_THRESHOLDS} -> selected_indices: int32", ranks=(2, 1, 0, 0, 0))
def non_max_suppression_v3(*operands: Value) -> Value:
    return _suppress(*operands)[0]


@op(
    "NonMaxSuppressionV4",
    f"{_INPUTS}, {_THRESHOLDS} -> selected_indices: int32, valid_outputs: int32",
    ranks=(2, 1, 0, 0, 0),
)
def non_max_suppression_v4(*operands: Value, pad_to_max_output_size: bool = False) -> list[Value]:
    return _suppress(*operands, pad_to_max_output_size=pad_to_max_output_size)[::2]


op(
    "NonMaxSuppressionV5",
    f"{_INPUTS}, iou_threshold: T, score_threshold: T, soft_nms_sigma: T"
    " -> selected_indices: int32, selected_scores: T, valid_outputs: int32",
    ranks=(2, 1, 0, 0, 0, 0),
)(_suppress)


@op(
    "NonMaxSuppressionWithOverlaps",
    "overlaps: float32, scores: float32, max_output_size: int32, overlap_threshold: float32, score_threshold: float32"
    " -> selected_indices: int32",
    ranks=(2, 1, 0, 0, 0),
)
def non_max_suppression_with_overlaps(overlaps: Value, scores: Value, most: Value, *thresholds: Value) -> Value:
    overlaps = core.conform(overlaps, scores.shape * 2, "overlaps has the shape {}, but the scores need {}")
    columns = core.transpose(overlaps, [1, 0])
    kept = _select(core.expand_dims(scores, 0), lambda best: core.gather(columns, [best]), core.dim(most), *thresholds)
    return core.slice_(core.flatten(kept.indices), [0], [kept.rounds])


@op(
    "CombinedNonMaxSuppression",
    "boxes: float32, scores: float32, max_output_size_per_class: int32, max_total_size: int32,"
    " iou_threshold: float32, score_threshold: float32"
    " -> nmsed_boxes: float32, nmsed_scores: float32, nmsed_classes: float32, valid_detections: int32",
    ranks=(4, 3, 0, 0, 0, 0),
)
def combined_non_max_suppression(
    boxes: Value,
    scores: Value,
    per_class_size: Value,
    total_size: Value,
    iou_threshold: Value,
    score_threshold: Value,
    *,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> list[Value]:
    """Each class of each image is a list of its own. The classes may share their boxes."""
    batch, count, classes = scores.shape
    per_class, total = core.dim(per_class_size), core.dim(total_size)
    core.require((per_class > 0) & (total > 0), "The output sizes must be positive, but are {}", [per_class, total])
    boxes = core.conform(boxes, [batch, count, boxes.shape[2], 4], "boxes has the shape {}, but the scores need {}")
    boxes, lists = core.broadcast_to(boxes, [batch, count, classes, 4]), core.product([batch, classes])
    overlaps = _intersections_over_unions(core.reshape(core.move_axis(boxes, 2, 1), [lists, count, 4]))
    by_class = core.reshape(core.move_axis(scores, 2, 1), [lists, count])
    *logs, _ = _select(by_class, overlaps, per_class, _iou_threshold(iou_threshold), score_threshold)

    rounds = logs[0].shape[0]
    found = core.product([classes, rounds])
    indices, taken = (core.reshape(core.transpose(log, [1, 0]), [batch, found]) for log in logs)
    size = core.smaller(total, per_class * classes) if pad_per_class else total
    taken = core.pad(taken, [0, 0], [batch, core.larger(found, size)], core.constant(-math.inf, float32))
    image, order = core.iota([batch, 1]), core.slice_axis(core.argsort(taken, descending=True), 1, 0, size)
    best, kinds = core.gather(taken, [image, order]), core.divide(order, rounds)
    chosen = core.gather(boxes, [image, core.convert(core.gather(indices, [image, order]), int64), kinds])
    valid = best > -math.inf
    return [
        core.select(core.expand_dims(valid, 2), core.clamp(chosen, 0, 1) if clip_boxes else chosen, 0),
        core.select(valid, best, 0),
        core.select(valid, core.convert(kinds, float32), 0),
        core.reduce(core.convert(valid, int32), "sum", [1]),
    ]
