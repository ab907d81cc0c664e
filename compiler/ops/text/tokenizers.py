"""The normalisers and tokenisers of TensorFlow Text that take strings."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Dim, Trait, Type, Value
from tflower.compiler.ops.common.host_functions import STRINGS, host_object, on_each
from tflower.compiler.ops.common.row_splits import row_ids
from tflower.compiler.ops.common.strings.scanning import text
from tflower.compiler.ops.common.table import op
from tflower.runtime.dtypes import DType, int32, int64, string, uint8
from tflower.runtime.packages import import_package

_NUMBERS = Type(int64, (None,))
_FORMS = ("NFC", "NFD", "NFKC", "NFKD")


class _Tokens(NamedTuple):
    splits: Value
    texts: Value
    starts: Value
    ends: Value
    ids: Value


def _tokenize(
    name: str, operands: Sequence[Value], rows: "Dim | None", stateful: bool = False, **attrs: Any
) -> _Tokens:
    types = [Type(int64, (None if rows is None else rows + 1,)), STRINGS, *[_NUMBERS] * 3]
    splits, texts, *numbers = core.host_call(name, operands, types, stateful, **attrs)
    return _Tokens(splits, texts, *(core.reshape(x, texts.shape) for x in numbers))


@op("NormalizeUTF8", "input: string -> output: string")
def normalize(x: Value, *, normalization_form: str) -> Value:
    core.require(normalization_form.upper() in _FORMS, "Unknown normalization form '{}'", normalization_form)
    return on_each("Normalize", x, form=normalization_form.upper())


@op("CaseFoldUTF8", "input: string -> output: string")
def case_fold(x: Value) -> Value:
    return on_each("CaseFold", x)


@op(
    "FastBertNormalize",
    "input_values: string, fast_bert_normalizer_model: uint8"
    " -> output_values: string, output_offsets: int64, output_row_splits: int64",
    ranks=(1, 1),
)
def bert_normalize(x: Value, model: Value, *, get_offsets: bool = False) -> list[Value]:
    return core.host_call("FastBertNormalize", [x, model], [x.type, _NUMBERS, _NUMBERS], with_offsets=get_offsets)


@op(
    "RegexSplitWithOffsets",
    "input: string, delim_regex_pattern: string, keep_delim_regex_pattern: string"
    " -> tokens: string, begin_offsets: int64, end_offsets: int64, row_splits: int64",
    ranks=(None, 0, 0),
)
def regex_split(x: Value, delimiter: Value, kept: Value) -> list[Value]:
    tokens = _tokenize("RegexSplit", [x, delimiter, kept], core.product(x.shape))
    return [tokens.texts, tokens.starts, tokens.ends, tokens.splits]


_OFFSETS = "output_row_splits: int64, output_start_offsets: int32, output_end_offsets: int32"


@op(
    "TFText>WhitespaceTokenizeWithOffsetsV2",
    f"input_values: string, input_config: string -> output_tokens: string, {_OFFSETS}",
    ranks=(1, 0),
)
def whitespace_split(x: Value, spaces: Value) -> list[Value]:
    tokens = _tokenize("WhitespaceSplit", [x, spaces], x.shape[0])
    return [tokens.texts, tokens.splits, core.convert(tokens.starts, int32), core.convert(tokens.ends, int32)]


@op("TFText>ByteSplitWithOffsets", f"input_values: string -> output_bytes: uint8, {_OFFSETS}", ranks=(1,))
def byte_split(x: Value) -> list[Value]:
    codes, splits = core.host_call("Bytes", [x], [Type(uint8, (None,)), Type(int64, (x.shape[0] + 1,))])
    starts = core.convert(core.iota(codes.shape) - core.gather(splits, [row_ids(splits, codes.shape[0])]), int32)
    return [codes, splits, starts, starts + 1]


def _split_by_labels(x: Value, is_start: Value, splits: Value, at_spaces: Value) -> list[Value]:
    splits = core.conform(splits, [x.shape[0] + 1], "The labels have {} row splits, but the strings need {}")
    tokens = _tokenize("SplitByLabels", [x, is_start, splits, at_spaces], x.shape[0])
    return [tokens.texts, tokens.splits, tokens.starts, tokens.ends]


@op(
    "SplitMergeTokenizeWithOffsets",
    "input_values: string, labels: int32, row_splits: int32"
    " -> output_values: string, output_row_splits: int64, start_values: int64, limit_values: int64",
    ranks=(1, 1, 1),
)
def split_merge(x: Value, labels: Value, splits: Value, *, force_split_at_break_character: bool = True) -> list[Value]:
    return _split_by_labels(x, core.equal(labels, 0), splits, core.constant(force_split_at_break_character))


@op(
    "TokenizerFromLogits",
    "strings: string, logits: float32, force_split_at_break_character: bool"
    " -> output_values: string, row_splits: int64, start_values: int64, limit_values: int64",
    ranks=(1, 3, 0),
)
def split_by_logits(x: Value, logits: Value, at_spaces: Value) -> list[Value]:
    logits = core.conform(logits, [x.shape[0], logits.shape[1], 2], "The logits have shape {}, but must have {}")
    is_start = core.flatten(core.pick(logits, 0, 2) > core.pick(logits, 1, 2))
    return _split_by_labels(x, is_start, core.iota([x.shape[0] + 1]) * logits.shape[1], at_spaces)


@op(
    "FastWordpieceTokenizeWithOffsets",
    "input_values: string, wp_model: uint8 -> output_subwords: string, output_ids: int64, output_row_splits: int64,"
    " start_values: int64, end_values: int64",
    ranks=(1, 1),
)
def fast_wordpiece(x: Value, model: Value) -> list[Value]:
    tokens = _tokenize("FastWordpiece", [x, model], x.shape[0])
    return [tokens.texts, tokens.ids, tokens.splits, tokens.starts, tokens.ends]


@op(
    "TFText>FastWordpieceDetokenize",
    "input_values: int32, input_row_splits: int64, wp_model: uint8 -> output_words: string",
    ranks=(1, 1, 1),
)
def fast_wordpiece_join(*operands: Value) -> list[Value]:
    return core.host_call("FastWordpieceJoin", operands, [STRINGS])


@op("SentencepieceOp", "-> handle: resource", traits=Trait.READS)
def open_sentencepiece(*, model: str = "", shared_name: str = "") -> Value:
    core.require(bool(model), "The attribute 'model' must be given")
    import_package("sentencepiece", "SentencepieceOp", "tflower[text]")  # Better told now than by a call.
    return host_object("SentencePiece", text(model), name=shared_name or current().node)


_FLAGS = "add_bos: bool, add_eos: bool, reverse: bool"
_ENCODE = (
    f"sp_handle: resource, input: string, nbest_size: int32, alpha: float32, {_FLAGS}"
    " -> output_values: out_type, output_splits: Tsplits"
)
_ENCODE_RANKS = (None, None, None, None, 0, 0, 0)


@op(
    "SentencepieceTokenizeWithOffsetsOp",
    f"{_ENCODE}, output_offset_starts: int64, output_offset_limits: int64",
    ranks=_ENCODE_RANKS,
    traits=Trait.READS,
)
def encode_with_offsets(
    *operands: Value, out_type: DType = int32, Tsplits: DType = int64, return_nbest: bool = False
) -> list[Value]:
    rows = None if return_nbest else core.product(operands[1].shape)
    tokens = _tokenize("SentencePieceEncode", operands, rows, True, all_best=return_nbest)
    values = tokens.texts if out_type is string else core.convert(tokens.ids, out_type)
    return [values, core.convert(tokens.splits, Tsplits), tokens.starts, tokens.ends]


@op("SentencepieceTokenizeOp", _ENCODE, ranks=_ENCODE_RANKS, traits=Trait.READS)
def encode(
    *operands: Value, out_type: DType = int32, Tsplits: DType = int64, return_nbest: bool = False
) -> list[Value]:
    return encode_with_offsets(*operands, out_type=out_type, Tsplits=Tsplits, return_nbest=return_nbest)[:2]


@op(
    "SentencepieceDetokenizeOp",
    f"sp_handle: resource, input_values: T, input_splits: Tsplits, {_FLAGS} -> output: string",
    ranks=(None, 1, 1, 0, 0, 0),
    traits=Trait.READS,
    defaults={"T": int32, "Tsplits": int64},
)
def decode(
    tokenizer: Value, tokens: Value, splits: Value, add_bos: Value, add_eos: Value, reverse: Value
) -> list[Value]:
    """The marks of a text's start and end are spelt as nothing."""
    return core.host_call("SentencePieceDecode", [tokenizer, tokens, splits, reverse], [STRINGS], True)


@op("SentencepieceVocabSizeOp", "sp_handle: resource -> vocab_size: int32", traits=Trait.READS)
def vocabulary_size(tokenizer: Value) -> list[Value]:
    return core.host_call("SentencePieceSize", [tokenizer], [Type(int32, ())], True)


@op("SentencepieceIdToStringOp", "sp_handle: resource, input: int32 -> values: string", traits=Trait.READS)
def pieces(tokenizer: Value, ids: Value) -> list[Value]:
    return core.host_call("SentencePiecePieces", [tokenizer, ids], [Type(string, ids.type.shape)], True)


@op("SentencepieceStringToIdOp", "sp_handle: resource, input: string -> values: int32", traits=Trait.READS)
def ids(tokenizer: Value, pieces: Value) -> list[Value]:
    return core.host_call("SentencePieceIds", [tokenizer, pieces], [Type(int32, pieces.type.shape)], True)
