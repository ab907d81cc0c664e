"""`tf.logging`: the standard logger named `tensorflow`, writing to standard error."""

import logging
from logging import DEBUG, ERROR, FATAL, INFO, WARNING
from logging import WARNING as WARN

__all__ = [
    "DEBUG", "ERROR", "FATAL", "INFO", "WARN", "WARNING", "debug", "error", "fatal", "get_verbosity", "info", "log",
    "set_verbosity", "warn", "warning",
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
warn, get_verbosity = warning, _logger.getEffectiveLevel


def set_verbosity(level: int | str) -> None:
    if not _logger.hasHandlers():
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
        _logger.addHandler(handler)
    _logger.setLevel(level)
