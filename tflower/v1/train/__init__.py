"""`tf.train`: optimizers, the global step, checkpoints, monitored sessions, and the protos of training data."""

# ruff: noqa: F403, F405
from types import SimpleNamespace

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
from tflower.v1.framework.devices import OfClusters, replica_device_setter
from tflower.v1.io.event_files import FileWriter as SummaryWriter
from tflower.v1.io.event_files import summary_iterator
from tflower.v1.train.averages import ExponentialMovingAverage
from tflower.v1.train.basic_hooks import (
    CheckpointSaverHook,
    CheckpointSaverListener,
    FeedFnHook,
    FinalOpsHook,
    GlobalStepWaiterHook,
    LoggingTensorHook,
    NanLossDuringTrainingError,
    NanTensorHook,
    ProfilerHook,
    StepCounterHook,
    StopAtStepHook,
    SummarySaverHook,
)
from tflower.v1.train.checkpoints import CheckpointReader as NewCheckpointReader
from tflower.v1.train.checkpoints import init_from_checkpoint, list_variables, load_checkpoint, load_variable
from tflower.v1.train.coordination import Coordinator, QueueRunner, add_queue_runner, start_queue_runners
from tflower.v1.train.hooks import (
    SecondOrStepTimer,
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)
from tflower.v1.train.inputs import *
from tflower.v1.train.meta_graphs import export_meta_graph, write_graph
from tflower.v1.train.monitored import MonitoredSession, MonitoredTrainingSession, SingularMonitoredSession
from tflower.v1.train.object_checkpoints import Checkpoint, CheckpointManager
from tflower.v1.train.optimizer import Optimizer
from tflower.v1.train.optimizers import (
    AdadeltaOptimizer,
    AdagradDAOptimizer,
    AdagradOptimizer,
    AdamOptimizer,
    FtrlOptimizer,
    GradientDescentOptimizer,
    MomentumOptimizer,
    ProximalAdagradOptimizer,
    ProximalGradientDescentOptimizer,
    RMSPropOptimizer,
)
from tflower.v1.train.saver import (
    Saver,
    checkpoint_exists,
    checkpoints_iterator,
    get_checkpoint_mtimes,
    get_checkpoint_state,
    import_meta_graph,
    latest_checkpoint,
    remove_checkpoint,
    update_checkpoint_state,
)
from tflower.v1.train.scaffolds import ChiefSessionCreator, Scaffold, SessionCreator, SessionManager
from tflower.v1.train.schedules import (
    cosine_decay,
    cosine_decay_restarts,
    exponential_decay,
    inverse_time_decay,
    linear_cosine_decay,
    natural_exp_decay,
    piecewise_constant,
    polynomial_decay,
)
from tflower.v1.train.steps import (
    assert_global_step,
    create_global_step,
    get_global_step,
    get_or_create_global_step,
    global_step,
)
from tflower.v1.train.supervisor import LooperThread, Supervisor
from tflower.v1.train.warm_starting import VocabInfo, warm_start

ClusterSpec = Server = SyncReplicasOptimizer = OfClusters
piecewise_constant_decay = piecewise_constant
queue_runner = SimpleNamespace(
    QueueRunner=QueueRunner, add_queue_runner=add_queue_runner, start_queue_runners=start_queue_runners
)

__all__ = [
    "AdadeltaOptimizer", "AdagradDAOptimizer", "AdagradOptimizer", "AdamOptimizer", "BytesList", "Checkpoint",
    "CheckpointManager", "CheckpointSaverHook", "CheckpointSaverListener", "ChiefSessionCreator", "ClusterSpec",
    "Coordinator", "Example", "ExponentialMovingAverage", "Feature", "FeatureList", "FeatureLists", "Features",
    "FeedFnHook", "FinalOpsHook", "FloatList", "FtrlOptimizer", "GlobalStepWaiterHook", "GradientDescentOptimizer",
    "Int64List", "LoggingTensorHook", "LooperThread", "MomentumOptimizer", "MonitoredSession",
    "MonitoredTrainingSession", "NanLossDuringTrainingError", "NanTensorHook", "NewCheckpointReader", "Optimizer",
    "ProfilerHook", "ProximalAdagradOptimizer", "ProximalGradientDescentOptimizer", "QueueRunner", "RMSPropOptimizer",
    "Saver", "SaverDef", "Scaffold", "SecondOrStepTimer", "SequenceExample", "Server", "SessionCreator",
    "SessionManager", "SessionRunArgs", "SessionRunContext", "SessionRunHook", "SessionRunValues",
    "SingularMonitoredSession", "StepCounterHook", "StopAtStepHook", "SummarySaverHook", "SummaryWriter", "Supervisor",
    "SyncReplicasOptimizer", "VocabInfo", "add_queue_runner", "assert_global_step", "batch", "batch_join",
    "checkpoint_exists", "checkpoints_iterator", "cosine_decay", "cosine_decay_restarts", "create_global_step",
    "exponential_decay", "export_meta_graph", "get_checkpoint_mtimes", "get_checkpoint_state", "get_global_step",
    "get_or_create_global_step", "global_step", "import_meta_graph", "init_from_checkpoint", "input_producer",
    "inverse_time_decay", "latest_checkpoint", "limit_epochs", "linear_cosine_decay", "list_variables",
    "load_checkpoint", "load_variable", "match_filenames_once", "maybe_batch", "maybe_batch_join",
    "maybe_shuffle_batch", "maybe_shuffle_batch_join", "natural_exp_decay", "piecewise_constant",
    "piecewise_constant_decay", "polynomial_decay", "queue_runner", "range_input_producer", "remove_checkpoint",
    "replica_device_setter", "shuffle_batch", "shuffle_batch_join", "slice_input_producer", "start_queue_runners",
    "string_input_producer", "summary_iterator", "update_checkpoint_state", "warm_start", "write_graph",
]  # fmt: skip
