import io

import numpy as np
import pytest
from PIL import Image

import tflower.v1 as tf


def test_every_kind_of_summary_reaches_the_event_file(sess, tmp_path):
    x = tf.placeholder(tf.float32, [None], name="x")
    with tf.name_scope("train"):
        tf.summary.scalar("mean loss", tf.reduce_mean(x))
    tf.summary.histogram("x", x, family="inputs")
    tf.summary.image("picture", tf.reshape(x, [1, 1, -1, 1]), max_outputs=1)
    tf.summary.audio("sound", x[None] / 4, 8000)
    tf.summary.text("note", "hello")
    tf.summary.scalar("apart", 1, collections=["other"])
    with tf.summary.FileWriter(tmp_path / "new" / "logs", sess.graph) as writer:
        writer.add_summary(sess.run(tf.summary.merge_all(), {x: [-2, 0, 0, 1]}), np.int64(7))
        (path,) = (tmp_path / "new" / "logs").iterdir()
        version, graph, event = tf.train.summary_iterator(path)  # A reader need not wait for the writer to close.
    assert version.file_version == "brain.Event:2"
    assert tf.GraphDef.FromString(graph.graph_def).node[0].name == "x"
    scalar, histogram, image, audio, text = event.summary.value
    assert (event.step, scalar.tag, scalar.simple_value) == (7, "train/mean_loss", -0.25)
    assert histogram.tag == "inputs/inputs/x"
    assert [count for count in histogram.histo.bucket if count] == [1, 2, 1]
    assert image.tag == "picture/image"
    assert np.array(Image.open(io.BytesIO(image.image.encoded_image_string))).tolist() == [[1, 128, 128, 191]]
    assert (audio.tag, audio.audio.length_frames, audio.audio.encoded_audio_string[:4]) == ("sound/audio/0", 4, b"RIFF")
    assert (text.metadata.plugin_data.plugin_name, text.tensor.string_val) == ("text", [b"hello"])


def test_a_closed_writer_warns_and_reopens_in_a_new_file(tmp_path):
    writer = tf.summary.FileWriter(tmp_path)
    writer.close()
    with pytest.warns(UserWarning, match="closed"):
        writer.add_summary(tf.Summary(), 1)
    writer.reopen()
    writer.add_summary(tf.Summary(), 2)
    writer.close()
    assert [[event.step for event in tf.train.summary_iterator(path)] for path in sorted(tmp_path.iterdir())] == [
        [0],
        [0, 2],
    ]


@pytest.mark.parametrize(
    ("summary", "message"),
    [
        (lambda: tf.summary.histogram("weights", [1.0, np.nan]), "Nan in summary histogram for: weights"),
        (lambda: tf.summary.scalar("loss", [1.0, 2.0]), "not the same shape"),
        (lambda: tf.merge_summary([tf.scalar_summary("loss", 1.0)] * 2), "Duplicate tag loss"),
        (lambda: tf.summary.merge([b"\xff"]), "Could not parse"),
    ],
)
def test_bad_summaries_say_what_is_wrong(sess, summary, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        sess.run(summary())
