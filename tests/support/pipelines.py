"""Running input pipelines to their end."""

import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest

import tflower.v1 as tf


def outcomes(session, fetches):
    """What each run gives until the input ends, as plain Python values. A failure stands in its element's place."""
    seen = []
    for _ in range(1000):
        try:
            seen.append(tf.nest.map_structure(_plain, session.run(fetches)))
        except tf.errors.OutOfRangeError:
            return seen
        except tf.errors.OpError as error:
            seen.append(error)
    raise AssertionError("the input never ended")


def _plain(value):
    if isinstance(value, tf.SparseTensorValue):
        return [part.tolist() for part in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def elements(session, dataset):
    return outcomes(session, dataset.make_one_shot_iterator().get_next())


def data_threads():
    return {thread for thread in threading.enumerate() if thread.name == "tflower-data"}


@contextmanager
def interrupted_after(event):
    """Expects the block to wait, and to end in the Ctrl-C that comes once `event` is set.

    Python sleeps through a signal that arrives just before it waits, so the key is pressed until that is noticed.
    """
    main, noticed = threading.get_ident(), []

    def raise_once(*_):
        if not noticed:
            noticed.append(True)
            raise KeyboardInterrupt

    def press():
        while not ended.wait(0.05):
            if event.is_set():
                signal.pthread_kill(main, signal.SIGINT)

    presser, ended = threading.Thread(target=press), threading.Event()
    usual = signal.signal(signal.SIGINT, raise_once)
    presser.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        ended.set()
        presser.join()
        signal.signal(signal.SIGINT, usual)


def write_records(path, records, options=None):
    with tf.python_io.TFRecordWriter(path, options) as writer:
        for record in records:
            writer.write(record)
    return str(path)
