"""TensorFlow 1's graph API: `import tflower.v1 as tf`.

What `__all__` lists, here and in each namespace such as `tf.nn`, is public. The other modules are internal.
"""

# ruff: noqa: F403, F405
# isort: skip_file
# fmt: off
from tflower import errors
from tflower.compiler.frontend.graph import (
    Dimension, Graph, Operation, Tensor, TensorShape, constant, convert_to_tensor, get_default_graph, init_scope,
    name_scope, raw as raw_ops,
)
from tflower.compiler.frontend.graph.conversion import register_tensor_conversion_function
from tflower.compiler.frontend.graph.graphs import reset_default_graph
from tflower.runtime.errors import OpError
from tflower.runtime.protos import (
    AttrValue, ConfigProto, Event, GPUOptions, GraphDef, GraphOptions, HistogramProto, MetaGraphDef, NameAttrList,
    NodeDef, OptimizerOptions, RunMetadata, RunOptions, SessionLog, Summary, SummaryMetadata, TensorInfo,
)
from tflower.v1 import (
    compat, data, function, image, io, layers, linalg, logging, losses, manip, math, nn, saved_model, strings, test,
    train, version,
)
from tflower.v1.io import audio, gfile, python_io, queues as queue, summary
from tflower.v1.ops import bitwise, debugging, dtypes, quantization, random, sets, signal, sparse, spectral
from tflower.v1.framework import graph_util, namespaces, nest, script_ops
from tflower.v1.state import initializers, lookup
from tflower.v1.ops.arrays import *
from tflower.v1.state.assignment import *
from tflower.v1.ops.control_flow import *
from tflower.v1.ops.debugging import *
from tflower.v1.ops.dtypes import *
from tflower.v1.ops.elementwise import *
from tflower.v1.framework.graphs import *
from tflower.v1.ops.gradients import *
from tflower.v1.framework.graph_defs import *
from tflower.v1.ops.higher_order import *
from tflower.v1.ops.indexing import *
from tflower.v1.old_names import *
from tflower.v1.io.parsing import *
from tflower.v1.ops.products import *
from tflower.v1.ops.quantization import *
from tflower.v1.io.queues import *
from tflower.v1.io.readers import *
from tflower.v1.ops.reductions import *
from tflower.v1.framework.sparse_packing import *
from tflower.v1.framework.sparse_tensor import *
from tflower.v1.state.partitioning import *
from tflower.v1.state.variable_scopes import *
from tflower.v1.state.variables import *
from tflower.v1.logging import get_logger
from tflower.v1.framework.devices import DeviceSpec, enable_eager_execution, load_op_library
from tflower.v1.ops.debugging import verify_tensor_all_finite
from tflower.v1.image import extract_image_patches, random_crop
from tflower.v1.framework.indexed_slices import IndexedSlices, IndexedSlicesValue, convert_to_tensor_or_indexed_slices
from tflower.v1.io import (
    decode_base64, decode_compressed, decode_csv, decode_json_example, decode_raw, encode_base64, matching_files,
    parse_tensor, read_file, serialize_tensor, write_file,
)
from tflower.v1.nn.ctc import edit_distance
from tflower.v1.framework.script_ops import numpy_function, py_func
from tflower.v1.sessions.eager import py_function
from tflower.v1.sessions.session import InteractiveSession, Session
from tflower.v1.framework.specs import SparseTensorSpec, TensorSpec
from tflower.v1.framework.subscriptions import subscribe
from tflower.v1.ops.tensor_array import TensorArray

# Here alone do ops take the names of Python's own functions.
from tflower.v1.ops.arrays import slice_ as slice
from tflower.v1.ops.elementwise import abs_ as abs, complex_ as complex, pow_ as pow, range_ as range, round_ as round
from tflower.v1.framework.graphs import print_ as print, tuple_ as tuple

zeros_initializer, ones_initializer = initializers.zeros, initializers.ones
constant_initializer, orthogonal_initializer = initializers.constant, initializers.orthogonal
random_uniform_initializer, random_normal_initializer = initializers.random_uniform, initializers.random_normal
truncated_normal_initializer = initializers.truncated_normal
glorot_uniform_initializer, glorot_normal_initializer = initializers.glorot_uniform, initializers.glorot_normal
variance_scaling_initializer = initializers.variance_scaling
uniform_unit_scaling_initializer = initializers.uniform_unit_scaling

random_uniform, random_normal, truncated_normal = random.uniform, random.normal, random.truncated_normal
random_shuffle, multinomial = random.shuffle, random.multinomial
random_gamma, random_poisson = random.gamma, random.poisson
set_random_seed, get_seed = random.set_random_seed, random.get_seed
tables_initializer = initialize_all_tables = lookup.tables_initializer

