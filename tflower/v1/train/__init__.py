"""`tf.train`: optimizers, the global step, checkpoints, and the protos of training data."""

# ruff: noqa: F401, F403
from tflower.runtime.protos import (
    BytesList,
    Example,
    Feature,
    FeatureList,
    FeatureLists,
    Features,
    FloatList,
    Int64List,
    SaverDef,
    SequenceExample,
)
from tflower.v1.summary import FileWriter as SummaryWriter
from tflower.v1.summary import summary_iterator
from tflower.v1.train import coordination as queue_runner
from tflower.v1.train.averages import ExponentialMovingAverage
from tflower.v1.train.checkpoints import CheckpointReader as NewCheckpointReader
from tflower.v1.train.checkpoints import CheckpointReader as load_checkpoint
from tflower.v1.train.checkpoints import init_from_checkpoint, list_variables, load_variable
from tflower.v1.train.coordination import Coordinator, QueueRunner, add_queue_runner, start_queue_runners
from tflower.v1.train.inputs import *
from tflower.v1.train.meta_graphs import export_meta_graph, write_graph
from tflower.v1.train.optimizer import Optimizer
from tflower.v1.train.optimizers import (
    AdadeltaOptimizer,
    AdagradOptimizer,
    AdamOptimizer,
    FtrlOptimizer,
    GradientDescentOptimizer,
    MomentumOptimizer,
    RMSPropOptimizer,
)
from tflower.v1.train.saver import (
    Saver,
    checkpoint_exists,
    get_checkpoint_state,
    import_meta_graph,
    latest_checkpoint,
    remove_checkpoint,
)
from tflower.v1.train.steps import (
    cosine_decay,
    create_global_step,
    exponential_decay,
    get_global_step,
    get_or_create_global_step,
    global_step,
    inverse_time_decay,
    natural_exp_decay,
    piecewise_constant,
    polynomial_decay,
)
from tflower.v1.train.steps import piecewise_constant as piecewise_constant_decay
