import numpy as np
import pytest

from tflower.compiler.frontend.graph import (
    Dimension,
    Graph,
    TensorShape,
    constant,
    constant_value,
    convert_to_tensor,
    raw,
)
from tflower.compiler.frontend.graph.devices import merge_devices
from tflower.runtime.dtypes import bool_, float32, float64, int32, int64, string


@pytest.fixture(autouse=True)
def graph():
    with Graph().as_default() as graph:
        yield graph


def unknown(*shape, dtype=float32):
    return raw.Placeholder(dtype=dtype, shape=shape)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(1, int32), ([1, 2**40], int64), ([1, 2.5], float32), ([], float32), (True, bool_), (np.zeros(1), float64)],
)
def test_python_values_take_tensorflows_dtypes(value, dtype):
    assert constant(value).dtype is dtype


def test_strings_keep_their_bytes():
    words = constant([b"a\0", "é"])
    assert (words.dtype, constant_value(words).tolist()) == (string, [b"a\0", "é".encode()])


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((1.5, int32), TypeError),
        (("a", float32), TypeError),
        (([1, "a"],), TypeError),
        ((None,), ValueError),
        (([[1], [1, 2]],), ValueError),
        (([1, 2, 3], None, [2]), ValueError),
    ],
)
def test_bad_constants(arguments, error):
    with pytest.raises(error):
        constant(*arguments)


def test_a_constant_is_a_copy_and_is_filled_with_its_last_value():
    source = np.array([1, 2])
    filled = constant(source, shape=[2, 2])
    source[:] = 0
    assert constant_value(filled).tolist() == [[1, 2], [2, 2]]


def test_inputs_go_by_position_or_name_and_take_the_dtype_of_tensors():
    x = unknown(None, 3, dtype=float64)
    product = raw.MatMul([[1, 2]], b=x, transpose_b=None, name="product")
    assert [tensor.name for tensor in product.op.inputs] == ["product/a:0", x.name]
    assert (product.dtype, product.static_shape, product.op.get_attr("transpose_b")) == (float64, (1, 3), False)
    assert raw.TopKV2(x, 2).indices.dtype is int32
    assert len(raw.Unpack(x, num=3, axis=1)) == 3


def test_shapes_are_followed_through_tensors():
    x = unknown(None, 4, 6)
    sizes = raw.Shape(x)
    assert raw.Reshape(x, [sizes[0], sizes[1] * 2, 3]).static_shape == (None, 8, 3)
    assert constant_value(sizes[1:]).tolist() == [4, 6]
    assert constant_value(raw.PlaceholderWithDefault(1, shape=[])) is None


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: unknown(2) + unknown(3), ValueError, r"Dimensions must be equal.*\(2,\), \(3,\)"),
        (lambda: raw.Reshape(unknown(6), [4]), ValueError, "Reshape"),
        (lambda: unknown(3)[3], ValueError, "StridedSlice"),
        (lambda: unknown(3)[0.5], TypeError, "valid indices"),
        (lambda: unknown(1) * unknown(1, dtype=int32), TypeError, "int32.*float32"),
        (lambda: raw.Add(1), TypeError, "needs the input 'y'"),
        (lambda: raw.Cast(1), TypeError, "DstT"),
        (lambda: raw.Assign(constant(1), 2), TypeError, "mutable"),
        (lambda: list(unknown(None)), TypeError, "Iterating"),
        (lambda: convert_to_tensor(unknown(), int32), ValueError, "requested dtype int32"),
    ],
)
def test_mistakes_raise_while_building(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_faults_in_constant_data_wait_for_the_run():
    assert (constant([1]) // 0).static_shape == (1,)
    assert raw.GatherV2([1, 2], [5], 0).static_shape == (1,)


def test_names_are_unique_whatever_their_case(graph):
    assert [constant(0, name=name).op.name for name in ("a_1", "a", "A", "a", "b/")] == ["a_1", "a", "A_2", "a_3", "b"]
    with pytest.raises(ValueError, match="Duplicate"):
        constant(0, name="a/")
    assert constant(0).op.source[0] == __file__


def test_shapes_and_dimensions():
    shape = TensorShape([None, 3])
    assert shape.merge_with([2, None]) == [2, 3]
    assert (shape + shape[1:]).as_list() == [None, 3, 3]
    assert (shape[1] * 2 == 6, shape[0] + 1 == 1, Dimension(7) // shape[1]) == (True, None, 2)
    assert (TensorShape(None)[:2].rank, TensorShape(None)[1:].rank, str(shape)) == (2, None, "(?, 3)")
    with pytest.raises(ValueError, match="rank 3"):
        shape.with_rank(3)


def test_devices_merge_field_by_field():
    assert merge_devices("/job:a/gpu:1", "/task:2/device:CPU") == "/job:a/task:2/device:CPU:1"
    with pytest.raises(ValueError, match="abacus"):
        merge_devices("", "/abacus:0")
