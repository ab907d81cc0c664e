"""Locks that a child process, which has only the thread that forked, never finds taken."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable

_RENEWED: weakref.WeakSet[threading.RLock] = weakref.WeakSet()


def _around_fork(**functions: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows has no `fork`.
        os.register_at_fork(**functions)


def call_in_children(function: Callable[[], object]) -> None:
    """Have the child of every later `fork` call `function` first."""
    _around_fork(after_in_child=function)


def awaited_lock() -> threading.RLock:
    """For work that a child could not take up halfway: `fork` waits for it. The lock lasts as long as the process.

    Later locks are taken first, so a module may hold its own while it calls the modules that it imports.
    """
    lock = threading.RLock()
    _around_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def renewed_lock() -> threading.RLock:
    """For work that can be started again, such as filling a table: a child finds the lock free."""
    _RENEWED.add(lock := threading.RLock())
    return lock


def _renew() -> None:
    for lock in _RENEWED:
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()  # type: ignore[attr-defined]


call_in_children(_renew)
