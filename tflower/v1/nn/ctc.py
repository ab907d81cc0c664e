"""Connectionist temporal classification: its loss, its decoders, and the edit distance that scores them."""

from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope, raw
from tflower.runtime import dtypes
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.framework.wrapping import apply, either
from tflower.v1.ops.arrays import concat, shape
from tflower.v1.ops.elementwise import cast
from tflower.v1.ops.indexing import gather_nd, sequence_mask, where


def ctc_loss(
    labels: SparseTensor,
    inputs: Any = None,
    sequence_length: Any = None,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
    logits: Any = None,
) -> Tensor:
    """The last class is the blank."""
    if not isinstance(labels, SparseTensor):
        raise TypeError(f"`labels` must be a SparseTensor, but is {labels!r}")
    logits = either(inputs=inputs, logits=logits)
    loss: Tensor = raw.CTCLoss(
        logits if time_major else apply("Transpose", logits, [1, 0, 2]),
        labels.indices,
        cast(labels.values, dtypes.int32),
        sequence_length,
        preprocess_collapse_repeated=preprocess_collapse_repeated,
        ctc_merge_repeated=ctc_merge_repeated,
        ignore_longer_outputs_than_inputs=ignore_longer_outputs_than_inputs,
    ).loss
    return loss


def ctc_loss_v2(
    labels: Any,
    logits: Any,
    label_length: Any,
    logit_length: Any,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: Any = None,
    name: str | None = None,
) -> Tensor:
    """The labels are sparse, or dense with their lengths. For dense ones the blank is by default the first class."""
    with name_scope(name, "ctc_loss_dense", [logits, logit_length]):
        if not isinstance(labels, SparseTensor):
            places = where(sequence_mask(label_length, shape(labels)[1]))
            labels = SparseTensor(places, gather_nd(labels, places), shape(labels, out_type=dtypes.int64))
        elif blank_index is None:
            raise ValueError("Sparse labels need a `blank_index`")
        logits, classes = convert_to_tensor(logits), cast(labels.values, dtypes.int32)
        blank = cast(0 if blank_index is None else blank_index, dtypes.int32) % shape(logits)[2]
        blank_last = concat([logits[..., :blank], logits[..., blank + 1 :], logits[..., blank : blank + 1]], 2)
        labels = labels.with_values(classes - cast(classes > blank, dtypes.int32))
        return ctc_loss(labels, blank_last, cast(logit_length, dtypes.int32), time_major=logits_time_major)


def ctc_greedy_decoder(
    inputs: Any, sequence_length: Any, merge_repeated: bool = True, blank_index: int | None = None
) -> tuple[list[SparseTensor], Tensor]:
    *parts, cost = raw.CTCGreedyDecoder(inputs, sequence_length, merge_repeated=merge_repeated, blank_index=blank_index)
    return [SparseTensor(*parts)], cost


def ctc_beam_search_decoder(
    inputs: Any, sequence_length: Any, beam_width: int = 100, top_paths: int = 1, merge_repeated: bool = True
) -> tuple[list[SparseTensor], Tensor]:
    *parts, scores = raw.CTCBeamSearchDecoder(
        inputs, sequence_length, beam_width=beam_width, top_paths=top_paths, merge_repeated=merge_repeated
    )
    return [SparseTensor(*path) for path in zip(*parts)], scores


def ctc_beam_search_decoder_v2(
    inputs: Any, sequence_length: Any, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[SparseTensor], Tensor]:
    return ctc_beam_search_decoder(inputs, sequence_length, beam_width, top_paths, merge_repeated=False)


def edit_distance(
    hypothesis: SparseTensor, truth: SparseTensor, normalize: bool = True, name: str = "edit_distance"
) -> Tensor:
    parts = (part for x in (hypothesis, truth) for part in SparseTensor.from_value(x).parts)
    return apply("EditDistance", *parts, normalize=normalize, name=name)
