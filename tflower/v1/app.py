"""`tf.app`: runs a program's `main` as absl does."""

import sys
from collections.abc import Callable
from typing import Any

from absl import app

from tflower.v1 import flags

__all__ = ["flags", "run"]


def run(main: Callable[[list[str]], Any] | None = None, argv: list[str] | None = None) -> None:
    """Parse the flags, call `main` or the program's function of that name, and exit with what it returns.

    Unlike absl's own, it hands unknown flags on to `main`.
    """
    app.run(main or sys.modules["__main__"].main, argv, flags_parser=lambda words: flags.FLAGS(words, known_only=True))
