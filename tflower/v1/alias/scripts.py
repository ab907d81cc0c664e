"""The functions of `tensorflow.python.tools` that programs call: freezing a graph, and printing a checkpoint."""

from google.protobuf import text_format

from tflower.compiler.frontend.graph import Graph, raw
from tflower.compiler.frontend.model_files.restoration import VARIABLE_OPS
from tflower.runtime import protos
from tflower.runtime.os.files import read_bytes, write_atomically
from tflower.v1 import train
from tflower.v1.framework.graph_defs import import_graph_def
from tflower.v1.framework.graph_util import convert_variables_to_constants, extract_sub_graph
from tflower.v1.sessions.session import Session


def print_tensors_in_checkpoint_file(
    file_name: str, tensor_name: str | None, all_tensors: bool, all_tensor_names: bool = False
) -> None:
    reader = train.NewCheckpointReader(file_name)
    if not (tensor_name or all_tensors or all_tensor_names):
        print(reader.debug_string().decode())
        return
    for name in sorted(reader.get_variable_to_shape_map()) if all_tensors or all_tensor_names else [str(tensor_name)]:
        print("tensor_name: ", name)
        if all_tensors or not all_tensor_names:
            print(reader.get_tensor(name))


def _names(text: str) -> list[str]:
    return [name for name in text.replace(" ", "").split(",") if name]


def freeze_graph(
    input_graph: str,
    input_saver: str,
    input_binary: bool,
    input_checkpoint: str,
    output_node_names: str,
    restore_op_name: str,
    filename_tensor_name: str,
    output_graph: str,
    clear_devices: bool,
    initializer_nodes: str,
    variable_names_whitelist: str = "",
    variable_names_blacklist: str = "",
) -> protos.GraphDef:
    """Each variable takes the checkpoint's value of its own name. As in TensorFlow, the two op names are not used."""
    if input_saver:
        raise NotImplementedError("tflower restores variables by their names: leave `input_saver` empty")
    data = read_bytes(input_graph)
    graph_def = protos.GraphDef.FromString(data) if input_binary else text_format.Parse(data, protos.GraphDef())
    for node in graph_def.node if clear_devices else ():
        node.device = ""
    outputs, reader = _names(output_node_names), train.NewCheckpointReader(input_checkpoint)
    with Session(graph=Graph()) as session:
        import_graph_def(graph_def, name="")
        stored = [node.name for node in extract_sub_graph(graph_def, outputs).node if node.op in VARIABLE_OPS]
        for name in filter(reader.has_tensor, stored):
            handle, value = session.graph.get_tensor_by_name(f"{name}:0"), reader.get_tensor(name)
            is_resource = handle.op.type == "VarHandleOp"
            session.run(raw.AssignVariableOp(handle, value) if is_resource else raw.Assign(handle, value))
        session.run(_names(initializer_nodes))
        lists = _names(variable_names_whitelist) or None, _names(variable_names_blacklist)
        frozen = convert_variables_to_constants(session, graph_def, outputs, *lists)
    if output_graph:
        with write_atomically(output_graph) as file:
            file.write(frozen.SerializeToString())
    return frozen
