"""`tf.contrib.rnn`: `tf.nn.rnn_cell`, and more cells and ways to run them."""

# isort: skip_file
# fmt: off
from tflower.v1.contrib.rnn.block_cells import (
    FusedRNNCell, FusedRNNCellAdaptor, GRUBlockCell, GRUBlockCellV2, LSTMBlockCell, LSTMBlockFusedCell,
    TimeReversedFusedRNN,
)
from tflower.v1.contrib.rnn.cells import (
    Conv1DLSTMCell, Conv2DLSTMCell, Conv3DLSTMCell, ConvLSTMCell, CoupledInputForgetGateLSTMCell,
    LayerNormBasicLSTMCell, NASCell, UGRNNCell,
)
from tflower.v1.contrib.rnn.stacks import stack_bidirectional_dynamic_rnn, stack_bidirectional_rnn
from tflower.v1.contrib.rnn.wrappers import (
    AttentionCellWrapper, EmbeddingWrapper, HighwayWrapper, InputProjectionWrapper, OutputProjectionWrapper,
)
from tflower.v1.nn.cell_wrappers import DeviceWrapper, DropoutWrapper, ResidualWrapper
from tflower.v1.nn.cells import (
    BasicLSTMCell, BasicRNNCell, GRUCell, LayerRNNCell, LSTMCell, LSTMStateTuple, MultiRNNCell, RNNCell,
)
from tflower.v1.nn.recurrence import static_bidirectional_rnn, static_rnn, static_state_saving_rnn

__all__ = [
    "AttentionCellWrapper", "BasicLSTMCell", "BasicRNNCell", "Conv1DLSTMCell", "Conv2DLSTMCell", "Conv3DLSTMCell",
    "ConvLSTMCell", "CoupledInputForgetGateLSTMCell", "DeviceWrapper", "DropoutWrapper", "EmbeddingWrapper",
    "FusedRNNCell", "FusedRNNCellAdaptor", "GRUBlockCell", "GRUBlockCellV2", "GRUCell", "HighwayWrapper",
    "InputProjectionWrapper", "LSTMBlockCell", "LSTMBlockFusedCell", "LSTMCell", "LSTMStateTuple",
    "LayerNormBasicLSTMCell", "LayerRNNCell", "MultiRNNCell", "NASCell", "OutputProjectionWrapper", "RNNCell",
    "ResidualWrapper", "TimeReversedFusedRNN", "UGRNNCell", "stack_bidirectional_dynamic_rnn",
    "stack_bidirectional_rnn", "static_bidirectional_rnn", "static_rnn", "static_state_saving_rnn",
]
