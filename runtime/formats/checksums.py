"""The checksum that guards checkpoints and record files."""

from typing import Any


def masked_crc32c(*parts: Any) -> int:
    """The CRC32C of some buffers joined, scrambled as TensorFlow stores it.

    The scrambling keeps the checksum useful on data that itself holds checksums.
    """
    import google_crc32c  # Most programs never open such a file.

    extend: Any = google_crc32c.extend
    crc = 0
    for part in parts:
        crc = extend(crc, part)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
