import numpy as np
from differences import op, through, values

from tflower.compiler.frontend.gradients.registry import RULES, gradient
from tflower.compiler.frontend.graph import get_default_graph, raw
from tflower.runtime.dtypes import float64

LENGTHS = np.array([2, 0, 3], np.int64)


def watchers():
    yield op("Print", values(3), [1], first_n=0)
    yield op("CheckNumerics", values(3), message="x")
    yield op("CheckNumericsV2", values(3), message="x")


def _as_if_read_from(x, read):
    """What `read` gives for a variable that holds `x`, with the handle's gradient handed to `x`."""
    graph = get_default_graph()
    handle = raw.VarHandleOp(dtype=float64, shape=(4, 3), shared_name="v")
    with graph.control_dependencies([raw.AssignVariableOp(handle, x)]):
        with graph.gradient_override_map({"IdentityN": "HandleOfValue"}):
            handle, _ = raw.IdentityN([handle, x])
        return read(handle)


def _through_reference(x):
    graph = get_default_graph()
    with graph.gradient_override_map({"Assign": "AssignedValue"}):
        reference = raw.Assign(raw.VariableV2(dtype=float64, shape=(3,)), x)
    return raw.Neg(raw.DebugGradientRefIdentity(raw.RefIdentity(reference)))


def variables():
    for name in {"HandleOfValue", "AssignedValue"} - RULES.keys():
        gradient(name, takes_none=True)(lambda op, grad, *_: [None, grad])
    for read in (
        lambda handle: raw.ReadVariableOp(handle, dtype=float64),
        lambda handle: raw.ResourceGather(handle, [[3, 0], [3, 1]], dtype=float64),
        lambda handle: raw.ResourceGather(handle, [[2], [0], [1], [1]], dtype=float64, batch_dims=1),
        lambda handle: raw.ResourceGatherNd(handle, [[3, 0], [3, 0], [1, 2]], dtype=float64),
    ):
        yield through(lambda x, read=read: _as_if_read_from(x, read), values(4, 3))
    yield through(_through_reference, values(3))


def _array_reads(x, y):
    handle, flow = raw.TensorArrayV3(4, dtype=float64, clear_after_read=False)
    flow = raw.TensorArrayWriteV3(handle, 1, y, raw.TensorArrayScatterV3(handle, [3, 0, 2], x, flow))
    once = raw.TensorArrayReadV3(handle, 1, flow, dtype=float64)
    return once * once, raw.TensorArrayGatherV3(handle, [1, 3, 3], flow, dtype=float64)


def _array_parts(x):
    handle, flow = raw.TensorArrayV3(3, dtype=float64)
    flow = raw.TensorArraySplitV3(handle, x, LENGTHS, flow)
    return raw.TensorArrayConcatV3(handle, flow, dtype=float64).value


def _array_part(x):
    handle, flow = raw.TensorArrayV3(3, dtype=float64)
    return raw.TensorArrayReadV3(handle, 2, raw.TensorArraySplitV3(handle, x, LENGTHS, flow), dtype=float64)


def tensor_arrays():
    yield through(_array_reads, values(3, 2), values(2))
    yield through(_array_parts, values(5, 2))
    yield through(_array_part, values(5, 2))


def _listed(x):
    return raw.TensorListFromTensor(x, -1)


def _stacked(handle):
    return raw.TensorListStack(handle, -1, element_dtype=float64)


def _pushed_and_popped(x, y):
    shorter, last = raw.TensorListPopBack(_listed(x), -1, element_dtype=float64)
    return _stacked(raw.TensorListPushBack(shorter, y * last))


def tensor_lists():
    x, y = values(3, 2), values(2)
    yield through(_pushed_and_popped, x, y)
    yield through(lambda x: raw.TensorListPopBack(_listed(x), -1, element_dtype=float64).tensor, x)
    yield through(
        lambda x: [raw.TensorListGetItem(h, i, -1, element_dtype=float64) for h in [_listed(x)] for i in (0, 2, 2)], x
    )
    yield through(lambda x, y: _stacked(raw.TensorListSetItem(_listed(x), 1, y)), x, y)
    yield through(
        lambda x, y: _stacked(raw.TensorListSetItem(_listed(x), 4, y, resize_if_index_out_of_bounds=True)), x, y
    )
    yield through(lambda x: _stacked(raw.TensorListResize(_listed(x), 2)), x)
    yield through(lambda x: raw.TensorListGather(_listed(x), [2, 0, 2], -1, element_dtype=float64), x)
    yield through(lambda x: _stacked(raw.TensorListScatter(x, [3, 0, 1], -1)), x)
    yield through(lambda x: _stacked(raw.TensorListScatterV2(x, [3, 0, 1], -1, 5)), x)
    yield through(lambda x, y: _stacked(raw.TensorListScatterIntoExistingList(_listed(x), y, [3, 0])), x, values(2, 2))


def splitting():
    for join in (
        lambda parts: raw.TensorListConcat(parts, element_dtype=float64).tensor,
        lambda parts: raw.TensorListConcatV2(parts, -1, LENGTHS, element_dtype=float64).tensor,
        lambda parts: raw.TensorListGetItem(parts, 2, -1, element_dtype=float64),
    ):
        yield through(lambda x, join=join: join(raw.TensorListSplit(x, -1, LENGTHS)), values(5, 2))


def optionals():
    described = {"output_types": [float64], "output_shapes": [None]}
    yield through(lambda x: raw.OptionalGetValue(raw.OptionalFromValue([x]), **described)[0] * x, values(3))
