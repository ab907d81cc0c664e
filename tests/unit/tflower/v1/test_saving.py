"""Partitioned variables, checkpoints of objects, warm starts, the Supervisor, SavedModels and metrics."""

import numpy as np
import pytest

import tflower
import tflower.v1 as tf
from tflower.runtime.formats.checkpoints import read_checkpoint


def test_a_partitioned_variable_is_stored_whole_and_can_be_split_anew(sess, tmp_path):
    values = np.arange(10, dtype=np.float32).reshape(5, 2)
    old = tf.get_variable("old", initializer=values, partitioner=tf.fixed_size_partitioner(2))
    sess.run(tf.global_variables_initializer())
    path = tf.train.Saver().save(sess, tmp_path / "model")
    new = tf.get_variable("new", [5, 2], partitioner=tf.fixed_size_partitioner(2, axis=1))
    tf.train.warm_start(path, "new", var_name_to_prev_var_name={"new": "old"})
    sess.run(tf.global_variables_initializer())
    assert [part.shape.as_list() for part in old] == [[3, 2], [2, 2]]
    assert tf.train.list_variables(path) == [("old", [5, 2])]
    assert sess.run(new + 0).tolist() == values.tolist()


def test_objects_are_restored_by_their_attributes_and_old_checkpoints_go(sess, tmp_path):
    saved = tf.train.Checkpoint(a=tf.Variable(1.0), b=tf.Variable(2.0))
    sess.run(tf.global_variables_initializer())
    manager = tf.train.CheckpointManager(saved, tmp_path, 1)
    paths = [manager.save(), manager.save()]
    assert [tf.train.checkpoint_exists(path) for path in paths] == [False, True]
    later = tf.train.Checkpoint(c=tf.Variable(7.0))
    status = later.restore(tf.train.latest_checkpoint(tmp_path))
    later.b = tf.Variable(0.0)
    status.initialize_or_restore()
    assert sess.run([later.b, later.c, later.save_counter]) == [2, 7, 2]
    with pytest.raises(AssertionError, match=r"a/\.ATTRIBUTES"):
        status.assert_consumed()


def test_a_checkpoint_of_objects_does_not_pass_over_a_table(sess, tmp_path):
    layer = tf.keras.layers.Dense(1)
    layer.words = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    assert layer.weights == []
    with pytest.raises(tf.errors.UnimplementedError, match="'layer/words', a MutableHashTable"):
        tf.train.Checkpoint(layer=layer).write(tmp_path / "model")


def test_a_supervisor_raises_the_error_of_its_block_and_starts_from_its_checkpoint(tmp_path):
    with tf.Graph().as_default():
        count = tf.Variable(0)
        bump = count.assign_add(1)
        for expected in (1, 2):
            supervisor = tf.train.Supervisor(logdir=str(tmp_path), save_model_secs=0)
            with pytest.raises(KeyError), supervisor.managed_session() as session:
                assert session.run(bump) == expected
                supervisor.saver.save(session, supervisor.save_path)
                raise KeyError


def test_a_builder_writes_each_graph_under_its_tags(sess, tmp_path):
    x = tf.placeholder(tf.float32, [None], "x")
    signature = tf.saved_model.predict_signature_def({"x": x}, {"y": x * tf.Variable(3.0)})
    sess.run(tf.global_variables_initializer())
    builder = tf.saved_model.Builder(tmp_path / "model")
    builder.add_meta_graph_and_variables(sess, ["train"])
    builder.add_meta_graph(["serve"], {"serving_default": signature})
    assert not tf.saved_model.contains_saved_model(tmp_path / "model")
    builder.save()
    assert tf.contrib.predictor.from_saved_model(tmp_path / "model")({"x": [2]})["y"].tolist() == [6]
    with pytest.raises(ValueError, match="takes strings"):
        tf.saved_model.regression_signature_def(x, x)


def test_metrics_keep_totals_and_a_failed_batch_changes_none(sess):
    labels, scores = tf.placeholder(tf.bool, [None]), tf.placeholder(tf.float32, [None])
    values, updates = zip(tf.metrics.auc(labels, scores, None, 5), tf.metrics.precision(labels, scores > 0.5))
    sess.run(tf.local_variables_initializer())
    sess.run(updates, {labels: [True, False], scores: [0.9, 0.6]})
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"in \[0, 1\]"):
        sess.run(updates[0], {labels: [False], scores: [2]})
    sess.run(updates, {labels: [True, False], scores: [0.3, 0.1]})
    assert sess.run(values) == pytest.approx((0.75, 0.5), abs=1e-5)


