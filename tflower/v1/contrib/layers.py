"""`tf.contrib.layers`: tf-slim's layers, initializers and regularizers, and what it left out."""

import functools
import inspect
from typing import Any

from tflower.v1.alias.views import import_guest, names_of_guest
from tflower.v1.contrib import framework
from tflower.v1.feature_column import legacy
from tflower.v1.nn.embeddings import embedding_lookup, safe_embedding_lookup_sparse
from tflower.v1.ops.gradients import RegisterGradient
from tflower.v1.state.variable_scopes import variable_scope


def embed_sequence(
    ids: Any,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> Any:
    """`unique` only saves traffic between machines."""
    shape = [vocab_size, embed_dim] if vocab_size and embed_dim else None
    if shape is None and not reuse:
        raise ValueError(f"A new embedding needs `vocab_size` and `embed_dim`, which are {vocab_size} and {embed_dim}")
    with variable_scope(scope, "EmbedSequence", [ids], reuse=reuse):
        settings = {"initializer": initializer, "regularizer": regularizer, "trainable": trainable}
        return embedding_lookup(vars(framework)["model_variable"]("embeddings", shape, **settings), ids)


def recompute_grad(fn: Any = None, use_data_dep: Any = None, tupleize_grads: bool = False) -> Any:
    """A decorator, with or without arguments. `fn` runs once, and the gradient uses the values of that run."""
    if fn is None:
        return recompute_grad
    return functools.partial(fn, is_recomputing=False) if "is_recomputing" in inspect.signature(fn).parameters else fn


_NAMES = names_of_guest("tf_slim.layers") | {"utils": import_guest("tf_slim.layers.utils")}
_NAMES |= {"embed_sequence": embed_sequence, "embedding_lookup_unique": embedding_lookup}
_NAMES["safe_embedding_lookup_sparse"] = safe_embedding_lookup_sparse
_NAMES |= {name: getattr(legacy, name) for name in legacy.__all__} | {"recompute_grad": recompute_grad}
RegisterGradient("GDNLowerBound")(_NAMES["GDN"]._lower_bound_grad)  # tf-slim has lost this step.
globals().update(_NAMES)
__all__ = list(_NAMES)
