"""Boxes, given as [y1, x1, y2, x2]."""

import math
from typing import Any

from tflower.compiler.frontend.graph import Tensor, raw
from tflower.v1.framework.wrapping import apply, either, with_hints, wrap

non_max_suppression = wrap(
    "NonMaxSuppressionV3", "boxes scores max_output_size", iou_threshold=0.5, score_threshold=-math.inf
)
non_max_suppression_overlaps = wrap(
    "NonMaxSuppressionWithOverlaps", "overlaps scores max_output_size", overlap_threshold=0.5, score_threshold=-math.inf
)
_padded_suppression = wrap(
    "NonMaxSuppressionV4",
    "boxes scores max_output_size",
    iou_threshold=0.5,
    score_threshold=-math.inf,
    pad_to_max_output_size=False,
)
non_max_suppression_padded = with_hints(sorted_input=False, canonicalized_coordinates=False, tile_size=512)(
    _padded_suppression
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


def sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: int | None = None,
    seed2: int | None = None,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    """A random crop that covers part of a box: `begin` and `size` for `tf.slice`, and the crop as a box."""
    return raw.SampleDistortedBoundingBoxV2(
        image_size,
        bounding_boxes,
        min_object_covered,
        seed=seed,
        seed2=seed2,
        aspect_ratio_range=aspect_ratio_range,
        area_range=area_range,
        max_attempts=max_attempts,
        use_image_if_no_bounding_boxes=use_image_if_no_bounding_boxes,
        name=name or "sample_distorted_bounding_box",
    )


def draw_bounding_boxes(images: Any, boxes: Any, name: str | None = None, colors: Any = None) -> Tensor:
    inputs = (images, boxes) if colors is None else (images, boxes, colors)
    return apply("DrawBoundingBoxes" if colors is None else "DrawBoundingBoxesV2", *inputs, name=name)


extract_glimpse = wrap("ExtractGlimpse", "input size offsets", centered=True, normalized=True, uniform_noise=True)
