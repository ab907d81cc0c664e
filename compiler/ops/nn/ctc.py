"""Connectionist temporal classification: the loss and both decoders. Logits are [times, batch, classes]."""

import math

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.array.indexing import take_along, unravel, with_row
from tflower.compiler.ops.array.pads import shifted
from tflower.compiler.ops.array.selection import true_positions
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.nn.activations import log_softmax
from tflower.compiler.ops.nn.sequences import as_rows
from tflower.runtime.dtypes import bool_, int32, int64

_NEVER = -math.inf  # The logarithm of a probability of 0.


def _checked(logits: Value, lengths: Value) -> tuple[Value, Value]:
    core.require(logits.shape[2] > 0, "There must be at least one class, the blank")
    batch = core.agree(lengths.shape, logits.shape[1:2], "sequence_length has the shape {}, but the batch is {}")
    core.require_in_range(lengths, logits.shape[0] + 1, "The sequence_length")
    lengths = core.reshape(core.convert(lengths, int64), batch)
    return core.reshape(logits, core.replaced(logits.shape, 1, *batch)), lengths


def _log_sum(terms: Value, axis: int = 0) -> Value:
    """The logarithm of a sum of probabilities that are given as logarithms."""
    largest = core.maximum(core.reduce(terms, "max", [axis]), float(terms.dtype.min))
    return core.log(core.reduce(core.exp(terms - core.expand_dims(largest, axis)), "sum", [axis])) + largest


def _log_add(*terms: Value) -> Value:
    return _log_sum(core.stack(terms))


def _as_sparse(labels: Value, keep: Value) -> list[Value]:
    """The kept elements of each row, closed up: indices, values and shape."""
    counted = core.convert(keep, int64)
    kept = true_positions(core.flatten(keep))
    rows, columns = core.pick(unravel(kept, keep.shape), 0, 1), core.flatten(core.scan(counted, "sum", 1) - 1)
    width = core.maximum(core.reduce(core.reduce(counted, "sum", [1]), "max"), 0)
    indices = core.stack([rows, core.gather(columns, [kept])], 1)
    return [indices, core.gather(core.flatten(labels), [kept]), core.vector([keep.shape[0], width])]


def _is_new(labels: Value) -> Value:
    return core.not_equal(labels, shifted(labels, 1, -1))


@op(
    "CTCGreedyDecoder",
    "inputs: T, sequence_length: int32"
    " -> decoded_indices: int64, decoded_values: int64, decoded_shape: int64, log_probability: T",
    ranks=(3, 1),
)
def greedy_decoder(
    logits: Value, lengths: Value, *, merge_repeated: bool = False, blank_index: int = -1
) -> list[Value]:
    (logits, lengths), classes = _checked(logits, lengths), logits.shape[2]
    blank = blank_index + classes if blank_index < 0 else blank_index
    core.require((blank >= 0) & (blank < classes), "blank_index {} is not one of {} classes", blank_index, classes)
    logits = core.transpose(logits, [1, 0, 2])
    best = core.reduce(logits, "max", [2])
    is_best = core.equal(logits, core.expand_dims(best, 2))
    labels = core.reduce(core.select(is_best, core.iota(logits.shape, 2), classes - 1), "min", [2])
    in_time = core.iota(labels.shape, 1) < core.expand_dims(lengths, 1)
    keep = in_time & core.not_equal(labels, blank)
    cost = -core.reduce(core.select(in_time, best, 0), "sum", [1], keep_dims=True)
    return [*_as_sparse(labels, keep & _is_new(labels) if merge_repeated else keep), cost]


def _without_evicted(grown: Value, kept: Value, parents: Value, last: Value) -> Value:
    """TensorFlow grows the beams in turn, and one that is pushed out before its parent reaches it is never grown."""
    width, choices = grown.shape
    turns = core.iota(grown.shape, 0) * choices + core.iota(grown.shape, 1)
    follows_parent = (parents >= 0) & (parents < core.iota([width]))
    matters = follows_parent & (core.reduce(grown, "max", [1]) > core.reduce(kept, "min"))

    def visit(beam: Value, growing: Value) -> list[Value]:
        parent, score = core.pick(parents, beam), core.pick(kept, beam)

        def decide() -> list[Value]:
            earlier = core.expand_dims(growing, 1) & (turns < parent * choices + core.pick(last, beam))
            ahead = [core.reduce(core.convert(x, int64), "sum") for x in (kept > score, earlier & (grown > score))]
            return [with_row(growing, beam, ~core.pick(growing, parent) | (ahead[0] + ahead[1] < width))]

        return core.cond(core.pick(matters, beam), decide, lambda: [growing])

    (growing,) = core.for_loop(width, visit, [core.full([width], True, bool_)])
    return core.select(core.expand_dims(growing, 1), grown, _NEVER)


