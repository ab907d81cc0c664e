"""`tf.contrib.cudnn_rnn`: whole recurrent networks as one op, and cells that compute the same.

A Saver stores a network twice: as its one vector, and under the names and in the layout of those cells.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from tflower.compiler.frontend.graph import Tensor, TensorShape, build, constant, init_scope, raw
from tflower.compiler.ops.nn.cudnn_parameters import Layout
from tflower.runtime import dtypes
from tflower.v1.contrib.rnn.block_cells import LSTMBlockCell
from tflower.v1.framework.graphs import GraphKeys, add_to_collection
from tflower.v1.framework.wrapping import sizes_of
from tflower.v1.nn.cells import GRUCell, affine
from tflower.v1.nn.layer import Layer, known_size
from tflower.v1.ops import random
from tflower.v1.ops.arrays import concat, fill, reshape, split, transpose, zeros
from tflower.v1.ops.elementwise import add_n, cast
from tflower.v1.state import initializers
from tflower.v1.state.assignment import assign
from tflower.v1.state.variable_scopes import variable_scope
from tflower.v1.state.variables import global_variables

__all__ = [
    "CUDNN_GRU", "CUDNN_INPUT_AUTO_MODE", "CUDNN_INPUT_LINEAR_MODE", "CUDNN_INPUT_SKIP_MODE", "CUDNN_LSTM",
    "CUDNN_RNN_BIDIRECTION", "CUDNN_RNN_RELU", "CUDNN_RNN_TANH", "CUDNN_RNN_UNIDIRECTION", "CudnnCompatibleGRUCell",
    "CudnnCompatibleLSTMCell", "CudnnGRU", "CudnnLSTM", "CudnnRNNRelu", "CudnnRNNTanh",
]  # fmt: skip

CUDNN_LSTM, CUDNN_GRU, CUDNN_RNN_RELU, CUDNN_RNN_TANH = "lstm", "gru", "rnn_relu", "rnn_tanh"
CUDNN_RNN_UNIDIRECTION, CUDNN_RNN_BIDIRECTION = "unidirectional", "bidirectional"
CUDNN_INPUT_LINEAR_MODE, CUDNN_INPUT_SKIP_MODE, CUDNN_INPUT_AUTO_MODE = "linear_input", "skip_input", "auto_select"


class CudnnCompatibleLSTMCell(LSTMBlockCell):
    def __init__(self, num_units: int, reuse: Any = None) -> None:
        super().__init__(num_units, forget_bias=0.0, reuse=reuse, name="cudnn_compatible_lstm_cell")


class CudnnCompatibleGRUCell(GRUCell):
    """Its reset gate applies after the product with the state."""

    def __init__(self, num_units: int, reuse: Any = None, kernel_initializer: Any = None) -> None:
        super().__init__(num_units, None, reuse, kernel_initializer)

    def _build_candidate(self, features: int) -> None:
        units, sides = self._num_units, {"input": features, "hidden": self._num_units}
        self._kernels = [
            self.add_weight(f"candidate/{side}_projection/kernel", [rows, units], None, self._kernel_initializer)
            for side, rows in sides.items()
        ]
        self._biases = [
            self.add_weight(f"candidate/{side}_projection/bias", [units], None, initializers.zeros()) for side in sides
        ]

    def _candidate(self, inputs: Tensor, state: Tensor, reset: Tensor) -> Any:
        new, old = map(affine, ([inputs], [state]), self._kernels, self._biases)
        return new + reset * old


class _CellForm(NamedTuple):
    """How a cell holds a layer. The network has a matrix and a bias for each gate's input, and then for its state."""

    scope: str
    gates: int
    maps: Mapping[str, Sequence[Sequence[int]]]
    """For each kernel's and bias's prefix, and each block of their columns, the network's parts that add up there."""


_PLAIN = _CellForm("basic_rnn_cell", 1, {"": [(0, 1)]})
_FORMS = {
    CUDNN_LSTM: _CellForm("cudnn_compatible_lstm_cell", 4, {"": [(0, 4), (2, 6), (1, 5), (3, 7)]}),
    CUDNN_GRU: _CellForm(
        "cudnn_compatible_gru_cell",
        3,
        {"gates/": [(0, 3), (1, 4)], "candidate/input_projection/": [(2,)], "candidate/hidden_projection/": [(5,)]},
    ),
    CUDNN_RNN_RELU: _PLAIN,
    CUDNN_RNN_TANH: _PLAIN,
}


class _AsCells:
    """What a Saver stores of a network besides its vector."""

    def __init__(self, network: "_CudnnRNN") -> None:
        self._network, self.name = network, f"{network.kernel.op.name}_saveable"

    def _maps(self) -> Iterator[tuple[str, list[list[int]]]]:
        """Each affine map's full prefix, with the numbers of its parts among all of the network's."""
        network, form = self._network, _FORMS[self._network.rnn_mode]
        paths = ["rnn/multi_rnn_cell/cell_{}"]
        if network.num_dirs == 2:
            paths = [f"stack_bidirectional_rnn/cell_{{}}/bidirectional_rnn/{way}" for way in ("fw", "bw")]
        for sweep, (layer, path) in enumerate(itertools.product(range(network.num_layers), paths)):
            for prefix, blocks in form.maps.items():
                numbers = [[2 * form.gates * sweep + part for part in block] for block in blocks]
                yield f"{network.scope_name}/{path.format(layer)}/{form.scope}/{prefix}", numbers

    def saved(self, name: str) -> dict[str, Tensor]:
        network, tensors = self._network, {}
        count = len(network.canonical_bias_shapes)
        matrices, biases = network.convert("CudnnRNNParamsToCanonical", network.kernel, num_params=count)
        for prefix, blocks in self._maps():
            tensors[f"{prefix}kernel"] = transpose(concat([concat([matrices[n] for n in x], 1) for x in blocks], 0))
            tensors[f"{prefix}bias"] = concat([add_n([biases[n] for n in block]) for block in blocks], 0)
        return tensors

    def restored(self, values: Sequence[Tensor]) -> Any:
        """Biases that add up get equal shares."""
        network, shapes = self._network, self._network.canonical_weight_shapes
        parts = {}
        for (_, blocks), kernel, bias in zip(self._maps(), values[::2], values[1::2]):
            for block, rows, total in zip(
                blocks, split(transpose(kernel, [1, 0]), len(blocks)), split(bias, len(blocks))
            ):
                for number, matrix in zip(block, split(rows, [shapes[n][1] for n in block], 1)):
                    parts[number] = matrix, total / len(block)
        matrices, biases = zip(*(parts[number] for number in range(len(shapes))))
        return assign(network.kernel, network.convert("CudnnRNNCanonicalToParams", matrices, biases))


