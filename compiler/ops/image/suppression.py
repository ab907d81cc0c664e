"""Non-max suppression.

The usual form sorts the boxes once, and compares each in turn with those kept so far. Where scores fade or classes
compete, a loop takes the best box left and strikes out those that it overlaps, all at once.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Operand, Value
from tflower.compiler.ops.array.indexing import with_row
from tflower.compiler.ops.array.selection import true_positions
from tflower.compiler.ops.common.rounding import single
from tflower.compiler.ops.common.table import op
from tflower.runtime.dtypes import bool_, float32, int32, int64

_BLOCK = 32
"""Kept boxes that a candidate is compared with at once."""
_INPUTS = "boxes: T, scores: T, max_output_size: int32"
_THRESHOLDS = "iou_threshold: T_threshold, score_threshold: T_threshold"


class _Selection(NamedTuple):
    """For each round and each list of scores, the box taken and its score; -inf where the list had run out."""

    indices: Value
    scores: Value
    rounds: Dim


def _eligible(scores: Value, threshold: Value) -> Value:
    return core.select(scores > threshold, scores, -math.inf)


def _best(scores: Value) -> tuple[Value, Value]:
    """The highest score in each row, and where it first occurs."""
    top = core.reduce(scores, "max", [1])
    is_top = core.equal(scores, core.expand_dims(top, 1))
    return top, core.reduce(core.select(is_top, core.iota(scores.shape, 1, int32), int32.max), "min", [1])


def _without(scores: Value, places: Value) -> Value:
    return core.select(core.equal(core.iota(scores.shape, 1, int32), core.expand_dims(places, 1)), -math.inf, scores)


def _select(
    scores: Value,
    overlaps: Callable[[Value], Value],
    most: Dim,
    overlap_threshold: Value,
    score_threshold: Value,
    sigma: Value | None = None,
) -> _Selection:
    """`scores` is [lists, boxes], and `overlaps` compares one box of each list with all. A `sigma` makes it soft."""
    core.require(most >= 0, "max_output_size must not be negative, but is {}", most)
    lists, boxes = scores.shape
    most = core.smaller(most, boxes)

    def goes_on(round: Value, left: Value, *_: Value) -> Value:
        return (round < most) & (core.reduce(left, "max") > -math.inf)

    def take(round: Value, left: Value, indices: Value, taken: Value) -> list[Value]:
        top, best = _best(left)
        overlap = overlaps(best)
        if sigma is None:
            rest = core.select(overlap > overlap_threshold, -math.inf, left)
        else:
            rest = _eligible(left * core.exp(-0.5 / sigma * overlap * overlap), score_threshold)
        return [round + 1, _without(rest, best), with_row(indices, round, best), with_row(taken, round, top)]

    logs = core.zeros([most, lists], int32), core.full([most, lists], -math.inf, float32)
    start = [core.constant(0), _eligible(scores, score_threshold), *logs]
    rounds, _, indices, taken = core.while_loop(goes_on, take, start)
    return _Selection(indices, taken, rounds)


def _measures(boxes: Value) -> list[Value]:
    """The top, left, bottom, right and area of boxes whose last axis holds any two opposite corners."""
    y1, x1, y2, x2 = (core.pick(boxes, i, -1) for i in range(4))
    top, left, bottom, right = core.minimum(y1, y2), core.minimum(x1, x2), core.maximum(y1, y2), core.maximum(x1, x2)
    return [top, left, bottom, right, (bottom - top) * (right - left)]


def _intersections_over_unions(measures: Sequence[Value], chosen: Sequence[Value]) -> Value:
    top, left, bottom, right, areas = measures
    its_top, its_left, its_bottom, its_right, its_area = (core.expand_dims(x, -1) for x in chosen)
    height = core.maximum(core.minimum(bottom, its_bottom) - core.maximum(top, its_top), 0)
    shared = height * core.maximum(core.minimum(right, its_right) - core.maximum(left, its_left), 0)
    return core.select((areas > 0) & (its_area > 0), shared / (areas + its_area - shared), 0)


def _in_order_of_score(boxes: Value, scores: Value, most: Dim, iou_threshold: Value, score_threshold: Value) -> Value:
    """The indices of the boxes kept. The loop ends with the last of them, so most boxes are never looked at."""
    eligible = true_positions(scores > score_threshold)
    order = core.gather(eligible, [core.argsort(core.gather(scores, [eligible]), descending=True)])
    most = core.smaller(most, scores.shape[0])

    def is_suppressed(own: Sequence[Value], kept: Value, count: Value) -> Value:
        """The latest blocks come first, since a box most likely overlaps one with a similar score."""

        def compare(blocks: Value, _: Value) -> list[Value]:
            others = [core.slice_(kept, [blocks - 1, row, 0], [1, 1, _BLOCK]) for row in range(len(own))]
            return [blocks - 1, core.reduce(_intersections_over_unions(others, own) > iou_threshold, "max")]

        start = [(count + (_BLOCK - 1)) // _BLOCK, core.constant(False, bool_)]
        return core.while_loop(lambda blocks, is_found: (blocks > 0) & ~is_found, compare, start)[1]

    def consider(place: Value, count: Value, kept: Value, indices: Value) -> list[Value]:
        index = core.pick(order, place)
        own = _measures(core.pick(boxes, index))
        is_kept = ~is_suppressed(own, kept, count)
        # The next free place is written either way. A box with no area overlaps nothing.
        column = core.reshape(core.stack([*own[:-1], core.select(is_kept, own[-1], 0)]), [1, len(own), 1])
        kept = core.update(kept, column, [count // _BLOCK, 0, count % _BLOCK])
        return [place + 1, count + core.convert(is_kept, int64), kept, with_row(indices, count, index)]

    room = core.zeros([(most + (_BLOCK - 1)) // _BLOCK, 5, _BLOCK], float32), core.zeros([most], int64)
    _, count, _, indices = core.while_loop(
        lambda place, count, *_: (place < order.shape[0]) & (count < most), consider, [*[core.constant(0)] * 2, *room]
    )
    return core.slice_(indices, [0], [count])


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
    boxes, wide, size = single(boxes), single(scores), core.dim(most)
    core.require(size >= 0, "max_output_size must not be negative, but is {}", size)
    thresholds = _iou_threshold(iou_threshold), single(score_threshold)

    def hard() -> list[Value]:
        indices = _in_order_of_score(boxes, wide, size, *thresholds)
        return [core.convert(indices, int32), core.gather(wide, [indices])]

    def soft(sigma: Value) -> list[Value]:
        measures = _measures(boxes)

        def overlaps(best: Value) -> Value:
            return _intersections_over_unions(measures, [core.gather(x, [best]) for x in measures])

        *logs, count = _select(core.expand_dims(wide, 0), overlaps, size, *thresholds, sigma)
        return [core.slice_(core.flatten(log), [0], [count]) for log in logs]

    if sigma is None:
        kept = hard()
    else:
        core.require(sigma >= 0, "soft_nms_sigma must not be negative")
        kept = core.cond(sigma > 0, lambda: soft(single(sigma)), hard)
    (count,) = kept[0].shape
    indices, taken = (core.pad(x, [0], [size]) if pad_to_max_output_size else core.reshape(x, [count]) for x in kept)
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


def _select_across_classes(boxes: Value, scores: Value, per_class: Dim, total: Dim, threshold: Value) -> list[Value]:
    """The scores, classes and corners of each image's best boxes, with a score of -inf once they have run out.

    `scores` is [images, classes, boxes]. A round takes the best box of any class, and looks only at that class again.
    """
    batch, classes, _ = scores.shape
    images, measures = core.iota([batch]), _measures(boxes)

    def set_of(kind: Value) -> Value:
        return core.minimum(kind, core.scalar(boxes.shape[1] - 1, int32))

    def goes_on(round: Value, tops: Value, *_: Value) -> Value:
        return (round < total) & (core.reduce(tops, "max") > -math.inf)

    def take(round: Value, tops: Value, left: Value, counts: Value, *logs: Value) -> list[Value]:
        top, kind = _best(tops)
        where, own = [images, kind], [images, set_of(kind)]
        row, count = core.gather(left, where), core.gather(counts, where) + 1
        best = _best(row)[1]
        overlap = _intersections_over_unions(*([core.gather(x, at) for x in measures] for at in (own, [*own, best])))
        rest = _without(core.select(overlap > threshold, -math.inf, row), best)
        following = core.select(count < per_class, core.reduce(rest, "max", [1]), -math.inf)
        state = (core.scatter(x, where, new) for x, new in ((tops, following), (left, rest), (counts, count)))
        return [round + 1, *state, *(with_row(log, round, x) for log, x in zip(logs, (top, kind, best)))]

    state = core.reduce(scores, "max", [2]), scores, core.zeros([batch, classes], int64)
    logs = core.full([total, batch], -math.inf, float32), *[core.zeros([total, batch], int32)] * 2
    results = core.while_loop(goes_on, take, [core.constant(0), *state, *logs])
    taken, kinds, indices = (core.transpose(log, [1, 0]) for log in results[-3:])
    return [taken, kinds, core.gather(boxes, [core.iota([batch, 1]), set_of(kinds), indices])]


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
    """A box strikes out only those of its own class. The classes may share their boxes."""
    batch, count, classes = scores.shape
    per_class, total = core.dim(per_class_size), core.dim(total_size)
    core.require((per_class > 0) & (total > 0), "The output sizes must be positive, but are {}", [per_class, total])
    boxes = core.conform(boxes, [batch, count, boxes.shape[2], 4], "boxes has the shape {}, but the scores need {}")
    fits = core.same_size(boxes.shape[2], 1) | core.same_size(boxes.shape[2], classes)
    core.require(fits, "The third dimension of boxes must be 1 or {}, but is {}", classes, boxes.shape[2])
    size = core.smaller(total, per_class * classes) if pad_per_class else total
    boxes, scores = (core.move_axis(x, 2, 1) for x in (boxes, _eligible(scores, score_threshold)))
    best, kinds, chosen = _select_across_classes(boxes, scores, per_class, size, _iou_threshold(iou_threshold))
    valid = best > -math.inf
    return [
        core.select(core.expand_dims(valid, 2), core.clamp(chosen, 0, 1) if clip_boxes else chosen, 0),
        core.select(valid, best, 0),
        core.select(valid, core.convert(kinds, float32), 0),
        core.reduce(core.convert(valid, int32), "sum", [1]),
    ]