def _extend_beams(frame: Value, labels: Value, sizes: Value, in_blank: Value, in_label: Value) -> list[Value]:
    """One step of the search. A beam is a row of labels, padded with -1, whose last frame was a blank or a label."""
    width, choices = labels.shape[0], frame.shape[0] - 1
    beams, total = core.iota([width]), _log_add(in_blank, in_label)
    last = core.gather(labels, [beams, sizes - 1])
    repeats = core.equal(core.expand_dims(last, 1), core.iota([choices]))
    grown = core.select(repeats, core.expand_dims(in_blank, 1), core.expand_dims(total, 1))
    grown += core.slice_(frame, [0], [choices])

    # A beam that another grows into takes that probability, and there is no second beam for it.
    places = core.iota(labels.shape, 1)
    stems = core.select(places < core.expand_dims(sizes - 1, 1), labels, -1)
    is_parent = core.reduce(core.equal(core.expand_dims(stems, 1), labels), "min", [2]) & (total > _NEVER)
    parents = core.reduce(core.select(is_parent, beams, -1), "max", [1])
    parents = core.select((sizes > 0) & (total > _NEVER), parents, -1)
    inherited = core.select(parents >= 0, core.gather(grown, [parents, last]), _NEVER)
    grown = core.scatter(grown, [parents, last], core.constant(_NEVER, grown.dtype))
    in_blank, in_label = total + core.pick(frame, choices), _log_add(in_label + core.gather(frame, [last]), inherited)

    kept = _log_add(in_blank, in_label)
    candidates = core.concat([kept, core.flatten(_without_evicted(grown, kept, parents, last))])
    chosen = core.slice_(core.argsort(candidates, descending=True), [0], [width])
    stays = chosen < width
    sources = core.select(stays, chosen, core.divide(chosen - width, choices))
    added = core.select(stays, -1, core.remainder(chosen - width, choices))
    sizes = core.gather(sizes, [sources])
    is_end = core.equal(places, core.expand_dims(sizes, 1))
    return [
        core.select(is_end, core.expand_dims(added, 1), core.gather(labels, [sources])),
        sizes + core.convert(~stays, int64),
        core.select(stays, core.gather(in_blank, [sources]), _NEVER),
        core.select(stays, core.gather(in_label, [sources]), core.gather(candidates, [chosen])),
    ]


@op(
    "CTCBeamSearchDecoder",
    "inputs: T, sequence_length: int32 -> decoded_indices: top_paths * int64, decoded_values: top_paths * int64,"
    " decoded_shape: top_paths * int64, log_probability: T",
    ranks=(3, 1),
)
def beam_search_decoder(
    logits: Value, lengths: Value, *, beam_width: int, top_paths: int, merge_repeated: bool = True
) -> list[Value]:
    core.require(0 < top_paths <= beam_width, "Cannot take {} paths from a beam of width {}", top_paths, beam_width)
    logits, lengths = _checked(logits, lengths)
    times, batch, _ = logits.shape
    frames, never = log_softmax(logits), core.full([beam_width], _NEVER, logits.dtype)

    def search(entry: Value, paths: Value, scores: Value) -> list[Value]:
        def step(time: Value, *beams: Value) -> list[Value]:
            return _extend_beams(core.pick(core.pick(frames, time), entry), *beams)

        only_empty = core.select(core.iota([beam_width]) > 0, never, 0)
        start = [core.full([beam_width, times], -1, int64), core.zeros([beam_width], int64), only_empty, never]
        labels, _, in_blank, in_label = core.for_loop(core.pick(lengths, entry), step, start)
        labels, total = (core.slice_axis(x, 0, 0, top_paths) for x in (labels, _log_add(in_blank, in_label)))
        return [with_row(paths, entry, labels), with_row(scores, entry, total)]

    start = [core.zeros([batch, top_paths, times], int64), core.zeros([batch, top_paths], logits.dtype)]
    paths, scores = core.for_loop(batch, search, start)
    keep = (paths >= 0) & (core.expand_dims(scores, 2) > _NEVER)
    keep = keep & _is_new(paths) if merge_repeated else keep
    decoded = [_as_sparse(core.pick(paths, path, 1), core.pick(keep, path, 1)) for path in range(top_paths)]
    return [*(part for parts in zip(*decoded) for part in parts), scores]