disable_control_flow_v2 = disable_v2_behavior
disable_tensor_equality = disable_v2_tensorshape = disable_eager_execution
executing_eagerly_outside_functions = executing_eagerly
timestamp = raw_ops.Timestamp
newaxis = None
__version__ = VERSION = version.VERSION
__git_version__ = GIT_VERSION = version.GIT_VERSION

__all__ = [
    "AUTO_REUSE", "GIT_VERSION", "VERSION", "AggregationMethod", "Assert", "AttrValue", "ConfigProto", "DType",
    "DeviceSpec", "Dimension", "Event", "FIFOQueue", "FixedLenFeature", "FixedLenSequenceFeature",
    "FixedLengthRecordReader", "GPUOptions", "Graph", "GraphDef", "GraphKeys", "GraphOptions", "HistogramProto",
    "IdentityReader", "IndexedSlices", "IndexedSlicesValue", "InteractiveSession", "MetaGraphDef", "NameAttrList",
    "NoGradient", "NodeDef", "NotDifferentiable", "OpError", "Operation", "OptimizerOptions", "PaddingFIFOQueue",
    "Print", "QueueBase", "RandomShuffleQueue", "ReaderBase", "RegisterGradient", "RunMetadata", "RunOptions",
    "Session", "SessionLog", "SparseFeature", "SparseTensor", "SparseTensorSpec", "SparseTensorValue", "Summary",
    "SummaryMetadata", "TFRecordReader", "Tensor", "TensorArray", "TensorInfo", "TensorShape", "TensorSpec",
    "TextLineReader", "UnconnectedGradients", "VarLenFeature", "Variable", "VariableAggregation", "VariableScope",
    "VariableSynchronization", "WholeFileReader", "abs", "accumulate_n", "acos", "acosh", "add",
    "add_check_numerics_ops", "add_n", "add_to_collection", "add_to_collections", "all_variables", "angle", "arg_max",
    "arg_min", "argmax", "argmin", "argsort", "as_dtype", "as_string", "asin", "asinh", "assert_equal",
    "assert_greater", "assert_greater_equal", "assert_integer", "assert_less", "assert_less_equal", "assert_near",
    "assert_negative", "assert_non_negative", "assert_non_positive", "assert_none_equal", "assert_positive",
    "assert_proper_iterable", "assert_rank", "assert_rank_at_least", "assert_rank_in", "assert_same_float_dtype",
    "assert_scalar", "assert_type", "assert_variables_initialized", "assign", "assign_add", "assign_sub", "atan",
    "atan2", "atanh", "audio", "batch_cholesky", "batch_cholesky_solve", "batch_fft", "batch_fft2d", "batch_fft3d",
    "batch_gather", "batch_ifft", "batch_ifft2d", "batch_ifft3d", "batch_matmul", "batch_matrix_band_part",
    "batch_matrix_determinant", "batch_matrix_diag", "batch_matrix_diag_part", "batch_matrix_inverse",
    "batch_matrix_set_diag", "batch_matrix_solve", "batch_matrix_solve_ls", "batch_matrix_transpose",
    "batch_matrix_triangular_solve", "batch_scatter_update", "batch_self_adjoint_eig", "batch_self_adjoint_eigvals",
    "batch_svd", "batch_to_space", "batch_to_space_nd", "betainc", "bfloat16", "bincount", "bitcast", "bitwise", "bool",
    "boolean_mask", "broadcast_dynamic_shape", "broadcast_static_shape", "broadcast_to", "case", "cast", "ceil",
    "check_numerics", "cholesky", "cholesky_solve", "clip_by_average_norm", "clip_by_global_norm", "clip_by_norm",
    "clip_by_value", "colocate_with", "compat", "complex", "complex64", "complex128", "complex_abs", "concat",
    "concat_v2", "cond", "confusion_matrix", "conj", "constant", "constant_initializer", "container",
    "control_dependencies", "convert_to_tensor", "convert_to_tensor_or_indexed_slices",
    "convert_to_tensor_or_sparse_tensor", "cos", "cosh", "count_nonzero", "count_up_to", "cross", "cumprod", "cumsum",
    "custom_gradient", "data", "debugging", "decode_base64", "decode_compressed", "decode_csv", "decode_json_example",
    "decode_raw", "depth_to_space", "dequantize", "deserialize_many_sparse", "device", "diag", "diag_part", "digamma",
    "dimension_at_index", "dimension_value", "disable_control_flow_v2", "disable_eager_execution",
    "disable_resource_variables", "disable_tensor_equality", "disable_v2_behavior", "disable_v2_tensorshape", "div",
    "div_no_nan", "divide", "double", "dtypes", "dynamic_partition", "dynamic_stitch", "edit_distance", "einsum",
    "enable_eager_execution", "enable_resource_variables", "encode_base64", "ensure_shape", "equal", "erf", "erfc",
    "errors", "executing_eagerly", "executing_eagerly_outside_functions", "exp", "expand_dims", "expm1",
    "extract_image_patches", "extract_volume_patches", "eye", "fake_quant_with_min_max_args",
    "fake_quant_with_min_max_args_gradient", "fake_quant_with_min_max_vars", "fake_quant_with_min_max_vars_gradient",
    "fake_quant_with_min_max_vars_per_channel", "fake_quant_with_min_max_vars_per_channel_gradient", "fft", "fft2d",
    "fft3d", "fill", "fingerprint", "fixed_size_partitioner", "float16", "float32", "float32_ref", "float64",
    "float64_ref", "floor", "floor_div", "floordiv", "floormod", "foldl", "foldr", "function", "gather", "gather_nd",
    "get_collection", "get_collection_ref", "get_default_graph", "get_default_session", "get_gradient_function",
    "get_local_variable", "get_logger", "get_seed", "get_static_value", "get_variable", "get_variable_scope", "gfile",
    "global_norm", "global_variables", "global_variables_initializer", "glorot_normal_initializer",
    "glorot_uniform_initializer", "grad_pass_through", "gradients", "graph_util", "greater", "greater_equal", "group",
    "guarantee_const", "half", "hessians", "histogram_fixed_width", "histogram_fixed_width_bins", "histogram_summary",
    "identity", "identity_n", "ifft", "ifft2d", "ifft3d", "igamma", "igammac", "imag", "image", "image_summary",
    "import_graph_def", "init_scope", "initialize_all_tables", "initialize_all_variables", "initialize_local_variables",
    "initialize_variables", "initializers", "int8", "int16", "int32", "int32_ref", "int64", "int64_ref", "inv",
    "invert_permutation", "io", "is_finite", "is_inf", "is_nan", "is_non_decreasing", "is_numeric_tensor",
    "is_strictly_increasing", "is_tensor", "is_variable_initialized", "layers", "lbeta", "less", "less_equal", "lgamma",
    "lin_space", "linalg", "linspace", "list_diff", "listdiff", "load_op_library", "local_variables",
    "local_variables_initializer", "log", "log1p", "log_sigmoid", "logging", "logical_and", "logical_not", "logical_or",
    "logical_xor", "lookup", "losses", "make_ndarray", "make_template", "make_tensor_proto", "manip", "map_fn",
    "matching_files", "math", "matmul", "matrix_band_part", "matrix_determinant", "matrix_diag", "matrix_diag_part",
    "matrix_inverse", "matrix_set_diag", "matrix_solve", "matrix_solve_ls", "matrix_square_root", "matrix_transpose",
    "matrix_triangular_solve", "maximum", "merge_all_summaries", "merge_summary", "meshgrid",
    "min_max_variable_partitioner", "minimum", "mod", "model_variables", "moving_average_variables", "mul",
    "multinomial", "multiply", "name_scope", "neg", "negative", "nest", "newaxis", "nn", "no_gradient", "no_op",
    "no_regularizer", "norm", "not_equal", "numpy_function", "one_hot", "ones", "ones_initializer", "ones_like",
    "op_scope", "orthogonal_initializer", "pack", "pad", "parallel_stack", "parse_example", "parse_single_example",
    "parse_single_sequence_example", "parse_tensor", "placeholder", "placeholder_with_default", "polygamma", "pow",
    "print", "py_func", "py_function", "python_io", "qint8", "qint16", "qint32", "qr", "quantization", "quantize",
    "queue", "quint8", "quint16", "random", "random_crop", "random_gamma", "random_normal", "random_normal_initializer",
    "random_poisson", "random_shuffle", "random_uniform", "random_uniform_initializer", "range", "rank", "raw_ops",
    "read_file", "real", "realdiv", "reciprocal", "recompute_grad", "reduce_all", "reduce_any", "reduce_join",
    "reduce_logsumexp", "reduce_max", "reduce_mean", "reduce_min", "reduce_prod", "reduce_sum", "regex_replace",
    "register_tensor_conversion_function", "repeat", "report_uninitialized_variables",
    "required_space_to_batch_paddings", "reset_default_graph", "reshape", "resource", "resource_variables_enabled",
    "reverse", "reverse_sequence", "reverse_v2", "rint", "roll", "round", "rsqrt", "saturate_cast", "saved_model",
    "scalar_mul", "scalar_summary", "scan", "scatter_add", "scatter_div", "scatter_max", "scatter_min", "scatter_mul",
    "scatter_nd", "scatter_nd_add", "scatter_nd_sub", "scatter_nd_update", "scatter_sub", "scatter_update",
    "script_ops", "searchsorted", "segment_max", "segment_mean", "segment_min", "segment_prod", "segment_sum", "select",
    "self_adjoint_eig", "self_adjoint_eigvals", "sequence_mask", "serialize_many_sparse", "serialize_sparse",
    "serialize_tensor", "set_random_seed", "setdiff1d", "sets", "shape", "shape_n", "sigmoid", "sign", "signal", "sin",
    "sinh", "size", "slice", "sort", "space_to_batch", "space_to_batch_nd", "space_to_depth", "sparse", "sparse_add",
    "sparse_concat", "sparse_fill_empty_rows", "sparse_mask", "sparse_matmul", "sparse_maximum", "sparse_merge",
    "sparse_minimum", "sparse_placeholder", "sparse_reduce_max", "sparse_reduce_max_sparse", "sparse_reduce_sum",
    "sparse_reduce_sum_sparse", "sparse_reorder", "sparse_reset_shape", "sparse_reshape", "sparse_retain",
    "sparse_segment_mean", "sparse_segment_sqrt_n", "sparse_segment_sum", "sparse_slice", "sparse_softmax",
    "sparse_split", "sparse_tensor_dense_matmul", "sparse_tensor_to_dense", "sparse_to_dense", "sparse_to_indicator",
    "sparse_transpose", "spectral", "split", "split_v", "sqrt", "square", "squared_difference", "squeeze", "stack",
    "stop_gradient", "strided_slice", "string", "string_join", "string_split", "string_strip", "string_to_hash_bucket",
    "string_to_hash_bucket_fast", "string_to_hash_bucket_strong", "string_to_number", "strings", "sub", "subscribe",
    "substr", "subtract", "summary", "svd", "switch_case", "tables_initializer", "tan", "tanh", "tensor_scatter_add",
    "tensor_scatter_nd_add", "tensor_scatter_nd_max", "tensor_scatter_nd_min", "tensor_scatter_nd_sub",
    "tensor_scatter_nd_update", "tensor_scatter_sub", "tensor_scatter_update", "tensordot", "test", "tile", "timestamp",
    "to_bfloat16", "to_complex64", "to_complex128", "to_double", "to_float", "to_int32", "to_int64", "trace", "train",
    "trainable_variables", "transpose", "truediv", "truncated_normal", "truncated_normal_initializer", "truncatediv",
    "truncatemod", "tuple", "uint8", "uint16", "uint32", "uint64", "uniform_unit_scaling_initializer", "unique",
    "unique_with_counts", "unpack", "unravel_index", "unsorted_segment_max", "unsorted_segment_mean",
    "unsorted_segment_min", "unsorted_segment_prod", "unsorted_segment_sqrt_n", "unsorted_segment_sum", "unstack",
    "variable_axis_size_partitioner", "variable_creator_scope", "variable_op_scope", "variable_scope",
    "variables_initializer", "variance_scaling_initializer", "variant", "vectorized_map", "verify_tensor_all_finite",
    "version", "where", "where_v2", "while_loop", "with_dependencies", "write_file", "zeros", "zeros_initializer",
    "zeros_like", "zeta",
]  # fmt: skip

_ON_FIRST_USE = {
    "estimator": "estimator",
    "feature_column": "feature_column",
    "keras": "keras",
    "metrics": "metrics",
    "app": "app",
    "config": "config",
    "contrib": "contrib",
    "distributions": "distributions",
    "flags": "flags",
    "ragged": "ragged",
    "distribute": "distribute",
    "profiler": "profiler",
    "tpu": "tpu",
    "GradientTape": "gradient_tape:GradientTape",
    "Module": "train.modules:Module",
    "RaggedTensor": "ragged.tensors:RaggedTensor",
    "RaggedTensorSpec": "ragged.tensors:RaggedTensorSpec",
}
"""Large or rare names, with their homes: `module` or `module:attribute`."""

__all__ += _ON_FIRST_USE
__getattr__ = namespaces.on_first_use(__name__, _ON_FIRST_USE)
namespaces.list_only_public_names(compat.v1)
