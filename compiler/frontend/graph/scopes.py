"""The part of a graph that holds no nodes: its names, its `with` scopes and its collections."""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from tflower.compiler.frontend.graph.devices import merge_devices
from tflower.runtime.os.forking import renewed_lock

ROOT_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\\/>-]*")
_INNER_NAME = re.compile(r"[A-Za-z0-9_.\\/>-]*")


class Scopes(threading.local):
    """What the `with` blocks around a thread's current line have set."""

    def __init__(self) -> None:
        self.name = ""
        self.controls: tuple[Any, ...] = ()  # The operations that new ones wait for.
        self.devices: tuple[str | Callable[[Any], str], ...] = ()
        self.container = ""
        self.gradients: Mapping[str, str] = {}

    @contextmanager
    def changed(self, field: str, value: Any, result: Any = None) -> Iterator[Any]:
        before = getattr(self, field)
        setattr(self, field, value)
        try:
            yield result
        finally:
            setattr(self, field, before)


class Namespace:
    """The base class of Graph."""

    def __init__(self) -> None:
        self.scopes = Scopes()
        self.finalized = False
        self._names: dict[str, int] = {}
        self._collections: dict[Any, list[Any]] = defaultdict(list)
        self._lock = renewed_lock()

    def finalize(self) -> None:
        self.finalized = True

    def _require_unfinished(self) -> None:
        if self.finalized:
            raise RuntimeError("Graph is finalized and cannot be modified.")

    # Scopes

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        """`name` in the current scope, with a suffix if it is taken. As in TensorFlow, case does not count."""
        name = f"{self.scopes.name}/{name}" if self.scopes.name else name
        key = name.lower()
        with self._lock:
            count = self._names.get(key, 0)
            suffix = f"_{count}" if count else ""
            while key + suffix in self._names:
                count += 1
                suffix = f"_{count}"
            if mark_as_used:
                self._names[key + suffix] = 1
                self._names[key] = count + 1
        return name + suffix

    def name_scope(self, name: str | None) -> AbstractContextManager[str]:
        """A name that ends in a slash enters that very scope again, and an empty one leaves all scopes."""
        if name and not (_INNER_NAME if self.scopes.name else ROOT_NAME).fullmatch(name):
            raise ValueError(f"'{name}' is not a valid scope name")
        scope = "" if not name else name[:-1] if name.endswith("/") else self.unique_name(name)
        return self.scopes.changed("name", scope, scope and f"{scope}/")

    def get_name_scope(self) -> str:
        return self.scopes.name

    def device(self, device_name_or_function: Any) -> AbstractContextManager[None]:
        device = device_name_or_function
        if device is None:
            return self.scopes.changed("devices", ())
        device = device if callable(device) else merge_devices("", str(device))
        return self.scopes.changed("devices", (*self.scopes.devices, device))

    def colocate_with(self, op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
        return self.scopes.changed("devices", () if op is None else (op.device,))

    def container(self, container_name: str) -> AbstractContextManager[str]:
        """Resources of one name are distinct if their containers are."""
        return self.scopes.changed("container", container_name, container_name)

    def gradient_override_map(self, op_type_map: Mapping[str, str]) -> AbstractContextManager[None]:
        if not isinstance(op_type_map, dict) or not all(
            isinstance(x, str) for x in (*op_type_map, *op_type_map.values())
        ):
            raise TypeError("op_type_map must be a dictionary mapping strings to strings")
        return self.scopes.changed("gradients", {**self.scopes.gradients, **op_type_map})

    # Collections

    def add_to_collection(self, name: Any, value: Any) -> None:
        self._require_unfinished()
        self._collections[name].append(value)

    def add_to_collections(self, names: Any, value: Any) -> None:
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    def get_collection(self, name: Any, scope: str | None = None) -> list[Any]:
        items = self._collections.get(name, [])
        return [item for item in items if scope is None or (hasattr(item, "name") and re.match(scope, item.name))]

    def get_collection_ref(self, name: Any) -> list[Any]:
        return self._collections[name]

    def clear_collection(self, name: Any) -> None:
        self._require_unfinished()
        self._collections.pop(name, None)

    @property
    def collections(self) -> list[Any]:
        return list(self._collections)

    def get_all_collection_keys(self) -> list[str]:
        return [name for name in self._collections if isinstance(name, str)]
