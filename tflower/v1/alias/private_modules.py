"""TensorFlow's private modules that programs import, and where their names are in tflower.

A public namespace, such as `tensorflow.contrib.rnn`, needs no row. A row is `"modules": "sources"` under its package;
the module `""` is the package itself. The sources are tried in order, and each is one of:

    tf.nn                       every name of a namespace of `tflower.v1`
    tflower.v1.train.saver:     every name of any module
    name=tf.nn.other            one name
    name=tflower.v1.x:other     one name from any module
    tf_slim.layers.utils:       every name of a module of tf-slim
"""

_PROTOS = "tflower.runtime.protos:"
_LAYER_ARGUMENTS = "tflower.v1.alias.layer_arguments:"
_NN = f"tf.nn tf {_LAYER_ARGUMENTS}"
_CELLS = "tflower.v1.nn.cells"
_LINEAR = "_linear=tflower.v1.contrib.rnn.wrappers:linear _Linear=tflower.v1.contrib.rnn.wrappers:Linear"
_CELL_PARTS = f"{_LINEAR} _concat=tflower.v1.alias.helpers:state_shape _zero_state_tensors={_CELLS}:zero_state_tensors"
_SEQ2SEQ = "tflower.v1.contrib.seq2seq"
_DECORATORS, _HELPERS = "tflower.v1.alias.decorators:", "tflower.v1.alias.helpers:"
_TENSORBOARD = "tflower.v1.alias.tensorboard:"
_TENSOR_LIKE = "_TensorLike=tflower.compiler.frontend.graph:TensorLike is_dense_tensor_like=tf.is_tensor"
_COLUMNS = "tf.feature_column tflower.v1.feature_column.base: _DenseColumn=tflower.v1.alias.helpers:OlderColumn"
_TPU_MODULES = "bfloat16 tpu tpu_config tpu_estimator tpu_function tpu_optimizer"
_TPU = "tf.contrib.tpu tflower.v1.tpu:"
_GENERATED = "tflower.v1.alias.generated_ops:"


def _unchanged(names: str) -> str:
    return " ".join(f"{name}={_DECORATORS}unchanged" for name in names.split())


ABSENT = (
    "autograph", "compiler", "lite", "xla",
    *(f"contrib.{name}" for name in ("autograph", "cloud", "compiler", "eager.python", "quantize", "tensorrt")),
    *(f"python.{name}" for name in ("autograph", "compiler", "debug", "distribute", "ops.collective_ops")),
    "python.framework.composite_tensor", "python.framework.type_spec", "python.ops.gen_nccl_ops",
    "python.ops.linalg.linear_operator_addition", "python.ops.parallel_for", "python.ops.summary_op_util",
    "python.tools.optimize_for_inference_lib", "python.training.tracking.data_structures",
)  # fmt: skip
"""What tflower lacks, and programs import but use only under a flag. The error waits for a call."""

