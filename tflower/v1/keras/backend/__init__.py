"""`tf.keras.backend`."""

# isort: skip_file
# fmt: off

from tflower.compiler.frontend.graph import name_scope
from tflower.v1.keras.backend.networks import (
    batch_normalization, bias_add, binary_crossentropy, categorical_crossentropy, ctc_batch_cost, depthwise_conv2d,
    dropout, elu, hard_sigmoid, relu, resize_images, softmax, sparse_categorical_crossentropy, convolve, pool,
    conv2d_transpose, ctc_decode, ctc_label_dense_to_sparse, separable_conv2d, spatial_2d_padding, spatial_3d_padding,
    temporal_padding,
)
from tflower.v1.keras.backend.recurrence import foldl, foldr, map_fn, rnn
from tflower.v1.keras.backend.state import (
    Function as function, batch_get_value, batch_set_value, clear_session, epsilon, evaluate as eval, floatx, get_graph,
    get_session, get_uid, get_value, image_data_format, learning_phase, learning_phase_scope,
    manual_variable_initialization, reset_uids, set_epsilon, set_floatx, set_image_data_format, set_learning_phase,
    set_session, set_value, variable,
)
from tflower.v1.keras.backend.tensors import (
    arange, argmax, argmin, batch_dot, batch_flatten, cast_to_floatx, clip, concatenate, constant, count_params, dot,
    dtype, every as all, expand_dims, eye, flatten, gradients, in_test_phase, in_train_phase, int_shape,
    is_keras_tensor, is_sparse, largest as max, logsumexp, mean, moving_average_update, ndim, one_hot, ones,
    permute_dimensions, placeholder, prod, random_binomial, random_normal, random_uniform, repeat, repeat_elements,
    reverse, smallest as min, some as any, sqrt, std, stop_gradient, switch, tile, to_dense, total as sum,
    truncated_normal, var, zeros,
)
from tflower.v1.nn import in_top_k, l2_normalize, softplus, softsign
from tflower.v1.ops.arrays import identity, ones_like, reshape, shape, squeeze, stack, transpose, zeros_like
from tflower.v1.ops.elementwise import (
    abs_ as abs, cast, cos, equal, exp, greater, greater_equal, less, less_equal, log, maximum, minimum, not_equal,
    pow_ as pow, round_ as round, sigmoid, sign, sin, square, tanh,
)
from tflower.v1.ops.indexing import gather
from tflower.v1.ops.reductions import cumprod, cumsum
from tflower.v1.state.assignment import assign as update, assign_add as update_add, assign_sub as update_sub

conv1d = conv2d = conv3d = convolve
pool2d = pool3d = pool


def backend() -> str:
    return "tensorflow"


__all__ = [
    "abs", "all", "any", "arange", "argmax", "argmin", "backend", "batch_dot", "batch_flatten", "batch_get_value",
    "batch_normalization", "batch_set_value", "bias_add", "binary_crossentropy", "cast", "cast_to_floatx",
    "categorical_crossentropy", "clear_session", "clip", "concatenate", "constant", "conv1d", "conv2d",
    "conv2d_transpose", "conv3d", "cos", "count_params", "ctc_batch_cost", "ctc_decode", "ctc_label_dense_to_sparse",
    "cumprod", "cumsum", "depthwise_conv2d", "dot", "dropout", "dtype", "elu", "epsilon", "equal", "eval", "exp",
    "expand_dims", "eye", "flatten", "floatx", "foldl", "foldr", "function", "gather", "get_graph", "get_session",
    "get_uid", "get_value", "gradients", "greater", "greater_equal", "hard_sigmoid", "identity", "image_data_format",
    "in_test_phase", "in_top_k", "in_train_phase", "int_shape", "is_keras_tensor", "is_sparse", "l2_normalize",
    "learning_phase", "learning_phase_scope", "less", "less_equal", "log", "logsumexp",
    "manual_variable_initialization", "map_fn", "max", "maximum", "mean", "min", "minimum", "moving_average_update",
    "name_scope", "ndim", "not_equal", "one_hot", "ones", "ones_like", "permute_dimensions", "placeholder", "pool2d",
    "pool3d", "pow", "prod", "random_binomial", "random_normal", "random_uniform", "relu", "repeat", "repeat_elements",
    "reset_uids", "reshape", "resize_images", "reverse", "rnn", "round", "separable_conv2d", "set_epsilon",
    "set_floatx", "set_image_data_format", "set_learning_phase", "set_session", "set_value", "shape", "sigmoid", "sign",
    "sin", "softmax", "softplus", "softsign", "sparse_categorical_crossentropy", "spatial_2d_padding",
    "spatial_3d_padding", "sqrt", "square", "squeeze", "stack", "std", "stop_gradient", "sum", "switch", "tanh",
    "temporal_padding", "tile", "to_dense", "transpose", "truncated_normal", "update", "update_add", "update_sub",
    "var", "variable", "zeros", "zeros_like",
]
