"""One example of each family of neural network, image and sequence ops. tests/oracle goes through them in depth."""

import colorsys
import itertools

import engines
import numpy as np
import pytest
from numpy import float32, int32, int64
from numpy.testing import assert_allclose

from tflower.runtime.errors import InvalidArgumentError

RANDOM = np.random.default_rng(0)
LOGITS = RANDOM.normal(size=(3, 5)).astype(float32)
SOFTMAX = np.exp(LOGITS) / np.exp(LOGITS).sum(1, keepdims=True)
IMAGES = RANDOM.random((2, 3, 4, 3), float32)
SCALE, OFFSET, MEAN, VARIANCE = RANDOM.random((4, 3), float32) + 0.5
TILE = float32([[0, 4], [8, 20]]).reshape(1, 2, 2, 1)
BOXES = float32([[0, 0, 1, 1], [0, 0.1, 1, 1.1], [1, 11, 0, 10], [0, 0, 0, 0]])
SCORES = float32([0.8, 0.9, 0.5, 0.7])
PAIRS = int64([[0, 0], [0, 1], [0, 2], [1, 0]])


def normalized(mean, variance):
    return (IMAGES - mean) / np.sqrt(variance + 1e-4) * SCALE + OFFSET


def image(rows):
    return float32(rows)[None, :, :, None]


BATCH = IMAGES.mean((0, 1, 2)), IMAGES.var((0, 1, 2))
EXAMPLES = [  # The op, its inputs, its attributes, and its first outputs.
    ("Relu6", [float32([-1, 3, 7, np.nan])], {}, [[0, 3, 6, np.nan]]),
    ("Elu", [LOGITS], {}, [np.where(LOGITS < 0, np.expm1(LOGITS), LOGITS)]),
    ("Softplus", [float32([-200, 0, 200])], {}, [[0, np.log(2), 200]]),
    ("BiasAdd", [IMAGES, SCALE], {"data_format": "NCHW"}, [IMAGES + SCALE[:, None, None]]),
    ("Softmax", [LOGITS + 100], {}, [SOFTMAX]),
    (
        "SparseSoftmaxCrossEntropyWithLogits",
        [LOGITS, int32([0, 1, 2])],
        {},
        [-np.log(SOFTMAX.diagonal()), SOFTMAX - np.eye(3, 5)],
    ),
    ("InTopK", [float32([[1, 2, 2], [3, 2, 1]]), int32([2, 1])], {"k": 1}, [[True, False]]),
    ("FusedBatchNormV3", [IMAGES, SCALE, OFFSET, MEAN, VARIANCE], {"is_training": False}, [normalized(MEAN, VARIANCE)]),
    ("FusedBatchNorm", [IMAGES, SCALE, OFFSET, MEAN, VARIANCE], {}, [normalized(*BATCH), BATCH[0], BATCH[1] * 24 / 23]),
    ("LRN", [IMAGES], {"depth_radius": 2}, [IMAGES / np.sqrt(1 + (IMAGES**2).sum(3, keepdims=True))]),
    (
        "_FusedMatMul",
        [LOGITS, LOGITS, SCALE],
        {"transpose_b": True, "fused_ops": ("BiasAdd", "Relu")},
        [np.maximum(LOGITS @ LOGITS.T + SCALE, 0)],
    ),
    ("ResizeBilinear", [TILE, int32([3, 3])], {"align_corners": True}, [image([[0, 2, 4], [4, 8, 12], [8, 14, 20]])]),
    ("ResizeBilinear", [TILE, int32([1, 4])], {"half_pixel_centers": True}, [image([[4, 6, 10, 12]])]),
    ("ResizeNearestNeighbor", [TILE, int32([1, 3])], {}, [image([[0, 0, 4]])]),
    ("ResizeArea", [TILE, int32([1, 3])], {}, [image([[4, 8, 12]])]),
    (
        "CropAndResize",
        [TILE, float32([[0, 0, 1, 2]]), int32([0]), int32([1, 3])],
        {"extrapolation_value": -1.0},
        [image([[4, 12, -1]])],
    ),
    (
        "ImageProjectiveTransformV2",
        [TILE, float32([[1, 0, 1, 0, 1, 0, 0, 0]]), int32([2, 2])],
        {"interpolation": "NEAREST"},
        [image([[4, 0], [20, 0]])],
    ),
    ("NonMaxSuppressionV2", [BOXES, SCORES, int32(9), float32(0.5)], {}, [[1, 3, 2]]),
    (
        "NonMaxSuppressionV4",
        [BOXES, SCORES, int32(3), float32(0.5), float32(0.6)],
        {"pad_to_max_output_size": True},
        [[1, 3, 0], 2],
    ),
    ("RGBToHSV", [IMAGES[0, 0]], {}, [[colorsys.rgb_to_hsv(*pixel) for pixel in IMAGES[0, 0]]]),
    ("AdjustHue", [float32([[[1, 0.5, 0]]]), float32(1 / 3)], {}, [[[[0, 1, 0.5]]]]),
    (
        "FakeQuantWithMinMaxArgs",
        [float32([-3, 0.4, 0.6, 9])],
        {"min": -1.2, "max": 1.8, "num_bits": 2},
        [[-1, 0, 1, 2]],
    ),
    (
        "CTCGreedyDecoder",
        [np.eye(3, dtype=float32)[[0, 0, 2, 0, 1], None], int32([5])],
        {"merge_repeated": True},
        [PAIRS[:3], [0, 0, 1], [1, 3], [[-5]]],
    ),
    (
        "EditDistance",
        [PAIRS, int32([1, 2, 3, 4]), int64([2, 3]), PAIRS[:2], int32([2, 3]), int64([2, 2])],
        {},
        [[0.5, np.inf]],
    ),
    (
        "GatherTree",
        [int32([[[1, 2]], [[3, 4]]]), int32([[[0, 0]], [[1, 1]]]), int32([2]), int32(0)],
        {},
        [[[[2, 2]], [[3, 4]]]],
    ),
    (
        "AudioSpectrogram",
        [LOGITS.reshape(15, 1)],
        {"window_size": 12, "stride": 4},
        [abs(np.fft.rfft([[LOGITS.ravel()[:12] * np.hanning(13)[:12]]], 16))],
    ),
]


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize(("name", "inputs", "attrs", "expected"), EXAMPLES, ids=[example[0] for example in EXAMPLES])
def test_example(name, inputs, attrs, expected, dynamic):
    for result, wanted in zip(engines.run_op(name, inputs, attrs, dynamic=dynamic), expected):
        assert result.shape == np.shape(wanted)
        assert_allclose(result, wanted, 1e-5, 1e-5)


