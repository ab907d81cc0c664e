"""Makes a signature of a saved function: a call at the top of the graph, on placeholders and on what it captures."""

from dataclasses import replace
from typing import Any

from tflower.compiler.frontend.model_files.objects import bound_tensors, children, saved_object
from tflower.compiler.frontend.model_files.opening import Signature, StoredModel
from tflower.compiler.frontend.model_files.restoration import table_objects
from tflower.compiler.frontend.model_files.traces import CALL, Trace, find_trace, saved_functions, traces_of
from tflower.compiler.frontend.model_files.trainability import trainable_nodes
from tflower.runtime import protos
from tflower.runtime.errors import DataLossError, InvalidArgumentError, UnimplementedError
from tflower.runtime.formats.attributes import encode_shape


def default_function(stored: StoredModel) -> str | None:
    """What to call in a model of objects that has no signature: `__call__`, or else the only function."""
    if stored.signatures or not stored.objects.nodes:
        return None
    names = list(saved_functions(stored.objects))
    if not names:
        raise InvalidArgumentError("The SavedModel has no signature and no traced function, so nothing in it can run")
    usual = [name for name in names if ":" not in name] or names
    if CALL in usual or len(usual) == 1:
        return CALL if CALL in usual else usual[0]
    listed = ", ".join(map(repr, names[:20]))
    raise InvalidArgumentError(f"The SavedModel has no signature. Choose a function among {listed}")


def with_function(stored: StoredModel, name: str) -> StoredModel:
    """The model with this function as its chosen signature. Its graph gains nodes."""
    trace, caller = find_trace(stored.objects, name), _Caller(stored)
    inputs: dict[str, str] = {}
    for (key, port), parameter in zip(trace.inputs.items(), caller.signature(trace).input_arg):
        attrs = {"dtype": {"type": parameter.type}, "shape": {"shape": encode_shape(port.shape)}}
        inputs[key] = caller.add(f"input_{len(inputs)}", "Placeholder", attr=attrs) + ":0"
    call = caller.call(trace, list(inputs.values()))
    outputs = {key: f"{call}:{index}" for index, key in enumerate(trace.outputs)}
    signatures = {**stored.signatures, name: Signature(inputs, outputs)}
    return replace(stored, signatures=signatures, signature_key=name, trainable=trainable_nodes(stored.meta_graph))


class _Caller:
    def __init__(self, stored: StoredModel) -> None:
        assert stored.meta_graph
        self.meta_graph, self.objects = stored.meta_graph, stored.objects
        self.names = {node.name for node in stored.graph_def.node}
        self.tensors = table_objects(stored) | {number: name for name, number in bound_tensors(stored.meta_graph)}
        self._making: set[int] = set()

    def add(self, name: str, op: str, **fields: Any) -> str:
        name = f"function/{name}"
        while name in self.names:
            name += "_"
        self.names.add(name)
        self.meta_graph.graph_def.node.add(name=name, op=op, **fields)
        return name

    def signature(self, trace: Trace) -> protos.OpDef:
        for function in self.meta_graph.graph_def.library.function:
            if function.signature.name == trace.function:
                return function.signature
        raise DataLossError(f"The model describes the function '{trace.function}', but does not hold it")

    def call(self, trace: Trace, arguments: list[str]) -> str:
        signature = self.signature(trace)
        operands = [*arguments, *map(self._captured, self.objects.concrete_functions[trace.function].bound_inputs)]
        if len(operands) != len(signature.input_arg) or len(trace.outputs) > len(signature.output_arg):
            raise UnimplementedError(f"The function '{trace.function}' takes or gives what is not made of tensors")
        attrs = {
            "f": {"func": {"name": trace.function}},
            "Tin": {"list": {"type": [argument.type for argument in signature.input_arg]}},
            "Tout": {"list": {"type": [argument.type for argument in signature.output_arg]}},
        }
        return self.add(trace.function, "StatefulPartitionedCall", input=operands, attr=attrs)

    def _captured(self, number: int) -> str:
        """A table that the model's own init op or saver fills must be the very node that they know."""
        if number not in self.tensors:
            if number in self._making:
                raise DataLossError(f"The model's graph of objects is damaged: object {number} is made of itself")
            self._making.add(number)
            self.tensors[number] = self._make(number)
        return self.tensors[number]

    def _make(self, number: int) -> str:
        saved, assets = saved_object(self.objects, number), self.meta_graph.asset_file_def
        if saved.HasField("constant"):
            return str(saved.constant.operation)
        if saved.HasField("asset") and 0 <= saved.asset.asset_file_def_index < len(assets):
            return str(assets[saved.asset.asset_file_def_index].tensor_info.name)
        if saved.HasField("variable"):
            attrs = {"dtype": {"type": saved.variable.dtype}, "shape": {"shape": saved.variable.shape}}
            return self.add(f"variable_{number}", "VarHandleOp", attr=attrs)
        creator = children(self.objects, number).get("_create_resource")
        if creator is not None and (traces := traces_of(self.objects, creator)):
            return self.call(traces[0], [])
        raise UnimplementedError(f"The function captures object {number}, which is no tensor, variable, file or table")
