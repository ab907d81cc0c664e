"""`tf.contrib.framework`: tf-slim's `arg_scope` and variables, and older spellings of what moved into the core."""

from typing import Any

from tflower.compiler.frontend.graph import get_default_graph
from tflower.v1 import train
from tflower.v1.alias import decorators, helpers
from tflower.v1.alias.views import names_of_guest
from tflower.v1.framework import graphs, nest, sparse_tensor, specs
from tflower.v1.ops import indexing

_NAMES: dict[str, Any] = {
    **names_of_guest("tf_slim.ops.arg_scope"),
    **names_of_guest("tf_slim.ops.variables"),
    **{
        name: getattr(train, name)
        for name in ("init_from_checkpoint", "list_variables", "load_checkpoint", "load_variable")
    },
    **dict.fromkeys(("deprecated", "deprecated_arg_values", "deprecated_args"), decorators.unchanged),
    "argsort": indexing.argsort,
    "convert_to_tensor_or_sparse_tensor": sparse_tensor.convert_to_tensor_or_sparse_tensor,
    "get_graph_from_inputs": helpers.graph_from_inputs,
    "get_name_scope": lambda: get_default_graph().get_name_scope(),
    "is_tensor": graphs.is_tensor,
    "nest": nest,
    "smart_cond": helpers.smart_cond,
    "smart_constant_value": helpers.smart_constant_value,
    "TensorSpec": specs.TensorSpec,
    "prepend_name_scope": helpers.prepend_name_scope,
    "strip_name_scope": helpers.strip_name_scope,
    "sort": indexing.sort,
}
globals().update(_NAMES)
__all__ = list(_NAMES)
