"""Small forests, as the files of Yggdrasil and as a TreeEnsemble."""

import struct

from tflower.runtime import protos

COLUMNS = [
    {"type": 5, "categorical": {"number_of_unique_values": 4, "is_already_integerized": True}},
    {"type": 1, "numerical": {"mean": 0.75}},
    {"type": 4, "categorical": {"number_of_unique_values": 3, "is_already_integerized": True}},
    {"type": 7},
    {"type": 1, "numerical": {"mean": -1.0}},
]
"""A set of categories, a number, a category, a boolean and another number."""
TESTS = [
    (1, {"higher": {"threshold": 0.5}}, True),
    (2, {"bitmap": {"elements_bitmap": b"\x04"}}, False),
    (3, {"is_true": {}}, True),
    (0, {"listed": {"elements": [1, 3]}}, False),
    (1, {"oblique": {"attributes": [1, 4], "weights": [1, 2], "threshold": 0, "na_replacements": [0.75, -1]}}, False),
    (4, {"is_missing": {}}, True),
]
_BLOB_SEQUENCE = b"\x3a\x0dBLOB_SEQUENCE"  # The field that names the nodes' format.


def yggdrasil_files(classes=0, loss=None, **header):
    """A tree for each of the tests, whose nth gives 2**n if it holds. With no `loss` the forest is a random one."""

    def leaf(value):
        if classes and loss is None:
            counts = [0, *(1 + (value + index) % 3 for index in range(classes))]
            return {
                "classifier": {"top_value": 1 + value % classes, "distribution": {"counts": counts, "sum": sum(counts)}}
            }
        return {"regressor": {"top_value": value / 16 if classes or loss == 7 else value}}

    nodes = []
    for number, (column, test, if_missing) in enumerate(TESTS):
        nodes += [
            {"condition": {"attribute": column, "condition": test, "na_value": if_missing}},
            leaf(0),
            leaf(2**number),
        ]
    blobs = [protos.YggdrasilNode(**node).SerializeToString() for node in nodes]
    label = {"type": 4, "categorical": {"number_of_unique_values": classes + 1, "is_already_integerized": True}}
    columns = protos.YggdrasilColumns(columns=[*COLUMNS, label if classes else {"type": 1}]).columns
    named = [column.SerializeToString() + b"\x12\x01%d" % number for number, column in enumerate(columns)]
    name, kind = (b"RANDOM_FOREST", "RandomHeader") if loss is None else (b"GRADIENT_BOOSTED_TREES", "BoostedHeader")
    if loss is not None:
        outputs = classes if classes > 2 else 1
        header |= {
            "loss": loss,
            "initial_predictions": [0.25 * (outputs == 1)] * outputs,
            "num_trees_per_iter": outputs,
        }
    header = getattr(protos.YggdrasilModel, kind)(num_node_shards=1, num_trees=len(TESTS), **header)
    about = protos.YggdrasilModel(name=name, task=1 if classes else 2, label_col_idx=5, input_features=range(5))
    return {
        "header.pb": about.SerializeToString(),
        "data_spec.pb": b"".join(b"\x0a%c%s" % (len(column), column) for column in named),
        f"{name.decode().lower()}_header.pb": header.SerializeToString() + _BLOB_SEQUENCE,
        "nodes-00000-of-00001": b"BS" + bytes(6) + b"".join(struct.pack("<I", len(blob)) + blob for blob in blobs),
        "done": b"",
    }


def tree_ensemble():
    """`(1 if a <= 2 else 2 if b[1] == 7 else 3) + 0.5 * 20`."""
    first = [
        {"bucketized_split": {"feature_id": 0, "value": 2, "left_id": 1, "right_id": 2}},
        {"leaf": {"scalar": 1}},
        {"categorical_split": {"feature_id": 1, "dimension_id": 1, "value": 7, "left_id": 3, "right_id": 4}},
        *({"leaf": {"scalar": value}} for value in (2, 3)),
    ]
    trees = [{"nodes": first}, {"nodes": [{"leaf": {"vector": {"value": [20]}}}]}]
    return protos.TreeEnsemble(trees=trees, tree_weights=[1, 0.5]).SerializeToString()
