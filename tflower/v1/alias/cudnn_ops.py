"""`cudnn_rnn_ops`: cuDNN's recurrent ops on a buffer of weights that the caller keeps, as Keras 2 does."""

from dataclasses import dataclass
from typing import Any, ClassVar

from tflower.compiler.frontend.graph import constant, raw
from tflower.runtime import dtypes


@dataclass
class CudnnLSTM:
    rnn_mode: ClassVar[str] = "lstm"
    num_layers: int
    num_units: int
    input_size: int
    input_mode: str = "linear_input"
    direction: str = "unidirectional"
    dtype: Any = dtypes.float32
    dropout: float = 0.0
    seed: int = 0

    def _run(self, x: Any, h: Any, c: Any, params: Any, is_training: bool) -> Any:
        attrs = {name: getattr(self, name) for name in ("rnn_mode", "input_mode", "direction", "dropout", "seed")}
        return raw.CudnnRNN(x, h, c, params, is_training=is_training, **attrs)

    def __call__(self, input_data: Any, input_h: Any, input_c: Any, params: Any, is_training: bool = True) -> Any:
        return self._run(input_data, input_h, input_c, params, is_training)[:3]


class CudnnGRU(CudnnLSTM):
    rnn_mode = "gru"

    def __call__(self, input_data: Any, input_h: Any, params: Any, is_training: bool = True) -> Any:  # type: ignore[override]
        return self._run(input_data, input_h, constant([], self.dtype), params, is_training)[:2]
