"""The Xla* ops. TensorFlow compiles each with XLA when it meets it."""

import numpy as np
from notation import (
    array,
    bf16,
    boolean,
    c64,
    case,
    f16,
    f32,
    f64,
    fails,
    function,
    i8,
    i32,
    i64,
    means,
    op,
    shape,
    specials,
    u8,
    u32,
    u64,
    values,
)

from tflower.runtime import protos


def _encoded(message):
    return message.SerializeToString().decode("utf-8", "surrogateescape")


def _compiled(type, *inputs, constants=(), **attrs):
    """For an op that TensorFlow runs only within a compiled function."""
    inputs = list(map(array, inputs))
    body = function(lambda *params: _outputs(op(type, *params, *constants, **attrs)), *map(_dtype, inputs))
    return op("PartitionedCall", *inputs, f=body, Tout=tuple(x.dtype for x in body.results), _XlaMustCompile=True)


def _dtype(x):
    return op("Identity", x).dtypes[0]


def _outputs(node):
    return [node[i] for i in range(len(node.dtypes))]


def _binary(type, dtype=f32):
    return function(lambda a, b: op(type, a, b), dtype, dtype)


def _log_add_exp():
    return function(lambda a, b: op("Log", op("AddV2", op("Exp", a), op("Exp", b))), f32, f32)


def slices():
    for starts in ([1, 2], [-3, 9]):
        yield op("XlaDynamicSlice", values((4, 5)), starts, [2, 3])
        yield op("XlaDynamicUpdateSlice", values((4, 5), i32), values((2, 3), i32), starts)
    yield op("XlaDynamicSlice", values((4, 5), boolean), array([7, 1], i64), array([4, 0], i64))
    yield op("XlaDynamicUpdateSlice", values(3), values(3), [2])
    yield fails(op("XlaDynamicSlice", values((4, 5)), [0, 0], [5, 1]))
    yield fails(op("XlaDynamicUpdateSlice", values(2), values(3), [0]))
    yield op("XlaPad", values((3, 4)), 7.0, [1, -1], [2, 3], [0, 2])
    yield op("XlaPad", values((0, 4), i32), 7, [1, -2], [2, -1], [3, 0])
    yield fails(op("XlaPad", values(3), 0.0, [0], [0], [-1]))
    yield op("XlaBroadcastHelper", values((2, 3, 4)), values(3), [1])
    yield op("XlaBroadcastHelper", values(()), values(3), array([], i32))


def blocks():
    """Only a TPU's host has kernels for these."""
    x = values((3, 6))
    padded = op("Pad", x, [[0, 1], [0, 0]])
    parts = [op("Slice", padded, [row, column], [2, 2]) for row in (0, 2) for column in (0, 2, 4)]
    split = op("XlaSplitND", x, N=6, num_splits=(2, 3), paddings=(1, 0))
    yield means(split, case(*parts))
    yield means(op("XlaConcatND", *_outputs(split), num_concats=(2, 3), paddings=(1, 0)), op("Identity", x))


def _dot(a, b, contracting, batching=((), ()), **attrs):
    names = ("lhs_contracting", "rhs_contracting", "lhs_batching", "rhs_batching")
    numbers = _encoded(protos.DotDimensionNumbers(**dict(zip(names, (*contracting, *batching)))))
    return op("XlaDotV2" if attrs else "XlaDot", a, b, dimension_numbers=numbers, precision_config="", **attrs)


def dots():
    yield _dot(values((5, 3)), values((3, 19)), ([1], [0]))
    yield _dot(values((3, 2, 5, 4)), values((4, 6, 3, 2)), ([3, 0], [0, 2]), ([1], [3]))
    yield _dot(values(7, c64), values(7, c64), ([0], [0]))
    yield _dot(values((2, 3)), values((4, 2)), ([], []), ([0], [1]))
    yield _dot(values((2, 0)), values((0, 3)), ([1], [0]))
    yield _dot(values((3, 9), i8, -100, 100), values((9, 2), i8, -100, 100), ([1], [0]), preferred_element_type=i32)
    yield _dot(values((3, 9), bf16), values((9, 2), bf16), ([1], [0]), preferred_element_type=f32)
    yield fails(_dot(values((5, 3)), values((4, 2)), ([1], [0])))
    yield op("XlaEinsum", values((2, 3, 4)), values((4, 2, 5)), equation="bik,kbj->jbi")


