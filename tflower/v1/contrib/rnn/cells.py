"""Variants of the LSTM and the GRU."""

from collections.abc import Sequence
from typing import Any

from tflower.compiler.frontend.graph import Tensor, TensorShape
from tflower.v1.contrib.rnn.wrappers import linear
from tflower.v1.nn.activations import bias_add, dropout, relu
from tflower.v1.nn.cells import LSTMCell, LSTMStateTuple, RNNCell, UnitCell
from tflower.v1.nn.convolutions import convolution
from tflower.v1.nn.layer import known_size
from tflower.v1.nn.normalization import batch_normalization, moments
from tflower.v1.ops.arrays import concat, split
from tflower.v1.ops.elementwise import sigmoid, tanh
from tflower.v1.ops.products import matmul
from tflower.v1.state import initializers
from tflower.v1.state.variable_scopes import get_variable, variable_scope


class _NormalizingCell(LSTMCell):
    __call__ = RNNCell.__call__  # type: ignore[assignment]
    _layer_norm: bool
    _norm_gain: float
    _norm_shift: float

    def _norm(self, x: Tensor, name: str) -> Tensor:
        """Layer normalisation if the cell has it, with its variables in the scope `name`."""
        if not self._layer_norm:
            return x
        with variable_scope(name):
            gamma = get_variable("gamma", x.shape[-1:], x.dtype, initializers.constant(self._norm_gain))
            beta = get_variable("beta", x.shape[-1:], x.dtype, initializers.constant(self._norm_shift))
        epsilon = 1e-3 if x.dtype.size == 2 else 1e-12
        return batch_normalization(x, *moments(x, [1], keep_dims=True), beta, gamma, epsilon)


