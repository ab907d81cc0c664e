"""Cells that are one op for a step, and fused cells, which take a whole sequence [time, batch, features]."""

from typing import Any

from tflower.compiler.frontend.graph import Tensor, build, raw
from tflower.runtime import dtypes
from tflower.v1.framework import nest
from tflower.v1.framework.wrapping import either, sizes_of
from tflower.v1.nn.cells import LSTMStateTuple, UnitCell
from tflower.v1.nn.layer import Layer, known_size
from tflower.v1.nn.recurrence import dynamic_rnn, static_rnn
from tflower.v1.ops.arrays import concat, expand_dims, reverse, reverse_sequence, stack, transpose, unstack, zeros
from tflower.v1.ops.elementwise import cast, range_
from tflower.v1.ops.indexing import gather_nd, sequence_mask
from tflower.v1.ops.reductions import reduce_max
from tflower.v1.state import initializers


class _BlockLstm(Layer):
    """What the two LSTMs have in common."""

    _num_units: int

    def _set_up(self, forget_bias: float, cell_clip: float | None, use_peephole: bool) -> None:
        self._forget_bias, self._use_peephole = forget_bias, use_peephole
        self._cell_clip = -1 if cell_clip is None else cell_clip

    def build(self, input_shape: Any) -> None:
        units = self._num_units
        self._kernel = self.add_weight("kernel", [known_size(input_shape, -1) + units, 4 * units])
        self._bias = self.add_weight("bias", [4 * units], initializer=initializers.zeros())
        self._peepholes = [self.add_weight(f"w_{gate}_diag", [units]) for gate in "ifo" if self._use_peephole]

    def _advance(self, op_type: str, *inputs: Any) -> LSTMStateTuple:
        peepholes = self._peepholes or [zeros([self._num_units], self.dtype)] * 3
        attrs = {name: getattr(self, f"_{name}") for name in ("forget_bias", "cell_clip", "use_peephole")}
        results = build(op_type, *inputs, self._kernel, *peepholes, self._bias, **attrs)
        return LSTMStateTuple(results[1], results[6])


class LSTMBlockCell(UnitCell, _BlockLstm):
    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: Any = None,
        reuse: Any = None,
        name: str = "lstm_cell",
    ) -> None:
        super().__init__(num_units, None, reuse, name, dtype)
        self._set_up(forget_bias, cell_clip, use_peephole)

    @property
    def state_size(self) -> Any:
        return LSTMStateTuple(self._num_units, self._num_units)

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        state = self._advance("LSTMBlockCell", inputs, *state)
        return state.h, state


class GRUBlockCell(UnitCell):
    _names = ("w_ru", "b_ru", "w_c", "b_c")

    def __init__(
        self, num_units: int | None = None, cell_size: int | None = None, reuse: Any = None, name: str = "gru_cell"
    ) -> None:
        if (units := either(num_units=num_units, cell_size=cell_size)) is None:
            raise ValueError("Give `num_units`")
        super().__init__(units, None, reuse, name)

    def build(self, input_shape: Any) -> None:
        units, (gate_kernel, gate_bias, kernel, bias) = self._num_units, self._names
        rows = known_size(input_shape, -1) + units
        self._gate_kernel = self.add_weight(gate_kernel, [rows, 2 * units])
        self._gate_bias = self.add_weight(gate_bias, [2 * units], initializer=initializers.ones())
        self._candidate_kernel = self.add_weight(kernel, [rows, units])
        self._candidate_bias = self.add_weight(bias, [units], initializer=initializers.zeros())

    def call(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        weights = self._gate_kernel, self._candidate_kernel, self._gate_bias, self._candidate_bias
        output = raw.GRUBlockCell(inputs, state, *weights)[3]
        return output, output


class GRUBlockCellV2(GRUBlockCell):
    """Its variables have the names of a `GRUCell`'s."""

    _names = ("gates/kernel", "gates/bias", "candidate/kernel", "candidate/bias")


class FusedRNNCell:
    """`cell(inputs, initial_state, dtype, sequence_length, scope)` gives the outputs and the last state.

    The inputs, and then the outputs, may be a list with a tensor for each time.
    """


class LSTMBlockFusedCell(_BlockLstm):
    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        reuse: Any = None,
        dtype: Any = None,
        name: str = "lstm_fused_cell",
    ) -> None:
        super().__init__(_reuse=reuse, name=name, dtype=dtype)
        self.num_units = self._num_units = num_units
        self._set_up(forget_bias, cell_clip, use_peephole)

    def build(self, input_shape: Any) -> None:
        super().build(nest.flatten(input_shape)[0])

    def call(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None
    ) -> tuple[Any, LSTMStateTuple]:
        x = stack(inputs) if isinstance(inputs, list) else inputs
        times, batch, _ = sizes_of(x)
        if initial_state is None and dtype is None:
            raise ValueError("Without an `initial_state`, `dtype` must be given")
        first = [zeros([batch, self._num_units], dtype)] * 2 if initial_state is None else initial_state
        longest = times if sequence_length is None else reduce_max(sequence_length)
        history = self._advance("BlockLSTM", cast(longest, dtypes.int64), x, *first)
        if sequence_length is None:
            outputs, last = history.h, [log[-1] for log in history]
        else:
            outputs = history.h * transpose(sequence_mask(sequence_length, times, x.dtype))[..., None]
            ends = stack([cast(sequence_length, dtypes.int32), range_(batch)], 1)
            last = [gather_nd(concat([expand_dims(start, 0), log], 0), ends) for start, log in zip(first, history)]
        return unstack(outputs) if isinstance(inputs, list) else outputs, LSTMStateTuple(*last)


class FusedRNNCellAdaptor(FusedRNNCell):
    def __init__(self, cell: Any, use_dynamic_rnn: bool = False) -> None:
        self._cell, self._use_dynamic_rnn = cell, use_dynamic_rnn

    def __call__(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None, scope: Any = None
    ) -> tuple[Any, Any]:
        settings = {"initial_state": initial_state, "dtype": dtype, "sequence_length": sequence_length, "scope": scope}
        is_list = isinstance(inputs, list)
        if self._use_dynamic_rnn:
            outputs, state = dynamic_rnn(self._cell, stack(inputs) if is_list else inputs, time_major=True, **settings)
            return unstack(outputs) if is_list else outputs, state
        outputs, state = static_rnn(self._cell, inputs if is_list else unstack(inputs), **settings)
        return outputs if is_list else stack(outputs), state


class TimeReversedFusedRNN(FusedRNNCell):
    def __init__(self, cell: Any) -> None:
        self._cell = cell

    def __call__(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None, scope: Any = None
    ) -> tuple[Any, Any]:
        def backwards(x: Any) -> Any:
            if isinstance(x, list):
                return x[::-1]  # As in TensorFlow, whatever the lengths are.
            return reverse(x, [0]) if sequence_length is None else reverse_sequence(x, sequence_length, 0, 1)

        outputs, state = self._cell(
            backwards(inputs), initial_state=initial_state, dtype=dtype, sequence_length=sequence_length, scope=scope
        )
        return backwards(outputs), state
