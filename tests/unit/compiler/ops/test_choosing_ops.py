"""Ops that choose elements, on inputs large enough for their quicker methods, against plain definitions."""

import engines
import numpy as np
import pytest

static_and_dynamic = pytest.mark.parametrize("dynamic", [False, True])


def awkward(dtype, shape):
    """Rows full of ties and of the type's extremes. The first holds only the lowest value, the second the highest."""
    if np.dtype(dtype).kind == "f":
        choices = np.array([-np.inf, -1, -0.0, 0.0, 2, np.inf, np.nan], dtype)
    else:
        choices = np.array([np.iinfo(dtype).min, 1, 2, np.iinfo(dtype).max], dtype)
    random = np.random.default_rng(0)
    ranks = random.integers(0, random.integers(1, len(choices), (shape[0], 1)), shape)
    ranks += random.random(shape) < 2 / shape[1]
    ranks[0], ranks[1] = 0, len(choices) - 1
    return choices[ranks]


@pytest.mark.parametrize(
    ("dtype", "shape", "k", "dynamic"),
    [
        *((dtype, (100, 67), 5, False) for dtype in ("float16", "float32", "float64", "int8", "int64", "uint64")),
        ("float32", (100, 64), 16, False),
        ("float32", (100, 70), 17, False),
        ("float32", (50, 1001), 3, False),
        ("float32", (50, 1001), 3, True),
        ("float32", (50, 1024), 3, True),
        ("float32", (9, 6001), 18, False),
    ],
)
def test_top_k_puts_nan_first_and_the_earlier_of_equals_first(dtype, shape, k, dynamic):
    x = awkward(dtype, shape)
    wanted = (shape[1] - 1 - np.argsort(x[:, ::-1], kind="stable"))[:, ::-1][:, :k]
    values, indices = engines.run_op("TopKV2", [x, np.int32(k)], constants=[1], dynamic=dynamic)
    np.testing.assert_array_equal(indices, wanted)
    assert values.tobytes() == np.take_along_axis(x, wanted, 1).tobytes()


@static_and_dynamic
@pytest.mark.parametrize("bits", ["", "0", "1", "0000", "1111", "1001", "0110", "0010111" * 40])
def test_where_finds_each_true_element(bits, dynamic):
    mask = np.array([bit == "1" for bit in bits], bool)
    np.testing.assert_array_equal(engines.run_op("Where", [mask], dynamic=dynamic)[0], np.argwhere(mask))


def overlap(a, b):
    shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
    return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)


@pytest.mark.parametrize(("most", "dynamic"), [(70, False), (300, True), (0, True)])
def test_suppression_compares_each_box_with_all_those_kept(most, dynamic):
    random = np.random.default_rng(0)
    corners = random.integers(0, 32, (200, 2)) / 8
    boxes = np.float32(np.hstack([corners, corners + random.integers(1, 8, corners.shape) / 8]))
    scores = np.float32(random.integers(0, 16, 200) / 16)
    inputs = [boxes, scores, np.int32(most), np.float32(0.25), np.float32(0.3)]
    (kept,) = engines.run_op("NonMaxSuppressionV3", inputs, dynamic=dynamic)
    wanted = np.reshape(detections(boxes[:, None], scores[:, None], most), (-1, 6))
    assert len(wanted) >= min(most, 70)
    np.testing.assert_array_equal(boxes[kept], wanted[:, 2:])


@pytest.mark.parametrize(("dtype", "scale"), [("int32", 1), ("int64", -(7**17)), ("float32", 0.1)])
def test_unique_numbers_many_elements_in_order_of_first_appearance(dtype, scale):
    x = (np.random.default_rng(0).integers(0, 5000, 9000) * scale).astype(dtype)
    if x.dtype.kind == "f":
        x[[3, 70, 800, 801]] = -0.0, 0.0, np.nan, np.nan
    numbers = {}
    wanted = [numbers.setdefault(element, len(numbers)) for element in x.tolist()]
    values, indices = engines.run_op("Unique", [x])
    np.testing.assert_array_equal(values, list(numbers))
    np.testing.assert_array_equal(indices, wanted)


def detections(boxes, scores, per_class):
    """Each class on its own, and then all together by score."""
    found = []
    for kind in range(scores.shape[1]):
        kept = []
        for i in np.argsort(-scores[:, kind], kind="stable"):
            box = boxes[i, kind % boxes.shape[1]]
            if scores[i, kind] > 0.3 and all(overlap(box, other[2:]) <= 0.25 for other in kept):
                kept.append(np.array([scores[i, kind], kind, *box]))
        found += kept[:per_class]
    return sorted(found, key=lambda row: -row[0])


@static_and_dynamic
@pytest.mark.parametrize(
    ("count", "sets", "classes", "per_class", "total"),
    [(40, 1, 4, 3, 20), (40, 4, 4, 50, 9), (40, 4, 4, 50, 200), (0, 1, 2, 3, 4), (5, 0, 0, 3, 4)],
)
def test_combined_suppression_equals_that_of_each_class(count, sets, classes, per_class, total, dynamic):
    random = np.random.default_rng(0)
    corners = random.integers(0, 4, (3, count, sets, 2)) / 8
    boxes = np.float32(np.concatenate([corners, corners + random.integers(1, 5, corners.shape) / 8], -1))
    scores = np.float32(random.integers(0, 8, (3, count, classes)) / 8)
    scores[0, 2:] = 0  # This image runs out long before the others.
    inputs = [boxes, scores, np.int32(per_class), np.int32(total), np.float32(0.25), np.float32(0.3)]
    for image, got in enumerate(zip(*engines.run_op("CombinedNonMaxSuppression", inputs, dynamic=dynamic))):
        wanted = np.reshape(detections(boxes[image], scores[image], per_class)[:total], (-1, 6))
        assert got[3] == len(wanted)
        np.testing.assert_array_equal(
            np.column_stack([got[1], got[2], got[0]]), np.pad(wanted, [(0, total - len(wanted)), (0, 0)])
        )
