"""The debug mode in which a stray access faults at once: every tensor has a mapping of its own, between guard pages."""

import enum
import os
from functools import cache

from tflower.runtime.errors import InvalidArgumentError


class Side(enum.Enum):
    """The end of a tensor that touches its guard page. The other end has the rest of a page to spare."""

    END = enum.auto()
    START = enum.auto()


_SETTINGS = {"": None, "0": None, "1": Side.END, "end": Side.END, "start": Side.START}


@cache
def guarded_side() -> Side | None:
    """It is read once, as all programs of a process share one heap."""
    setting = os.environ.get("TFLOWER_GUARD_PAGES", "").strip()
    if setting not in _SETTINGS:
        raise InvalidArgumentError(f"TFLOWER_GUARD_PAGES must be 0, 1, end or start, not {setting!r}")
    return _SETTINGS[setting]
