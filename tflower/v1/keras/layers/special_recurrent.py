"""Recurrent layers with convolutions for products, and those with cuDNN's weights."""

from dataclasses import KW_ONLY
from typing import Any

from tflower.compiler.frontend.graph import TensorShape
from tflower.v1.framework.wrapping import sizes_of
from tflower.v1.keras import backend as K
from tflower.v1.keras.engine.declaring import configured
from tflower.v1.keras.layers import cells
from tflower.v1.keras.layers.recurrent import OfCell
from tflower.v1.nn.windows import spatial_sizes
from tflower.v1.ops import arrays


@configured
class ConvLSTM2DCell(cells.LSTMCell):
    """Its `units` are the filters."""

    _: KW_ONLY
    kernel_size: Any
    strides: Any = 1
    padding: str = "valid"
    data_format: Any = None
    dilation_rate: Any = 1

    def _prepare(self) -> None:
        super()._prepare()
        self._axis = 1 if self.data_format == "channels_first" else -1

    def build(self, input_shape: Any) -> None:
        window, width = spatial_sizes(self.kernel_size, 2, "kernel_size"), 4 * self.units
        self.kernel = self._add_parameter("kernel", [*window, input_shape[self._axis], width])
        self.recurrent_kernel = self._add_parameter("recurrent_kernel", [*window, self.units, width], "recurrent")
        self.bias = self._add_bias(width) if self.use_bias else None
        like_input = K.placeholder(input_shape, self.dtype)
        self.state_size = [TensorShape(self._by_gate([like_input], self.kernel)[0].shape[1:])] * 2
        self.built = True

    def _by_gate(self, copies: list[Any], kernel: Any, bias: Any = None) -> list[Any]:
        """The state keeps its size."""
        window = (self.strides, self.padding, self.data_format, self.dilation_rate)
        window = window if kernel is self.kernel else (1, "same", self.data_format, 1)
        parts = [K.conv2d(x, part, *window) for x, part in zip(copies, arrays.split(kernel, len(copies), -1))]
        y = K.concatenate(parts, self._axis)
        return list(arrays.split(y if bias is None else K.bias_add(y, bias, self.data_format), 4, self._axis))


class ConvLSTM2D(OfCell):
    kind = ConvLSTM2DCell
    cell: Any

    def __init__(
        self, filters: int, kernel_size: Any, strides: Any = 1, padding: str = "valid", **options: Any
    ) -> None:
        super().__init__(filters, kernel_size=kernel_size, strides=strides, padding=padding, **options)
        self.filters = filters

    def get_initial_state(self, inputs: Any) -> list[Any]:
        first = self.cell._by_gate([inputs[:, 0]], self.cell.kernel)[0]
        return [arrays.zeros(sizes_of(first), first.dtype)] * 2

    def _cell_config(self) -> dict[str, Any]:
        config = super()._cell_config()
        return {"filters": config.pop("units")} | {key: config[key] for key in config if key != "implementation"}


class _CudnnLSTMCell(cells.LSTMCell):
    """The inputs and the state each have a bias."""

    def _add_bias(self, width: int) -> Any:
        return self._add_forgetting_bias(5 * self.units, 2 * self.units)

    def _terms(self, inputs: Any, h: Any, training: Any) -> list[Any]:
        own, kept = arrays.split(self.bias, 2)
        given = self._by_gate([inputs], _by_rows(self.kernel, 4), own)
        return [a + b for a, b in zip(given, self._by_gate([h], _by_rows(self.recurrent_kernel, 4), kept))]


class _CudnnGRUCell(cells.GRUCell):
    def _add_bias(self, width: int) -> Any:
        return self._add_parameter("bias", [2 * width])

    def _weights_in_use(self) -> tuple[Any, Any, Any]:
        return _by_rows(self.kernel, 3), _by_rows(self.recurrent_kernel, 3), arrays.split(self.bias, 2)


def _by_rows(kernel: Any, gates: int) -> Any:
    """cuDNN reads each gate's part of a kernel as a matrix with a row for each unit."""
    parts = arrays.split(kernel, gates, 1)
    return K.concatenate([arrays.transpose(K.reshape(part, part.shape.as_list()[::-1])) for part in parts])


class _Cudnn(OfCell):
    fixed: Any = {"activation": "tanh", "recurrent_activation": "sigmoid"}  # noqa: RUF012

    def __init__(self, units: int, kernel_initializer: Any = "glorot_uniform", **options: Any) -> None:
        super().__init__(units, kernel_initializer=kernel_initializer, **options | self.fixed)

    def _cell_config(self) -> dict[str, Any]:
        kinds = "units", "initializer", "regularizer", "constraint", "unit_forget_bias"
        return {key: value for key, value in super()._cell_config().items() if key.endswith(kinds)}


class CuDNNLSTM(_Cudnn):
    kind = _CudnnLSTMCell


class CuDNNGRU(_Cudnn):
    kind = _CudnnGRUCell
    fixed = _Cudnn.fixed | {"reset_after": True}