def test_an_lstm_over_a_sequence():
    random = np.random.default_rng(1)
    x, weights, bias = random.normal(size=(3, 2, 4)), random.normal(size=(7, 12)), random.normal(size=12)
    cell, hidden = start = random.normal(size=(2, 2, 3))
    inputs = [int64(2), *map(float32, (x, *start, weights, *np.zeros((3, 3)), bias))]
    found = engines.run_op("BlockLSTM", inputs, {"cell_clip": -1.0})[-1]
    for time in range(2):
        i, c, f, o = np.split(np.hstack([x[time], hidden]) @ weights + bias, 4, 1)
        cell = cell / (1 + np.exp(-f - 1)) + np.tanh(c) / (1 + np.exp(-i))
        hidden = np.tanh(cell) / (1 + np.exp(-o))
        assert_allclose(found[time], hidden, atol=1e-5)
    assert not found[2].any()


def test_ctc_agrees_with_a_sum_over_every_path():
    logits = np.random.default_rng(1).normal(size=(4, 1, 3)).astype(float32)
    chances, totals = np.exp(logits[:, 0]) / np.exp(logits[:, 0]).sum(1, keepdims=True), {}
    for path in itertools.product(range(3), repeat=4):
        labels = tuple(label for label, _ in itertools.groupby(path) if label != 2)
        totals[labels] = totals.get(labels, 0) + chances[range(4), path].prod()
    loss, _ = engines.run_op("CTCLoss", [logits, PAIRS[:3], int32([1, 1, 0]), int32([4])])
    assert_allclose(loss, -np.log(totals[1, 1, 0]), 1e-5)
    attrs = {"beam_width": 32, "top_paths": 1, "merge_repeated": False}
    _, best, _, score = engines.run_op("CTCBeamSearchDecoder", [logits, int32([4])], attrs)
    assert tuple(best) == max(totals, key=totals.get)
    assert_allclose(np.exp(score), max(totals.values()), 1e-5)


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("SparseSoftmaxCrossEntropyWithLogits", [LOGITS, int32([0, 5, 1])], r"label value 5 is not in \[0, 5\)"),
        ("BiasAdd", [LOGITS, SCALE], "as many biases as channels"),
        ("ResizeBilinear", [TILE, int32([0, 3])], "must be positive"),
        ("CropAndResize", [TILE, BOXES[:1], int32([1]), int32([2, 2])], "box_index 1 is not in"),
        ("NonMaxSuppressionV2", [BOXES, SCORES[:3], int32(2), float32(0.5)], "boxes has the shape"),
        ("CTCLoss", [np.zeros((2, 2, 3), float32), PAIRS, int32([0, 1, 0, 1]), int32([2, 2])], "Not enough time"),
        ("CTCLoss", [np.zeros((2, 2, 3), float32), PAIRS[:1], int32([0]), int32([2, 2])], "Labels length is zero"),
    ],
)
def test_bad_operands_are_reported_at_run_time(name, inputs, message):
    with pytest.raises(InvalidArgumentError, match=message):
        engines.run_op(name, inputs, dynamic=True)
