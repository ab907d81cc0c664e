"""Where a library keeps its manifest and its weights: two sections of its ELF file."""

import struct
import sysconfig

from tflower.runtime.errors import DataLossError, FailedPreconditionError, InvalidArgumentError
from tflower.runtime.native import abi
from tflower.runtime.native.program import Manifest

MANIFEST, WEIGHTS = ".tflower.manifest", ".tflower.weights"
COMPLAINT = "tflower_processor_complaint"
"""`const char *(void)`: null if the code can run here, or else why it cannot."""
SHARED_OBJECT = 3
MACHINES = {62: "x86_64", 183: "aarch64"}

_MAGIC = b"\x7fELF\2\1"  # 64 bits, little-endian.
_FILE_HEADER = struct.Struct("<16xHH20xQ12xHH")
_SECTION_HEADER = struct.Struct("<I20xQQ24x")
_MANIFEST_HEADER = struct.Struct("<II")  # The format's version, and the length of the JSON after it.


class Container:
    """An ELF file. `sections` says where in `data` each is."""

    def __init__(self, data: bytes | bytearray, name: str) -> None:
        self.data, self.name = memoryview(data), name
        if not data.startswith(_MAGIC):
            raise InvalidArgumentError(f"'{name}' is not a shared library that tflower compiled")
        try:
            self.kind, self.machine, table, count, names_number = _FILE_HEADER.unpack_from(data)
            headers = [_SECTION_HEADER.unpack_from(data, table + n * _SECTION_HEADER.size) for n in range(count)]
            names = headers[names_number][1] if headers else 0
            self.sections = {
                data[names + label : data.index(0, names + label)].decode(): slice(start, start + size)
                for label, start, size in headers
            }
        except (struct.error, IndexError, ValueError, OverflowError):
            raise DataLossError(f"'{name}' is damaged or cut short") from None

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
