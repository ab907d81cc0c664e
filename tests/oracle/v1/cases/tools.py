"""What larger repositories build on: tapes, modules, the profiler, editing graphs, and summary writers."""

import glob

import numpy as np
import tensorflow as tf
import tensorflow.compat.v2 as tf2
from inputs import batch, fed, normal, with_gradients
from tensorflow.contrib import graph_editor
from tensorflow.python.layers import utils
from tensorflow.python.ops import inplace_ops, nn_ops, rnn_cell_impl


def tape_records_what_happens_inside():
    x, w = batch(3, 2), tf.get_variable("w", [2, 2], use_resource=True)
    before, unwatched = x * x, batch(3, 2, seed=1)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        with tape.stop_recording():
            paused = tf.sin(x)
        y = tf.tanh(tf.matmul(x, w)) * before * paused * unwatched
    missing = [tape.gradient(y, unwatched) is None, tape.gradient(y + x, x) is None, len(tape.watched_variables())]
    return tape.gradient(y, {"x": x, "w": w}), tape.gradient(y, x, before), missing


def nested_tapes_and_jacobians():
    x, w = tf.constant(normal(3, 2)), tf.get_variable("w", [2, 4], use_resource=True)
    with tf.GradientTape(persistent=True) as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = tf.tanh(tf.matmul(x, w))
        slope = inner.gradient(y, x)
    return outer.gradient(slope, w), outer.jacobian(y, [x, w]), outer.batch_jacobian(y, x)


def refuses_a_second_gradient():
    x = batch(2)
    with tf.GradientTape() as tape:
        tape.watch(x)
    tape.gradient(x, x)
    tape.gradient(x, x)


class TwoLayerNet(tf.Module):
    def __init__(self, inner=None):
        super().__init__()
        with self.name_scope:
            self.z, self.b = tf.Variable(1.0, name="z"), [inner, {"k": tf.Variable(2.0, trainable=False)}]

    @tf.Module.with_name_scope
    def __call__(self, x):
        return tf.multiply(x, self.z)


def modules():
    net = TwoLayerNet(TwoLayerNet())
    return [[x.name for x in held] for held in (net.variables, net.trainable_variables, net.submodules, [net(1.0)])]


def profiler():
    x = tf.nn.conv2d(normal(2, 6, 6, 3), tf.get_variable("k", [3, 3, 3, 4]), [1, 2, 2, 1], "SAME")
    x = tf.nn.max_pool(tf.nn.depthwise_conv2d(x, tf.get_variable("d", [2, 2, 4, 2]), [1] * 4, "SAME"), 2, 1, "SAME")
    tf.nn.softmax(tf.layers.dense(tf.reduce_mean(x * x, [1, 2]), 5))
    tf.matmul(tf.placeholder(tf.float32, [None, 3]), normal(3, 3))
    builder = tf.profiler.ProfileOptionBuilder
    work = tf.profiler.profile(options=builder(builder.float_operation()).with_empty_output().build())
    older = tf.contrib.tfprof.model_analyzer.print_model_analysis(tf.get_default_graph())
    # Initializers have other ops here.
    own = sum(node.total_float_ops for node in work.children if not node.name.startswith(("k/", "d/", "dense/kernel/")))
    return own, older.total_parameters


def graph_editing():
    w, x = tf.get_variable("w", [2]), batch(3, 2)
    hidden = tf.tanh(x * w, name="hidden")
    y = tf.reduce_sum(hidden * hidden, name="y")
    unrolled = graph_editor.graph_replace(y, {w.value(): w - tf.gradients(y, w)[0]})
    between = graph_editor.get_backward_walk_ops([y], stop_at_ts=[hidden])
    cut = tf.stop_gradient(hidden)
    _, copies = graph_editor.copy_with_input_replacements(graph_editor.sgv(between), {})
    graph_editor.reroute_ts([cut * 2], [hidden], can_modify=copies._transformed_ops.values())
    types = [sorted(op.type for op in ops) for ops in (between, graph_editor.get_walks_intersection_ops(x, hidden))]
    return with_gradients(unrolled), y, copies.transformed(y), types


