"""How each engine loads a case. Each gives the cheapest call that it has from NumPy arrays to new NumPy arrays.

An engine is imported by its loader, since that is part of the time to a first result, and no interpreter has them all.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from cases import Case

if TYPE_CHECKING:
    from tflower.driver.executable import Executable

Call = Callable[[], Any]
CORES = len(os.sched_getaffinity(0))


def tflower(case: Case) -> Call:
    from tflower import load

    model = load(case.model, case.inputs, case.outputs, case.signature, case.checkpoint, case.py_funcs)
    return partial(model, *case.feeds)


def tflower_executable(case: Case, file: str | None = None) -> "Executable":
    """What a `tflower.Model` hides, for a look at the code that it runs."""
    from tflower.driver.executable import Executable, State
    from tflower.driver.modules import Modules
    from tflower.driver.sources import open_source
    from tflower.runtime.dtypes import as_dtype

    path = case.folder / file if file else case.model
    source = open_source(path, case.inputs, case.outputs, case.signature, case.checkpoint)
    modules = Modules(source.module([as_dtype(x.dtype) for x in case.feeds]), source.initializer())
    state = State(case.py_funcs, source.variables(modules))
    modules.initialize(state)
    return Executable(modules.main, state, unwrap=True)


def tflower_any_batch(case: Case) -> Call:
    """After two other batch sizes, tflower compiles code that takes any."""
    executable = tflower_executable(case, case.fields["any_batch"])
    for batch in (1, 2, None):
        executable(*(x[:batch] for x in case.feeds))
    if not executable.latest or any(port.shape and port.shape[0] for port in executable.latest.description.inputs):
        raise RuntimeError("The code is still specialised for one batch size")
    return partial(executable, *case.feeds)


def _graph_def(tf: Any, case: Case) -> Any:
    from google.protobuf import text_format

    data = case.model.read_bytes()
    if case.model.suffix == ".pbtxt":
        graph_def = text_format.Parse(data, tf.GraphDef())
    elif case.model.suffix == ".meta":
        graph_def = tf.MetaGraphDef.FromString(data).graph_def
    else:
        graph_def = tf.GraphDef.FromString(data)
    for node in graph_def.node:
        node.ClearField("device")
    return graph_def


def _restore(tf: Any, session: Any, checkpoint: str) -> None:
    """Each variable takes the value that is stored under its node's name."""
    stored = tf.train.NewCheckpointReader(checkpoint)
    nodes = [op for op in session.graph.get_operations() if op.type in ("Variable", "VariableV2", "VarHandleOp")]
    assignments = []
    for node in (node for node in nodes if stored.has_tensor(node.name)):
        variable, value = node.outputs[0], stored.get_tensor(node.name)
        if node.type == "VarHandleOp":
            assignments.append(tf.raw_ops.AssignVariableOp(resource=variable, value=value))
        else:
            assignments.append(tf.raw_ops.Assign(ref=variable, value=value, validate_shape=False).op)
    session.run(assignments)


def _bound(session: Any, inputs: list[str], outputs: list[str], case: Case) -> Call:
    """`Session.run` spends most of a short call in Python. This, its private way in, does not."""
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    return partial(session._make_callable_from_options(CallableOptions(feed=inputs, fetch=outputs)), *case.feeds)


def tensorflow(case: Case) -> Call:
    import tensorflow.compat.v1 as tf

    session, inputs, outputs = tf.Session(graph=tf.Graph()), case.inputs, case.outputs
    with session.graph.as_default():
        if case.model.is_dir():
            meta_graph = tf.saved_model.load(session, ["serve"], str(case.model))
            if case.signature:
                signature = meta_graph.signature_def[case.signature]
                inputs = [signature.inputs[key].name for key in inputs]
                outputs = [signature.outputs[key].name for key in outputs]
        else:
            graph_def = _graph_def(tf, case)
            for loop in (node for node in graph_def.node if node.op in ("While", "StatelessWhile")):
                loop.attr["_lower_using_switch_merge"].b = True  # As TensorFlow's own loops ask: it is faster.
            tf.import_graph_def(graph_def, name="")
        if case.checkpoint:
            _restore(tf, session, str(case.checkpoint))
    return _bound(session, inputs, outputs, case)


def xla(case: Case) -> Call:
    import tensorflow.compat.v1 as tf

    @tf.function(jit_compile=True, autograph=False)
    def whole(*feeds: Any) -> Any:
        return tf.import_graph_def(_graph_def(tf, case), dict(zip(case.inputs, feeds)), case.outputs)

    with tf.Graph().as_default():
        inputs = [tf.placeholder(x.dtype, x.shape) for x in case.feeds]
        return _bound(tf.Session(), [x.name for x in inputs], [y.name for y in whole(*inputs)], case)


def onnxruntime(case: Case) -> Call:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(case.model.with_suffix(".onnx"), options, ["CPUExecutionProvider"])
    return partial(session.run, case.outputs, dict(zip(case.inputs, case.feeds)))


def openvino(case: Case) -> Call:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Without it, OpenVINO reports nothing.
    import openvino

    # Left to itself, it computes in bfloat16 where the processor can.
    model = openvino.compile_model(
        case.model, "CPU", {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    )
    infer, outputs = model.create_infer_request().infer, [model.output(name) for name in case.outputs]
    feeds = {model.input(name): x for name, x in zip(case.inputs, case.feeds)}

    def call() -> list[Any]:
        results = infer(feeds, share_inputs=True)
        return [results[output] for output in outputs]

    return call


PEERS = {load.__name__: load for load in (tensorflow, xla, onnxruntime, openvino)}
LOADERS: dict[str, Callable[[Case], Call]] = {"tflower": tflower, "tflower_any_batch": tflower_any_batch, **PEERS}
