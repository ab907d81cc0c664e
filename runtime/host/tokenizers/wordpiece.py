"""WordPiece: a word becomes the longest token of the vocabulary that starts it, and so on with what is left."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from tflower.runtime.dtypes import Array
from tflower.runtime.errors import FailedPreconditionError, OutOfRangeError
from tflower.runtime.host.common.operands import as_bytes, as_text, split_rows, vector
from tflower.runtime.host.common.table import Host, host_op
from tflower.runtime.host.text.unicode import WHITESPACE
from tflower.runtime.host.tokenizers.splitting import Token, token_arrays
from tflower.runtime.host.tokenizers.tries import FlatTable, longest_prefix, opened_model

# The fields of a FastWordpieceTokenizerConfig.
_TRIE, _SUFFIX_ROOT, _MOST_BYTES, _MARK, _UNKNOWN, _UNKNOWN_ID, _FOR_MARK = 0, 3, 4, 5, 6, 7, 8
_SPLITS_WORDS, _CAN_JOIN, _VOCABULARY, _IS_SUFFIX = 10, 11, 12, 13
_IDEOGRAPHS = (
    *(range(0x3400, 0x4DC0), range(0x4E00, 0xA000), range(0xF900, 0xFB00)),
    *(range(0x20000, 0x2A6E0), range(0x2A700, 0x2CEB0), range(0x2F800, 0x2FA20)),
)


@lru_cache(1 << 14)
def _stands_alone(character: str) -> bool:
    """Punctuation, which for BERT takes in all of ASCII's symbols, and Chinese ideographs."""
    if character.isascii():
        return character.isprintable() and not character.isalnum() and character != " "
    return unicodedata.category(character).startswith("P") or any(ord(character) in block for block in _IDEOGRAPHS)


def _words(string: bytes) -> Iterator[tuple[bytes, int]]:
    start = 0
    for (is_space, is_alone), run in groupby(as_text(string), lambda c: (c in WHITESPACE, _stands_alone(c))):
        for word in map(as_bytes, run if is_alone else ["".join(run)]):
            if not is_space:
                yield word, start
            start += len(word)


class _FastModel:
    """A value of its trie has a token's id from bit 8 on, and its length less one below that."""

    def __init__(self, table: FlatTable) -> None:
        self.table, self.trie = table, table.vector(_TRIE, 4).cast("I")
        self.mark, self.unknown = bytes(table.vector(_MARK)), bytes(table.vector(_UNKNOWN))
        self.unknown_id, self.most_bytes = table.number(_UNKNOWN_ID), table.number(_MOST_BYTES)
        self.suffix_root = table.number(_SUFFIX_ROOT, "<I")

    def tokens_of(self, word: bytes, offset: int = 0) -> list[Token]:
        tokens: list[Token] = []
        start = 0
        while start < len(word):
            if len(word) > self.most_bytes or (found := self._next(word, start, len(tokens))) is None:
                return [Token(self.unknown, offset, offset + len(word), self.unknown_id)]
            end, id = found[0], found[1] >> 8 & 0x3FFFFF
            text = self.unknown if id == self.unknown_id else word[start:end]
            tokens.append(Token(self.mark * (start > 0) + text, offset + start, offset + end, id))
            start = end
        return tokens

    def _next(self, word: bytes, start: int, count: int) -> tuple[int, int] | None:
        if word != self.mark:
            return longest_prefix(self.trie, word, start, self.suffix_root if start else 0)
        value = self.table.vector(_FOR_MARK, 4).cast("i")[count]  # The trie cannot tell this word from a suffix.
        return None if value >> 8 & 0x3FFFFF == self.unknown_id else (start + (value & 0xFF) + 1, value)


@host_op("FastWordpiece")
def fast_wordpiece(host: Host, strings: Array, model: Array) -> tuple[Array, ...]:
    with opened_model(model) as table:
        tokens_of = _FastModel(table).tokens_of
        if not table.number(_SPLITS_WORDS, "<B"):
            return token_arrays([tokens_of(word) for word in strings.tolist()])
        return token_arrays([[t for word in _words(string) for t in tokens_of(*word)] for string in strings.tolist()])


@host_op("FastWordpieceJoin")
def fast_wordpiece_join(host: Host, ids: Array, splits: Array, model: Array) -> Array:
    with opened_model(model) as table:
        if not table.number(_CAN_JOIN, "<B"):
            raise FailedPreconditionError("The tokenizer must be built with support_detokenization=True")
        is_suffix, mark = table.vector(_IS_SUFFIX), bytes(table.vector(_MARK))

        def spelt(place: int, id: int) -> bytes:
            if not 0 <= id < len(is_suffix):
                raise OutOfRangeError(f"Token ID out of bounds: {id}")
            return (mark * (not place) if is_suffix[id] else b" " * bool(place)) + table.string_in(_VOCABULARY, id)

        return vector([b"".join(map(spelt, range(len(row)), row)) for row in split_rows(ids, splits)])
