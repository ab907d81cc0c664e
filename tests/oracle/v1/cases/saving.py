"""Partitioned variables, object-based checkpoints, SavedModels, warm starts and the Supervisor.

tflower runs first. Where a case loads what it has written, TensorFlow loads tflower's files in place of its own.
"""

import os
from pathlib import Path

import numpy as np
import tensorflow as tf
from inputs import batch, normal

_TFLOWERS = "../tflower/"


def _stored(path):
    reader = tf.train.load_checkpoint(path)
    return {key: reader.get_tensor(key) for key in reader.get_variable_to_shape_map() if not key.startswith("_")}


def partitioned_variables():
    with tf.variable_scope("model", partitioner=tf.fixed_size_partitioner(3), regularizer=tf.nn.l2_loss):
        table = tf.get_variable("table", [7, 4])
        across = tf.get_variable("across", [4, 5], partitioner=tf.fixed_size_partitioner(2, 1))
        scalar = tf.get_variable("scalar", [])
        rows = tf.nn.embedding_lookup(table, [6, 0, 3], partition_strategy="div")
        y = tf.layers.dense(tf.matmul(rows, across) * scalar, 2)
    with tf.variable_scope("model", reuse=True, partitioner=tf.fixed_size_partitioner(3)):
        again = tf.convert_to_tensor(tf.get_variable("table", [7, 4]))
    return y, again, tf.train.AdamOptimizer(0.1).minimize(tf.reduce_sum(y * y))


def partitioners():
    kinds = [
        tf.min_max_variable_partitioner(4, min_slice_size=64),
        tf.min_max_variable_partitioner(40, 1, 16),
        tf.variable_axis_size_partitioner(100),
        tf.variable_axis_size_partitioner(10, 1, max_shards=3),
    ]
    return [kind(tf.TensorShape(shape), tf.float32) for kind in kinds for shape in ([3, 2], [10, 7], [100, 1])]


def _objects():
    layer, optimizer = tf.layers.Dense(2, kernel_initializer=tf.ones_initializer()), tf.train.AdamOptimizer(0.1)
    extras = [tf.Variable(1.0), {"a.b/c": tf.Variable(2.0)}]
    train = optimizer.minimize(tf.reduce_sum(tf.square(layer(batch(3, 4)))) * extras[0])
    checkpoint = tf.train.Checkpoint(layer=layer, optimizer=optimizer)
    checkpoint.extras = extras
    return checkpoint, train


def object_checkpoints():
    with tf.Graph().as_default(), tf.Session() as session:
        checkpoint, train = _objects()
        manager = tf.train.CheckpointManager(checkpoint, "kept", 2)
        checkpoint.restore(manager.latest_checkpoint).initialize_or_restore()
        for _ in range(3):
            session.run(train)
            manager.save()
    with tf.Graph().as_default(), tf.Session() as session:
        checkpoint, train = _objects()
        checkpoint.restore(tf.train.latest_checkpoint(_TFLOWERS + "kept")).assert_consumed().run_restore_ops()
        session.run(train)
        return manager.checkpoints, _stored("kept"), _stored(checkpoint.save("./again"))


def saved_model_builder():
    saved, signatures = tf.saved_model, tf.saved_model.signature_def_utils
    Path("words").write_text("a\nb\n")
    with tf.Graph().as_default(), tf.Session() as session:
        text = tf.placeholder(tf.string, [None], "text")
        table = tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer("words", tf.string, -2, tf.int64, -1), -1)
        scores = tf.gather(tf.Variable(normal(2, 3)), table.lookup(text))
        session.run(tf.global_variables_initializer())
        builder = saved.builder.SavedModelBuilder("model")
        by_key = {"c": signatures.classification_signature_def(text, None, scores)}
        assets = tf.get_collection(tf.GraphKeys.ASSET_FILEPATHS)
        builder.add_meta_graph_and_variables(session, ["serve"], by_key, assets, main_op=tf.tables_initializer())
        builder.add_meta_graph(["other"])
        builder.save()
    Path("words").unlink()
    with tf.Graph().as_default(), tf.Session() as session:
        signature = saved.loader.load(session, [saved.tag_constants.SERVING], _TFLOWERS + "model").signature_def["c"]
        scores = saved.utils.get_tensor_from_tensor_info(signature.outputs["scores"])
        return session.run(scores, {"text:0": ["b", "a"]}), by_key["c"].method_name, by_key["c"].inputs["inputs"].name


def warm_start():
    Path("old").write_text("a\nb\nc\n")
    Path("new").write_text("c\nz\na\n")
    with tf.Graph().as_default(), tf.Session() as session:
        tf.Variable(normal(3, 2), name="words"), tf.Variable(normal(4), name="before")
        session.run(tf.global_variables_initializer())
        path = tf.train.Saver().save(session, "./model")
    with tf.Graph().as_default(), tf.Session() as session:
        with tf.variable_scope("", partitioner=tf.fixed_size_partitioner(2)):
            both = [tf.get_variable("words", [4, 2]), tf.get_variable("after", [4])]
        vocabulary = tf.train.VocabInfo("new", 3, 1, "old", backup_initializer=tf.ones_initializer())
        tf.train.warm_start(path, ".*", {"words": vocabulary}, {"after": "before"})
        session.run(tf.global_variables_initializer())
        return session.run([tf.convert_to_tensor(variable) for variable in both])


def supervisor_goes_on_from_its_checkpoint():
    steps = []
    for _ in range(2):
        with tf.Graph().as_default():
            step = tf.train.get_or_create_global_step()
            advance = tf.assign_add(step, tf.data.Dataset.range(3).make_one_shot_iterator().get_next())
            supervisor = tf.train.Supervisor(logdir="log", save_model_secs=0)
            with supervisor.managed_session() as session:
                while not supervisor.should_stop():
                    steps.append(session.run(advance))
                    supervisor.saver.save(session, supervisor.save_path, step)
    return np.array(steps)


def parsing_graphs_load_on_the_other_side():
    """tflower's side writes the graph, and both run it."""
    example = tf.train.SequenceExample()
    example.context.feature["n"].int64_list.value.append(3)
    example.feature_lists.feature_list["s"].feature.add().float_list.value.append(2)
    if not os.path.exists("../graph"):
        with tf.Graph().as_default() as graph:
            data = tf.constant(example.SerializeToString())
            context = {"n": tf.FixedLenFeature([], tf.int64), "v": tf.VarLenFeature(tf.string)}
            lists = {
                "s": tf.FixedLenSequenceFeature([], tf.float32),
                "t": tf.FixedLenSequenceFeature([], tf.int64, True),
            }
            found = [tf.parse_single_example(data, context), tf.parse_example([data], context)]
            found += [tf.parse_example(tf.placeholder_with_default([data], None), context)]
            found += [*tf.parse_single_sequence_example(data, context, lists)]
            found += [*tf.io.parse_sequence_example([data], context, lists)]
            dense = [tf.reshape(tf.to_float(x), [-1]) for x in tf.nest.flatten(found) if isinstance(x, tf.Tensor)]
            tf.concat(dense, 0, name="all")
        tf.io.write_graph(graph, "..", "graph", as_text=False)
    with open("../graph", "rb") as file:
        return tf.import_graph_def(tf.GraphDef.FromString(file.read()), return_elements=["all:0"])
