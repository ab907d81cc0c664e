"""Decision forests. TensorFlow 2 has no kernels for boosted trees, so other ops say what those mean."""

import numpy as np
from forests import tree_ensemble, yggdrasil_files
from notation import array, case, f32, fails, i32, i64, means, op, values

PEER = "add-ons"
NUMBERS = array([[0.5, 1], [0.4, -3], [np.nan, 0], [2, np.nan]], f32)
FEATURES = (
    NUMBERS,
    array([[1], [0], [np.nan], [0]], f32),
    [[2], [1], [-1], [9]],
    [2, 3, 0, -1],
    array([0, 2, 3, 3, 4], i64),
    np.arange(5),
)


def _writes(prefix="", **kind):
    return [
        op("WriteFile", f"model/{prefix}{name}", np.array(data, object))
        for name, data in yggdrasil_files(**kind).items()
    ]


def yggdrasil():
    for outputs, kind in (
        (1, {}),
        (3, {"classes": 3}),
        (2, {"classes": 2, "winner_take_all_inference": False}),
        (1, {"loss": 2}),
        (1, {"loss": 7}),
        (2, {"loss": 1, "classes": 2}),
        (3, {"loss": 3, "classes": 3}),
    ):
        handle = op("SimpleMLCreateModelResource", shared_name="forest")
        steps = *_writes("a", **kind), op("SimpleMLLoadModelFromPathWithHandle", handle, "model", file_prefix="a")
        yield case(*steps, op("SimpleMLInferenceOpWithHandle", *FEATURES, handle, dense_output_dim=outputs))
    steps = *_writes(), op("SimpleMLLoadModelFromPathWithHandle", handle, "model", output_types=("LEAVES",))
    yield case(*steps, op("SimpleMLInferenceLeafIndexOpWithHandle", *FEATURES, handle))
    steps = *_writes(), op("SimpleMLLoadModelFromPath", "model", model_identifier="named")
    yield case(*steps, op("SimpleMLInferenceOp", *FEATURES, model_identifier="named", dense_output_dim=1))
    yield fails(op("SimpleMLLoadModelFromPathWithHandle", handle, "absent"), same_error=False)


def boosted_trees():
    a, b, handle = values((9, 1), i32, 0, 6), values((9, 2), i32, 6, 8), op("BoostedTreesEnsembleResourceHandleOp")
    restore = op("BoostedTreesDeserializeEnsemble", handle, array(0, i64), np.array(tree_ensemble(), object))
    ours = case(restore, op("BoostedTreesPredict", handle, a[:, 0], b, logits_dimension=1))
    yield means(ours, op("SelectV2", op("LessEqual", a, 2), 11.0, op("SelectV2", op("Equal", b[:, 1:], 7), 12.0, 13.0)))
    handle, x = op("BoostedTreesQuantileStreamResourceHandleOp"), array([-5, 0, 0.5, 1, 1.5, 9], f32)
    restore = op("BoostedTreesQuantileStreamResourceDeserialize", handle, [0.0, 1.0, 2.0])
    boundaries = op("BoostedTreesQuantileStreamResourceGetBucketBoundaries", handle, num_features=1)
    ours = case(restore, op("BoostedTreesBucketize", x, boundaries))
    yield means(ours, op("Squeeze", op("LowerBound", [[0.0, 1.0]], x[None])))
