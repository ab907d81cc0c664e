"""Recurrent cells, CTC and edit distance."""

import numpy as np
from notation import array, case, f32, fails, grid, i32, i64, means, op, string, values


def _lstm_operands(*times):
    return values((*times, 2, 3)), *values((2, 2, 5)), values((8, 20), f32, -1, 1), *values((3, 5)), values(20)


def lstm_cell():
    for attrs in grid(use_peephole=(False, True), cell_clip=(-1.0, 0.5), forget_bias=(0.3,)):
        operands = _lstm_operands()
        cell = op("LSTMBlockCell", *operands, **attrs)
        gates = [cell[i] for i in range(6)]
        yield case(
            cell, op("LSTMBlockCellGrad", *operands, *gates, *values((2, 2, 5)), use_peephole=attrs["use_peephole"])
        )
    yield fails(op("LSTMBlockCell", values((2, 4)), *operands[1:]))


def lstm_sequences():
    for version in ("", "V2"):
        for attrs in grid(use_peephole=(False, True)):
            operands = array(4, i64), *_lstm_operands(4)
            run = op(f"BlockLSTM{version}", *operands, **attrs)
            history = [run[i] for i in range(7)]
            yield case(run, op(f"BlockLSTMGrad{version}", *operands, *history, *values((2, 4, 2, 5)), **attrs))
        short = op(f"BlockLSTM{version}", array(2, i64), *operands[1:])
        yield case(short[1], short[6])  # TensorFlow leaves the rest of the gates unwritten.


def gru_cell():
    operands = values((2, 3)), values((2, 5)), values((8, 10)), values((8, 5)), values(10), values(5)
    cell = op("GRUBlockCell", *operands)
    yield case(cell, op("GRUBlockCellGrad", *operands, cell[0], cell[1], cell[2], values((2, 5))))
    yield fails(op("GRUBlockCell", *operands[:5], values(4)))


def _sparse(rows, dtype=i32):
    indices = [[row, column] for row, elements in enumerate(rows) for column in range(len(elements))]
    elements = array([element for elements in rows for element in elements], dtype)
    return array(indices, i64).reshape(-1, 2), elements, array([len(rows), max(map(len, rows))], i64)


def ctc_decoding():
    for merge in (False, True):
        logits, lengths = values((9, 3, 4), f32, -3, 3), [9, 5, 0]
        for blank in (-1, 1):
            yield op("CTCGreedyDecoder", logits, lengths, merge_repeated=merge, blank_index=blank)
        for width, paths in ((1, 1), (4, 2), (30, 3)):
            yield op("CTCBeamSearchDecoder", logits, [9, 5, 2], beam_width=width, top_paths=paths, merge_repeated=merge)
    for width in (3, 5, 8):
        yield op("CTCBeamSearchDecoder", values((12, 6, 4)), [12] * 6, beam_width=width, top_paths=width)
    yield op("CTCBeamSearchDecoder", values((4, 2, 3)), [0, 4], beam_width=3, top_paths=1)
    yield fails(op("CTCGreedyDecoder", logits, [10, 1, 1]), same_error=False)
    yield fails(op("CTCBeamSearchDecoder", logits, lengths, beam_width=1, top_paths=2))


def ctc_loss():
    labels = _sparse([[0, 1, 1, 2], [2], [0, 0, 0], [1, 0], [1, 3]])[:2]
    for attrs in grid(preprocess_collapse_repeated=(False, True), ctc_merge_repeated=(False, True)):
        yield op("CTCLoss", values((8, 5, 4)), *labels, [8, 3, 6, 2, 4], **attrs)
    logits = values((8, 5, 4))
    yield op("CTCLoss", logits, *labels, [3, 0, 4, 8, 8], ignore_longer_outputs_than_inputs=True)
    yield fails(op("CTCLoss", logits, *labels, [3, 8, 8, 8, 8]))
    yield fails(op("CTCLoss", logits, *_sparse([[0], [1], [], [2], [1]])[:2], [8] * 5))
    yield op("CTCLoss", logits, *_sparse([[0], [1], [3], [2], [1]])[:2], [8] * 5)
    yield fails(op("CTCLoss", logits, *_sparse([[3, 1]] * 5)[:2], [8] * 5))


def edit_distance():
    guesses, truths = [[1, 2, 3, 4], [], [5], [], [1, 1, 2]], [[2, 3, 5, 4, 4], [1, 2], [], [], [1, 1, 2], [7]]
    for normalize in (False, True):
        yield op("EditDistance", *_sparse(guesses), *_sparse(truths), normalize=normalize)
    yield op("EditDistance", *_sparse([["a", "bc"]], string), *_sparse([["bc", "d", "a"]], string))
    cube = [(np.argwhere(values((2, 3, 6)) > 0), array([2, 3, 6], i64)) for _ in range(2)]
    yield op("EditDistance", *(x for at, shape in cube for x in (at, values(len(at), i64, 0, 3), shape)))


def gather_tree():
    """The op has left TensorFlow, so the expected beams are written out."""
    steps, parents = [[[1, 2]], [[3, 9]], [[5, 6]], [[7, 8]]], [[[0, 0]], [[1, 0]], [[1, 0]], [[0, 0]]]
    for name in ("GatherTree", "Addons>GatherTree"):
        yield means(op(name, steps, parents, [3], 9), op("Identity", [[[1, 2]], [[9, 3]], [[9, 6]], [[9, 9]]]))
