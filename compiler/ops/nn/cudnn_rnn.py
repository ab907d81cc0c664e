"""cuDNN's recurrent networks, which TensorFlow runs only on a GPU.

The reserve space holds the masks of the dropout between the layers. The gradient computes everything else again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from tflower.compiler import core
from tflower.compiler.ir.nodes import Shape, Trait, Value
from tflower.compiler.ops.array.indexing import with_row
from tflower.compiler.ops.array.joining import pieces
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.linalg.products import transposed
from tflower.compiler.ops.nn.cudnn_parameters import DIRECTIONS, Layout, Weights, chosen, joined
from tflower.compiler.ops.random.distributions import node_stream, uniform
from tflower.runtime import dtypes

# A cell is given the gates' parts from the input and from the last output, and the state: that output, and an LSTM's
# memory. It returns the next state and a pullback, which takes that state's gradients to those of the same three.
_Pullback: TypeAlias = Callable[..., tuple[Value, Value, list[Any]]]
_Step: TypeAlias = tuple[list[Value], _Pullback]


def _gates(x: Value, count: int) -> list[Value]:
    return pieces(x, [x.shape[-1] // count] * count)


def _lstm(drive: Value, recurrent: Value, hidden: Value, memory: Value) -> _Step:
    parts = _gates(drive + recurrent, 4)
    admit, keep, emit = (core.logistic(parts[n]) for n in (0, 1, 3))
    candidate = core.tanh(parts[2])
    following = keep * memory + admit * candidate
    squashed = core.tanh(following)

    def pull_back(d_hidden: Value, d_memory: Value) -> tuple[Value, Value, list[Any]]:
        d_memory += d_hidden * emit * (1 - squashed * squashed)
        d_admit, d_keep = d_memory * candidate * admit * (1 - admit), d_memory * memory * keep * (1 - keep)
        d_candidate, d_emit = d_memory * admit * (1 - candidate * candidate), d_hidden * squashed * emit * (1 - emit)
        d_gates = core.concat([d_admit, d_keep, d_candidate, d_emit], -1)
        return d_gates, d_gates, [0, d_memory * keep]

    return [emit * squashed, following], pull_back


def _gru(drive: Value, recurrent: Value, hidden: Value) -> _Step:
    """The reset gate applies after the product, where TensorFlow's own GRU has it before."""
    new, old = _gates(drive, 3), _gates(recurrent, 3)
    reset, keep = core.logistic(new[0] + old[0]), core.logistic(new[1] + old[1])
    candidate = core.tanh(new[2] + reset * old[2])

    def pull_back(d_hidden: Value) -> tuple[Value, Value, list[Any]]:
        d_candidate = d_hidden * (1 - keep) * (1 - candidate * candidate)
        d_both = [d_candidate * old[2] * reset * (1 - reset), d_hidden * (hidden - candidate) * keep * (1 - keep)]
        d_drive, d_recurrent = (core.concat([*d_both, last], -1) for last in (d_candidate, d_candidate * reset))
        return d_drive, d_recurrent, [d_hidden * keep]

    return [(1 - keep) * candidate + keep * hidden], pull_back


def _plain(rectifies: bool, drive: Value, recurrent: Value, hidden: Value) -> _Step:
    output = core.maximum(drive + recurrent, 0) if rectifies else core.tanh(drive + recurrent)

    def pull_back(d_hidden: Value) -> tuple[Value, Value, list[Any]]:
        d_sum = core.select(output > 0, d_hidden, 0) if rectifies else d_hidden * (1 - output * output)
        return d_sum, d_sum, [0]

    return [output], pull_back


_CELLS: dict[str, Callable[..., _Step]] = {
    "lstm": _lstm,
    "gru": _gru,
    "rnn_relu": partial(_plain, True),
    "rnn_tanh": partial(_plain, False),
}


def _outer_sum(left: Value, right: Value) -> Value:
    """The gradient of a matrix, from those of its results and its inputs at every time."""
    return core.dot(core.move_axis(left, 2, 0), right, depth=2)


