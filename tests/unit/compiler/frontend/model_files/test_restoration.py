from pathlib import Path

import numpy as np
import pytest

from tflower.compiler.frontend.model_files.opening import StoredModel, read_model
from tflower.compiler.frontend.model_files.restoration import table_contents, variable_values
from tflower.runtime import dtypes, errors, protos
from tflower.runtime.formats.attributes import FunctionRef, ShapeAttr, encode_attr
from tflower.runtime.formats.checkpoints import write_checkpoint

SAMPLES = Path(__file__).parents[4] / "support" / "samples"


def node(name, op, *inputs, **attrs):
    return protos.NodeDef(name=name, op=op, input=inputs, attr={key: encode_attr(attrs[key]) for key in attrs})


def variable(name, dims=(), op="VariableV2", dtype=dtypes.int64, **attrs):
    return node(name, op, dtype=dtype, shape=ShapeAttr(dims), **attrs)


def restore(name, key):
    key_node = node(f"{name}/key", "Const", value=np.array(key, object))
    return [key_node, node(name, "Restore", "file", key_node.name)]


@pytest.fixture
def values_of(tmp_path):
    def values_of(nodes, tensors, library=None):
        write_checkpoint(tmp_path / "model", tensors)
        graph = protos.GraphDef(node=nodes, library=library)
        values = variable_values(StoredModel("graphdef", graph, checkpoint=str(tmp_path / "model")))
        return {name: value.tolist() for name, value in values.items()}

    return values_of


@pytest.mark.parametrize("folder", ["saver_v1", "saver_v2"])
def test_a_saver_is_followed_through_renaming_and_partitions(folder):
    values = variable_values(read_model(SAMPLES / folder / "model.meta"))
    assert len(values) == 12
    assert values["node_name"] == 7
    assert values["uint8"].tolist() == [[0, 1, 2], [3, 4, 5]]
    np.testing.assert_array_equal(values["split/part_1"], np.arange(300, 600).reshape(100, 3) // 30)


def test_the_restore_function_of_tensorflow_2_is_followed():
    model = read_model(SAMPLES / "saved_model_2")
    assert sorted(value.tolist() for value in variable_values(model).values()) == [[1, 2], [3, 4, 5]]
    [(keys, numbers)] = table_contents(model).values()
    assert (keys.tolist(), numbers.tolist()) == ([b"five"], [5])


def test_without_a_checkpoint_there_are_no_values():
    model = StoredModel("graphdef", protos.GraphDef(node=[variable("v")]))
    assert variable_values(model) == table_contents(model) == {}


def test_without_a_saver_names_decide(values_of):
    nodes = [variable("a"), variable("b", op="VarHandleOp", shared_name="a"), variable("absent")]
    nodes.append(variable("old", op="Variable"))
    assert values_of(nodes, {"a": 1, "old": [2, 3], "extra": 4}) == {"a": 1, "b": 1, "old": [2, 3]}


def test_a_checkpoint_of_objects_is_matched_by_the_names_it_records(values_of):
    objects = protos.TrackableObjectGraph(nodes=[{"attributes": [{"full_name": "v", "checkpoint_key": "net/kernel"}]}])
    tensors = {"_CHECKPOINTABLE_OBJECT_GRAPH": objects.SerializeToString(), "net/kernel": 5}
    assert values_of([variable("v")], tensors) == {"v": 5}


def test_among_several_savers_the_variables_own_name_wins(values_of):
    nodes = [variable("v"), *restore("average", b"v/average"), node("first", "Assign", "v", "average")]
    nodes += [*restore("own", b"v"), node("second", "Assign", "v", "own")]
    assert values_of(nodes, {"v": 1, "v/average": 2}) == {"v": 1}
    assert values_of(nodes, {"v/average": 2}) == {"v": 2}


def test_a_saver_may_cast_and_reshape(values_of):
    nodes = [variable("v", (2, 1), dtype=dtypes.float16), *restore("stored", b"v"), node("cast", "Cast", "stored")]
    nodes += [node("shaped", "Reshape", "cast", "shape"), node("assign", "Assign", "v", "shaped")]
    assert values_of(nodes, {"v": np.float32([1, 2])}) == {"v": [[1], [2]]}


@pytest.mark.parametrize(("value", "message"), [(1.5, "is int64, but .* float64"), ([1], r"shape \[\], but .* \[1\]")])
def test_a_checkpoint_that_does_not_fit(values_of, value, message):
    with pytest.raises(errors.InvalidArgumentError, match=message) as raised:
        values_of([variable("v")], {"v": value})
    assert raised.value.node == "v"


def test_cycles_and_recursion_end(values_of):
    call = node("call", "StatefulPartitionedCall", f=FunctionRef("f"))
    nodes = [variable("v"), node("loop", "Identity", "loop"), node("assign", "Assign", "v", "loop"), call]
    library = {"function": [{"signature": {"name": "f"}, "node_def": [call]}]}
    assert values_of(nodes, {"v": 1}, library) == {"v": 1}
