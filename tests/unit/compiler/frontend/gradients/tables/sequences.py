from functools import partial

from differences import through, values

from tflower.compiler.frontend.graph import build, raw


def _states(name, *inputs, **attrs):
    results = build(name, *inputs, cell_clip=-1.0, **attrs)
    return results.cs, results.h


def recurrent_cells():
    parameters = *values(2, 2, 3), values(5, 12), *values(3, 3), values(12)
    for use_peephole in (False, True):
        yield through(partial(_states, "LSTMBlockCell", use_peephole=use_peephole), values(2, 2), *parameters)
    for name, steps in (("BlockLSTM", 4), ("BlockLSTMV2", 3)):
        yield through(partial(_states, name, steps, use_peephole=True), values(4, 2, 2), *parameters)
    gru = values(2, 2), values(2, 3), values(5, 6), values(5, 3), values(6), values(3)
    yield through(lambda *inputs: raw.GRUBlockCell(*inputs).h, *gru)


def cudnn_networks():
    def network(version, *lengths, **attrs):
        return lambda *inputs: build(f"CudnnRNN{version}", *inputs, *lengths, **attrs)[:3]

    x, pair, both = values(3, 2, 2), values(2, 2, 2), {"direction": "bidirectional"}
    yield through(network("", rnn_mode="rnn_relu"), x, pair, values(), values(24))
    yield through(network("V2", rnn_mode="rnn_tanh", input_mode="skip_input", **both), x, pair, values(), values(16))
    yield through(network("V3", [3, 1], rnn_mode="gru", **both), x, pair, values(), values(72))
    lstm = network("V3", [1, 2, 0], num_proj=1, time_major=False)
    yield through(lstm, x, values(3, 2, 1), values(3, 2, 2), values(76))


def ctc():
    labels = [[0, 0], [0, 1], [0, 2], [1, 0]], [0, 1, 1, 2]
    yield through(lambda logits: raw.CTCLoss(logits, *labels, [6, 3]).loss, values(6, 2, 4))
