"""TensorArrays, stacks, TensorLists and optionals."""

from notation import UNKNOWN_RANK, array, case, f32, fails, i32, i64, op, shape, string, values

NO_INDICES = array([], i32)
VERSIONS = ("", "V2", "V3")


def _array(size, version="V3", dtype=f32, **attrs):
    """A function that applies the ops of this version to a new TensorArray."""
    handle = op(f"TensorArray{version}", size, dtype=dtype, clear_after_read=False, **attrs)
    return _operations(handle, version)


def _operations(handle, version):
    def apply(verb, *inputs, **attrs):
        suffix = "" if verb in ("Pack", "Unpack", "GradWithShape") else version
        return op(f"TensorArray{verb}{suffix}", handle, *inputs, *([] if verb == "Close" else [0.0]), **attrs)

    apply.handle = handle
    return apply


def tensor_arrays():
    for version in VERSIONS:
        on = _array(3, version)
        steps = on("Write", 1, values(2)), on("Scatter", [2, 0], values((2, 2))), on("Read", 2, dtype=f32)
        yield case(*steps, on("Gather", [1, 1, 0], dtype=f32), on("Concat", dtype=f32), on("Size"), on("Close"))
        on = _array(3, version)
        yield case(
            on("Split", values((5, 2)), array([2, 0, 3], i64)), on("Read", 1, dtype=f32), on("Concat", dtype=f32)
        )
    for second in (0, 1):
        on = _operations(op("TensorArrayV3", 2, dtype=f32), "V3")
        reads = (on("Scatter", [0, 1], values((2, 2))), on("Read", 1, dtype=f32), on("Gather", [second], dtype=f32))
        yield (fails if second else case)(*reads)
    on = _array(2, "")
    yield case(on("Unpack", values((2, 3))), on("Pack", dtype=f32))
    on = _array(0, dynamic_size=True, dtype=string)
    yield case(on("Write", 0, values((), string)), on("Write", 1, "b"), on("Size"), on("Gather", [1, 0], dtype=string))
    on = _array(2)
    yield case(on("Write", 0, values(2)), on("Write", 1, values((1, 3))), on("Read", 1, dtype=f32))


def unwritten_elements():
    on = _array(3, element_shape=shape(2))
    yield case(on("Write", 1, values(2)), on("Read", 0, dtype=f32), on("Gather", [0, 1, 2], dtype=f32))
    on = _array(3, identical_element_shapes=True)
    yield case(on("Write", 1, values((2, 3))), on("Read", 0, dtype=f32), on("Gather", [0, 1, 2], dtype=f32))
    yield case(_array(0)("Gather", NO_INDICES, dtype=f32, element_shape=shape(2, 3)))
    yield case(_array(0)("Concat", dtype=f32, element_shape_except0=shape(3)))
    yield fails(_array(0)("Gather", NO_INDICES, dtype=f32), same_error=False)
    on = _array(2)
    yield fails(on("Write", 0, values(2)), on("Read", 1, dtype=f32))


def tensor_array_mistakes():
    on = _array(2)
    first = on("Write", 0, values(2))
    for index in (2, -1):
        yield fails(on("Write", index, values(2)), same_error=False)
        yield fails(first, on("Read", index, dtype=f32))
    yield fails(first, on("Write", 0, values(2)))
    yield fails(first, on("Read", 0, dtype=i32))
    yield fails(first, on("Write", 1, values(3)), on("Gather", [0, 1], dtype=f32))
    yield fails(on("Scatter", [0], values((2, 2))))
    yield fails(on("Split", values(5), array([2, 2], i64)))
    yield fails(_array(1, element_shape=shape(3))("Write", 0, values(2)))
    yield fails(_array(-1)("Size"))


def gradient_arrays():
    for version, handle_version in (("V2", ""), ("V2", "V2"), ("V3", "V3")):
        on = _array(3, version)
        forward = on("Write", 0, values(2)), on("Write", 2, values(3))

        def gradient(source, on=on, version=handle_version):
            return _operations(op(f"TensorArrayGrad{version}", on.handle, 0.0, source=source), version)

        writes = [gradient(source)("Write", 0, values(2)) for source in "aab"]
        yield case(*forward, *writes, *(gradient(s)("Read", i, dtype=f32) for s in "ab" for i in (0, 2)))
    on = _array(2)
    forward = on("Scatter", [0, 1], values((2, 3)))
    wide = _operations(op("TensorArrayGradWithShape", on.handle, 0.0, [4], source="a"), "V3")
    yield case(forward, wide("Write", 0, values((4, 3))), wide("Gather", [0, 1], dtype=f32))


def stacks():
    for version, inputs in (("", []), ("V2", [-1])):
        handle = op(f"Stack{version}", *inputs, elem_type=f32)
        pushes = [op(f"StackPush{version}", handle, values(size)) for size in (2, 3)]
        pops = [op(f"StackPop{version}", handle, elem_type=f32) for _ in range(3)]
        yield case(*pushes, *pops[:2], op(f"StackClose{version}", handle))
        yield fails(*pushes, *pops)
    handle = op("StackV2", 1, elem_type=f32)
    yield fails(op("StackPushV2", handle, 1.0), op("StackPushV2", handle, 2.0))


