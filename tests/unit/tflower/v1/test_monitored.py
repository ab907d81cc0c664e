"""Monitored sessions and their hooks. With the other import, TensorFlow passes these tests too."""

import logging

import numpy as np
import pytest

import tflower.v1 as tf


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as graph:
        yield graph
    tf.summary.FileWriterCache.clear()


class Diary(tf.train.SessionRunHook):
    def __init__(self, request=None):
        self.request, self.entries = request, []

    def begin(self):
        self.entries.append("begin")

    def after_create_session(self, session, coord):
        self.entries.append("created")

    def before_run(self, run_context):
        return self.request

    def after_run(self, run_context, run_values):
        self.entries.append(run_values.results)

    def end(self, session):
        self.entries.append("end")


def counting():
    return tf.assign_add(tf.train.get_or_create_global_step(), 1)


def saved_steps(folder):
    state = tf.train.get_checkpoint_state(folder)
    return [int(prefix.rpartition("-")[2]) for prefix in state.all_model_checkpoint_paths]


def test_training_goes_on_from_its_last_checkpoint(tmp_path):
    def train(**stop):
        with tf.Graph().as_default():
            w = tf.Variable(64.0, name="w")
            tf.summary.scalar("two", tf.constant(2.0))
            step = tf.train.GradientDescentOptimizer(0.25).minimize(w * w, tf.train.get_or_create_global_step())
            hooks = [tf.train.StopAtStepHook(**stop), final := tf.train.FinalOpsHook(w)]
            intervals = {"save_checkpoint_steps": 2, "save_summaries_steps": 2, "log_step_count_steps": 3}
            with tf.train.MonitoredTrainingSession(checkpoint_dir=str(tmp_path), hooks=hooks, **intervals) as session:
                while not session.should_stop():
                    session.run(step)
            return final.final_ops_values

    assert (train(last_step=5), saved_steps(str(tmp_path))) == (2, [0, 2, 4, 5])
    assert (train(num_steps=3), saved_steps(str(tmp_path))) == (0.25, [2, 4, 5, 7, 8])
    assert (tmp_path / "graph.pbtxt").exists() and not (tmp_path / "model.ckpt-0.index").exists()
    tf.summary.FileWriterCache.clear()
    events = [event for path in tmp_path.glob("events.*") for event in tf.train.summary_iterator(str(path))]
    written = [(value.tag, event.step) for event in events for value in event.summary.value]
    assert sorted(written) == [("global_step/sec", 4), *(("two", step) for step in (1, 3, 5, 6, 8))]
    assert [event.step for event in events if event.session_log.status == tf.SessionLog.START] == [1, 6]


def test_hooks_add_fetches_and_feeds_to_the_one_run(graph):
    x, calls = tf.placeholder(tf.int32, []), []
    y = tf.py_func(lambda x: calls.append(x) or x * 2, [x], tf.int32)
    asking, silent = Diary(tf.train.SessionRunArgs({"y": y})), Diary()
    with tf.train.MonitoredSession(hooks=[asking, silent, tf.train.FeedFnHook(lambda: {x: 4})]) as session:
        assert (session.run([y, (x,)]), calls, graph.finalized) == ([8, (4,)], [4], True)
        with pytest.raises(RuntimeError, match="fed by"):
            session.run(y, {x: 1})
    assert asking.entries == ["begin", "created", {"y": 8}, "end"]
    assert silent.entries == ["begin", "created", None, "end"]
    assert session.should_stop() and not graph.finalized


def test_the_end_of_the_input_ends_the_block_and_an_error_skips_the_last_hooks():
    item, seen, diary = tf.train.range_input_producer(3, num_epochs=1, shuffle=False).dequeue(), [], Diary()
    with tf.train.MonitoredTrainingSession(hooks=[diary]) as session:
        while not session.should_stop():
            seen.append(session.run(item))
    assert (seen, diary.entries[-1]) == ([0, 1, 2], "end")
    diary.entries.clear()
    with pytest.raises(KeyError), tf.train.MonitoredTrainingSession(hooks=[diary]):
        raise KeyError
    assert diary.entries == ["begin", "created"]


def test_the_failure_of_a_queues_thread_reaches_the_caller():
    batch = tf.train.batch([tf.ensure_shape(tf.py_func(lambda: int("x"), [], tf.int64), [])], 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match="invalid literal"), tf.train.MonitoredSession() as session:
        while not session.should_stop():
            session.run(batch)


def test_a_scaffold_starts_the_session():
    start = tf.placeholder(tf.int32, [])
    first, second = tf.Variable(start, name="first"), tf.Variable(0, name="second")
    scaffold = tf.train.Scaffold(first.initializer, {start: 3}, lambda _, session: second.load(5, session))
    with tf.train.SingularMonitoredSession(scaffold=scaffold) as session:
        assert session.raw_session().run([first, second]) == [3, 5]
    with pytest.raises(RuntimeError, match="not initialized: second"):
        tf.train.SingularMonitoredSession(scaffold=tf.train.Scaffold(first.initializer, {start: 3}))


def test_a_nan_loss_raises_or_stops():
    loss = tf.constant(np.nan)
    failing, stopping = ([tf.train.NanTensorHook(loss, fails)] for fails in (True, False))
    with pytest.raises(tf.train.NanLossDuringTrainingError), tf.train.MonitoredSession(hooks=failing) as session:
        session.run([])
    with tf.train.MonitoredSession(hooks=stopping) as session:
        session.run([])
        assert session.should_stop()


def test_a_listener_can_stop_the_training(tmp_path):
    class Impatient(tf.train.CheckpointSaverListener):
        def after_save(self, session, global_step_value):
            return global_step_value > 2

    step, hook = counting(), tf.train.CheckpointSaverHook(str(tmp_path), save_steps=2, listeners=[Impatient()])
    with tf.train.MonitoredSession(hooks=[hook]) as session:
        while not session.should_stop():
            session.run(step)
    assert saved_steps(str(tmp_path)) == [0, 2, 4]


def test_tensors_are_logged_at_intervals(caplog):
    tf.identity(step := counting(), name="count")
    hook = tf.train.LoggingTensorHook({"n": "count", "half": tf.constant(0.5)}, every_n_iter=2)
    with caplog.at_level(logging.INFO, "tensorflow"), tf.train.MonitoredSession(hooks=[hook]) as session:
        for _ in range(4):
            session.run(step)
    logged = [message.partition(" (")[0] for message in caplog.messages if "half" in message]
    assert logged == ["half = 0.5, n = 1", "half = 0.5, n = 3"]


def test_mistakes():
    with pytest.raises(RuntimeError, match="Global step should be created"):
        tf.train.MonitoredSession(hooks=[tf.train.StopAtStepHook(1)])
    for make in (tf.train.StopAtStepHook, tf.train.SecondOrStepTimer, lambda: tf.train.LoggingTensorHook([], 0)):
        with pytest.raises(ValueError):
            make()


def test_the_plain_session_is_reached_as_in_tensorflow():
    def step(context):
        if context.session.run(count) == 2:
            context.request_stop()
        return context.run_with_hooks(advance)

    with tf.Graph().as_default():
        count, seen = tf.train.get_or_create_global_step(), []
        advance = count.assign_add(1)
        with tf.train.MonitoredSession(hooks=[tf.train.StopAtStepHook(9)]) as session:
            assert isinstance(session._tf_sess(), tf.Session)
            assert session._sess._sess._sess._sess is session._tf_sess()
            while not session.should_stop():
                seen.append(session.run_step_fn(step))
    assert seen == [1, 2]
