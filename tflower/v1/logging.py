"""`tf.logging`: the standard logger named `tensorflow`, writing to standard error."""

import itertools
import logging
import sys
from collections import defaultdict
from logging import DEBUG, ERROR, FATAL, INFO, WARNING
from logging import WARNING as WARN
from typing import Any

__all__ = [
    "DEBUG", "ERROR", "FATAL", "INFO", "WARN", "WARNING", "debug", "error", "fatal", "flush", "get_verbosity", "info",
    "log", "log_every_n", "log_first_n", "log_if", "set_verbosity", "vlog", "warn", "warning",
]  # fmt: skip

_logger = logging.getLogger("tensorflow")
debug, info, warning, error, fatal, log = (
    _logger.debug,
    _logger.info,
    _logger.warning,
    _logger.error,
    _logger.fatal,
    _logger.log,
)
warn, vlog, get_verbosity = warning, log, _logger.getEffectiveLevel
_calls: defaultdict[tuple[str, int], "itertools.count[int]"] = defaultdict(itertools.count)


def get_logger() -> logging.Logger:
    if not _logger.hasHandlers():
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
        _logger.addHandler(handler)
    return _logger


def set_verbosity(v: int | str) -> None:
    get_logger().setLevel(v)


def flush() -> None:
    for handler in _logger.handlers:
        handler.flush()


def log_if(level: int, msg: str, condition: Any, *args: Any) -> None:
    if condition:
        log(level, msg, *args)


def _earlier_calls() -> int:
    """From the line that called the caller."""
    frame = sys._getframe(2)
    return next(_calls[frame.f_code.co_filename, frame.f_lineno])


def log_every_n(level: int, msg: str, n: int, *args: Any) -> None:
    log_if(level, msg, _earlier_calls() % n == 0, *args)


def log_first_n(level: int, msg: str, n: int, *args: Any) -> None:
    log_if(level, msg, _earlier_calls() < n, *args)
