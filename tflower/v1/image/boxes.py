"""Boxes, given as [y1, x1, y2, x2]."""

import math
from typing import Any

from tflower.compiler.graph import Tensor, raw
from tflower.v1.wrapping import apply, either, wrap

non_max_suppression = wrap(
    "NonMaxSuppressionV3", "boxes scores max_output_size", iou_threshold=0.5, score_threshold=-math.inf
)
non_max_suppression_overlaps = wrap(
    "NonMaxSuppressionWithOverlaps", "overlaps scores max_output_size", overlap_threshold=0.5, score_threshold=-math.inf
)
non_max_suppression_padded = wrap(
    "NonMaxSuppressionV4",
    "boxes scores max_output_size",
    iou_threshold=0.5,
    score_threshold=-math.inf,
    pad_to_max_output_size=False,
)
combined_non_max_suppression = wrap(
    "CombinedNonMaxSuppression",
    "boxes scores max_output_size_per_class max_total_size",
    iou_threshold=0.5,
    score_threshold=-math.inf,
    pad_per_class=False,
    clip_boxes=True,
)


def non_max_suppression_with_scores(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    soft_nms_sigma: Any = 0.0,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    kept = raw.NonMaxSuppressionV5(
        boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma, name=name
    )
    return kept.selected_indices, kept.selected_scores


def crop_and_resize(
    image: Any,
    boxes: Any,
    box_ind: Any = None,
    crop_size: Any = None,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    name: str | None = None,
    box_indices: Any = None,
) -> Tensor:
    owners = either(box_ind=box_ind, box_indices=box_indices)
    return apply(
        "CropAndResize",
        image,
        boxes,
        owners,
        crop_size,
        method=method,
        extrapolation_value=extrapolation_value,
        name=name,
    )
