"""The models of Yggdrasil: random forests and gradient boosted trees.

A model is a folder of a header, a description of the columns, a header for its kind, and the nodes in preorder.
"""

import gzip
import math
import os
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tflower.runtime import protos
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import DataLossError, UnimplementedError
from tflower.runtime.formats.records import read_records
from tflower.runtime.host.common.operands import as_text, vector
from tflower.runtime.host.common.table import Host, host_op
from tflower.runtime.host.forests.arrays import Link, Node, as_arrays
from tflower.runtime.os.files import read_bytes
from tflower.runtime.protos.wire import Cursor

_CLASSIFICATION = 1
_INPUT_OF_TYPE = {1: 0, 9: 0, 7: 1, 4: 2, 5: 3}
"""The op's input that holds each type of column: numbers (plain or discretized), booleans, categories, sets of them."""
_LINK_OF_LOSS = {1: Link.LOGISTIC, 3: Link.SOFTMAX, 6: Link.LOGISTIC, 7: Link.EXP}
_HEADERS = {b"GRADIENT_BOOSTED_TREES": "BoostedHeader", b"RANDOM_FOREST": "RandomHeader"}


@host_op("ReadYggdrasil")
def read_model(host: Host, folder: Array, *, prefix: str) -> tuple[Array, ...]:
    """The forest's arrays, and then the names of its classes."""
    stem = os.path.join(as_text(folder.item()), prefix)
    try:
        model = _Model(stem)
        return *model.arrays(), vector(model.classes())
    except (DecodeError, EOFError, LookupError, StopIteration, ValueError, ZeroDivisionError, zlib.error) as error:
        raise DataLossError(f"The decision forest at '{stem}' is damaged: {error!r}") from None


def _blobs(path: str) -> Iterator[bytes]:
    """Counted strings after a header of eight bytes; or in the oldest models, TensorFlow's records."""
    data = read_bytes(path)
    if not data.startswith(b"BS"):
        yield from read_records(path)
        return
    cursor = Cursor(gzip.decompress(data[8:]) if data[4] else data[8:], f"'{path}'")
    while cursor.remaining:
        yield cursor.take(*struct.unpack("<I", cursor.take(4)))


class _Model:
    def __init__(self, stem: str) -> None:
        self.stem, self.about = stem, protos.YggdrasilModel.FromString(read_bytes(f"{stem}header.pb"))
        if self.about.name not in _HEADERS:
            raise UnimplementedError(f"tflower cannot run a decision forest of the kind {as_text(self.about.name)}")
        header_class = getattr(protos.YggdrasilModel, _HEADERS[self.about.name])
        self.header = header_class.FromString(read_bytes(f"{stem}{self.about.name.decode().lower()}_header.pb"))
        self.columns = protos.YggdrasilColumns.FromString(read_bytes(f"{stem}data_spec.pb")).columns
        if unknown := {self.columns[number].type for number in self.about.input_features} - _INPUT_OF_TYPE.keys():
            raise UnimplementedError(f"The decision forest has features of Yggdrasil's column types {sorted(unknown)}")
        order = sorted(self.about.input_features, key=lambda number: _INPUT_OF_TYPE[self.columns[number].type])
        self.inputs = {number: position for position, number in enumerate(order)}

    def classes(self) -> list[bytes]:
        """Class 0 is that of what was never seen, and is not predicted."""
        if self.about.task != _CLASSIFICATION:
            return []
        label = self.columns[self.about.label_col_idx].categorical
        names = {} if label.is_already_integerized else {item.value.index: item.key for item in label.items}
        return [names.get(index, b"%d" % index) for index in range(1, label.number_of_unique_values)]

    def arrays(self) -> tuple[Array, ...]:
        shards = self.header.num_node_shards
        paths = (f"{self.stem}nodes-{shard:05}-of-{shards:05}" for shard in range(shards))
        nodes = (protos.YggdrasilNode.FromString(blob) for path in paths for blob in _blobs(path))
        trees = [self._tree(nodes, number) for number in range(self.header.num_trees)]
        bias, link = [0.0] * max((len(node.outputs) for tree in trees for node in tree), default=1), Link.IDENTITY
        if self.about.name == b"GRADIENT_BOOSTED_TREES":
            bias, link = list(self.header.initial_predictions), _LINK_OF_LOSS.get(self.header.loss, link)
            link = Link.IDENTITY if self.header.output_logits else link
        return as_arrays(trees, bias, link, [self._categories(number) for number in self.inputs])

    def _categories(self, column: int) -> int:
        is_categorical = _INPUT_OF_TYPE[self.columns[column].type] >= 2
        return int(self.columns[column].categorical.number_of_unique_values) if is_categorical else 0

    def _tree(self, nodes: Iterator[Any], number: int) -> list[Node]:
        """A node is followed by the subtree for which its test fails, and then by the other."""
        tree: list[Node] = []
        waiting = [Node()]  # Each parent, once for each child that it lacks.
        while waiting:
            parent, node = waiting.pop(), next(nodes)
            parent.children = [*parent.children, len(tree)]
            if node.HasField("condition"):
                tree.append(self._split(node.condition))
                waiting += [tree[-1]] * 2
            else:
                tree.append(Node(outputs=self._outputs(node, number)))
        return tree

    def _split(self, condition: Any) -> Node:
        test, column = condition.condition, condition.attribute
        node = Node(feature=(self.inputs[column], 0), if_missing=condition.na_value)
        match test.WhichOneof("type"):
            case "is_missing":
                node.if_missing = True
            case "higher":
                node.interval = test.higher.threshold, math.inf
            case "is_true":
                node.interval = 0.5, math.inf
            case "discretized":
                boundaries = [-math.inf, *self.columns[column].discretized_numerical.boundaries]
                node.interval = boundaries[test.discretized.threshold], math.inf
            case "listed":
                node.members = np.isin(np.arange(self._categories(column)), test.listed.elements)
            case "bitmap":
                bits = np.frombuffer(test.bitmap.elements_bitmap, np.uint8)
                node.members = np.unpackbits(bits, count=self._categories(column), bitorder="little")
            case "oblique":
                numbers, node.interval = test.oblique.attributes, (test.oblique.threshold, math.inf)
                usual = test.oblique.na_replacements or [self.columns[number].numerical.mean for number in numbers]
                node.terms = list(zip(map(self.inputs.__getitem__, numbers), test.oblique.weights, usual, strict=True))
            case _:
                raise UnimplementedError("The decision forest has a kind of condition that tflower does not")
        return node

    def _outputs(self, leaf: Any, tree: int) -> list[float]:
        """Its share of the prediction, before the link."""
        header, kind = self.header, leaf.WhichOneof("output")
        if self.about.name == b"GRADIENT_BOOSTED_TREES":  # The trees take the classes in turn.
            return [*[0.0] * (tree % header.num_trees_per_iter), leaf.regressor.top_value]
        if kind == "classifier" and header.winner_take_all_inference:
            classes = range(1, self.columns[self.about.label_col_idx].categorical.number_of_unique_values)
            shares = [float(index == leaf.classifier.top_value) for index in classes]
        elif kind == "classifier":
            shares = [count / leaf.classifier.distribution.sum for count in leaf.classifier.distribution.counts[1:]]
        else:
            shares = leaf.uplift.treatment_effect or [leaf.regressor.top_value]
        return [share / header.num_trees for share in shares]