def _convolution(x, filter, layout, strides, padding, spread=None, dilations=None, groups=1, **attrs):
    """`layout` spells the axes of the input, the filter and the output, as in "b01f 01io b01f"."""
    fields = {}
    for side, labels, names in zip(("input", "kernel", "output"), layout.split(), ("bf", "io", "bf")):
        roles = ("batch", "feature") if names == "bf" else ("input", "output")
        fields |= {f"{side}_{role}": labels.index(name) for role, name in zip(roles, names)}
        fields[f"{side}_spatial"] = [labels.index(str(axis)) for axis in range(len(strides))]
    ones, numbers = [1] * len(strides), _encoded(protos.ConvolutionDimensionNumbers(**fields))
    inputs = (x, filter, strides, padding, spread or ones, dilations or ones, groups)
    return op("XlaConvV2" if attrs else "XlaConv", *inputs, dimension_numbers=numbers, precision_config="", **attrs)


def convolutions():
    usual, as_f32 = "b01f 01io b01f", {"preferred_element_type": f32}
    yield _convolution(values((2, 7, 6, 3)), values((3, 2, 3, 4)), usual, [2, 1], [[1, 1], [0, 2]], dilations=[1, 2])
    yield _convolution(values((2, 3, 7, 6)), values((4, 3, 2, 3)), "bf01 oi10 f1b0", [1, 2], [[-1, 1], [2, -1]])
    yield _convolution(values((2, 5, 6)), values((3, 2, 9)), "b0f 0io b0f", [1], [[1, 1]], groups=3)
    yield _convolution(values((1, 5, 4)), values((3, 1, 8)), "b0f 0io b0f", [2], [[0, 0]], groups=4)
    yield _convolution(values((1, 2, 3)), values((4, 3, 2)), "b0f 0io b0f", [1], [[0, 0]])
    for padding in ([[2, 1], [1, 1]], [[0, 4], [-1, 0]], [[3, 0], [0, 0]]):
        yield _convolution(values((2, 4, 3, 3)), values((3, 2, 3, 5)), usual, [1, 1], padding, [2, 3])
    yield _convolution(values((1, 4, 3)), values((1, 3, 2)), "b0f 0io b0f", [1], [[0, 1]], [2])
    yield _convolution(values((1, 4, 4)), values((3, 2, 2)), "b0f 0io b0f", [2], [[1, 1]], [3], [2], 2)
    yield _convolution(
        values((4, 5, 3)), values((2, 3, 6)), "b0f 0io b0f", [1], [[0, 0]], batch_group_count=2, **as_f32
    )
    x, filter = values((1, 5, 3), i8, -100, 100), values((2, 3, 2), i8, -100, 100)
    yield _convolution(x, filter, "b0f 0io b0f", [1], [[0, 0]], preferred_element_type=i32)
    yield fails(_convolution(values((1, 5, 4)), values((3, 2, 2)), "b0f 0io b0f", [1], [[0, 0]]), same_error=False)


def _indexing(window_axes, collapsed, indexed, vector_axis, batching=(), index_batching=()):
    numbers = protos.IndexingDimensionNumbers(**locals())
    return {"dimension_numbers": _encoded(numbers), "indices_are_sorted": False}


def gathers():
    x = values((4, 5, 6))
    for indices, sizes, numbers in (
        ((3, 1), [1, 5, 6], ([1, 2], [0], [0], 1)),
        ((2, 3), [4, 1, 6], ([0, 3], [1], [1], 2)),
        ((2, 3), [2, 4, 3], ([0, 2, 3], [], [2, 0], 0)),
        ((3, 2), [1, 2, 1], ([0], [0, 2], [0, 2], 1)),
        ((2,), [1, 2, 6], ([0, 1], [0], [1, 0], 0)),
        ((3, 1), [4, 1, 2], ([0, 2], [1], [0], 1)),
        ((0, 1), [1, 5, 6], ([1, 2], [0], [0], 1)),
        ((3, 1, 5), [1, 1, 3], ([2], [0], [0], 1, [1], [2])),
    ):
        yield op("XlaGather", x, values(indices, i32, -2, 8), sizes, **_indexing(*numbers))
    yield fails(op("XlaGather", x, values((3, 1), i32), [1, 6, 6], **_indexing([1, 2], [0], [0], 1)))


def scatters():
    def scatter(indices, updates, numbers, computation):
        inputs = values((4, 5, 6)), indices, values(updates)
        return op("XlaScatter", *inputs, update_computation=computation, **_indexing(*numbers))

    second, subtract = function(lambda _, b: op("Identity", b), f32, f32), _binary("Sub")
    yield scatter([[3], [-1], [0], [4]], (4, 5, 6), ([1, 2], [0], [0], 1), second)
    for computation in (_binary("AddV2"), _binary("Maximum"), subtract):
        yield scatter(values((2, 7), i32, -1, 5), (2, 7, 4, 3), ([0, 2, 3], [], [2, 0], 0), computation)
    yield scatter(values(9, i32, -1, 6), (4, 9, 6), ([0, 2], [1], [1], 1), _binary("Mul"))
    yield scatter([1, 2, 3], (), ([], [0, 1, 2], [0, 1, 2], 0), subtract)
    yield scatter(values((3, 1, 5), i32, 0, 4), (3, 5, 2), ([2], [0], [0], 1, [1], [2]), _binary("AddV2"))


