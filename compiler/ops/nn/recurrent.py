"""The fused LSTM and GRU cells, and LSTMs over whole sequences."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.array.indexing import with_row
from tflower.compiler.ops.array.joining import pieces
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.linalg.products import transposed

_PARAMETERS = "x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T"
_GATES = "i: T, cs: T, f: T, o: T, ci: T, co: T"
_PEEPHOLE_GRADIENTS = "wci_grad: T, wcf_grad: T, wco_grad: T"
_RANKS = (2, 2, 2, 1, 1, 1, 1)


def _fitted(x: Value, name: str, *shape: Dim) -> Value:
    return core.conform(x, shape, f"'{name}' has the shape {{}}, but the other operands need {{}}")


class _Step(NamedTuple):
    """What an LSTM computes at one time, in the order of its outputs; or the same for every time."""

    input: Value
    cell: Value
    forget: Value
    output: Value
    candidate: Value
    squashed: Value
    hidden: Value


class _Lstm:
    """The checked operands of an LSTM. `order` spells how the weights hold the gates: icfo or ifco."""

    def __init__(self, operands: Sequence[Value], use_peephole: bool, order: str) -> None:
        self.x, self.cell, hidden, weights, *peepholes, bias = operands
        (batch, units), features = self.cell.shape, self.x.shape[-1]
        self.x = _fitted(self.x, "x", *self.x.shape[:-2], batch, features)
        self.hidden = _fitted(hidden, "h_prev", batch, units)
        weights = _fitted(weights, "w", features + units, 4 * units)
        self.input_weights, self.hidden_weights = pieces(weights, [features, units], 0)
        self.bias = _fitted(bias, "b", 4 * units)
        self.peepholes = [_fitted(x, "a peephole", units) for x in peepholes] if use_peephole else []
        self.units, self.order = units, order

    def drive(self) -> Value:
        """The part of the gates that does not wait for the step before."""
        return core.dot(self.x, self.input_weights) + self.bias

    def step(self, drive: Value, cell: Value, hidden: Value, forget_bias: float, cell_clip: float) -> _Step:
        gates = dict(zip(self.order, pieces(drive + core.dot(hidden, self.hidden_weights), [self.units] * 4)))
        for gate, peephole in zip("if", self.peepholes):
            gates[gate] += cell * peephole
        input, forget = core.logistic(gates["i"]), core.logistic(gates["f"] + forget_bias)
        candidate = core.tanh(gates["c"])
        cell = candidate * input + cell * forget
        if cell_clip > 0:
            cell = core.clamp(cell, -cell_clip, cell_clip)
        output = core.logistic(gates["o"] + cell * self.peepholes[2] if self.peepholes else gates["o"])
        squashed = core.tanh(cell)
        return _Step(input, cell, forget, output, candidate, squashed, squashed * output)

    def step_back(self, step: _Step, previous: Value, d_cell: Value, d_hidden: Value) -> tuple[Value, Value]:
        """The gradients of the previous cell and of the gates. TensorFlow's ignore the clipping."""
        input, _, forget, output, candidate, squashed, _ = step
        gates = {"o": output * (1 - output) * d_hidden * squashed}
        d_cell += (1 - squashed * squashed) * d_hidden * output
        if self.peepholes:
            d_cell += gates["o"] * self.peepholes[2]
        gates["i"] = input * (1 - input) * d_cell * candidate
        gates["c"] = (1 - candidate * candidate) * d_cell * input
        gates["f"] = forget * (1 - forget) * d_cell * previous
        d_previous = d_cell * forget
        for gate, peephole in zip("if", self.peepholes):
            d_previous += gates[gate] * peephole
        return d_previous, core.concat([gates[gate] for gate in self.order], -1)

    def peephole_gradients(self, d_gates: Value, previous: Value, cell: Value) -> list[Value]:
        if not self.peepholes:
            return [core.zeros([self.units], cell.dtype)] * 3
        gates = dict(zip(self.order, pieces(d_gates, [self.units] * 4)))
        seen = zip("ifo", (previous, previous, cell))
        return [core.reduce(gates[gate] * state, "sum", range(cell.rank - 1)) for gate, state in seen]

    def steps(self, length: Value) -> Dim:
        steps, times = core.dim(length), self.x.shape[0]
        core.require((steps >= 0) & (steps <= times), "seq_len_max is {}, but there are {} times", steps, times)
        return steps


