"""Where a shared library keeps its manifest and its weights: two sections of its ELF, PE or Mach-O file."""

import struct
import sysconfig
from typing import NamedTuple

from tflower.runtime.errors import DataLossError, FailedPreconditionError, InvalidArgumentError
from tflower.runtime.native import abi
from tflower.runtime.native.program import Manifest

MANIFEST, WEIGHTS = ".tflower.manifest", ".tflower.weights"
_OTHER_NAMES = {
    "windows": {MANIFEST: ".tfmodel", WEIGHTS: ".tfdata"},
    "macos": {MANIFEST: "__TEXT,__tf_manifest", WEIGHTS: "__TEXT,__tf_weights"},
}
"""PE allows a section's name 8 characters, and Mach-O 16."""
COMPLAINT = "tflower_processor_complaint"
"""`const char *(void)`: null if the code can run here, or else why it cannot."""

_MANIFEST_HEADER = struct.Struct("<II")  # The format's version, and the length of the JSON after it.


def section_name(section: str, system: str) -> str:
    return _OTHER_NAMES.get(system, {}).get(section, section)


class _Headers(NamedTuple):
    system: str
    architecture: str | None
    is_shared: bool
    sections: dict[str, slice]


def _name(field: bytes) -> str:
    return field.rstrip(b"\0").decode()


def _read_elf(data: bytes) -> _Headers:
    kind, machine, table, count, names_number = struct.unpack_from("<16xHH20xQ12xHH", data)
    headers = [struct.unpack_from("<I20xQQ24x", data, table + 64 * number) for number in range(count)]
    names = headers[names_number][1] if headers else 0
    sections = {
        data[names + label : data.index(0, names + label)].decode(): slice(start, start + size)
        for label, start, size in headers
    }
    return _Headers("linux", {62: "x86_64", 183: "aarch64"}.get(machine), kind == 3, sections)


def _read_pe(data: bytes) -> _Headers:
    (header,) = struct.unpack_from("<60xI", data)
    machine, count, optional_size, flags = struct.unpack_from("<4xHH12xHH", data, header)
    headers = [struct.unpack_from("<8sI8xI", data, header + 24 + optional_size + 40 * n) for n in range(count)]
    sections = {_name(name): slice(start, start + size) for name, size, start in headers}
    return _Headers("windows", {0x8664: "x86_64"}.get(machine), bool(flags & 0x2000), sections)


def _read_mach_o(data: bytes) -> _Headers:
    machine, kind, command_count = struct.unpack_from("<4xI4xII", data)
    sections, offset = {}, 32
    for _ in range(min(command_count, len(data))):
        command, length = struct.unpack_from("<II", data, offset)
        is_segment = command == 0x19
        for header in range(offset + 72, offset + length, 80) if is_segment else ():
            name, segment, size, start = struct.unpack_from("<16s16s8xQI", data, header)
            sections[f"{_name(segment)},{_name(name)}"] = slice(start, start + size)
        offset += length
    return _Headers("macos", {0x100_0007: "x86_64", 0x100_000C: "aarch64"}.get(machine), kind == 6, sections)


_READERS = {b"\x7fELF\2\1": _read_elf, b"MZ": _read_pe, b"\xcf\xfa\xed\xfe": _read_mach_o}
"""By the bytes that a little-endian file of 64 bits starts with."""


class Container:
    """A library's file. `sections` says where in `data` its `MANIFEST` and its `WEIGHTS` are."""

    def __init__(self, data: bytes, name: str) -> None:
        self.data, self.name = memoryview(data), name
        reader = next((reader for magic, reader in _READERS.items() if data.startswith(magic)), None)
        if reader is None:
            raise InvalidArgumentError(f"'{name}' is not a shared library that tflower compiled")
        try:
            self.system, self.architecture, self.is_shared, found = reader(data)
        except (struct.error, IndexError, ValueError, OverflowError):
            raise DataLossError(f"'{name}' is damaged or cut short") from None
        names = {section: section_name(section, self.system) for section in (MANIFEST, WEIGHTS)}
        self.sections = {section: found[name] for section, name in names.items() if name in found}
        if any(place.stop > len(data) for place in self.sections.values()):
            raise DataLossError(f"'{name}' is damaged or cut short")

    @property
    def version(self) -> int:
        """Of the format, in a file whose `manifest` can be read."""
        return int(_MANIFEST_HEADER.unpack_from(self.data[self.sections[MANIFEST]])[0])

    def manifest(self) -> Manifest:
        if MANIFEST not in self.sections or WEIGHTS not in self.sections:
            raise InvalidArgumentError(f"'{self.name}' is not a library that tflower compiled")
        section = self.data[self.sections[MANIFEST]]
        try:
            version, length = _MANIFEST_HEADER.unpack_from(section)
            if version > abi.VERSION:
                raise FailedPreconditionError(
                    f"'{self.name}' has format version {version}, and this tflower reads {abi.VERSION}. Upgrade tflower"
                )
            if version == 1 and sysconfig.get_config_var("Py_GIL_DISABLED"):
                raise FailedPreconditionError(f"'{self.name}' is too old for free-threaded Python. Compile it again")
            if _MANIFEST_HEADER.size + length < len(section):
                raise InvalidArgumentError(f"'{self.name}' holds several models; Python loads a library of one")
            return Manifest.from_json(bytes(section[_MANIFEST_HEADER.size :]))
        except (struct.error, LookupError, TypeError, ValueError):
            raise DataLossError(f"The manifest of '{self.name}' is damaged") from None


def manifest_bytes(manifest: Manifest) -> bytes:
    text = manifest.to_json().encode()
    return _MANIFEST_HEADER.pack(abi.VERSION, len(text)) + text
