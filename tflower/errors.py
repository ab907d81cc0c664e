"""The errors that tflower raises, named and numbered as TensorFlow's. All derive from `OpError`."""

from tflower.runtime.errors import *  # noqa: F403
