"""Unicode's normal forms, case folding, and BERT's cleaning of text. Bytes that are not UTF-8 stay as they are."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

import numpy as np

from tflower.runtime.dtypes import Array, int64
from tflower.runtime.errors import UnimplementedError
from tflower.runtime.host.common.operands import as_bytes, as_text, map_strings, row_splits, row_values, vector
from tflower.runtime.host.common.table import Host, host_op
from tflower.runtime.host.tokenizers.tries import longest_prefix, opened_model

_IGNORABLE = re.compile(
    r"[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f"
    r"\ufeff\uffa0\ufff0-\ufff8\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
_RECENT = re.compile(
    r"[\u0897\u1c89\ua7cb-\ua7dc\U000105c9-\U000105e4\U00010d50-\U00010d6d\U00010efd-\U00010eff\U00011382-\U000113d0"
    r"\U00011f41\U00011f42\U0001611e-\U0001612f\U00016d63-\U00016d6a\U0001ccd6-\U0001ccf9\U0001e030-\U0001e08f"
    r"\U0001e4ec-\U0001e4ef\U0001e5ee\U0001e5ef]"
)
"""Where Unicode 15 and 16, which TensorFlow Text follows, added characters that take part in a normal form."""
_TRIE, _FOR_NUL, _POOL = 1, 2, 3  # The fields of a FastBertNormalizerModel.
_IS_CHANGED, _LENGTH_BITS = 1 << 30, 6


def _known_text(string: bytes) -> str:
    text = as_text(string)
    for character in _RECENT.findall(text):
        if unicodedata.category(character) == "Cn":
            known = f"this Python has Unicode {unicodedata.unidata_version}"
            raise UnimplementedError(f"Cannot normalise U+{ord(character):04X}: {known}. Python 3.14 has Unicode 16")
    return text


@host_op("Normalize")
def normalize(host: Host, strings: Array, *, form: Literal["NFC", "NFD", "NFKC", "NFKD"]) -> Array:
    return map_strings(lambda string: as_bytes(unicodedata.normalize(form, _known_text(string))), strings)


@lru_cache(1 << 14)
def _folded(character: str) -> str:
    """Unicode's NFKC_Casefold repeats its steps until nothing changes."""
    once = unicodedata.normalize("NFKC", _IGNORABLE.sub("", character.casefold()))
    return once if once == character else _folded(once)


@host_op("CaseFold")
def case_fold(host: Host, strings: Array) -> Array:
    def fold(string: bytes) -> bytes:
        if string.isascii():
            return string.lower()
        return as_bytes(unicodedata.normalize("NFC", "".join(map(_folded, _known_text(string)))))

    return map_strings(fold, strings)


@host_op("FastBertNormalize")
def bert_normalize(host: Host, strings: Array, model: Array, *, with_offsets: bool) -> tuple[Array, Array, Array]:
    """The offsets say where each byte of a result came from, and then where the source ends."""
    with opened_model(model) as table:
        trie, pool = table.vector(_TRIE, 4).cast("I"), table.vector(_POOL)

        def replacement(character: bytes) -> bytes | None:
            _, value = (1, table.number(_FOR_NUL)) if character == b"\0" else longest_prefix(trie, character) or (0, 0)
            start, length = divmod(value % _IS_CHANGED, 1 << _LENGTH_BITS)
            return bytes(pool[start : start + length]) if value & _IS_CHANGED else None

        texts = list(map(as_text, strings.tolist()))
        changes = {character: replacement(as_bytes(character)) for character in set().union(*texts)}
    mapping = {ord(character): as_text(new) for character, new in changes.items() if new is not None}
    results = vector(as_bytes(text.translate(mapping)) for text in texts)
    if not with_offsets:
        return results, np.zeros(0, np.int64), np.zeros(0, np.int64)
    offsets = [_sources(text, changes) for text in texts]
    return results, row_values(offsets, int64), row_splits(offsets)


def _sources(text: str, changes: dict[str, bytes | None]) -> list[int]:
    offsets: list[int] = []
    start = 0
    for character in text:
        end, new = start + len(as_bytes(character)), changes[character]
        offsets += range(start, end) if new is None else [start] * len(new)
        start = end
    return [*offsets, start]
