"""Names that Python has dropped since 3.7, the last version of TensorFlow 1. Keras 2 and many programs use them."""

import collections
import collections.abc
import inspect
import threading
import time
from collections import namedtuple
from typing import Any

ArgSpec = namedtuple("ArgSpec", "args varargs keywords defaults")


def _getargspec(function: Any) -> ArgSpec:
    return ArgSpec(*inspect.getfullargspec(inspect.unwrap(function))[:4])


def restore_dropped_names() -> None:
    for name in collections.abc.__all__:
        vars(collections).setdefault(name, getattr(collections.abc, name))
    vars(inspect).setdefault("getargspec", _getargspec)
    vars(time).setdefault("clock", time.process_time)
    threading.Thread.isAlive = threading.Thread.is_alive  # type: ignore[attr-defined]
