import numpy as np
import pytest

from tflower.runtime import dtypes, errors, protos
from tflower.runtime.formats.tensors import decode_tensor, encode_tensor

NUMERIC = [dtype for dtype in dtypes.ALL if dtype.kind != "O"]


def tensor(dtype, shape, **fields):
    return protos.TensorProto(dtype=dtype, tensor_shape={"dim": [{"size": size} for size in shape]}, **fields)


@pytest.mark.parametrize("dtype", NUMERIC, ids=lambda dtype: dtype.name)
def test_every_numeric_dtype_comes_back(dtype):
    for shape in [(), (1, 1), (0, 3), (2, 3)]:
        array = (np.arange(np.prod(shape, dtype=int)) - 2).astype(dtype.numpy).reshape(shape)
        np.testing.assert_array_equal(decode_tensor(encode_tensor(array)), array, strict=True)


def test_strings_keep_their_zero_bytes():
    assert decode_tensor(encode_tensor(np.array([[b"a\0", "é"]], object))).tolist() == [[b"a\0", "é".encode()]]
    assert decode_tensor(encode_tensor(b"a\0")).item() == b"a\0"


def test_layout_and_byte_order_do_not_matter():
    array = np.arange(6, dtype=">i4").reshape(2, 3).T
    assert decode_tensor(encode_tensor(array)).tolist() == array.tolist()


@pytest.mark.parametrize(
    ("proto", "expected"),
    [
        (tensor("DT_INT32", [4], int_val=[1, 2]), [1, 2, 2, 2]),
        (tensor("DT_INT32", [2], int_val=[1, 2, 3]), [1, 2]),
        (tensor("DT_FLOAT", [2]), [0, 0]),
        (tensor("DT_STRING", [2]), [b"", b""]),
        (tensor("DT_STRING", [3], string_val=[b"a", b"b\0"]), [b"a", b"b\0", b"b\0"]),
        (tensor("DT_STRING", [2], tensor_content=b"\x01\x02abc"), [b"a", b"bc"]),
        (tensor("DT_HALF", [2], half_val=[0x3C00, 0xC000]), [1, -2]),
        (tensor("DT_BFLOAT16", [], half_val=[0x3FC0]), 1.5),
        (tensor("DT_COMPLEX64", [3], scomplex_val=[1, 2, 3, 4]), [1 + 2j, 3 + 4j, 3 + 4j]),
        (tensor("DT_UINT64", [], uint64_val=[2**64 - 1]), 2**64 - 1),
    ],
)
def test_the_ways_that_values_are_stored(proto, expected):
    assert decode_tensor(proto).tolist() == expected


def test_stored_booleans_become_zero_or_one():
    assert decode_tensor(tensor("DT_BOOL", [2], tensor_content=b"\0\7")).tobytes() == b"\0\1"


def test_a_repeated_value_takes_no_memory_in_either_direction():
    array = decode_tensor(tensor("DT_FLOAT", [1 << 15, 1 << 15], float_val=[-0.0]))
    assert array.strides == (0, 0)
    assert np.signbit(array[5, 5])
    assert encode_tensor(array).ByteSize() < 40


@pytest.mark.parametrize(
    ("proto", "error", "message"),
    [
        (tensor("DT_FLOAT", [1 << 48], float_val=[1]), errors.ResourceExhaustedError, "limit is 8 GiB"),
        (tensor("DT_FLOAT", [0, 1 << 62]), errors.ResourceExhaustedError, "too large"),
        (tensor("DT_FLOAT", [1] * 65), errors.ResourceExhaustedError, "65 dimensions"),
        (tensor("DT_FLOAT", [-1]), errors.InvalidArgumentError, "fully known"),
        (tensor("DT_FLOAT", [2], tensor_content=bytes(7)), errors.InvalidArgumentError, "needs 8 bytes"),
        (tensor("DT_COMPLEX64", [1], scomplex_val=[1]), errors.InvalidArgumentError, "imaginary"),
        (tensor("DT_STRING", [1], tensor_content=b"\x09a"), errors.DataLossError, "damaged"),
        (tensor("DT_INT4", []), errors.UnimplementedError, "int4"),
        (tensor("DT_VARIANT", []), errors.UnimplementedError, "variant"),
        (tensor(77, []), errors.InvalidArgumentError, "77"),
    ],
)
def test_bad_tensors(proto, error, message):
    with pytest.raises(error, match=message):
        decode_tensor(proto)


@pytest.mark.parametrize("array", [np.array([None]), np.zeros(1, "datetime64[s]")])
def test_arrays_that_are_no_tensors(array):
    with pytest.raises(errors.InvalidArgumentError):
        encode_tensor(array)
