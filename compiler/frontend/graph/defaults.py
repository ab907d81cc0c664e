"""Each thread's default graph and default session."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

_Item = TypeVar("_Item")


class Stack(threading.local, Generic[_Item]):
    def __init__(self) -> None:
        self.items: list[_Item] = []

    @property
    def top(self) -> _Item | None:
        return self.items[-1] if self.items else None

    @contextmanager
    def pushed(self, item: _Item) -> Iterator[_Item]:
        self.items.append(item)
        try:
            yield item
        finally:
            self.remove(item)

    def remove(self, item: _Item) -> None:
        """Interactive sessions leave in any order."""
        for position in reversed(range(len(self.items))):
            if self.items[position] is item:
                del self.items[position]
                return


SESSIONS: Stack[Any] = Stack()


def run_in_session(fetch: Any, feed_dict: Any, session: Any) -> Any:
    """What `Tensor.eval` and `Operation.run` do."""
    session = session or SESSIONS.top
    if session is None:
        raise ValueError(f"Cannot run {fetch.name}: No default session is registered. Use `with sess.as_default()`")
    if session.graph is not fetch.graph:
        raise ValueError(f"Cannot use the session to run {fetch.name}: its graph is different from the session's graph")
    return session.run(fetch, feed_dict)