def _keeping(comparison):
    def keep(a, i, b, j):
        wins = op("LogicalOr", op(comparison, a, b), op("NotEqual", a, a))
        is_first = op("LogicalOr", wins, op("LogicalAnd", op("Equal", a, b), op("Less", i, j)))
        return op("SelectV2", wins, a, b), op("SelectV2", is_first, i, j)

    return function(keep, f32, i32, f32, i32)


def reductions():
    def reduce(x, start, axes, reducer):
        return op("XlaReduce", x, start, dimensions_to_reduce=axes, reducer=reducer)

    yield reduce(values((3, 4, 5)), 0.0, (2, 0), _binary("AddV2"))
    yield reduce(values((3, 4)), 1.5, (1,), _binary("Maximum"))
    yield reduce(values((3, 0)), 1.0, (1,), _binary("Mul"))
    yield reduce(values((3, 4), c64), 0j, (0,), _binary("AddV2", c64))
    yield reduce(values((3, 2), boolean), True, (1,), _binary("LogicalAnd", boolean))
    yield reduce(values((3, 4, 5), i32), 0, (0, 2), _binary("BitwiseXor", i32))
    yield reduce(values((3, 4)), -np.inf, (1,), _log_add_exp())
    x, positions = array([[1, 3, 3, 0], [2, np.nan, 5, np.nan], [-1, -1, -1, -1]], f32), np.int32([range(4)] * 3)
    for comparison, start in (("Greater", -np.inf), ("Less", np.inf)):
        yield op("XlaVariadicReduceV2", x, positions, start, 0, dimensions_to_reduce=(1,), reducer=_keeping(comparison))
    both = function(lambda a, b, c, d: (op("AddV2", a, c), op("Minimum", b, d)), *[f32] * 4)
    yield op("XlaVariadicReduce", values((2, 5)), values((2, 5)), 0.0, 9.0, dimensions_to_reduce=(1,), reducer=both)


def windows():
    def reduce(x, start, sizes, strides, padding, computation, spread=None, dilations=None):
        settings = sizes, strides, spread or [1] * x.ndim, dilations or [1] * x.ndim, padding
        return op("XlaReduceWindow", x, start, *settings, computation=computation)

    none, add = [0, 0], _binary("AddV2")
    yield reduce(
        values((2, 5, 6, 3)), -np.inf, [1, 3, 2, 1], [1, 2, 2, 1], [none, [1, 1], none, none], _binary("Maximum")
    )
    yield reduce(values((5, 2, 6)), 0.0, [2, 1, 3], [1, 1, 2], [[1, 0], none, [2, 1]], add, [2, 1, 1], [1, 1, 2])
    yield reduce(values((2, 6)), 0.0, [1, 6], [1, 1], [none, [5, 0]], add)
    yield reduce(values((6, 2)), 1.0, [6, 1], [1, 1], [[0, 5], none], _binary("Mul"))
    yield reduce(values((2, 6)), -np.inf, [2, 3], [1, 2], [none, none], _log_add_exp())
    yield reduce(values(2), 0.0, [4], [1], [none], add)
    for select, padding in (("GreaterEqual", [none, none]), ("LessEqual", [[0, 0], [1, 1]])):
        x, source = values((4, 7), i32, 0, 3).astype(np.float32), values((3, 3 + padding[1][0]))
        yield op("XlaSelectAndScatter", x, [2, 3], [1, 2], padding, source, 0.0, select=_binary(select), scatter=add)


def sorting():
    def sort(inputs, axis, comparator):
        types = [_dtype(x) for x in inputs for _ in range(2)]
        return op("XlaVariadicSort", *inputs, axis, comparator=function(comparator, *types), is_stable=True)

    def by_both(a, b, c, d):
        return op("LogicalOr", op("Less", a, b), op("LogicalAnd", op("Equal", a, b), op("Greater", c, d)))

    yield op("XlaSort", np.append(specials(), -np.float32(np.nan)))
    yield op("XlaSort", values((3, 9), u8, 0, 255))
    yield op("XlaKeyValueSort", values((2, 9)), values((2, 9), i64))
    keys = values((11, 3), i32, -3, 3)
    yield sort([keys, values((11, 3))], 0, lambda a, b, *_: op("Greater", op("Abs", a), op("Abs", b)))
    yield sort([keys, values((11, 3))], 0, by_both)
    for length in (1, 8, 37):
        inputs = [values((2, length), i32, -5, 5), values((2, length))]
        yield sort(inputs, 1, lambda a, b, *_: op("Less", op("Sub", a, b), 0))


