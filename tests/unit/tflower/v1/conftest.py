import pytest

import tflower.v1 as tf


@pytest.fixture
def sess():
    """The default session, on an empty default graph."""
    with tf.Graph().as_default(), tf.Session() as session:
        yield session
