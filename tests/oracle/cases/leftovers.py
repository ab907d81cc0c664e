"""What optimisers and converters leave in a graph, held against the ops that they started from."""

from notation import f32, i64, means, op, values

X, BIAS = values((2, 4, 5, 3)), values(3)


def activations():
    yield means(op("_MklSwish", X), op("Mul", X, op("Sigmoid", X)))
    yield means(op("_MklFusedMish", X), op("Mul", X, op("Tanh", op("Softplus", X))))
    yield means(op("Prelu", X, BIAS), _prelu(X))
    yield op("_UnaryOpsComposition", X, op_names=("Abs", "Sqrt", "Neg", "Elu"))
    yield op("_TensorToHashBucketFast", values((2, 3), i64), num_buckets=100)


def _prelu(x):
    return op("Sub", op("Relu", x), op("Mul", BIAS, op("Relu", op("Neg", x))))


def layers():
    attrs = {"strides": (1, 1, 1, 1), "padding": "SAME"}
    for name, plain, filter in (
        ("_FusedConv2D", "Conv2D", values((2, 2, 3, 3))),
        ("_MklNativeFusedConv2D", "Conv2D", values((2, 2, 3, 3))),
        ("FusedDepthwiseConv2dNative", "DepthwiseConv2dNative", values((2, 2, 3, 1))),
        ("_MklNativeFusedDepthwiseConv2dNative", "DepthwiseConv2dNative", values((2, 2, 3, 1))),
    ):
        ours = op(name, X, filter, -BIAS, BIAS, fused_ops=("BiasAdd", "Prelu"), **attrs)
        yield means(ours, _prelu(op("BiasAdd", op(plain, X, filter, **attrs), -BIAS)))
    a, b = values((2, 5)), values((5, 3))
    yield means(op("_MklNativeFusedMatMul", a, b, BIAS, fused_ops=("BiasAdd",)), op("Add", op("MatMul", a, b), BIAS))
    ours = op("_MklFusedBatchMatMulV2", X, X, 0.5, X[..., :1, :], adj_x=True, fused_ops=("Mul", "Add"))
    yield means(ours, op("Add", op("Mul", op("BatchMatMulV2", X, X, adj_x=True), 0.5), X[..., :1, :]))


def _standardized(axes, epsilon):
    centered = op("Sub", X, op("Mean", X, axes, keep_dims=True))
    variance = op("Add", op("Mean", op("Square", centered), axes, keep_dims=True), epsilon)
    return op("Add", op("Mul", op("Mul", centered, op("Rsqrt", variance)), BIAS), -BIAS)


def normalization():
    yield means(op("_MklLayerNorm", X, BIAS, -BIAS), _standardized([3], 0.001))
    ours = op("_MklFusedInstanceNorm", X, BIAS, -BIAS, reduction_axes=(1, 2), fused_ops=("Relu",))
    yield means(ours, op("Relu", _standardized([1, 2], 0.0001)))
    statistics = values((4, 3), f32, 0.5, 2)
    ours = op("_FusedBatchNormEx", X, *statistics, -X, activation_mode="Relu", is_training=False)
    yield means(ours[0], op("Relu", op("Sub", op("FusedBatchNormV3", X, *statistics, is_training=False), X)))
