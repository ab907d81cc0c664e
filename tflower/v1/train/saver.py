"""Saving and restoring variables, in TensorFlow's checkpoint format."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol, runtime_checkable

from tflower.compiler.frontend.graph import Graph, Operation, Tensor, constant, get_default_graph, name_scope, raw
from tflower.runtime import protos
from tflower.runtime.errors import InvalidArgumentError, NotFoundError
from tflower.runtime.formats import checkpoint_paths as paths
from tflower.runtime.formats.checkpoints import read_checkpoint
from tflower.runtime.formats.tensors import is_quantized
from tflower.runtime.os import folders
from tflower.v1 import logging
from tflower.v1.framework.graphs import GraphKeys, group
from tflower.v1.framework.wrapping import apply, as_list
from tflower.v1.state.partitioning import by_stored_name, parts_of, slice_spec
from tflower.v1.state.variables import Variable, global_variables
from tflower.v1.train import meta_graphs


@runtime_checkable
class Saveable(Protocol):
    """Something other than a variable that a Saver stores, as tensors by name."""

    def saved(self, name: str) -> dict[str, Tensor]: ...

    def restored(self, values: Sequence[Tensor]) -> Any:
        """The op that takes those tensors back."""


def _named(var_list: Mapping[str, Any] | Iterable[Any]) -> list[tuple[str, Any]]:
    groups = var_list if isinstance(var_list, Mapping) else by_stored_name(var_list)
    return [(name, part) for name in sorted(groups) for item in as_list(groups[name]) for part in parts_of(item)]


def _saved(name: str, item: Any) -> dict[str, Tensor]:
    if isinstance(item, Saveable):
        return item.saved(name)
    if not isinstance(item, Variable) and not (isinstance(item, Tensor) and item.dtype.is_ref):
        raise TypeError(f"A Saver takes variables and mutable tables, but '{name}' is {item!r}")
    return {name: item.as_tensor()}


def _is_quantized(item: Any) -> bool:
    """Only an imported variable can be, and its dtype here is the integer type that stores it."""
    encoded = {} if isinstance(item, Saveable) else item.op.encoded
    return "dtype" in encoded and is_quantized(encoded["dtype"].type)


def _restored(item: Any, values: list[Tensor], reshape: bool) -> Any:
    if isinstance(item, Saveable):
        return item.restored(values)
    is_known = item.shape.is_fully_defined()
    value = raw.Reshape(values[0], item.shape) if reshape and is_known else values[0]
    return (
        apply("Assign", item, value, validate_shape=is_known)
        if item.dtype.is_ref
        else raw.AssignVariableOp(item, value)
    )


class Saver:
    """`var_list` lists variables, or maps their names in the checkpoint to them. By default it has all global ones.

    A checkpoint is one shard in format V2, whatever `sharded` and `write_version` say; both formats can be restored.
    """

    def __init__(
        self,
        var_list: Mapping[str, Any] | Iterable[Any] | None = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        saver_def: protos.SaverDef | None = None,
        builder: Any = None,
        defer_build: bool = False,
        allow_empty: bool = False,
        write_version: int = 2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        if builder is not None:
            raise ValueError("A Saver makes its own ops, and cannot take a `builder`")
        self._step_format = "{}-{:08d}" if pad_step_number else "{}-{}"
        self._recent: list[tuple[str, float]] = []  # Each checkpoint that may yet be deleted, and when it was made.
        self._last_kept = time.time()
        self._items: list[tuple[str, Any]] = []
        self._unbuilt: tuple[Any, ...] | None = None  # What `build` needs, until it has run.
        self._of_objects: dict[tuple[str, ...], Saver] = {}
        if saver_def is not None:
            self.saver_def = saver_def
            return
        self.saver_def = protos.SaverDef(
            max_to_keep=max_to_keep or 0, keep_checkpoint_every_n_hours=keep_checkpoint_every_n_hours, version="V2"
        )
        self._unbuilt = (var_list, name, filename or "model", reshape, allow_empty)
        if not defer_build:
            self.build()
        elif var_list:
            raise ValueError("If `var_list` is provided then build cannot be deferred")

    def build(self) -> None:
        """Add the ops, once. Without a `var_list`, they cover the variables that exist now."""
        if self._unbuilt is None:
            return
        var_list, name, filename, reshape, allow_empty = self._unbuilt
        everything = global_variables() + get_default_graph().get_collection(GraphKeys.SAVEABLE_OBJECTS)
        self._items = _named(everything if var_list is None else var_list)
        if self._items:
            with name_scope(name, "save", [item for _, item in self._items]):
                self._build(self._items, filename, reshape)
        elif not allow_empty:
            raise ValueError("No variables to save")
        self._unbuilt = None

    def _build(self, items: list[tuple[str, Any]], filename: str, reshape: bool) -> None:
        """The ops that TensorFlow's Saver has, so that either can use an exported graph of the other."""
        path = apply("PlaceholderWithDefault", constant(filename, name="filename"), shape=(), name="Const")
        saved = [_saved(name, item) for name, item in items]
        names, tensors = zip(*(pair for group in saved for pair in group.items()))
        owners = [item for (_, item), group in zip(items, saved) for _ in group]
        slices = list(map(slice_spec, owners))
        saving = raw.SaveV2(path, names, slices, tensors)
        if quantized := tuple(position for position, owner in enumerate(owners) if _is_quantized(owner)):
            saving.stated["_quantized"] = quantized
        with get_default_graph().control_dependencies([saving]):
            written = raw.Identity(path, name="control_dependency")
        values = iter(raw.RestoreV2(path, names, slices, dtypes=[tensor.dtype for tensor in tensors]))
        stores = [_restored(item, [next(values) for _ in group], reshape) for (_, item), group in zip(items, saved)]
        restore: Operation = group(stores, name="restore_all")
        self.saver_def.filename_tensor_name, self.saver_def.save_tensor_name = path.name, written.name
        self.saver_def.restore_op_name = restore.name

    def as_saver_def(self) -> protos.SaverDef:
        return self.saver_def

    def to_proto(self, export_scope: str | None = None) -> protos.SaverDef | None:
        """With the names as they are inside `export_scope`; None if its ops lie outside."""
        definition = protos.SaverDef.FromString(self.saver_def.SerializeToString())
        for field in ("filename_tensor_name", "save_tensor_name", "restore_op_name") if export_scope else ():
            if not getattr(definition, field).startswith(f"{export_scope}/"):
                return None
            setattr(definition, field, getattr(definition, field).removeprefix(f"{export_scope}/"))
        return definition

    @property
    def last_checkpoints(self) -> list[str]:
        """Those that have not been deleted, the oldest first."""
        return [prefix for prefix, _ in self._recent]

    def set_last_checkpoints_with_time(self, last_checkpoints_with_time: Iterable[tuple[str, float]]) -> None:
        self._recent = list(last_checkpoints_with_time)

    def recover_last_checkpoints(self, checkpoint_paths: Iterable[str]) -> None:
        found = ((prefix, paths.checkpoint_files(prefix)) for prefix in checkpoint_paths)
        self._recent = [(prefix, folders.status(files[0]).mtime_nsec / 1e9) for prefix, files in found if files]

    def save(
        self,
        sess: Any,
        save_path: Any,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> str | None:
        """Returns the checkpoint's prefix. The folder's list names it only once it is whole."""
        if self._unbuilt:
            raise RuntimeError("`build()` should be called before save if defer_build==True")
        prefix, listing = os.fsdecode(save_path), latest_filename or paths.STATE_FILE
        if global_step is not None:
            step = sess.run(global_step) if isinstance(global_step, Variable | Tensor | str) else global_step
            prefix = self._step_format.format(prefix, int(step))
        if os.path.dirname(listing) or os.path.basename(prefix) == listing:
            raise ValueError(f"'latest_filename' must be a plain name other than the checkpoint's, not '{listing}'")
        if not self.saver_def.save_tensor_name:
            return None
        sess.run(self.saver_def.save_tensor_name, {self.saver_def.filename_tensor_name: prefix})
        if write_meta_graph:
            meta_graphs.export_meta_graph(f"{prefix}.{meta_graph_suffix}", saver_def=self.saver_def, graph=sess.graph)
        if write_state:
            expired = self._record(prefix)
            paths.write_checkpoint_state(os.path.dirname(prefix) or os.curdir, self.last_checkpoints, listing)
            for old in expired:
                remove_checkpoint(old, meta_graph_suffix=meta_graph_suffix)
        return prefix

    def _record(self, prefix: str) -> list[str]:
        """Note a new checkpoint, and return those that are no longer wanted."""
        others = [entry for entry in self._recent if not paths.is_same_prefix(entry[0], prefix)]
        self._recent = [*others, (prefix, time.time())]
        expired = []
        while 0 < self.saver_def.max_to_keep < len(self._recent):
            old, made = self._recent.pop(0)
            if made - self._last_kept > 3600 * self.saver_def.keep_checkpoint_every_n_hours:
                self._last_kept = made
            else:
                expired.append(old)
        return expired

    def restore(self, sess: Any, save_path: Any) -> None:
        if save_path is None:
            raise ValueError("Can't load save_path when it is None.")
        if not checkpoint_exists(save_path):
            raise ValueError(f"The passed save_path is not a valid checkpoint: {os.fsdecode(save_path)}")
        if not self.saver_def.restore_op_name:
            return
        try:
            sess.run(self.saver_def.restore_op_name, {self.saver_def.filename_tensor_name: os.fsdecode(save_path)})
        except NotFoundError:
            keys = read_checkpoint(os.fsdecode(save_path)).object_keys()
            if not keys or not dict(self._items).keys() <= keys.keys():
                raise
            self._by_keys(sess.graph, keys).restore(sess, save_path)

    def _by_keys(self, graph: Graph, keys: Mapping[str, str]) -> "Saver":
        """For a checkpoint of objects, which notes each variable's name beside its key. Keys differ between files."""
        if (order := tuple(keys[name] for name, _ in self._items)) not in self._of_objects:
            with graph.as_default():
                self._of_objects[order] = Saver({key: item for key, (_, item) in zip(order, self._items)})
        return self._of_objects[order]

    def export_meta_graph(self, filename: Any = None, collection_list: Any = None, **options: Any) -> Any:
        return meta_graphs.export_meta_graph(
            filename, saver_def=self.saver_def, collection_list=collection_list, **options
        )


def import_meta_graph(
    meta_graph_or_file: Any, clear_devices: bool = False, import_scope: str | None = None, input_map: Any = None
) -> Saver | None:
    """Add a MetaGraph's nodes and collections to the default graph. Returns its Saver, if it has variables."""
    saver_def = meta_graphs.import_into_default_graph(meta_graph_or_file, import_scope, input_map)
    if saver_def is not None:
        return Saver(saver_def=saver_def)
    prefix = f"{import_scope}/" if import_scope else ""
    variables = {name.removeprefix(prefix): parts for name, parts in by_stored_name(global_variables(prefix)).items()}
    return Saver(variables) if variables else None


def checkpoint_exists(checkpoint_prefix: Any) -> bool:
    return bool(paths.checkpoint_files(os.fsdecode(checkpoint_prefix)))


def remove_checkpoint(
    checkpoint_prefix: Any, checkpoint_format_version: int = 2, meta_graph_suffix: str = "meta"
) -> None:
    prefix = os.fsdecode(checkpoint_prefix)
    for path in [*paths.checkpoint_files(prefix), f"{prefix}.{meta_graph_suffix}"]:
        with suppress(NotFoundError):
            folders.remove(path)


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> protos.CheckpointState | None:
    """A list that cannot be parsed, as when it is read while another program writes it, counts as none."""
    try:
        return paths.read_checkpoint_state(os.fsdecode(checkpoint_dir), latest_filename or paths.STATE_FILE)
    except InvalidArgumentError as error:
        logging.warning("%s; it is ignored", error.message)
        return None


def update_checkpoint_state(
    save_dir: Any,
    model_checkpoint_path: Any,
    all_model_checkpoint_paths: Sequence[Any] | None = None,
    latest_filename: str | None = None,
) -> None:
    """Write the folder's list of checkpoints, with `model_checkpoint_path` as the latest."""
    latest, filename = os.fsdecode(model_checkpoint_path), latest_filename or paths.STATE_FILE
    if paths.is_same_prefix(latest, os.path.join(save_dir, filename)):
        raise RuntimeError(f"The checkpoint '{latest}' has the name of the list of checkpoints")
    listed = list(map(os.fsdecode, all_model_checkpoint_paths or ()))
    paths.write_checkpoint_state(save_dir, listed if listed[-1:] == [latest] else [*listed, latest], filename)


def get_checkpoint_mtimes(checkpoint_prefixes: Iterable[Any]) -> list[float]:
    """In seconds, of those that exist."""
    found = (paths.checkpoint_files(os.fsdecode(prefix)) for prefix in checkpoint_prefixes)
    return [folders.status(files[0]).mtime_nsec / 1e9 for files in found if files]


def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    return state.model_checkpoint_path if state and checkpoint_exists(state.model_checkpoint_path) else None


def checkpoints_iterator(
    checkpoint_dir: Any,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[str]:
    """Yields a folder's latest checkpoint whenever it changes. A timeout ends it, unless `timeout_fn` says no."""
    last, since = None, time.monotonic()
    while True:
        if (latest := latest_checkpoint(checkpoint_dir)) and latest != last:
            last, due = latest, time.monotonic() + min_interval_secs
            yield latest
            time.sleep(max(0, due - time.monotonic()))
        elif timeout is None or time.monotonic() < since + timeout:
            time.sleep(min(1, timeout or 1))
            continue
        elif timeout_fn is None or timeout_fn():
            return
        since = time.monotonic()