def test_a_variable_of_a_quantized_dtype_is_saved_as_one(tmp_path):
    with tf.Graph().as_default():
        tf.Variable(np.int8([1, -2]), name="weights")
        tf.Variable(np.int32(3), name="count")
        stored = tf.train.Saver().export_meta_graph()
    int8, qint8 = tf.int8.as_datatype_enum, 11
    for attr in (attr for node in stored.graph_def.node for attr in node.attr.values()):
        if attr.type == int8:
            attr.type = qint8
        elif int8 in attr.list.type:
            attr.list.type[:] = [qint8 if number == int8 else number for number in attr.list.type]
    with tf.Graph().as_default(), tf.Session() as session:
        savers = [tf.train.import_meta_graph(stored), tf.train.Saver()]
        session.run(tf.global_variables_initializer())
        for saver in savers:
            saver.restore(session, prefix := saver.save(session, str(tmp_path / "model")))
            checkpoint = read_checkpoint(prefix)
            assert [checkpoint.dtype_number(name) for name in ("weights", "count")] == [
                qint8,
                tf.int32.as_datatype_enum,
            ]
            assert checkpoint["weights"].tolist() == [1, -2]


def test_a_checkpoint_is_not_deleted_for_being_listed_under_another_spelling(sess, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variable = tf.Variable(1.0)
    sess.run(variable.initializer)
    saver = tf.train.Saver(max_to_keep=1)
    saver.save(sess, tmp_path / "plain" / "model")
    assert tf.train.checkpoint_exists(saver.save(sess, "plain/model"))
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(variable=variable), "objects", 1)
    manager.checkpoints = [str(tmp_path / "objects" / "gone"), str(tmp_path / "objects" / "ckpt-1")]
    assert tf.train.checkpoint_exists(manager.save())


def test_a_variable_that_starts_from_a_checkpoint_has_that_initial_value(sess, tmp_path):
    sess.run(tf.Variable(5.0, name="old").initializer)
    prefix = tf.train.Saver().save(sess, tmp_path / "model")
    a, b = tf.Variable(1.0, name="a"), tf.Variable(2.0, name="b")
    tf.train.warm_start(prefix, [a, b], var_name_to_prev_var_name={"a": "old", "b": "old"})
    assert sess.run([a.initial_value, b.initial_value]) == [5, 5]


def test_a_saver_reads_checkpoints_whose_objects_differ(sess, tmp_path):
    variable = tf.Variable(0.0)
    saver = tf.train.Saver()
    for value, name in enumerate(("first", "second")):
        variable.load(value)
        prefix = tf.train.Checkpoint(**{name: variable}).write(tmp_path / name)
        variable.load(-1)
        saver.restore(sess, prefix)
        assert variable.eval() == value


def test_the_bytes_that_an_export_returns_name_a_model(sess, tmp_path):
    x = tf.placeholder(tf.float32, [])
    y = x * tf.Variable(2.0)
    sess.run(tf.global_variables_initializer())
    tf.saved_model.simple_save(sess, tmp_path / "model", {"x": x}, {"y": y})
    assert tflower.load(bytes(tmp_path / "model"))(3) == 6


def test_an_earlier_checkpoint_is_made_the_latest(sess, tmp_path):
    saver = tf.train.Saver([tf.Variable(1.0)])
    sess.run(tf.global_variables_initializer())
    first, second = (saver.save(sess, str(tmp_path / "model"), step) for step in (1, 2))
    tf.train.update_checkpoint_state(tmp_path, first, [second])
    assert tf.train.latest_checkpoint(tmp_path) == first
    assert list(tf.train.get_checkpoint_state(tmp_path).all_model_checkpoint_paths) == [second, first]
    times = tf.train.get_checkpoint_mtimes([first, tmp_path / "none"])
    assert times == [pytest.approx((tmp_path / "model-1.index").stat().st_mtime, abs=1e-3)]


def test_a_saver_deletes_the_checkpoints_that_it_is_told_of(sess, tmp_path):
    variables = [tf.Variable(1.0)]
    sess.run(tf.global_variables_initializer())
    old, saver = tf.train.Saver(variables).save(sess, str(tmp_path / "old")), tf.train.Saver(variables, max_to_keep=1)
    saver.set_last_checkpoints_with_time([(old, 0.0)])
    saver.save(sess, str(tmp_path / "new"))
    assert not tf.train.checkpoint_exists(old)
