"""Starting some of a model's variables from another model's checkpoint."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tflower.compiler.frontend.graph import constant, get_default_graph, name_scope
from tflower.runtime.os.files import read_bytes
from tflower.v1.framework.graphs import GraphKeys
from tflower.v1.framework.wrapping import apply
from tflower.v1.ops.arrays import zeros
from tflower.v1.state.partitioning import by_stored_name
from tflower.v1.state.variables import Variable
from tflower.v1.train.checkpoints import init_from_checkpoint, load_variable


class VocabInfo(NamedTuple):
    """Says that a variable has a row (or with `axis=1` a column) for each word of a vocabulary that has changed."""

    new_vocab: str
    new_vocab_size: int
    num_oov_buckets: int
    old_vocab: str
    old_vocab_size: int = -1
    backup_initializer: Any = None
    axis: int = 0


def _chosen(wanted: Any) -> list[Any]:
    graph = get_default_graph()
    if wanted is None or isinstance(wanted, str):
        return graph.get_collection(GraphKeys.TRAINABLE_VARIABLES, wanted)
    collected = (graph.get_collection(GraphKeys.GLOBAL_VARIABLES, x) if isinstance(x, str) else [x] for x in wanted)
    return [variable for found in collected for variable in found]


def _remap(parts: list[Variable], stored: Any, info: VocabInfo) -> None:
    """Words that the old vocabulary has keep their values. The rest, and the buckets, get the backup initializer's."""
    old = read_bytes(info.old_vocab).splitlines()[: None if info.old_vocab_size < 0 else info.old_vocab_size]
    places = {word: place for place, word in enumerate(old)}
    words = read_bytes(info.new_vocab).splitlines()[: info.new_vocab_size]
    sources = np.array([places.get(word, -1) for word in words] + [-1] * info.num_oov_buckets)
    values = np.take(stored, sources, info.axis)
    is_old = np.broadcast_to(np.expand_dims(sources >= 0, 1 - info.axis), values.shape)
    for part in parts:
        offset = part._save_slice_info.var_offset if part._save_slice_info else [0, 0]
        sizes, dtype = list(map(int, part.shape)), part.dtype.base_dtype
        region = tuple(slice(start, start + size) for start, size in zip(offset, sizes))
        with name_scope("warm_start", values=[part]):
            backup = (info.backup_initializer or zeros)(sizes, dtype=dtype)
            value = apply("SelectV2", is_old[region], constant(values[region], dtype), backup)
        part._start_from(value)


def warm_start(
    ckpt_to_initialize_from: Any,
    vars_to_warm_start: Any = ".*",
    var_name_to_vocab_info: Mapping[str, VocabInfo] | None = None,
    var_name_to_prev_var_name: Mapping[str, str] | None = None,
) -> None:
    """A pattern chooses among the trainable variables, and a list of patterns or variables among all.

    With None, only the variables that have a vocabulary are started.
    """
    vocabularies, renamed = var_name_to_vocab_info or {}, var_name_to_prev_var_name or {}
    groups = by_stored_name(_chosen(vars_to_warm_start))
    if unknown := sorted({*vocabularies, *renamed} - groups.keys()):
        raise ValueError(f"These are not among the variables to warm-start: {unknown}")
    plain: dict[str, list[Variable]] = {}
    for name, parts in groups.items():
        if name in vocabularies:
            _remap(parts, load_variable(ckpt_to_initialize_from, renamed.get(name, name)), vocabularies[name])
        elif vars_to_warm_start:
            plain.setdefault(renamed.get(name, name), []).extend(parts)
    if plain:
        init_from_checkpoint(ckpt_to_initialize_from, plain)
