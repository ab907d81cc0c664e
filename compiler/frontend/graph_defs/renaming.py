"""Sets apart the names of a GraphDef that no name scope covers: of functions, shared resources and callbacks."""

import re
from collections.abc import Iterable, Mapping

from tflower.runtime import protos


def set_apart(graph_def: protos.GraphDef, scope: str, tokens: Mapping[str, str]) -> protos.GraphDef:
    """A copy that can join any graph in which `scope` is unused. Its nodes keep their names."""
    copy = protos.GraphDef()
    copy.CopyFrom(graph_def)
    library, stem = copy.library, re.sub(r"\W", "_", scope)
    functions = {function.signature.name: stem + function.signature.name for function in library.function}
    for function in library.function:
        function.signature.name = functions[function.signature.name]
    for pair in library.gradient:
        pair.function_name, pair.gradient_func = (functions.get(n, n) for n in (pair.function_name, pair.gradient_func))
    for node in (*copy.node, *(node for function in library.function for node in function.node_def)):
        node.op = functions.get(node.op, node.op)
        _rename_functions(node.attr.values(), functions)
        if "shared_name" in node.attr and node.attr["shared_name"].s:
            node.attr["shared_name"].s = scope.encode() + node.attr["shared_name"].s
        if "token" in node.attr and (token := tokens.get(node.attr["token"].s.decode(errors="surrogateescape"))):
            node.attr["token"].s = token.encode()
    return copy


def _rename_functions(attrs: Iterable[protos.AttrValue], names: Mapping[str, str]) -> None:
    for attr in attrs:
        for reference in [attr.func] if attr.HasField("func") else attr.list.func:
            reference.name = names.get(reference.name, reference.name)
            _rename_functions(reference.attr.values(), names)
