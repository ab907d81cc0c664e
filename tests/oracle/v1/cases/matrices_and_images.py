"""`LinearOperator`s, and the measures and colour spaces of `tf.image`."""

import numpy as np
import tensorflow as tf
from inputs import batch, fed, normal


def _answers(operator):
    x = normal(2, 3, 2)
    answers = [operator.to_dense(), operator.determinant(), operator.log_abs_determinant(), operator.trace()]
    answers += [operator.matmul(x, adjoint=True), operator.solve(x), operator.solvevec(x[..., 0], adjoint=True)]
    return answers, operator.matvec(x[..., 0]), operator.shape.as_list(), operator.batch_shape_tensor()


def linear_operators():
    linalg, matrix = tf.linalg, normal(3, 3) + 3 * np.eye(3, dtype=np.float32)
    full, lower = (
        linalg.LinearOperatorFullMatrix(matrix),
        linalg.LinearOperatorLowerTriangular(np.stack([matrix, -matrix])),
    )
    operators = [full, lower, linalg.LinearOperatorDiag(matrix[:2]), linalg.LinearOperatorScaledIdentity(3, [2.0, -1])]
    operators += [linalg.LinearOperatorIdentity(3, [2]), linalg.LinearOperatorComposition([full, lower])]
    return [_answers(operator) for operator in operators]


def similarity():
    a = tf.sigmoid(batch(2, 13, 12, 2))
    b = a + 0.1 * batch(2, 13, 12, 2, seed=1)
    return tf.image.ssim(a, b, 1.0), tf.image.ssim(a[0], b[1], 2), tf.image.ssim_multiscale(a, b, 1, (0.4, 0.6), 3)


def edges_and_colours():
    x, image = batch(2, 4, 5, 3), tf.image
    colours = [convert(x) for convert in (image.rgb_to_yuv, image.yuv_to_rgb, image.rgb_to_yiq, image.yiq_to_rgb)]
    kinds = [tf.io.is_jpeg(fed(data)) for data in (b"\xff\xd8\xff\xe0", b"\x89PNG")]
    return colours, kinds, image.sobel_edges(x), image.image_gradients(x)


def mapped_at_once():
    x, w = tf.constant(np.arange(6.0).reshape(3, 2), tf.float32), tf.get_variable("w", [2])
    y, places = tf.vectorized_map(lambda pair: (pair[0] * w + pair[1], tf.cast(pair[1], tf.int32)), (x, x[:, 0]))
    return y, places, tf.gradients(y, w)


def quantized():
    x, results = tf.constant([-1.5, -0.3, 0, 0.77, 2.5]), []
    for dtype, mode in ((tf.quint8, "MIN_COMBINED"), (tf.qint8, "MIN_FIRST"), (tf.quint16, "MIN_COMBINED")):
        levels = tf.quantize(x, -1.0, 2.0, dtype, mode)
        results.append([tf.dequantize(*levels, mode=mode), levels.output_min, levels.output_max])
    return results
