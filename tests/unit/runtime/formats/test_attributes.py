import numpy as np
import pytest

from tflower.runtime import dtypes, errors, protos
from tflower.runtime.formats.attributes import AttrPlaceholder, FunctionRef, ShapeAttr, decode_attr, encode_attr

SINGLE = [0, -3, 0.5, False, "é\udcff", dtypes.int8.as_ref, ShapeAttr(None), ShapeAttr(()), ShapeAttr((None, 0, 2))]
SINGLE.append(FunctionRef("f", (("N", 2), ("T", AttrPlaceholder("T")))))


@pytest.mark.parametrize("value", [*SINGLE, *((item, item) for item in SINGLE), (), AttrPlaceholder("T")], ids=ascii)
def test_values_come_back_through_the_wire(value):
    stored = protos.AttrValue.FromString(encode_attr(value).SerializeToString())
    assert repr(decode_attr(stored)) == repr(value)


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        (1, "float", 1.0),
        ([1, 2.5], None, (1.0, 2.5)),
        (np.array([1, 2]), "list(int)", (1, 2)),
        (b"SAME", "string", "SAME"),
        ([np.float32, "int64"], "list(type)", (dtypes.float32, dtypes.int64)),
        ([None, 3], "shape", ShapeAttr((None, 3))),
        ([None, [-1]], "list(shape)", (ShapeAttr(None), ShapeAttr((None,)))),
        ("f", "func", FunctionRef("f")),
        (np.arange(3), None, np.arange(3)),
    ],
)
def test_values_are_converted_to_the_kind(value, kind, expected):
    assert repr(decode_attr(encode_attr(value, kind))) == repr(expected)


def test_an_empty_list_is_written_as_a_list_and_read_from_nothing():
    assert encode_attr((), "list(int)").WhichOneof("value") == "list"
    assert decode_attr(protos.AttrValue()) == ()


@pytest.mark.parametrize(
    ("value", "kind"),
    [(1.5, "int"), (1 << 70, "int"), (3, "list(int)"), (3, "string"), ("no", "bool"), ("ab", "list(string)")],
)
def test_values_of_the_wrong_kind(value, kind):
    with pytest.raises(errors.InvalidArgumentError):
        encode_attr(value, kind)


def test_values_and_kinds_that_do_not_exist():
    with pytest.raises(errors.InvalidArgumentError, match="cannot be the value"):
        encode_attr([1, "a"])
    with pytest.raises(errors.InvalidArgumentError, match="not a kind"):
        encode_attr(1, "integer")
    with pytest.raises(errors.UnimplementedError, match="uint4"):
        decode_attr(protos.AttrValue(type="DT_UINT4"))
