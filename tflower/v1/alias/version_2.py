"""`tf.compat.v2` as TensorFlow 1.15 has it: the same graphs, with other names and orders of arguments.

A row gives a function's parameters. `new:old` has another name in `tflower.v1`, and `=` is followed by a default.
"""

import ast
import inspect
import pkgutil
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tflower.v1.alias.helpers import ResourceVariable
from tflower.v1.framework.namespaces import no_such_name

_REDUCTIONS = " ".join(f"reduce_{x}" for x in ("all", "any", "logsumexp", "max", "mean", "min", "prod", "sum"))
_SIGNS = "assert_negative assert_non_negative assert_non_positive assert_positive"
_WINDOW = "strides padding data_format='NHWC' dilations=None"
_ROWS = {
    _REDUCTIONS: "input_tensor axis=None keepdims=False",
    "argmax argmin": "input axis=None output_type='int64'",
    "assert_equal assert_greater assert_greater_equal assert_less assert_less_equal": "x y message=None summarize=None",
    "assert_near": "x y rtol=None atol=None message=None summarize=None",
    "assert_none_equal": "x y summarize=None message=None",
    "assert_rank assert_rank_at_least": "x rank message=None",
    "assert_rank_in": "x ranks message=None",
    _SIGNS: "x message=None summarize=None",
    "boolean_mask": "tensor mask axis=None",
    "concat": "values axis name='concat'",
    "range": "start limit=None delta=1 dtype=None name='range'",
    "ones zeros": "shape dtype='float32'",
    "cond": "pred true_fn=None false_fn=None",
    "confusion_matrix": "labels predictions num_classes=None weights=None dtype='int32'",
    "convert_to_tensor": "value dtype=None dtype_hint=None",
    "count_nonzero": "input:input_tensor axis=None keepdims=None dtype='int64'",
    "gather": "params indices validate_indices=None axis=None batch_dims=0",
    "gather_nd": "params indices batch_dims=0",
    "in_top_k": "targets predictions k",
    "ones_like zeros_like": "input:tensor dtype=None",
    "pad": "tensor paddings mode='CONSTANT' constant_values=0",
    "shape size": "input out_type='int32'",
    "transpose": "a perm=None conjugate=False",
    "tuple": "tensors control_inputs=None",
    "conv2d": f"input filters {_WINDOW}",
    "dropout": "x rate noise_shape=None seed=None",
    "embedding_lookup": "params ids max_norm=None",
    "moments": "x axes shift=None keepdims=False",
    "sigmoid_cross_entropy_with_logits sparse_softmax_cross_entropy_with_logits": "labels logits",
    "poisson": "shape lam dtype='float32' seed=None",
}
_PARAMETERS = {name: row for names, row in _ROWS.items() for name in names.split()}
_RENAMED = {
    "where": "where_v2",
    "random.set_seed": "set_random_seed",
    "nn.softmax_cross_entropy_with_logits": "nn.softmax_cross_entropy_with_logits_v2",
    "batch_to_space": "batch_to_space_nd",
    "space_to_batch": "space_to_batch_nd",
    "initializers": "keras.initializers",
    "optimizers": "keras.optimizers",
}
_OTHERWISE = {
    "": "data estimator feature_column hessians losses metrics saved_model summary train",
    "image": "extract_glimpse resize sample_distorted_bounding_box",
    "keras.layers": "BatchNormalization DenseFeatures GRU GRUCell LSTM LSTMCell",
    "nn": "conv1d convolution ctc_beam_search_decoder ctc_loss depthwise_conv2d embedding_lookup_sparse nce_loss pool "
    "sampled_softmax_loss separable_conv2d",
    "sparse": "reduce_max reduce_sum split",
    "strings": "split",
}
"""These behave otherwise in version 2, so they are missing."""


def _with_parameters(function: Callable[..., Any], row: str) -> Callable[..., Any]:
    parameters, old_names = [], {}
    for word in (row if " name=" in row else f"{row} name=None").split():
        names, _, default = word.partition("=")
        name, _, old_names[name] = names.partition(":")
        value = ast.literal_eval(default) if default else inspect.Parameter.empty
        parameters.append(inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=value))
    signature = inspect.Signature(parameters)

    def call(*args: Any, **keywords: Any) -> Any:
        return function(**{old_names[key] or key: x for key, x in signature.bind(*args, **keywords).arguments.items()})

    vars(call)["__signature__"], call.__name__ = signature, function.__name__
    return call


class _Namespace(ModuleType):
    def __init__(self, path: str) -> None:
        super().__init__(f"tensorflow.compat.v2.{path}".removesuffix("."))
        self._path = path

    def __getattr__(self, name: str) -> Any:
        path = f"{self._path}.{name}".removeprefix(".")
        if name.startswith("_") or name in _OTHERWISE.get(self._path, "").split():
            raise AttributeError(no_such_name(f"{self.__name__}.{name}"))
        found = pkgutil.resolve_name(f"tflower.v1:{_RENAMED.get(path, path)}")
        if isinstance(found, ModuleType) and path not in ("compat", *_RENAMED):
            found = _Namespace(path)
        elif name in _PARAMETERS and self._path in ("", "debugging", "dtypes", "math", "nn", "random"):
            found = _with_parameters(found, _PARAMETERS[name])
        vars(self)[name] = found
        return found


TOP = _Namespace("")
vars(TOP).update(Variable=ResourceVariable)
