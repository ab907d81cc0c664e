"""Holds each large constant once in the process, in the layout that kernels read, for all the programs that use it.

Those that a program is the first to need go into *bundles*. With a disk cache a bundle is a mapped file, which
processes share. It stays in memory for as long as a program uses any array in it.
"""

import hashlib
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tflower.compiler.codegen.program.arena import in_whole_lines
from tflower.driver import cache
from tflower.driver.digests import array_key
from tflower.runtime.dtypes import Array
from tflower.runtime.native.program import aligned_bytes
from tflower.runtime.os.spilling import evict

_BUNDLE_BYTES = 1 << 26
"""A bundle ends once it has so many. Each is laid out in memory before it is written, and keeps a file open."""


class Place(NamedTuple):
    """Where the array with this key lies."""

    key: bytes
    bundle: bytes
    start: int
    end: int


class Held(NamedTuple):
    place: Place
    data: Array


_BUNDLES: weakref.WeakValueDictionary[bytes, Array] = weakref.WeakValueDictionary()
_PLACES: dict[bytes, Place] = {}


def hold(arrays: Mapping[int, Array]) -> dict[int, Held]:
    """The same mapping, with the process's one copy of each array."""
    keys = {number: array_key(array) for number, array in arrays.items()}
    held = {key: found for key in keys.values() if (found := _in_memory(key))}
    missing = {keys[number]: array for number, array in arrays.items() if keys[number] not in held}
    for members in _in_bundles(missing):
        held.update(_bundle(members))
    return {number: held[key] for number, key in keys.items()}


def find(places: Mapping[int, Place]) -> dict[int, Held] | None:
    """What `hold` gave in an earlier process. None if the cache has lost some of it."""
    held = {}
    for number, place in places.items():
        if (found := _in_memory(place.key)) is None:
            if (bundle := _open(place.bundle)) is None:
                return None
            found = _remember(place, bundle)
        held[number] = found
    return held


def _in_memory(key: bytes) -> Held | None:
    place = _PLACES.get(key)
    bundle = _BUNDLES.get(place.bundle) if place else None
    return None if place is None or bundle is None else Held(place, bundle[place.start : place.end])


def _remember(place: Place, bundle: Array) -> Held:
    _PLACES[place.key] = place
    weakref.finalize(bundle, _forget, place).atexit = False
    return Held(place, bundle[place.start : place.end])


def _forget(place: Place) -> None:
    if _PLACES.get(place.key) is place:
        del _PLACES[place.key]


def _open(name: bytes, is_trusted: bool = False) -> Array | None:
    if (bundle := _BUNDLES.get(name)) is None and (data := cache.load(name, is_trusted)) is not None:
        bundle = _BUNDLES[name] = np.frombuffer(data, np.uint8)
    return bundle


def _in_bundles(arrays: Mapping[bytes, Array]) -> Iterator[dict[bytes, Array]]:
    members: dict[bytes, Array] = {}
    for key, array in arrays.items():
        if members and sum(member.nbytes for member in (*members.values(), array)) > _BUNDLE_BYTES:
            yield members
            members = {}
        members[key] = array
    yield from [members] if members else []


def _bundle(members: Mapping[bytes, Array]) -> Iterable[tuple[bytes, Held]]:
    name, places, end = hashlib.sha256(b"".join(members)).digest(), [], 0
    for key, array in members.items():
        places.append(Place(key, name, end, end + array.nbytes))
        end += in_whole_lines(array.nbytes)
    if (bundle := _open(name)) is None:
        own = np.frombuffer(aligned_bytes(end).data, np.uint8)  # Views must keep this array alive, not its owner.
        for place, array in zip(places, members.values()):
            own[place.start : place.end].view(array.dtype).reshape(array.shape)[...] = array
            evict(array)
        if not cache.store(name, own.data) or (bundle := _open(name, is_trusted=True)) is None:
            bundle = _BUNDLES[name] = own
    return [(place.key, _remember(place, bundle)) for place in places]