class LayerNormBasicLSTMCell(_NormalizingCell):
    """Normalises each gate and the memory, and drops parts of what is added to the memory."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        input_size: int | None = None,
        activation: Any = None,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: Any = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, forget_bias=forget_bias, activation=activation, reuse=reuse)
        self._layer_norm, self._norm_gain, self._norm_shift = layer_norm, norm_gain, norm_shift
        self._keep_prob, self._seed = dropout_keep_prob, dropout_prob_seed

    def build(self, input_shape: Any) -> None:
        self._kernel = self.add_weight("kernel", [known_size(input_shape, -1) + self._num_units, 4 * self._num_units])
        self._bias = None if self._layer_norm else self.add_weight("bias", [4 * self._num_units])

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        cell, hidden = state
        gates = matmul(concat([inputs, hidden], 1), self._kernel)
        parts = split(gates if self._bias is None else bias_add(gates, self._bias), 4, 1)
        admit, candidate, forget, emit = map(self._norm, parts, ("input", "transform", "forget", "output"))
        candidate = dropout(self._activation(candidate), self._keep_prob, seed=self._seed)
        cell = self._norm(cell * sigmoid(forget + self._forget_bias) + sigmoid(admit) * candidate, "state")
        return self._results(cell, self._activation(cell) * sigmoid(emit))


class CoupledInputForgetGateLSTMCell(_NormalizingCell):
    """An LSTM that admits as much as it forgets."""

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: float | None = None,
        num_unit_shards: int = 1,
        num_proj_shards: int = 1,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        layer_norm: bool = False,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
    ) -> None:
        """As in TensorFlow, the weights take the scope's initializer, whatever `initializer` is."""
        sizes = num_units, use_peepholes, None, None, num_proj, proj_clip, None, None
        super().__init__(*sizes, forget_bias, state_is_tuple, activation, reuse)
        self._num_unit_shards, self._num_proj_shards = num_unit_shards, num_proj_shards
        self._layer_norm, self._norm_gain, self._norm_shift = layer_norm, norm_gain, norm_shift

    def build(self, input_shape: Any) -> None:
        """Its variables are made as they are used, which gives them TensorFlow's order."""

    def _sharded(self, name: str, rows: int, columns: int, count: int) -> Tensor:
        sizes = [rows // count + (number < rows % count) for number in range(count)]
        return concat([get_variable(f"{name}_{n}", [size, columns], self.dtype) for n, size in enumerate(sizes)], 0)

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        units, (cell, hidden) = self._num_units, self._parts(state)
        x = concat([inputs, hidden], 1)
        gates = matmul(x, self._sharded("W", known_size(x.shape, 1), 3 * units, self._num_unit_shards))
        bias = get_variable("B", [3 * units], self.dtype, initializers.zeros())
        parts = split(gates if self._layer_norm else bias_add(gates, bias), 3, 1)
        candidate, forget, emit = map(self._norm, parts, ("transform", "forget", "output"))
        if self._use_peepholes:
            peepholes = [get_variable(f"W_{letter}_diag", [units], self.dtype) for letter in "FO"]
            forget += peepholes[0] * cell
        keep = sigmoid(forget + self._forget_bias)
        cell = self._norm(keep * cell + (1 - keep) * self._activation(candidate), "state")
        if self._num_proj:
            self._proj_kernel = self._sharded("W_P", units, self._num_proj, self._num_proj_shards)
        emit = emit + peepholes[1] * cell if self._use_peepholes else emit
        return self._results(cell, sigmoid(emit) * self._activation(cell))


class NASCell(LSTMCell):
    """The cell that Zoph and Le's neural architecture search found: a tree over eight pairs of linear maps."""

    def __init__(
        self, num_units: int, num_proj: int | None = None, use_bias: bool = False, reuse: Any = None, **settings: Any
    ) -> None:
        super().__init__(num_units, num_proj=num_proj, reuse=reuse, **settings)
        self._use_bias = use_bias

    def build(self, input_shape: Any) -> None:
        width = 8 * self._num_units
        self.recurrent_kernel = self.add_weight("recurrent_kernel", [self._num_proj or self._num_units, width])
        self.kernel = self.add_weight("kernel", [known_size(input_shape, -1), width])
        self.bias = self.add_weight("bias", [width], initializer=initializers.zeros()) if self._use_bias else None
        if self._num_proj:
            self._proj_kernel = self.add_weight("projection_weights", [self._num_units, self._num_proj])

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        cell, hidden = state
        recurrent = matmul(hidden, self.recurrent_kernel)
        recurrent = recurrent if self.bias is None else bias_add(recurrent, self.bias)
        pairs = zip(split(matmul(inputs, self.kernel), 8, 1), split(recurrent, 8, 1))
        joined = [x * y if position == 3 else x + y for position, (x, y) in enumerate(pairs)]
        squashers = sigmoid, relu, sigmoid, relu, tanh, sigmoid, tanh, sigmoid
        a, b, c, d, e, f, g, h = (squash(x) for squash, x in zip(squashers, joined))
        cell = tanh(tanh(a * b) + cell) * tanh(c + d)
        return self._results(cell, tanh(cell * tanh(tanh(e * f) + sigmoid(g + h))))


class UGRNNCell(UnitCell):
    """A plain cell with one gate, which decides how much of the state stays."""

    __call__ = RNNCell.__call__  # type: ignore[assignment]

    def __init__(
        self,
        num_units: int,
        initializer: Any = None,
        forget_bias: float = 1.0,
        activation: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse)
        self._initializer, self._forget_bias = initializer, forget_bias

    def call(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        gate, candidate = split(linear([inputs, state], 2 * self._num_units, True, None, self._initializer), 2, 1)
        keep = sigmoid(gate + self._forget_bias)
        output = keep * state + (1 - keep) * self._activation(candidate)
        return output, output


class ConvLSTMCell(RNNCell):
    """An LSTM whose gates are convolutions. `input_shape` leaves out the batch."""

    def __init__(
        self,
        conv_ndims: int,
        input_shape: Sequence[int],
        output_channels: int,
        kernel_shape: Sequence[int],
        use_bias: bool = True,
        skip_connection: bool = False,
        forget_bias: float = 1.0,
        initializers: Any = None,
        name: str = "conv_lstm_cell",
    ) -> None:
        """As in TensorFlow, `initializers` has no effect."""
        super().__init__(name=name)
        if conv_ndims != len(input_shape) - 1:
            raise ValueError(f"The input shape {input_shape} does not have {conv_ndims} spatial axes and channels")
        self._input_shape, self._output_channels, self._kernel_shape = input_shape, output_channels, kernel_shape
        self._use_bias, self._skip_connection, self._forget_bias = use_bias, skip_connection, forget_bias

    @property
    def state_size(self) -> Any:
        return LSTMStateTuple(*[TensorShape([*self._input_shape[:-1], self._output_channels])] * 2)

    @property
    def output_size(self) -> Any:
        *space, channels = self._input_shape
        return TensorShape([*space, self._output_channels + (channels if self._skip_connection else 0)])

    def build(self, input_shape: Any) -> None:
        channels = self._output_channels
        shape = [*self._kernel_shape, known_size(input_shape, -1) + channels, 4 * channels]
        self._kernel = self.add_weight("kernel", shape)
        self._bias = self.add_weight("biases", shape[-1:], initializer=initializers.zeros()) if self._use_bias else 0

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        cell, hidden = state
        gates = convolution(concat([inputs, hidden], -1), self._kernel, padding="SAME") + self._bias
        admit, candidate, forget, emit = split(gates, 4, -1)
        cell = sigmoid(forget + self._forget_bias) * cell + sigmoid(admit) * tanh(candidate)
        output = tanh(cell) * sigmoid(emit)
        output = concat([output, inputs], -1) if self._skip_connection else output
        return output, LSTMStateTuple(cell, output)


class Conv1DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_1d_lstm_cell", **settings: Any) -> None:
        super().__init__(1, name=name, **settings)


class Conv2DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_2d_lstm_cell", **settings: Any) -> None:
        super().__init__(2, name=name, **settings)


class Conv3DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_3d_lstm_cell", **settings: Any) -> None:
        super().__init__(3, name=name, **settings)