@dataclass
class _Sweep:
    """One layer in one direction over `x` [time, batch, features]. Past its length a sequence keeps its state."""

    cell: Callable[..., _Step]
    layout: Layout
    weights: Weights
    x: Value
    lengths: Value
    is_backward: bool
    skips_input: bool

    def __post_init__(self) -> None:
        x, weights = self.x, self.weights
        mapped = (
            core.concat([x] * self.layout.gates, -1) if self.skips_input else core.dot(x, transposed(weights.input))
        )
        self._drives = mapped + weights.input_bias
        self._steps = core.as_dim(core.maximum(core.reduce(self.lengths, "max"), 0))

    def _log(self, shape: Shape) -> Value:
        return core.zeros([self.x.shape[0], *shape], self.x.dtype)

    def _place(self, done: Value, is_backward: bool) -> tuple[Value, Value]:
        """The time after so many steps, and which sequences have it."""
        time = self._steps - 1 - done if is_backward else done
        return time, core.expand_dims(time < self.lengths, 1)

    def _step(self, time: Value, state: Sequence[Value]) -> _Step:
        recurrent = core.dot(state[0], transposed(self.weights.recurrent)) + self.weights.recurrent_bias
        return self.cell(core.pick(self._drives, time), recurrent, *state)

    def run(self, first: list[Value], keeps_history: bool) -> tuple[Value, list[Value]]:
        """The outputs and the last state. The history, which `pull_back` needs, is the state before each time."""
        count = len(first)

        def advance(done: Value, outputs: Value, *carried: Value) -> list[Value]:
            (time, is_alive), state = self._place(done, self.is_backward), carried[:count]
            following, _ = self._step(time, state)
            if self.layout.projection:
                following[0] = core.dot(following[0], transposed(self.weights.projection))
            return [
                with_row(outputs, time, core.select(is_alive, following[0], 0)),
                *(core.select(is_alive, new, old) for new, old in zip(following, state)),
                *(with_row(log, time, old) for log, old in zip(carried[count:], state)),
            ]

        logs = [self._log(part.shape) for part in first if keeps_history]
        outputs, *carried = core.for_loop(self._steps, advance, [self._log(first[0].shape), *first, *logs])
        self._history = carried[count:]
        return outputs, carried[:count]

    def pull_back(self, d_outputs: Value, d_last: list[Value]) -> tuple[Value, list[Value], Weights]:
        """The gradients of `x`, of the first state and of the weights."""
        count, weights, projects = len(d_last), self.weights, bool(self.layout.projection)

        def retreat(done: Value, d_projection: Value, d_drives: Value, d_recurrents: Value, *d_state: Value) -> Any:
            time, is_alive = self._place(done, not self.is_backward)
            following, pull_back = self._step(time, [core.pick(log, time) for log in self._history])
            d_step = [core.select(is_alive, x, 0) for x in (d_state[0] + core.pick(d_outputs, time), *d_state[1:])]
            if projects:
                d_projection += core.dot(transposed(d_step[0]), following[0])
                d_step[0] = core.dot(d_step[0], weights.projection)
            d_drive, d_recurrent, d_before = pull_back(*d_step)
            d_before[0] += core.dot(d_recurrent, weights.recurrent)
            d_logs = with_row(d_drives, time, d_drive), with_row(d_recurrents, time, d_recurrent)
            return [d_projection, *d_logs, *(core.select(is_alive, d_before[n], d_state[n]) for n in range(count))]

        start = [core.zeros(weights.projection.shape, self.x.dtype), *[self._log(self._drives.shape[1:])] * 2, *d_last]
        d_projection, d_drives, d_recurrents, *d_first = core.for_loop(self._steps, retreat, start)
        if self.skips_input:
            d_x, d_input = core.reduce(core.stack(_gates(d_drives, self.layout.gates)), "sum", [0]), weights.input
        else:
            d_x, d_input = core.dot(d_drives, weights.input), _outer_sum(d_drives, self.x)
        d_biases = (core.reduce(x, "sum", [0, 1]) for x in (d_drives, d_recurrents))
        return d_x, d_first, Weights(d_input, _outer_sum(d_recurrents, self._history[0]), d_projection, *d_biases)


