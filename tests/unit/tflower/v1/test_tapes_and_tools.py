"""Tapes, modules, the profiler, and the parts of `tf.contrib` that larger repositories build on."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tflower.v1 as tf
from tflower.v1.alias.cudnn_ops import CudnnLSTM


def test_a_tape_follows_only_what_it_watched_and_recorded(sess):
    x, other, weight = tf.constant(3.0), tf.constant(1.0), tf.Variable(2.0)
    before = x * x
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = before * x * weight * other
    at_x, at_weight, at_other = tape.gradient(y, [x, weight, other])
    sess.run(weight.initializer)
    assert (sess.run([at_x, at_weight]), at_other) == ([18, 27], None)
    with pytest.raises(RuntimeError, match="once"):
        tape.gradient(y, x)


def test_a_tape_gives_jacobians(sess):
    x = tf.constant([[1.0, 2.0], [3.0, 4.0]])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x * x[:, :1]
    assert sess.run(tape.batch_jacobian(y, x)).tolist() == [[[2, 0], [2, 1]], [[6, 0], [4, 3]]]


def test_a_module_finds_each_variable_once_and_creators_nest(sess):
    def suffixed(suffix):
        return lambda create, **options: create(**options | {"name": options["name"] + suffix})

    outer, inner = tf.Module("outer"), tf.Module()
    with outer.name_scope, tf.variable_creator_scope(suffixed("_a")), tf.variable_creator_scope(suffixed("_b")):
        inner.w = outer.w = tf.Variable(1.0, name="w")
    outer.parts, inner.owner = {"inner": [inner]}, outer
    assert ([x.name for x in outer.variables], outer.submodules) == (["outer/w_b_a:0"], (inner,))
    assert inner.w and tf.Variable(0.0, name="plain").name == "plain:0"


def test_the_profiler_counts_parameters_and_products(sess, capsys):
    tf.matmul(tf.ones([5, 3]), tf.Variable(np.float32(np.ones([3, 2])), name="w"))
    options = tf.profiler.ProfileOptionBuilder.float_operation()
    assert (tf.profiler.profile().total_parameters, tf.profiler.profile(options=options).total_float_ops) == (6, 60)
    assert capsys.readouterr().out.startswith("Total: 6 params\n  w: 6\n")
    with pytest.raises(tf.errors.UnimplementedError, match="micros"):
        tf.profiler.profile(options={"select": ["micros"]})


def test_the_profiler_counts_a_loop_once_and_a_gradient_by_the_image(sess):
    options = tf.profiler.ProfileOptionBuilder.float_operation()
    tf.while_loop(lambda x: True, lambda x: x * x, [tf.ones([7])])
    tf.nn.conv2d_backprop_filter(tf.ones([2, 8, 8, 3]), [3, 3, 3, 4], tf.ones([2, 6, 6, 4]), [1] * 4, "VALID")
    assert tf.profiler.profile(options=options).total_float_ops == 7 + 27648


def test_a_part_of_a_graph_is_copied_with_other_inputs(sess):
    x = tf.constant(2.0)
    y = (x + 1) * x
    assert sess.run([y, tf.contrib.graph_editor.graph_replace(y, {x: tf.constant(5.0)})]) == [6, 30]


def test_summary_ops_write_at_the_steps_asked_for(sess, tmp_path):
    summary, step = tf.contrib.summary, tf.placeholder(tf.int64, [])
    with summary.create_file_writer(tmp_path).as_default(), summary.record_summaries_every_n_global_steps(2, step):
        summary.scalar("half", step / 2, step=step)
    for number in range(3):
        sess.run(summary.all_summary_ops(), {step: number})
    events = tf.train.summary_iterator(*tmp_path.iterdir())
    assert [(e.step, x.tag, x.simple_value) for e in events for x in e.summary.value] == [
        (0, "half", 0),
        (2, "half", 1),
    ]


def test_a_staging_area_takes_any_shapes_in_order(sess):
    area = tf.contrib.staging.StagingArea([tf.int32])
    for values in ([1, 2], [3], [4]):
        sess.run(area.put([tf.constant(values)]))
    assert sess.run(area.get())[0].tolist() == [1, 2]
    sess.run(area.clear())
    assert sess.run(area.size()) == 0


def test_more_than_one_replica_is_refused():
    assert tf.estimator.RunConfig(train_distribute=tf.distribute.MirroredStrategy()).num_worker_replicas == 1
    with pytest.raises(tf.errors.UnimplementedError, match="not 2"):
        tf.distribute.MirroredStrategy(["/gpu:0", "/gpu:1"])


def test_version_2_has_its_own_arguments_or_none(sess):
    v2 = tf.compat.v2
    assert sess.run(v2.nn.dropout([1.0, 2.0], 0.0)).tolist() == [1, 2]
    assert sess.run(v2.where([True, False], [[1], [2]], 0)).tolist() == [[1, 0], [2, 0]]
    with pytest.raises(AttributeError, match=r"v2\.image\.resize"):
        _ = v2.image.resize


def test_renormalisation_trains_on_the_averages(sess):
    y = tf.layers.batch_normalization(tf.constant([[1.0], [5.0]]), training=True, renorm=True, epsilon=0)
    sess.run(tf.global_variables_initializer())
    assert_allclose(sess.run(y), [[1], [5]])


def test_a_flow_knows_its_determinant(sess):
    kinds, x = tf.contrib.distributions.bijectors, tf.constant([[0.3, -0.2, 0.5]])
    flow = kinds.MaskedAutoregressiveFlow(kinds.masked_autoregressive_default_template([6], activation=tf.tanh))
    chain = kinds.Chain([kinds.Softplus(), kinds.Permute([1, 2, 0]), flow])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = chain.forward(x)
    wanted = [tape.batch_jacobian(y, x), chain.forward_log_det_jacobian(x, 1), chain.inverse(y + 0)]
    sess.run(tf.global_variables_initializer())
    jacobian, log_det, back = sess.run(wanted)
    assert_allclose(log_det, np.linalg.slogdet(jacobian)[1], 1e-4)
    assert_allclose(back, [[0.3, -0.2, 0.5]], 1e-4)


def test_heads_add_up_their_losses(sess):
    parts = [tf.estimator.RegressionHead(name="size"), tf.estimator.BinaryClassHead(name="kind")]
    labels = {"size": tf.constant([3.0]), "kind": tf.constant([1])}
    spec = tf.estimator.MultiHead(parts, [2, 1]).create_estimator_spec({}, "eval", tf.constant([[1.0, 0.0]]), labels)
    assert_allclose(sess.run(spec.loss), 8 + np.log(2), 1e-6)
    assert {"loss/size", "accuracy/kind"} <= spec.eval_metric_ops.keys()


def test_a_sequence_column_gives_steps_and_lengths(sess):
    columns = tf.feature_column
    column = columns.indicator_column(columns.sequence_categorical_column_with_identity("ids", 2))
    features = {"ids": tf.SparseTensor([[0, 0], [0, 1]], [1, 0], [2, 2])}
    steps, lengths = sess.run(tf.contrib.feature_column.sequence_input_layer(features, [column]))
    assert (steps.tolist(), lengths.tolist()) == ([[[0, 1], [1, 0]], [[0, 0], [0, 0]]], [2, 0])
    with pytest.raises(ValueError, match="sequence_input_layer"):
        columns.input_layer(features, [column])


def test_examples_of_a_known_rank_are_parsed_by_the_ops_of_version_1(sess):
    features = {"n": tf.FixedLenFeature([], tf.int64)}
    parsed = tf.parse_example([""], features), tf.parse_single_example("", features)
    assert [x["n"].op.type for x in parsed] == ["ParseExample", "ParseSingleExample"]


def test_recurrent_layers_of_keras_survive_their_configurations(sess):
    layers = tf.keras.layers
    for layer, shape in ((layers.ConvLSTM2D(2, 3), [1, 2, 4, 4, 1]), (layers.CuDNNGRU(2), [1, 2, 3])):
        copy = layers.deserialize(layers.serialize(layer))
        assert copy(tf.ones(shape)).shape.as_list() == [1, *[2] * (len(shape) - 2)]


def test_a_variable_of_a_branch_starts_outside_it_unless_a_loop_changes_its_value(sess):
    start = tf.constant(2.0)
    y = tf.cond(tf.placeholder_with_default(True, []), lambda: tf.Variable(start + 1) * 2, lambda: 0.0)
    sess.run(tf.global_variables_initializer())
    assert sess.run(y) == 6
    with pytest.raises(ValueError, match="changes with a loop"):
        tf.while_loop(lambda x: x < 3, lambda x: tf.Variable(x + 1), [start])


def test_what_libraries_ask_of_ops_and_dtypes(sess):
    graph_def = tf.no_op(name="a").graph.as_graph_def()
    graph_def.node[0].attr["_class"].list.s.append(b"loc:@gone")
    (op,) = tf.import_graph_def(graph_def, return_elements=["a"])
    with pytest.raises(ValueError, match="_class"):
        op.get_attr("_class")
    assert (op.colocation_groups(), op.op_def.name, tf.DType(1)) == ([b"loc:@import/a"], "NoOp", tf.float32)


def test_the_op_of_cudnn_reads_the_weights_of_the_keras_layer(sess):
    layer, x = tf.keras.layers.CuDNNLSTM(2, return_sequences=True), tf.constant(np.float32([[[1, 2, 3], [0, -1, 1]]]))
    y, zeros = layer(x), tf.zeros([1, 1, 2])
    kernel, recurrent, bias = layer.weights
    parts = [tf.reshape(part, [-1]) for part in (*tf.split(kernel, 4, 1), *tf.split(recurrent, 4, 1), bias)]
    steps, _, _ = CudnnLSTM(1, 2, 3)(tf.transpose(x, [1, 0, 2]), zeros, zeros, tf.concat(parts, 0))
    sess.run(tf.global_variables_initializer())
    assert_allclose(*sess.run([steps[:, 0], y[0]]), 1e-5)
