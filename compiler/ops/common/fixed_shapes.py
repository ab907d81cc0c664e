"""Whether a lowering may give a loop sizes that change from one iteration to the next, where that saves work.

Native code can have them. XLA cannot compile them, so a module that is meant for StableHLO goes without.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_ARE_PREFERRED = ContextVar("fixed shapes", default=False)


def are_preferred() -> bool:
    return _ARE_PREFERRED.get()


@contextmanager
def preferred(is_so: bool = True) -> Iterator[None]:
    token = _ARE_PREFERRED.set(is_so)
    try:
        yield
    finally:
        _ARE_PREFERRED.reset(token)