def _stacked(handle, element_shape=-1, **attrs):
    return op("TensorListStack", handle, element_shape, element_dtype=f32, **attrs)


def _item(handle, index, element_shape=-1):
    return op("TensorListGetItem", handle, index, element_shape, element_dtype=f32)


def _reserved(element_shape, count):
    return op("TensorListReserve", element_shape, count, element_dtype=f32)


def tensor_lists():
    for declared in (-1, [-1, 2], [3, 2]):
        listed = op("TensorListFromTensor", values((4, 3, 2)), declared)
        changed = op("TensorListSetItem", listed, 1, values((3, 2)))
        described = op("TensorListLength", changed), op("TensorListElementShape", changed, shape_type=i64)
        yield case(_stacked(changed), _stacked(listed, num_elements=4), _item(changed, 1), *described)
        sparse = op("TensorListSetItem", _reserved(declared, 3), 2, values((3, 2)))
        yield case(_stacked(sparse), _item(sparse, 0), op("TensorListGather", sparse, [2, 0], -1, element_dtype=f32))
    yield case(_stacked(_reserved([-1, 2], 2), [3, -1]), _item(_reserved(-1, 2), 1, [2]), _stacked(_reserved([2], 0)))
    yield case(_stacked(op("TensorListFromTensor", values((0, 3)), [3])))


def resizing():
    listed = op("TensorListPushBack", op("EmptyTensorList", -1, -1, element_dtype=f32), values(2))
    longer = op("TensorListPushBack", listed, values(3))
    popped = op("TensorListPopBack", longer, -1, element_dtype=f32)
    yield case(popped, _stacked(popped), op("TensorListLength", longer), op("TensorListLength", listed))
    three = op("TensorListFromTensor", values((3, 2)), [2])
    yield case(*(_stacked(op("TensorListResize", three, size)) for size in (1, 5)), _stacked(three))
    yield case(_stacked(op("TensorListSetItem", three, 4, values(2), resize_if_index_out_of_bounds=True)))
    yield case(_stacked(op("TensorListConcatLists", three, _reserved([2], 1), element_dtype=f32)))
    yield case(_stacked(op("TensorListScatterIntoExistingList", three, values((2, 2)), [3, 0])))
    yield case(_stacked(op("TensorListScatter", values((2, 2)), [3, 0], [2])))
    for count in (-1, 5):
        yield case(_stacked(op("TensorListScatterV2", values((2, 2)), [3, 0], [2], count)))


def splitting():
    parts = op("TensorListSplit", values((5, 2)), [-1, 2], array([2, 0, 3], i64))
    yield case(_item(parts, 2), op("TensorListConcat", parts, element_dtype=f32))
    yield case(op("TensorListConcatV2", parts, [-1, 2], array([], i64), element_dtype=f32))
    sparse = op("TensorListSetItem", _reserved([-1, 2], 2), 1, values((3, 2)))
    yield case(op("TensorListConcatV2", sparse, [-1, 2], array([1, 3], i64), element_dtype=f32))


def list_arithmetic():
    first, second = (op("TensorListSetItem", _reserved(-1, 3), index, values(2)) for index in (0, 1))
    yield case(_stacked(op("AddN", first, second, first)), _stacked(op("ZerosLike", first)), _stacked(first))
    yield fails(_stacked(op("AddN", first, _reserved(-1, 2))))


def tensor_list_mistakes():
    three = op("TensorListFromTensor", values((3, 2)), [2])
    empty = op("EmptyTensorList", -1, 1, element_dtype=f32)
    yield fails(_item(three, 3))
    yield fails(_item(_reserved(-1, 2), 0))
    yield fails(_stacked(op("TensorListSetItem", three, 3, values(2))))
    yield fails(_stacked(op("TensorListSetItem", three, 0, values(3))))
    yield fails(_stacked(three, num_elements=2))
    yield fails(_stacked(empty))
    yield fails(_stacked(_reserved([2], -1)))
    yield fails(op("TensorListPopBack", empty, -1, element_dtype=f32))
    yield fails(_stacked(op("TensorListPushBack", op("TensorListPushBack", empty, 1.0), 2.0)))
    yield fails(_stacked(op("TensorListScatterV2", values((1, 2)), [3], [2], 2)))


def optionals():
    full, none = op("OptionalFromValue", values(2), values((1, 2), i32)), op("OptionalNone")
    described = {"output_types": (f32, i32), "output_shapes": (shape(None), UNKNOWN_RANK)}
    yield case(op("OptionalHasValue", full), op("OptionalHasValue", none), op("OptionalGetValue", full, **described))
    yield fails(op("OptionalGetValue", none, **described))