def _targets(indices: Value, values: Value, batch: Dim, blank: Dim, collapse: bool) -> tuple[Value, Value]:
    """The labels as rows padded with blanks, and how many each row has."""
    indices = core.conform(indices, [values.shape[0], 2], "labels_indices has the shape {}, but must be {}")
    rows, values = core.pick(indices, 0, 1), core.convert(values, int64)
    core.require_in_range(rows, batch, "The batch index of a label")
    core.require_in_range(values, int32.max, "The label")
    filled = core.dim(core.reduce(core.convert(_is_new(rows), int64), "sum"))
    core.agree([filled], [batch], "Labels length is zero in a row of the batch: {} of {} rows have labels")
    starts_row, is_label = _is_new(rows), values < blank  # Blanks may pad a row, but only at its end.
    resumes = is_label & ~starts_row & ~shifted(is_label, 1, True)
    core.require(~core.reduce(resumes, "max"), "A label follows one that is not below num_classes - 1 = {}", blank)
    kept = true_positions(is_label & (starts_row | _is_new(values)) if collapse else is_label)
    labels, counts = as_rows(core.gather(values, [kept]), core.gather(rows, [kept]), batch)
    return core.select(core.iota(labels.shape, 1) < core.expand_dims(counts, 1), labels, blank), counts


@op(
    "CTCLoss",
    "inputs: T, labels_indices: int64, labels_values: int32, sequence_length: int32 -> loss: T, gradient: T",
    ranks=(3, 2, 1, 1),
)
def ctc_loss(
    logits: Value,
    indices: Value,
    values: Value,
    lengths: Value,
    *,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
) -> list[Value]:
    """The forward-backward algorithm, over states that are the labels with a blank before, between and after."""
    logits, lengths = _checked(logits, lengths)
    times, batch, classes = logits.shape
    blank, dtype = classes - 1, logits.dtype
    labels, counts = _targets(indices, values, batch, blank, preprocess_collapse_repeated)
    too_long = (counts > lengths) & (lengths > 0)
    if not ignore_longer_outputs_than_inputs:
        core.require(~core.reduce(too_long, "max"), "Not enough time for target transition sequence")

    states = core.pad(labels, [0, 1], [batch, 2 * labels.shape[1] + 1], core.scalar(blank), [1, 2])
    numbers, last = core.iota(states.shape, 1), core.expand_dims(2 * counts, 1)
    is_label = core.not_equal(states, blank)
    may_stay = ~is_label | ctc_merge_repeated
    may_skip = is_label & (core.not_equal(states, shifted(states, 2, -1)) | (not ctc_merge_repeated))
    stay, skip, ending = (
        core.select(allowed, core.constant(0, dtype), _NEVER)
        for allowed in (may_stay, may_skip, core.equal(numbers, last) | core.equal(numbers, last - 1))
    )
    frames = log_softmax(logits)
    emitted = take_along(frames, core.broadcast(states, [times, *states.shape]), 2)

    def forward(time: Value, alpha: Value, log: Value) -> list[Value]:
        arrivals = _log_add(alpha + stay, shifted(alpha, 1, _NEVER), shifted(alpha, 2, _NEVER) + skip)
        alpha = core.select(core.expand_dims(time < lengths, 1), arrivals + core.pick(emitted, time), alpha)
        return [alpha, with_row(log, time, alpha)]

    def backward(done: Value, beta: Value, log: Value) -> list[Value]:
        time = times - 1 - done
        onward = beta + core.pick(emitted, time)
        earlier = _log_add(onward + stay, shifted(onward, -1, _NEVER), shifted(onward + skip, -2, _NEVER))
        return [core.select(core.expand_dims(time < lengths, 1), earlier, beta), with_row(log, time, beta)]

    log = core.zeros(emitted.shape, dtype)
    alpha, alphas = core.for_loop(times, forward, [core.select(numbers > 0, _NEVER, core.constant(0, dtype)), log])
    _, betas = core.for_loop(times, backward, [ending, log])
    likelihood = _log_sum(alpha + ending, 1)
    per_state = core.expand_dims(likelihood, 1)
    visits = core.select(per_state > _NEVER, core.exp(alphas + betas - per_state), 0)
    where = [core.iota(visits.shape, 0), core.iota(visits.shape, 1), states]
    gradient = core.scatter(core.exp(frames), where, -visits, "sum")
    counted = (lengths > 0) & ~too_long
    in_time = core.expand_dims(counted & (core.iota([times, 1]) < lengths), 2)
    return [core.select(counted, -likelihood, 0), core.select(in_time, gradient, 0)]