@op("LSTMBlockCell", f"{_PARAMETERS} -> {_GATES}, h: T", ranks=(2, *_RANKS))
def lstm_cell(*operands: Value, forget_bias: float = 1.0, cell_clip: float = 3.0, use_peephole: bool = False) -> _Step:
    lstm = _Lstm(operands, use_peephole, "icfo")
    return lstm.step(lstm.drive(), lstm.cell, lstm.hidden, forget_bias, cell_clip)


@op(
    "LSTMBlockCellGrad",
    f"{_PARAMETERS}, {_GATES}, cs_grad: T, h_grad: T -> cs_prev_grad: T, dicfo: T, {_PEEPHOLE_GRADIENTS}",
    ranks=(2, *_RANKS, *[2] * 8),
)
def lstm_cell_grad(*operands: Value, use_peephole: bool) -> list[Value]:
    lstm = _Lstm(operands[:8], use_peephole, "icfo")
    *gates, d_cell, d_hidden = (_fitted(x, "a gate or a gradient", *lstm.cell.shape) for x in operands[8:])
    step = _Step._make([*gates, lstm.hidden])
    d_previous, d_gates = lstm.step_back(step, lstm.cell, d_cell, d_hidden)
    return [d_previous, d_gates, *lstm.peephole_gradients(d_gates, lstm.cell, step.cell)]


def _block_lstm(
    order: str,
    length: Value,
    *operands: Value,
    forget_bias: float = 1.0,
    cell_clip: float = 3.0,
    use_peephole: bool = False,
) -> list[Value]:
    lstm = _Lstm(operands, use_peephole, order)
    drives = lstm.drive()

    def advance(time: Value, cell: Value, hidden: Value, *logs: Value) -> list[Value]:
        step = lstm.step(core.pick(drives, time), cell, hidden, forget_bias, cell_clip)
        return [step.cell, step.hidden, *(with_row(log, time, row) for log, row in zip(logs, step))]

    logs = [core.zeros([lstm.x.shape[0], *lstm.cell.shape], lstm.x.dtype)] * len(_Step._fields)
    return core.for_loop(lstm.steps(length), advance, [lstm.cell, lstm.hidden, *logs])[2:]


def _block_lstm_grad(order: str, length: Value, *operands: Value, use_peephole: bool) -> list[Value]:
    lstm = _Lstm(operands[:8], use_peephole, order)
    times, steps = lstm.x.shape[0], lstm.steps(length)
    *logs, d_cells, d_hiddens = (_fitted(x, "a gate or a gradient", times, *lstm.cell.shape) for x in operands[8:])
    history = _Step(*logs)
    cells, hiddens = (
        core.slice_axis(core.concat([core.expand_dims(first, 0), later]), 0, 0, times)
        for first, later in ((lstm.cell, history.cell), (lstm.hidden, history.hidden))
    )

    def retreat(done: Value, d_cell: Value, d_hidden: Value, log: Value) -> list[Value]:
        time = steps - 1 - done
        step = _Step._make(core.pick(x, time) for x in history)
        d_cell, d_hidden = d_cell + core.pick(d_cells, time), d_hidden + core.pick(d_hiddens, time)
        d_cell, d_gates = lstm.step_back(step, core.pick(cells, time), d_cell, d_hidden)
        d_hidden = core.dot(d_gates, transposed(lstm.hidden_weights))
        return [d_cell, d_hidden, with_row(log, time, d_gates)]

    zeros = core.zeros(lstm.cell.shape, lstm.x.dtype)
    log = core.zeros([times, zeros.shape[0], lstm.bias.shape[0]], zeros.dtype)
    d_cell, d_hidden, d_gates = core.for_loop(steps, retreat, [zeros, zeros, log])
    d_weights = core.dot(core.move_axis(core.concat([lstm.x, hiddens], 2), 2, 0), d_gates, depth=2)
    d_x, d_bias = core.dot(d_gates, transposed(lstm.input_weights)), core.reduce(d_gates, "sum", [0, 1])
    return [d_x, d_cell, d_hidden, d_weights, *lstm.peephole_gradients(d_gates, cells, history.cell), d_bias]