def summary_writers():
    with tf.Graph().as_default(), tf.Session() as session:
        summary, step = tf.contrib.summary, tf.train.get_or_create_global_step()
        with summary.create_file_writer("logs").as_default(), summary.record_summaries_every_n_global_steps(2):
            summary.scalar("loss", tf.to_float(step) / 2, family="train")
            summary.histogram("values", normal(5))
            summary.image("picture", normal(1, 2, 2, 3))
            session.run(step.initializer)
            summary.initialize()
            for number in range(4):
                step.load(number)
                session.run(summary.all_summary_ops())
            session.run(summary.flush())
    events = tf.train.summary_iterator(*glob.glob("logs/*"))
    return sorted((event.step, x.tag, x.simple_value) for event in events for x in event.summary.value)


def staging_and_buckets():
    with tf.Graph().as_default(), tf.Session() as session:
        area = tf.contrib.staging.StagingArea([tf.int32], [[None]])
        staged = [session.run(x) for x in (area.put([tf.range(2)]), area.put([tf.range(1)]), area.get(), area.size())][
            2:
        ]
        session.run(area.clear())
        length = tf.data.Dataset.from_tensor_slices([1, 5, 2, 4]).make_one_shot_iterator().get_next()
        lengths, (rows,) = tf.contrib.training.bucket_by_sequence_length(
            length, [tf.range(length)], 2, [3], dynamic_pad=True
        )
        coordinator = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(session, coordinator)
        batches = sorted([x.tolist() for x in session.run([lengths, rows])] for _ in range(2))
        coordinator.request_stop()
        coordinator.join(threads)
        return staged, session.run(area.size()), batches, rows.shape.as_list()[0]


def rates_and_clipping():
    loss = tf.reduce_sum(tf.layers.dense(batch(3, 2), 2) ** 2)
    rate = tf.train.linear_cosine_decay(0.1, 3, 10, 1.5, 0.1)
    lars = tf.contrib.opt.LARSOptimizer(rate, eeta=0.1, skip_list=["bias"], use_nesterov=True)
    return rate, tf.contrib.estimator.clip_gradients_by_norm(lars, 0.5).minimize(loss)


def passing_gradients():
    x = batch(3)
    with tf.variable_scope("scope", use_resource=True):
        y = tf.grad_pass_through(tf.round)(x * 5)
    return tf.gradients(y * y, x), bool(tf.Variable(0.0))


def version_2():
    x = batch(3, 4)
    found = [tf2.where(x > 0, x, 0.0), tf2.argmax(x, 1, tf.int32), tf2.shape(x, tf.int64), tf2.zeros_like(input=x)]
    found += [*tf2.nn.moments(x, [0], None, True), tf2.nn.dropout(x, 0.0), tf2.math.count_nonzero(x, 0, True)]
    return found, tf2.pad(x, [[1, 0], [0, 0]], "CONSTANT", 2), tf2.gather(x, [0], None, 1), tf2.Variable([1.0])


def private_helpers():
    lengths = [utils.conv_output_length(9, 3, padding, 2, 2) for padding in ("same", "valid", "full")]
    shapes = rnn_cell_impl._concat(fed(2), 3), rnn_cell_impl._concat(2, tf.TensorShape([3, 4]), static=True)
    return lengths, shapes, inplace_ops.alias_inplace_update(batch(3, 2) + 0, 1, np.float32([7, 8]))


def variable_made_in_a_branch():
    start = tf.constant(normal(2))

    def counted():
        with tf.control_dependencies(None):
            total = tf.Variable(tf.zeros(2) + start, name="total")
        return tf.group(total.assign_add([1.0, 2.0]))

    return tf.cond(fed(True), counted, tf.no_op)


def creators_and_convolutions():
    def frozen(create, **options):
        return create(**dict(options, trainable=False))

    with tf.variable_creator_scope(frozen):
        kernel = tf.get_variable("kernel", [2, 3, 2])
    layout = utils.convert_data_format(utils.normalize_data_format("Channels_last"), 3)
    convolve = nn_ops.Convolution(tf.TensorShape([None, 5, 3]), kernel.shape, "SAME", [2], data_format=layout)
    return convolve(batch(2, 5, 3), kernel), [x.op.op_def.is_stateful for x in (kernel, kernel + 1)]


def names_in_scopes():
    framework, names = tf.contrib.framework, ["a/b", "^a/b", "loc:@a/b", "ab/c"]
    tf.contrib.slim.summaries.add_scalar_summary(batch(), "loss", "losses")
    tags = [x.op.name for x in tf.get_collection("summaries")]
    return [
        [change(name, "a") for name in names] for change in (framework.strip_name_scope, framework.prepend_name_scope)
    ], tags
