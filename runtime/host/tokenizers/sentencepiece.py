"""SentencePiece, through its own package."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from tflower.runtime import protos
from tflower.runtime.dtypes import Array, int32
from tflower.runtime.errors import InvalidArgumentError, OutOfRangeError
from tflower.runtime.host.common.operands import as_bytes, map_strings, opened, split_rows, vector
from tflower.runtime.host.common.table import Host, handle, host_op
from tflower.runtime.host.tokenizers.splitting import Token, token_arrays
from tflower.runtime.packages import import_package


@dataclass
class Tokenizer:
    processor: Any

    def marker(self, id: int) -> Token:
        if id < 0:
            raise InvalidArgumentError("The SentencePiece model has no token for the start or the end of a text")
        return Token(self.piece(id), 0, 0, id)

    def piece(self, id: int) -> bytes:
        if not 0 <= id < len(self.processor):
            raise OutOfRangeError(f"The id {id} is not in a vocabulary of {len(self.processor)} pieces")
        return as_bytes(self.processor.id_to_piece(id))


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except (IndexError, OSError, RuntimeError, ValueError) as error:
        raise InvalidArgumentError(f"SentencePiece failed: {error}") from None


@host_op("SentencePiece")
def open_tokenizer(host: Host, model: Array, *, name: str) -> Array:
    def create() -> Tokenizer:
        package = import_package("sentencepiece", "SentencepieceOp", "tflower[text]")
        with _translated_errors():
            return Tokenizer(package.SentencePieceProcessor(model_proto=model.item()))

    return handle(host.resource(f"sentencepiece:{name}", create))


@host_op("SentencePieceEncode")
def encode(
    host: Host, reference: Array, strings: Array, counts: Array, alphas: Array, *flags: Array, all_best: bool
) -> tuple[Array, ...]:
    """With a count other than 0 or 1, one of that many best segmentations is drawn, or all of them are given."""
    tokenizer, (add_start, add_end, reverse) = opened(reference, Tokenizer), flags

    def segmentations(string: bytes, count: int, alpha: float) -> Any:
        if all_best:
            data = tokenizer.processor.NBestEncode(string, nbest_size=count, out_type="serialized_proto")
            return protos.NBestSentencePieceText.FromString(data).nbests
        sampling = {} if count in (0, 1) else {"enable_sampling": True, "nbest_size": count, "alpha": alpha}
        data = tokenizer.processor.Encode(string, out_type="serialized_proto", **sampling)
        return [protos.SentencePieceText.FromString(data)]

    def tokens_of(text: Any) -> list[Token]:
        tokens = [tokenizer.marker(tokenizer.processor.bos_id())] if add_start else []
        tokens += [Token(piece.piece, piece.begin, piece.end, piece.id) for piece in text.pieces]
        tokens += [tokenizer.marker(tokenizer.processor.eos_id())] if add_end else []
        return tokens[::-1] if reverse else tokens

    with _translated_errors():
        settings = zip(*(np.broadcast_to(x, strings.size).tolist() for x in (strings.ravel(), counts, alphas)))
        return token_arrays([tokens_of(text) for each in settings for text in segmentations(*each)])


@host_op("SentencePieceDecode")
def decode(host: Host, reference: Array, tokens: Array, splits: Array, reverse: Array) -> Array:
    processor = opened(reference, Tokenizer).processor
    rows = (row[::-1] if reverse else row for row in split_rows(tokens, splits))
    with _translated_errors():
        texts = [processor.decode(row) if row else "" for row in rows]
    return vector(as_bytes(text) if isinstance(text, str) else text for text in texts)


@host_op("SentencePieceSize")
def size(host: Host, reference: Array) -> Array:
    return np.array(len(opened(reference, Tokenizer).processor), np.int32)


@host_op("SentencePiecePieces")
def pieces(host: Host, reference: Array, ids: Array) -> Array:
    return map_strings(opened(reference, Tokenizer).piece, ids)


@host_op("SentencePieceIds")
def ids(host: Host, reference: Array, pieces: Array) -> Array:
    return map_strings(opened(reference, Tokenizer).processor.piece_to_id, pieces, dtype=int32)
