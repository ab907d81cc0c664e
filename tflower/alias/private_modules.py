"""TensorFlow's private modules that programs import, and where their names are in tflower.

A public namespace, such as `tensorflow.contrib.rnn`, needs no row. A row is `"modules": "sources"` under its package;
the module `""` is the package itself. The sources are tried in order, and each is one of:

    tf.nn                       every name of a namespace of `tflower.v1`
    tflower.v1.train.saver:     every name of any module
    name=tf.nn.other            one name
    name=tflower.v1.x:other     one name from any module
"""

_PROTOS = "tflower.runtime.protos:"
_MATH = "tf.math tf tf.linalg"
_NN = "tf.nn tf"

PRIVATE_MODULES = {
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
    "python": {
        "": "tf",
        "pywrap_tensorflow": "NewCheckpointReader=tf.train.NewCheckpointReader",
    },
    "python.client": {
        "session": "tf",
    },
    "python.data": {
        "": "tf.data",
        "ops.dataset_ops ops.iterator_ops ops.readers": "tf.data",
        "util.nest": "tf.nest",
    },
    "python.eager": {
        "context": "executing_eagerly=tf.executing_eagerly",
    },
    "python.framework": {
        "constant_op importer random_seed sparse_tensor tensor_spec": "tf",
        "dtypes": "tf.dtypes tf",
        "errors errors_impl": "tf.errors",
        "function": "tf.function",
        "graph_io": "write_graph=tf.train.write_graph",
        "graph_util graph_util_impl": "tf.graph_util",
        "indexed_slices ops": "tf",
        "subscribe": "subscribe=tf.subscribe",
        "tensor_shape": "tf",
        "tensor_util": "constant_value=tf.get_static_value MakeNdarray=tf.make_ndarray tf",
        "test_util": "TensorFlowTestCase=tf.test.TestCase",
    },
    "python.layers": {
        "base convolutional core layers normalization pooling": "tf.layers",
    },
    "python.lib.io": {
        "file_io": "FileIO=tf.gfile.GFile",
        "python_io tf_record": "tf.python_io",
    },
    "python.ops": {
        "array_ops check_ops clip_ops custom_gradient data_flow_ops functional_ops gradients gradients_impl": "tf",
        "io_ops logging_ops map_fn parsing_ops partitioned_variables random_ops sparse_ops standard_ops": "tf",
        "state_ops string_ops template tensor_array_ops variable_scope": "tf",
        "control_flow_ops": "switch=tf.raw_ops.Switch merge=tf.raw_ops.Merge tf",
        "candidate_sampling_ops ctc_ops embedding_ops nn nn_impl nn_ops rnn": _NN,
        "image_ops image_ops_impl": "tf.image",
        "init_ops": "tflower.v1.state.initializers: tf",
        "linalg_ops math_ops special_math_ops": _MATH,
        "lookup_ops": "tf.lookup tf",
        "losses losses.losses losses.losses_impl losses.util": "tf.losses",
        "rnn_cell rnn_cell_impl": "tf.nn.rnn_cell",
        "script_ops": "_py_funcs=tf.script_ops.py_funcs tf",
        "variables": "VariableV1=tf.Variable RefVariable=tf.Variable tf",
    },
    "python.platform": {
        "app": "tf.app",
        "flags": "tf.flags",
        "gfile": "tf.gfile",
        "googletest test": "tf.test",
        "tf_logging": "tf.logging",
    },
    "python.summary": {
        "summary summary_iterator writer.writer": "tf.summary tf.train",
    },
    "python.training": {
        "adadelta adagrad adam basic_session_run_hooks checkpoint_management checkpoint_utils coordinator": "tf.train",
        "ftrl gradient_descent input learning_rate_decay momentum monitored_session optimizer queue_runner": "tf.train",
        "moving_averages rmsprop saver session_run_hook supervisor training training_util": "tf.train",
    },
    "python.util": {
        "compat": "tf.compat",
        "nest": "tf.nest",
    },
}
