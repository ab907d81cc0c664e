"""TensorFlow 1's graph API: `import tflower.v1 as tf`."""

# ruff: noqa: F401, F403
from tflower import errors
from tflower.compiler.graph import (
    Dimension,
    Graph,
    Operation,
    Tensor,
    TensorShape,
    constant,
    convert_to_tensor,
    get_default_graph,
    init_scope,
    name_scope,
)
from tflower.compiler.graph import raw as raw_ops
from tflower.compiler.graph.conversion import register_tensor_conversion_function
from tflower.compiler.graph.graphs import reset_default_graph
from tflower.runtime.errors import OpError
from tflower.runtime.protos import (
    AttrValue,
    ConfigProto,
    GPUOptions,
    GraphDef,
    GraphOptions,
    MetaGraphDef,
    NameAttrList,
    NodeDef,
    OptimizerOptions,
    RunMetadata,
    RunOptions,
)
from tflower.v1 import app, compat, dtypes, function, gfile, graph_util, logging, nest, script_ops, test
from tflower.v1.app import flags
from tflower.v1.control_flow import *
from tflower.v1.data_names import *
from tflower.v1.dtypes import *
from tflower.v1.framework import *
from tflower.v1.framework import print_ as print
from tflower.v1.framework import tuple_ as tuple
from tflower.v1.gradients import *
from tflower.v1.graph_util import *
from tflower.v1.higher_order import *
from tflower.v1.indexed_slices import IndexedSlices, IndexedSlicesValue
from tflower.v1.network_names import *
from tflower.v1.op_names import *
from tflower.v1.script_ops import py_func
from tflower.v1.script_ops import py_func as numpy_function
from tflower.v1.session import InteractiveSession, Session
from tflower.v1.specs import TensorSpec
from tflower.v1.state_names import *
from tflower.v1.subscriptions import subscribe
from tflower.v1.tensor_array import TensorArray

newaxis = None
__version__ = VERSION = "1.15.0"
"""Of the API, for programs that test it. `tflower.__version__` is tflower's own."""
