"""Candidate samplers, and the losses that score only the true classes and a sample of the others."""

from collections.abc import Sequence
from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope, raw
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import apply, wrap
from tflower.v1.nn.embeddings import embedding_lookup
from tflower.v1.nn.losses import sigmoid_cross_entropy_with_logits, softmax_cross_entropy_with_logits_v2
from tflower.v1.ops.arrays import concat, ones_like, reshape, shape, stop_gradient, zeros_like
from tflower.v1.ops.elementwise import cast
from tflower.v1.ops.random import with_seeds

_SIZES = "true_classes num_true num_sampled unique"

uniform_candidate_sampler, log_uniform_candidate_sampler, learned_unigram_candidate_sampler = (
    with_seeds(f"{kind}CandidateSampler", f"{_SIZES} range_max", seed=None)
    for kind in ("Uniform", "LogUniform", "LearnedUnigram")
)
fixed_unigram_candidate_sampler = with_seeds(
    "FixedUnigramCandidateSampler",
    f"{_SIZES} range_max",
    vocab_file="",
    distortion=1.0,
    num_reserved_ids=0,
    num_shards=1,
    shard=0,
    unigrams=(),
    seed=None,
)
all_candidate_sampler = with_seeds("AllCandidateSampler", _SIZES, seed=None)
compute_accidental_hits = wrap("ComputeAccidentalHits", "true_classes sampled_candidates num_true", seed=None)


def _logits_and_labels(
    weights: Any,
    biases: Any,
    labels: Tensor,
    inputs: Tensor,
    num_true: int,
    sample: Sequence[Any],
    remove_hits: bool,
    strategy: str,
) -> tuple[Tensor, Tensor]:
    """For each example its true classes and then the sampled ones. A logit allows for how often its class is drawn."""
    sampled = cast(stop_gradient(sample[0]), dtypes.int64)
    true_odds, odds = (apply("Log", cast(stop_gradient(counts), inputs.dtype)) for counts in sample[1:])

    def rows(table: Any, ids: Tensor) -> Tensor:
        found: Tensor = cast(embedding_lookup(table, ids, strategy), inputs.dtype)
        return found

    true = apply("Sum", rows(weights, labels) * inputs[:, None], 2) + rows(biases, labels) - true_odds
    others = apply("MatMul", inputs, rows(weights, sampled), transpose_b=True) + rows(biases, sampled) - odds
    if remove_hits:
        example, place, penalty = raw.ComputeAccidentalHits(labels, sampled, num_true=num_true)
        hits = apply("Pack", [example, cast(place, dtypes.int32)], axis=1)
        others += apply("SparseToDense", hits, shape(others), cast(penalty, inputs.dtype), 0, validate_indices=False)
    return concat([true, others], 1), concat([ones_like(true) / num_true, zeros_like(others)], 1)


def _prepared(labels: Any, inputs: Any, num_true: int) -> tuple[Tensor, Tensor]:
    return reshape(cast(labels, dtypes.int64), [-1, num_true]), convert_to_tensor(inputs, name="inputs")


def nce_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Sequence[Any] | None = None,
    remove_accidental_hits: bool = False,
    partition_strategy: str = "mod",
    name: str = "nce_loss",
) -> Tensor:
    """Noise-contrastive estimation. By default the classes are taken to be in order of falling frequency."""
    with name_scope(name, "nce_loss", [labels, inputs]) as scope:
        labels, inputs = _prepared(labels, inputs, num_true)
        sample = sampled_values or log_uniform_candidate_sampler(labels, num_true, num_sampled, True, num_classes)
        logits, targets = _logits_and_labels(
            weights, biases, labels, inputs, num_true, sample, remove_accidental_hits, partition_strategy
        )
        return apply("Sum", sigmoid_cross_entropy_with_logits(labels=targets, logits=logits), 1, name=scope)


def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Sequence[Any] | None = None,
    remove_accidental_hits: bool = True,
    partition_strategy: str = "mod",
    name: str = "sampled_softmax_loss",
    seed: int | None = None,
) -> Tensor:
    with name_scope(name, "sampled_softmax_loss", [labels, inputs]) as scope:
        labels, inputs = _prepared(labels, inputs, num_true)
        sample = sampled_values or log_uniform_candidate_sampler(labels, num_true, num_sampled, True, num_classes, seed)
        logits, targets = _logits_and_labels(
            weights, biases, labels, inputs, num_true, sample, remove_accidental_hits, partition_strategy
        )
        return softmax_cross_entropy_with_logits_v2(targets, logits, name=scope)
