"""Which of Windows' own libraries supplies each function that an object file calls.

With these lists a .dll links without the Windows SDK or MinGW.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator

_SYMBOL = struct.Struct("<8sIhHBB")
_EXTERNAL = 2


def imports_by_library(code: bytearray) -> dict[str, list[str]]:
    """The system's functions have capitalised names, and those of the C library do not."""
    found = defaultdict(list)
    for name in _undefined_symbols(code):
        found["ntdll" if name == "__chkstk" else "kernel32" if name[0].isupper() else "ucrtbase"].append(name)
    return found


def _undefined_symbols(code: bytearray) -> Iterator[str]:
    """From a COFF file's symbol table. A long name is an offset into the strings that follow the table."""
    offset, count = struct.unpack_from("<8xII", code)
    strings = offset + count * _SYMBOL.size
    while offset < strings:
        name, value, section, _, storage, extra_records = _SYMBOL.unpack_from(code, offset)
        offset += (1 + extra_records) * _SYMBOL.size
        if section == value == 0 and storage == _EXTERNAL:
            if name.startswith(bytes(4)):
                start = strings + int.from_bytes(name[4:], "little")
                name = code[start : code.index(0, start)]
            yield name.rstrip(b"\0").decode()
