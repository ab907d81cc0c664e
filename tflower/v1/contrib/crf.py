"""`tf.contrib.crf`: linear-chain conditional random fields.

Potentials are [batch, time, tags], and the transitions [tags, tags] lead from a row's tag to a column's.
"""

import itertools
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Tensor, constant, convert_to_tensor
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import sizes_of
from tflower.v1.nn.layer import known_size
from tflower.v1.ops.arrays import concat, shape, stack, transpose, zeros_like
from tflower.v1.ops.elementwise import add, cast, maximum, range_
from tflower.v1.ops.higher_order import foldl, scan
from tflower.v1.ops.indexing import gather, gather_nd, sequence_mask, where, where_v2
from tflower.v1.ops.reductions import argmax, reduce_logsumexp, reduce_max, reduce_sum
from tflower.v1.state.variable_scopes import get_variable

__all__ = [
    "crf_binary_score", "crf_decode", "crf_log_likelihood", "crf_log_norm", "crf_multitag_sequence_score",
    "crf_sequence_score", "crf_unary_score", "viterbi_decode",
]  # fmt: skip


def _total(scores: Tensor, lengths: Any) -> Tensor:
    return reduce_sum(scores * sequence_mask(lengths, shape(scores)[1], scores.dtype), 1)


def crf_unary_score(tag_indices: Any, sequence_lengths: Any, inputs: Any) -> Tensor:
    return _total(gather(inputs, tag_indices, batch_dims=2), sequence_lengths)


def crf_binary_score(tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    tags = convert_to_tensor(tag_indices)
    scores = gather_nd(transition_params, stack([tags[:, :-1], tags[:, 1:]], 2))
    return _total(scores, convert_to_tensor(sequence_lengths) - 1)


def crf_sequence_score(inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    unary = crf_unary_score(tag_indices, sequence_lengths, inputs)
    return add(unary, crf_binary_score(tag_indices, sequence_lengths, transition_params))


def _by_time(potentials: Tensor, lengths: Any) -> tuple[Tensor, Tensor]:
    """Each time's potentials, and whether each sequence makes a transition into that time."""
    times = range_(shape(potentials)[1])[:, None]
    return transpose(potentials, [1, 0, 2]), (times > 0) & (times < cast(lengths, dtypes.int32))


def crf_log_norm(inputs: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    """The logarithm of the sum of the exponentials of the scores of all sequences of tags: the forward algorithm."""

    def advance(totals: Tensor, now: tuple[Tensor, Tensor]) -> Tensor:
        potentials, moves = now
        return where(moves, potentials + reduce_logsumexp(totals[..., None] + transition_params, 1), totals)

    inputs = convert_to_tensor(inputs)
    norms = reduce_logsumexp(foldl(advance, _by_time(inputs, sequence_lengths), inputs[:, 0]), 1)
    return where(convert_to_tensor(sequence_lengths) > 0, norms, zeros_like(norms))


def crf_multitag_sequence_score(inputs: Any, tag_bitmap: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    """The same sum, over the sequences whose tags `tag_bitmap` allows."""
    inputs = convert_to_tensor(inputs)
    allowed = where_v2(tag_bitmap, inputs, constant(-np.inf, inputs.dtype))
    return crf_log_norm(allowed, sequence_lengths, transition_params)


def crf_log_likelihood(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any = None
) -> tuple[Tensor, Any]:
    """Also gives the transitions, which are a new variable unless they are given."""
    inputs = convert_to_tensor(inputs)
    if transition_params is None:
        transition_params = get_variable("transitions", [known_size(inputs.shape, 2)] * 2)
    score = crf_sequence_score(inputs, tag_indices, sequence_lengths, transition_params)
    return score - crf_log_norm(inputs, sequence_lengths, transition_params), transition_params


def crf_decode(potentials: Any, transition_params: Any, sequence_length: Any) -> tuple[Tensor, Tensor]:
    """The best tags, with zeros past each length, and their scores: Viterbi's algorithm."""
    potentials = convert_to_tensor(potentials)
    first = potentials[:, 0]
    stays = zeros_like(first, dtypes.int32) + range_(shape(first)[1])

    def advance(before: tuple[Tensor, Tensor], now: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        """The best score that ends in each tag, and the tag before it."""
        (best, _), (own, moves) = before, now
        paths = best[..., None] + transition_params
        sources = argmax(paths, 1, output_type=dtypes.int32)
        return where(moves, own + reduce_max(paths, 1), best), where(moves, sources, stays)

    scores, sources = scan(advance, _by_time(potentials, sequence_length), (first, stays))
    last = argmax(scores[-1], 1, output_type=dtypes.int32)
    earlier = scan(lambda tags, links: gather(links, tags, batch_dims=1), sources, last, reverse=True)
    tags = transpose(concat([earlier[1:], last[None]], 0))
    kept = sequence_mask(maximum(sequence_length, 1), sizes_of(potentials)[1], dtypes.int32)
    return tags * kept, reduce_max(scores[-1], 1)


def viterbi_decode(score: Any, transition_params: Any) -> tuple[list[Any], Any]:
    """`crf_decode` for one sequence [time, tags], in NumPy."""
    best, *later = np.asarray(score)
    links = []
    for own in later:
        paths = best[:, None] + transition_params
        links.append(paths.argmax(0).astype(np.int32))
        best = (own + paths.max(0)).astype(best.dtype)
    tags = itertools.accumulate(reversed(links), lambda tag, link: link[tag], initial=best.argmax())
    return list(tags)[::-1], best.max()
