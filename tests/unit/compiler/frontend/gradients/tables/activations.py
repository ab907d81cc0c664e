import numpy as np
from differences import op, positive, through, values

from tflower.compiler.frontend.graph import build, raw


def activations():
    for name in ("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign"):
        attrs = {"alpha": 0.3} if name == "LeakyRelu" else {}
        yield op(name, values(3, 5) * 4, **attrs)
        yield op(f"{name}Grad", values(3, 5), values(3, 5) * 4, **attrs)


def biases():
    for data_format in ("NHWC", "NCHW"):
        yield op("BiasAdd", values(2, 3, 3), values(3), data_format=data_format)
        yield op("BiasAddGrad", values(2, 3, 4), data_format=data_format)
    yield op("BiasAddV1", values(2, 3), values(3))


def losses():
    yield op("Softmax", values(2, 3, 4))
    yield op("LogSoftmax", values(2, 3, 4))
    yield op("L2Loss", values(2, 3))
    for rows in (3, 1):  # The op takes for granted that each row of labels sums to 1.
        yield through(lambda x, y: raw.SoftmaxCrossEntropyWithLogits(x, raw.Softmax(y)), values(3, 4), values(rows, 4))
    yield through(lambda x: raw.SparseSoftmaxCrossEntropyWithLogits(x, [1, 0, 3]).loss, values(3, 4))
    yield op("SparseSoftmaxCrossEntropyWithLogits", values(3, 4), [1, 0, 3])


def _batch_norms(version, **attrs):
    dtype = np.float32 if version else np.float64  # The later gradient ops take only a float32 scale.
    x, incoming, vectors = *values(2, 2, 3, 2, 3, dtype=dtype), values(2, 3, dtype=dtype)
    statistics = positive(2, 3, dtype=dtype)

    def forward(x, scale, offset):
        return build(f"FusedBatchNorm{version}", x, scale, offset, *statistics, **attrs)

    def backward(incoming, x, scale):
        used = forward(x, scale, scale)[3:]
        return build(f"FusedBatchNormGrad{version}", incoming, x, scale, *used, **attrs)[:3]

    yield through(lambda *inputs: forward(*inputs).y, x, *vectors)
    yield through(backward, incoming, x, vectors[0])


def normalization():
    for is_training in (True, False):
        for data_format in ("NHWC", "NCHW"):
            yield from _batch_norms("", is_training=is_training, data_format=data_format)
    yield from _batch_norms("V2")
    yield from _batch_norms("V3")
    for scaled in (True, False):
        attrs = {"variance_epsilon": 0.01, "scale_after_normalization": scaled}
        yield op("BatchNormWithGlobalNormalization", values(2, 2, 2, 3), *positive(4, 3), **attrs)
    yield op("LRN", values(1, 2, 2, 6), depth_radius=2, bias=1.5, alpha=0.4, beta=0.75)