class _CudnnRNN(Layer):
    """Its state is a tuple of tensors [layers * directions, batch, units]: the output, and an LSTM's memory."""

    rnn_mode: ClassVar[str]

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        input_mode: str = CUDNN_INPUT_LINEAR_MODE,
        direction: str = CUDNN_RNN_UNIDIRECTION,
        dropout: float = 0.0,
        seed: int | None = None,
        dtype: Any = dtypes.float32,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        if direction not in (CUDNN_RNN_UNIDIRECTION, CUDNN_RNN_BIDIRECTION):
            raise ValueError(f"`direction` must be 'unidirectional' or 'bidirectional', but is {direction!r}")
        self.num_layers, self.num_units, self.input_mode, self.direction = num_layers, num_units, input_mode, direction
        self.num_dirs, self._dropout, self._seed = 1 + (direction == CUDNN_RNN_BIDIRECTION), dropout, seed
        self._kernel_initializer = kernel_initializer or initializers.glorot_uniform(seed=seed)
        self._bias_initializer = bias_initializer or initializers.zeros()

    def state_shape(self, batch_size: Any) -> tuple[list[Any], ...]:
        return ([self.num_layers * self.num_dirs, batch_size, self.num_units],) * (1 + (self.rnn_mode == CUDNN_LSTM))

    @property
    def _attrs(self) -> dict[str, str]:
        return {"rnn_mode": self.rnn_mode, "input_mode": self.input_mode, "direction": self.direction}

    def convert(self, op_type: str, *parameters: Any, **attrs: Any) -> Any:
        return build(op_type, self.num_layers, self.num_units, self.input_size, *parameters, **self._attrs, **attrs)

    def build(self, input_shape: Any) -> None:
        """Programs call this themselves too, outside the layer's scope."""
        if self.built:
            return
        self.input_size = known_size(TensorShape(input_shape).with_rank(3), 2)
        sizes = self.num_layers, self.num_units, self.input_size
        matrices, biases = Layout.of(*sizes, self.rnn_mode, self.input_mode, self.direction, 0).canonical_shapes()
        self.canonical_weight_shapes, self.canonical_bias_shapes = matrices, biases
        usual = self.name or f"cudnn_{self.rnn_mode}"
        with variable_scope(self._scope, usual, auxiliary_name_scope=False) as self._scope, init_scope():
            first = [self._kernel_initializer(shape, dtype=self.dtype) for shape in matrices]
            first += [self._bias_initializer(shape, dtype=self.dtype) for shape in biases]
            count = len(global_variables())
            self.kernel = self.add_weight("opaque_kernel", None, None, concat([reshape(x, [-1]) for x in first], 0))
        self.saveable, self.built = _AsCells(self), True
        if len(global_variables()) > count:
            add_to_collection(GraphKeys.SAVEABLE_OBJECTS, self.saveable)

    def call(
        self,
        inputs: Tensor,
        initial_state: Any = None,
        sequence_lengths: Any = None,
        time_major: bool = True,
        training: bool = True,
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        times, batch = sizes_of(inputs)[:2] if time_major else sizes_of(inputs)[1::-1]
        if initial_state is None:
            shapes = (shape if time_major else [shape[1], shape[0], shape[2]] for shape in self.state_shape(batch))
            initial_state = tuple(zeros(shape, self.dtype) for shape in shapes)
        if not isinstance(initial_state, tuple) or len(initial_state) != len(self.state_shape(batch)):
            raise TypeError(f"`initial_state` must be a tuple of {len(self.state_shape(batch))}, not {initial_state!r}")
        hidden, memory, *_ = (*initial_state, constant([], self.dtype))
        lengths = fill([batch], times) if sequence_lengths is None else cast(sequence_lengths, dtypes.int32)
        seed, seed2 = random.get_seed(self._seed)
        attrs = {"dropout": self._dropout, "seed": seed, "seed2": seed2, "is_training": training, **self._attrs}
        output, *state = raw.CudnnRNNV3(inputs, hidden, memory, self.kernel, lengths, time_major=time_major, **attrs)
        return output, tuple(state[: len(initial_state)])


class CudnnLSTM(_CudnnRNN):
    rnn_mode = CUDNN_LSTM


class CudnnGRU(_CudnnRNN):
    rnn_mode = CUDNN_GRU


class CudnnRNNRelu(_CudnnRNN):
    rnn_mode = CUDNN_RNN_RELU


class CudnnRNNTanh(_CudnnRNN):
    rnn_mode = CUDNN_RNN_TANH