PRIVATE_MODULES = {
    "autograph": {"experimental": _DECORATORS},
    "python.autograph": {" impl.api": _DECORATORS},
    "contrib.factorization.python.ops": {"clustering_ops": "tflower.v1.contrib.factorization:"},
    "contrib.framework.python": {
        "framework.checkpoint_utils framework.tensor_util ops ops.variables": "tf.contrib.framework",
    },
    "contrib": {
        "cluster_resolver": "tf.distribute.cluster_resolver",
        "distribute": "AllReduceCrossDeviceOps=tf.distribute.NcclAllReduce tf.distribute",
        "cudnn_rnn.python.layers.cudnn_rnn": "tf.contrib.cudnn_rnn",
        "cudnn_rnn.python.ops.cudnn_rnn_ops": "tflower.v1.alias.cudnn_ops: tf.contrib.cudnn_rnn",
        "image.python.ops.image_ops": "tf.contrib.image",
        "tpu.python.ops.tpu_ops": "tf.tpu",
    },
    "contrib.layers.python.layers": {
        " layers initializers normalization optimizers regularizers summaries": "tf.contrib.layers",
        "feature_column feature_column_ops": "tf.contrib.layers",
        "utils": "tf_slim.layers.utils:",
    },
    "contrib.learn.python.learn": {
        " estimators estimators.estimator estimators.model_fn estimators.run_config": "tf.contrib.learn",
        "estimators.dnn estimators.dnn_linear_combined estimators.linear experiment metric_spec": "tf.contrib.learn",
        "learn_runner": "tf.contrib.learn.learn_runner",
        "datasets": "tf.contrib.learn.datasets",
        "preprocessing preprocessing.categorical_vocabulary preprocessing.text": "tf.contrib.learn.preprocessing",
    },
    "contrib.keras": {" api.keras python.keras": "tf.keras"},
    "contrib.losses.python.losses": {" loss_ops": "tf.contrib.losses"},
    "contrib.metrics.python.ops": {"metric_ops": "tf.contrib.metrics", "set_ops": "tf.sets"},
    "contrib.opt.python.training": {
        "lars_optimizer lazy_adam_optimizer nadam_optimizer weight_decay_optimizers": "tf.contrib.opt"
    },
    "contrib.data.python.ops": {"batching grouping interleave_ops sliding": "tf.contrib.data"},
    "contrib.crf.python.ops": {"crf": "tf.contrib.crf"},
    "contrib.legacy_seq2seq.python.ops": {"seq2seq": "tflower.v1.contrib.legacy_seq2seq:"},
    "contrib.rnn.python.ops": {
        "core_rnn core_rnn_cell core_rnn_cell_impl gru_ops lstm_ops rnn rnn_cell": f"tf.contrib.rnn {_CELL_PARTS}",
    },
    "contrib.seq2seq.python.ops": {
        "attention_wrapper": f"{_SEQ2SEQ}.attention: {_SEQ2SEQ}.attention_wrapper:",
        "basic_decoder beam_search_decoder beam_search_ops helper loss": "tf.contrib.seq2seq",
        "decoder": "tf.contrib.seq2seq _transpose_batch_time=tflower.v1.nn.recurrence:transpose_batch_time",
    },
    "contrib.slim.python.slim": {" data": "tf.contrib.slim"},
    "contrib.tensor_forest.python": {"tensor_forest": "tf.contrib.tensor_forest"},
    "contrib.tensorboard.plugins": {"projector": _TENSORBOARD},
    "contrib.tpu.python.tpu": {_TPU_MODULES: _TPU},
    "python.tpu": {f"{_TPU_MODULES} ops.tpu_ops": _TPU},
    "contrib.training.python.training": {"evaluation hparam training": "tf.contrib.training"},
    "core.example": {"example_pb2 feature_pb2": _PROTOS},
    "core.framework": {
        "attr_value_pb2 function_pb2 graph_pb2 node_def_pb2 op_def_pb2 summary_pb2 tensor_pb2": _PROTOS,
        "step_stats_pb2 tensor_shape_pb2 variable_pb2 versions_pb2": _PROTOS,
        "types_pb2": f"{_PROTOS}DataType DataType={_PROTOS}DataType",
    },
    "core.protobuf": {
        "config_pb2 meta_graph_pb2 queue_runner_pb2 rewriter_config_pb2 saved_model_pb2 saver_pb2": _PROTOS,
    },
    "core.util": {"event_pb2": _PROTOS},
    "examples.tutorials.mnist": {"input_data": "tf.contrib.learn.datasets.mnist"},
    "python": {
        "": "tf",
        "tf2": f"enabled={_HELPERS}never",
        "pywrap_tensorflow": f"NewCheckpointReader=tf.train.NewCheckpointReader {_TENSORBOARD} "
        f"TF_TryEvaluateConstant_wrapper={_HELPERS}nothing",
    },
    "python.client": {
        "device_lib": f"list_local_devices={_HELPERS}list_local_devices",
        "session": f"register_session_run_conversion_functions={_HELPERS}nothing tf",
        "timeline": "tflower.v1.sessions.timeline:",
    },
    "python.data": {
        "": "tf.data",
        "experimental.ops.batching experimental.ops.grouping experimental.ops.interleave_ops": "tf.data.experimental",
        "ops.dataset_ops ops.iterator_ops ops.readers": "DatasetV1=tf.data.Dataset DatasetV2=tf.data.Dataset tf.data",
        "util.nest": "tf.nest",
    },
    "python.eager": {
        "backprop context": f"in_eager_mode={_HELPERS}never tf",
    },
    "python.estimator": {
        " canned.dnn canned.dnn_linear_combined canned.linear estimator estimator_lib exporter": "tf.estimator",
        "model_fn run_config training": "tf.estimator",
        "canned.head": "tflower.v1.estimator.custom_heads:",
        "util": _DECORATORS,
        "export export.export export.export_lib export.export_output": "tf.estimator.export",
        "inputs inputs.numpy_io inputs.pandas_io": "tf.estimator.inputs",
    },
    "python.feature_column": {
        "feature_column feature_column_lib feature_column_v2": _COLUMNS,
    },
    "python.framework": {
        "common_shapes": "broadcast_shape=tf.broadcast_static_shape",
        "constant_op importer random_seed sparse_tensor tensor_spec": "tf",
        "dtypes": f"float16_ref={_HELPERS}float16_ref tf.dtypes tf",
        "errors errors_impl": "tf.errors",
        "function": "tf.function",
        "graph_io": "write_graph=tf.train.write_graph",
        "graph_util graph_util_impl": "tf.graph_util",
        "device device_spec": "DeviceSpecV1=tf.DeviceSpec tf",
        "indexed_slices": "tf",
        "ops": f"_get_graph_from_inputs={_HELPERS}graph_from_inputs {_TENSOR_LIKE} tf {_HELPERS} "
        f"internal_convert_to_tensor=tf.convert_to_tensor register_proto_function={_HELPERS}nothing",
        "op_def_registry": f"get={_HELPERS}registered_op sync={_HELPERS}nothing",
        "smart_cond": _HELPERS,
        "subscribe": "subscribe=tf.subscribe",
        "tensor_shape": f"as_shape=tf.TensorShape tf {_HELPERS}",
        "tensor_util": "constant_value=tf.get_static_value MakeNdarray=tf.make_ndarray tf "
        f"constant_value_as_shape={_HELPERS}constant_value_as_shape",
        "test_util": "TensorFlowTestCase=tf.test.TestCase",
    },
    "python.keras": {
        "": "tf.keras",
        "engine engine.base_layer engine.input_layer engine.input_spec": "tf.keras.layers",
        "engine.network engine.sequential engine.training": "Network=tf.keras.Model tf.keras.models",
        "layers.advanced_activations layers.convolutional layers.core layers.embeddings": "tf.keras.layers",
        "layers layers.merge layers.normalization layers.pooling layers.recurrent layers.wrappers": "tf.keras.layers",
        "optimizer_v2 optimizer_v2.optimizer_v2": "OptimizerV2=tf.keras.optimizers.Optimizer",
        "layers.local": "tf.keras.layers",
        "utils utils.data_utils utils.generic_utils utils.np_utils": "tf.keras.utils",
        "utils.tf_utils": "get_reachable_from_inputs=tflower.v1.keras.engine.layer:downstream "
        f"register_symbolic_tensor_type={_HELPERS}nothing",
    },
    "python.layers": {
        "base core layers normalization pooling": "tf.layers",
        "convolutional": "tf.layers SeparableConvolution2D=tf.layers.SeparableConv2D "
        + " ".join(
            f"Convolution{kind}=tf.layers.Conv{kind}" for kind in ("1D", "2D", "3D", "2DTranspose", "3DTranspose")
        ),
        "utils": f"constant_value={_HELPERS}smart_constant_value {_HELPERS} {_LAYER_ARGUMENTS}",
    },
    "python.lib.io": {
        "file_io": "tflower.v1.alias.file_io:",
        "python_io tf_record": "tf.python_io",
    },
    "python.ops": {
        "array_ops": f"shape_internal={_HELPERS}shape_internal tf {_GENERATED}",
        "confusion_matrix resource_variable_ops": f"tf {_HELPERS} {_GENERATED}",
        "gradient_checker": "tf.test",
        "histogram_ops": "tf",
        "control_flow_util": f"GraphOrParentsInXlaContext={_HELPERS}never GetContainingXLAContext={_HELPERS}nothing",
        "gen_array_ops gen_control_flow_ops gen_data_flow_ops gen_image_ops gen_io_ops gen_linalg_ops": _GENERATED,
        "gen_logging_ops gen_math_ops gen_nn_ops gen_random_ops gen_sparse_ops gen_state_ops": _GENERATED,
        "metrics metrics_impl": f"_safe_scalar_div=tf.div_no_nan tf.metrics {_HELPERS}",
        "nccl_ops": "tf.contrib.nccl",
        "inplace_ops": f"inplace_update={_HELPERS}alias_inplace_update {_HELPERS}",
        "data_flow_ops": "tf tf.contrib.staging",
        "summary_ops_v2": "tf.contrib.summary",
        "unconnected_gradients": "tf",
        "linalg.linear_operator_util": "tflower.v1.alias.linear_algebra:",
        "distributions.bernoulli distributions.categorical distributions.normal": "tf.distributions",
        "resources weights_broadcast_ops": _HELPERS,
        "check_ops clip_ops custom_gradient functional_ops gradients gradients_impl": "tf",
        "io_ops": f"tf {_GENERATED}",
        "logging_ops map_fn parsing_ops partitioned_variables random_ops sparse_ops standard_ops": "tf",
        "state_ops string_ops template tensor_array_ops": "tf",
        "variable_scope": f"variable=tf.Variable _pure_variable_scope={_HELPERS}pure_variable_scope tf",
        "control_flow_ops": "switch=tf.raw_ops.Switch merge=tf.raw_ops.Merge tf",
        "candidate_sampling_ops ctc_ops embedding_ops nn nn_impl nn_ops": _NN,
        "rnn.rnn_cell_impl": f"tf.nn.rnn_cell {_CELL_PARTS}",
        "rnn": "tf.nn _transpose_batch_time=tflower.v1.nn.recurrence:transpose_batch_time",
        "image_ops image_ops_impl": "tf.image",
        "init_ops": "tflower.v1.state.initializers: tf",
        "linalg_ops math_ops special_math_ops": f"_bucketize={_HELPERS}bucketize tf tf.math tf.linalg",
        "lookup_ops": "tf.lookup tf.contrib.lookup tf",
        "losses losses.losses losses.losses_impl losses.util": "tf.losses",
        "rnn_cell rnn_cell_impl": f"tf.nn.rnn_cell {_CELLS}: {_CELL_PARTS}",
        "script_ops": "_py_funcs=tf.script_ops.py_funcs tf",
        "variables": "VariableV1=tf.Variable RefVariable=tf.Variable tf tflower.v1.state.partitioning:",
    },
    "python.platform": {
        "app": "tf.app",
        "flags": "tf.flags",
        "gfile": "tf.gfile",
        "googletest test": "tf.test",
        "tf_logging": "tf.logging",
    },
    "python.saved_model": {
        "builder builder_impl": "tf.saved_model.builder",
        "signature_constants signature_def_utils signature_def_utils_impl": "tf.saved_model",
        "constants loader loader_impl simple_save tag_constants utils utils_impl": "tf.saved_model",
    },
    "python.summary": {
        "summary summary_iterator writer.writer": "tf.summary tf.train",
    },
    "python.tools": {"freeze_graph inspect_checkpoint": "tflower.v1.alias.scripts:"},
    "python.training": {
        "adadelta adagrad adam basic_session_run_hooks checkpoint_management checkpoint_utils coordinator": "tf.train",
        "ftrl gradient_descent input learning_rate_decay momentum optimizer queue_runner": "tf.train",
        "queue_runner_impl": "tf.train",
        "monitored_session": "_HookedSession=tflower.v1.train.monitored:HookedSession tf.train",
        "evaluation": "tflower.v1.alias.evaluation:",
        "moving_averages": "tflower.v1.train.averages:",
        "slot_creator": _HELPERS,
        "training_ops": _GENERATED,
        "device_setter sync_replicas_optimizer": "tf.train",
        "rmsprop saver session_run_hook supervisor training training_util": "tf.train",
    },
    "python.util": {
        "all_util function_utils lazy_loader tf_decorator": _DECORATORS,
        "compat": "tf.compat",
        "deprecation": f"{_DECORATORS} {_unchanged('deprecated deprecated_arg_values deprecated_args')} "
        "silence=contextlib:nullcontext",
        "tf_contextlib": "contextlib:",
        "tf_export": _unchanged("tf_export keras_export"),
        "tf_inspect": f"{_DECORATORS} inspect:",
        "nest": f"_is_namedtuple={_HELPERS}is_named_tuple tf.nest",
    },
}