class _Network:
    """The checked operands of an op, with time first and in at least 32 bits."""

    def __init__(self, operands: Sequence[Value], time_major: bool, *settings: Any) -> None:
        x, hidden, memory, params, *lengths = operands
        mode, input_mode, direction, num_proj = settings
        self._given, self._time_major, self.is_lstm = operands, time_major, mode == "lstm"
        self.x = self.sequence(core.widen(x))
        times, batch, features = self.x.shape
        count = core.static_int(core.scalar(hidden.shape[0 if time_major else 1]), "The number of layers")
        layers, odd = divmod(count, DIRECTIONS[chosen("direction", direction, DIRECTIONS)])
        core.require(not odd, "A bidirectional network needs two states for each layer, but there are {}", count)
        units = (core.refine(memory, (None,) * 3) if self.is_lstm else hidden).shape[2]
        self.layout = Layout.of(layers, units, features, mode, input_mode, direction, num_proj)
        self._cell, self._weights = _CELLS[mode], self.layout.split(core.widen(params))
        self._first = self.states(hidden, memory)
        self._lengths = (
            core.convert(lengths[0], dtypes.int64) if lengths else core.broadcast(core.scalar(times), [batch])
        )
        self._lengths = core.conform(self._lengths, [batch], "sequence_lengths has the shape {}, but the batch is {}")
        core.require_in_range(self._lengths, times + 1, "The sequence length")
        self.output_shape = (times, batch, self.layout.directions * self.layout.outputs)
        self.masks_shape = (layers - 1, *self.output_shape)
        self._sweeps: list[_Sweep] = []

    def sequence(self, x: Value) -> Value:
        """Between the op's order of axes and time first, either way."""
        return x if self._time_major else core.transpose(x, (1, 0, 2))

    def _state_shapes(self) -> list[tuple[Shape, Shape]]:
        """For each part, as the op has it and as cuDNN reads that memory: TensorFlow does not transpose it."""
        sweeps, batch = self.layout.sweeps, self.x.shape[1]
        outer = (sweeps, batch) if self._time_major else (batch, sweeps)
        widths = [self.layout.outputs, self.layout.units][: 1 + self.is_lstm]
        return [((*outer, width), (sweeps, batch, width)) for width in widths]

    def states(self, *parts: Value) -> list[list[Value]]:
        """Each sweep's, from the two operands."""
        whole = []
        for part, (given, read) in zip(parts, self._state_shapes()):
            fitted = core.conform(core.refine(part, (None,) * 3), given, "A state has the shape {}, but must have {}")
            whole.append(core.reshape(core.widen(fitted), read))
        return [[core.pick(part, sweep) for part in whole] for sweep in range(self.layout.sweeps)]

    def results(self, sequence: Value, states: Sequence[Sequence[Value]], unused: Shape) -> list[Value]:
        """As the op gives them. Without an LSTM, the last is zeros of the shape `unused`."""
        parts = [core.reshape(core.stack(part), given) for part, (given, _) in zip(zip(*states), self._state_shapes())]
        parts += [] if self.is_lstm else [core.zeros(unused, sequence.dtype)]
        return [core.convert(x, self._given[0].dtype) for x in (self.sequence(sequence), *parts)]

    def run(self, masks: Value | None, keeps_history: bool = False) -> tuple[Value, list[list[Value]]]:
        x, layout = self.x, self.layout
        lasts: list[list[Value]] = []
        for layer in range(layout.layers):
            x = x * core.pick(masks, layer - 1) if layer and masks is not None else x
            outputs = []
            for direction in range(layout.directions):
                weights, first = self._weights[len(lasts)], self._first[len(lasts)]
                skips = layout.skips_input and not layer
                self._sweeps.append(_Sweep(self._cell, layout, weights, x, self._lengths, bool(direction), skips))
                output, last = self._sweeps[-1].run(first, keeps_history)
                outputs.append(output)
                lasts.append(last)
            x = core.concat(outputs, -1)
        return x, lasts

    def pull_back(self, masks: Value | None, d_x: Value, d_lasts: list[list[Value]]) -> list[Value]:
        self.run(masks, keeps_history=True)
        directions, pulled = self.layout.directions, []  # Each sweep's gradients, from the top down.
        for layer in reversed(range(self.layout.layers)):
            for direction, d_output in reversed(list(enumerate(_gates(d_x, directions)))):
                sweep = layer * directions + direction
                pulled.append(self._sweeps[sweep].pull_back(d_output, d_lasts[sweep]))
            d_x = pulled[-1][0] + pulled[-2][0] if directions == 2 else pulled[-1][0]
            d_x = d_x * core.pick(masks, layer - 1) if layer and masks is not None else d_x
        _, d_firsts, d_weights = zip(*reversed(pulled))
        memory, params = self._given[2:4]
        return [*self.results(d_x, d_firsts, memory.shape), core.convert(joined(d_weights), params.dtype)]