for _version, _order, _defaults in (("", "icfo", {}), ("V2", "ifco", {"forget_bias": 0.0, "cell_clip": 0.0})):
    _sequence = f"seq_len_max: int64, {_PARAMETERS}"
    op(f"BlockLSTM{_version}", f"{_sequence} -> {_GATES}, h: T", ranks=(0, 3, *_RANKS), defaults=_defaults)(
        partial(_block_lstm, _order)
    )
    op(
        f"BlockLSTMGrad{_version}",
        f"{_sequence}, {_GATES}, h: T, cs_grad: T, h_grad: T"
        f" -> x_grad: T, cs_prev_grad: T, h_prev_grad: T, w_grad: T, {_PEEPHOLE_GRADIENTS}, b_grad: T",
        ranks=(0, 3, *_RANKS, *[3] * 9),
    )(partial(_block_lstm_grad, _order))


_GRU = "x: T, h_prev: T, w_ru: T, w_c: T, b_ru: T, b_c: T"


def _gru_operands(x: Value, hidden: Value, w_ru: Value, w_c: Value, b_ru: Value, b_c: Value) -> list[Value]:
    (batch, units), features = hidden.shape, x.shape[1]
    weights = [_fitted(w_ru, "w_ru", features + units, 2 * units), _fitted(w_c, "w_c", features + units, units)]
    return [
        _fitted(x, "x", batch, features),
        hidden,
        *weights,
        _fitted(b_ru, "b_ru", 2 * units),
        _fitted(b_c, "b_c", units),
    ]


@op("GRUBlockCell", f"{_GRU} -> r: T, u: T, c: T, h: T", ranks=(2, 2, 2, 2, 1, 1))
def gru_cell(*operands: Value) -> list[Value]:
    x, hidden, gate_weights, weights, gate_bias, bias = _gru_operands(*operands)
    gates = core.logistic(core.dot(core.concat([x, hidden], 1), gate_weights) + gate_bias)
    reset, keep = pieces(gates, [hidden.shape[1]] * 2)
    candidate = core.tanh(core.dot(core.concat([x, hidden * reset], 1), weights) + bias)
    return [reset, keep, candidate, keep * (hidden - candidate) + candidate]


@op(
    "GRUBlockCellGrad",
    f"{_GRU}, r: T, u: T, c: T, d_h: T -> d_x: T, d_h_prev: T, d_c_bar: T, d_r_bar_u_bar: T",
    ranks=(2, 2, 2, 2, 1, 1, 2, 2, 2, 2),
)
def gru_cell_grad(*operands: Value) -> list[Value]:
    x, hidden, gate_weights, weights, *_ = _gru_operands(*operands[:6])
    reset, keep, candidate, gradient = (_fitted(y, "a gate or a gradient", *hidden.shape) for y in operands[6:])
    sizes = [x.shape[1], hidden.shape[1]]
    d_candidate = gradient * (1 - keep) * (1 - candidate * candidate)
    d_x, d_kept = pieces(core.dot(d_candidate, transposed(weights)), sizes)
    d_reset, d_keep = d_kept * hidden * reset * (1 - reset), gradient * (hidden - candidate) * keep * (1 - keep)
    d_gates = core.concat([d_reset, d_keep], 1)
    gates_d_x, gates_d_hidden = pieces(core.dot(d_gates, transposed(gate_weights)), sizes)
    return [d_x + gates_d_x, gates_d_hidden + d_kept * reset + gradient * keep, d_candidate, d_gates]
