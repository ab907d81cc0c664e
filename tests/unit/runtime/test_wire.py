import pytest

from tflower.runtime.errors import DataLossError
from tflower.runtime.protos.wire import Cursor, encode_varint


@pytest.mark.parametrize("value", [0, 127, 128, 2**64 - 1])
def test_a_number_comes_back(value):
    assert Cursor(encode_varint(value), "It").varint() == value


@pytest.mark.parametrize("data", [encode_varint(2**64), b"\x80" * 11])
def test_a_number_has_at_most_64_bits(data):
    with pytest.raises(DataLossError, match="more than 64 bits"):
        Cursor(data, "It").varint()