def _forward(
    has_host_space: bool,
    *operands: Value,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    dropout: float = 0.0,
    seed: int = 0,
    seed2: int = 0,
    num_proj: int = 0,
    is_training: bool = True,
    time_major: bool = True,
) -> list[Value]:
    core.require(0 <= dropout <= 1, "'dropout' must be between 0 and 1")
    network = _Network(operands, time_major, rnn_mode, input_mode, direction, num_proj)
    shape, dtype, masks = network.masks_shape, operands[0].dtype, None
    reserve = core.zeros([0], dtype)
    if dropout and is_training and network.layout.layers > 1:
        reserve = core.convert(uniform(node_stream(shape, seed, seed2), shape, dtypes.float32) >= dropout, dtype)
        masks = _scaled(reserve, dropout)
    results = [*network.results(*network.run(masks), ()), core.flatten(reserve)]
    return [*results, core.zeros([0], dtypes.int8)] if has_host_space else results


def _scaled(kept: Value, dropout: float) -> Value:
    return core.widen(kept) * (1 / (1 - dropout) if dropout < 1 else 0)


def _backward(
    input_count: int,
    *operands: Value,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    dropout: float = 0.0,
    num_proj: int = 0,
    time_major: bool = True,
) -> list[Value]:
    network = _Network(operands[:input_count], time_major, rnn_mode, input_mode, direction, num_proj)
    d_output, d_hidden, d_memory, reserve = operands[input_count + 3 : input_count + 7]
    shape, masks = network.masks_shape, None
    if dropout and network.layout.layers > 1:
        message = "The reserve space has the shape {}, not {}. It must come from this network in training"
        masks = _scaled(
            core.reshape(core.conform(core.flatten(reserve), [core.product(shape)], message), shape), dropout
        )
    d_output = network.sequence(core.widen(core.refine(d_output, (None,) * 3)))
    d_output = core.conform(d_output, network.output_shape, "The gradient has the shape {}, but the output {}")
    return network.pull_back(masks, d_output, network.states(d_hidden, d_memory))


_OUTPUTS = "output: T, output_h: T, output_c: T"
_GRADIENTS = "output_backprop: T, output_h_backprop: T, output_c_backprop: T"
_RESULTS = "input_backprop: T, input_h_backprop: T, input_c_backprop: T, params_backprop: T"

for _version in ("", "V2", "V3"):
    _ranks = (3, 3, None, 1, 1) if _version == "V3" else (3, 3, None, 1)
    _inputs = "input: T, input_h: T, input_c: T, params: T" + ", sequence_lengths: int32" * (_version == "V3")
    _reserved = "reserve_space: T" + ", host_reserved: int8" * bool(_version)
    _define = partial(op, ranks=_ranks, traits=Trait.READS)
    _define(f"CudnnRNN{_version}", f"{_inputs} -> {_OUTPUTS}, {_reserved}")(partial(_forward, bool(_version)))
    _define(f"CudnnRNNBackprop{_version}", f"{_inputs}, {_OUTPUTS}, {_GRADIENTS}, {_reserved} -> {_RESULTS}")(
        partial(_backward, len(_ranks))
    )