def control_flow():
    branches = {"then_branch": _binary("AddV2"), "else_branch": _binary("Mul")}
    for condition in (True, False):
        yield op("XlaIf", condition, values(3), values(3), Tout=(f32,), output_shapes=(shape(3),), **branches)
    test = function(lambda i, _: op("Less", i, 4), i32, f32)
    step = function(lambda i, x: (op("AddV2", i, 1), op("Sin", x)), i32, f32)
    yield op("XlaWhile", 1, values(3), cond=test, body=step)


def random_bits():
    for algorithm, state in ((1, [5, 2**64 - 2, 7]), (1, [5, 9]), (2, [2**40 + 3, 9])):
        for size, dtype in (([3, 5], u32), ([3, 4, 2], u32), ([3], u64)):
            yield op("XlaRngBitGenerator", algorithm, array(state, u64), size, dtype=dtype)


def numerics():
    x = np.concatenate([specials(), values(20), array([65519, 6e-5, 6.2e-5, 1 + 2**-11, 1 + 3 * 2**-11], f32)])
    for dtype, exponent, mantissa in ((f32, 5, 10), (f32, 8, 7), (f64, 4, 3), (f16, 5, 2)):
        reduced = _compiled("XlaReducePrecision", array(x, dtype), exponent_bits=exponent, mantissa_bits=mantissa)
        yield case(reduced, rtol=0, atol=0)
    for flipped in (False, True):
        attrs = {"min_range": -3.0, "max_range": 5.0, "mode": "MIN_COMBINED", "transpose_output": flipped}
        yield op("XlaDequantize", values((2, 3), u32, 0, 2**32), **attrs)
    settings = {"max_iter": 100, "epsilon": 1e-7}
    for lower in (True, False):
        eig = op("XlaSelfAdjointEig", values((2, 4, 4), f64), lower=lower, **settings)
        yield case(eig, view=lambda w, v: (w, np.abs(v)), atol=1e-6)
    svd = op("XlaSvd", values((4, 3), f64), precision_config="", **settings)
    yield case(svd, view=lambda s, u, v: (s, np.abs(u), np.abs(v)), atol=1e-6)


def marks():
    whole = _encoded(protos.OpSharding())
    yield means(op("XlaReplicaId"), op("Identity", 0))
    yield _compiled("XlaSpmdFullToShardShape", values(3), manual_sharding=whole)
    yield op("XlaSpmdShardToFullShape", values(3), manual_sharding=whole, full_shape=shape(3))
    yield _compiled("XlaOptimizationBarrier", values(3), values(2, i32))
    yield _compiled("XlaSetBound", 3, constants=[5])
    body = function(lambda x, size: op("Sum", op("XlaSetDynamicDimensionSize", x, 1, size), 1), f32, i32)
    yield op("PartitionedCall", values((2, 5)), 3, f=body, Tout=(f32,), _XlaMustCompile=True)


_MODULE = """
module attributes {jax.uses_shape_polymorphism = true} {
  func.func public @main(PLATFORM%x: tensor<?x3xf32>) -> tensor<?xf32> {
    %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x3xf32>) -> tensor<i32>
    %two = stablehlo.constant dense<2> : tensor<i32>
    %fits = stablehlo.compare GE, %n, %two : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.custom_call @shape_assertion(%fits, %n) {error_message = "Only {0} rows", has_side_effect = true}
      : (tensor<i1>, tensor<i32>) -> ()
    %start = stablehlo.convert START : (tensor<i32>) -> tensor<f32>
    %y = stablehlo.reduce(%x init: %start) applies stablehlo.maximum across dimensions = [1]
      : (tensor<?x3xf32>, tensor<f32>) -> tensor<?xf32>
    return %y : tensor<?xf32>
  }
}"""


def modules():
    def call(x, *platforms, **attrs):
        takes, start = ("%platform: tensor<i32>, ", "%platform") if len(platforms) > 1 else ("", "%two")
        module = _MODULE.replace("PLATFORM", takes).replace("START", start)
        return op(
            "XlaCallModule", x, module=module, version=9, platforms=platforms, Tout=(f32,), Sout=(shape(None),), **attrs
        )

    yield call(values((5, 3), f32, -4, 4), "CPU")
    yield call(values((5, 3)), "CUDA", "CPU", "TPU")
    yield fails(call(values((1, 3)), "CPU"))
    yield call(values((1, 3)), "CPU", disabled_checks=("shape_assertions",))
    yield fails(call(values((5, 3), f64), "CPU"))
