"""`tf.train.Checkpoint`, which names variables by the attributes that lead to them, and its manager."""

import os
import time
from typing import Any, Self

from tflower.compiler.frontend.graph import init_scope
from tflower.runtime import dtypes, protos
from tflower.runtime.formats.checkpoint_paths import is_same_prefix, write_checkpoint_state
from tflower.runtime.formats.checkpoints import read_checkpoint, write_checkpoint
from tflower.runtime.os import folders
from tflower.v1.framework.graphs import get_default_session
from tflower.v1.state.variables import Variable
from tflower.v1.train import object_graphs
from tflower.v1.train.object_graphs import GRAPH_KEY
from tflower.v1.train.saver import Saver, checkpoint_exists, get_checkpoint_state, remove_checkpoint


def _session(given: Any) -> Any:
    if (session := given or get_default_session()) is None:
        raise ValueError("A Checkpoint needs a session: give one, or make one the default")
    return session


def write_objects(root: Any, prefix: Any, session: Any) -> str:
    with session.graph.as_default():
        graph, variables = object_graphs.describe(root)
    write_checkpoint(prefix, {**session.run(variables), GRAPH_KEY: graph.SerializeToString()})
    return os.fsdecode(prefix)


class LoadStatus:
    """Objects are matched when a method is called, so variables that were made after `restore` count too."""

    def __init__(self, root: Any, save_path: Any, savers: dict[Any, Saver]) -> None:
        self._root, self._savers = root, savers
        self._stored = None if save_path is None else read_checkpoint(os.fsdecode(save_path))

    def _own(self) -> list[Variable]:
        return list(object_graphs.describe(self._root)[1].values())

    def _matched(self) -> tuple[dict[str, Variable], list[str]]:
        """The variables by their keys, and the keys that have none. A Saver's checkpoint is matched by name."""
        if self._stored is None:
            raise AssertionError("No checkpoint specified (save_path=None); nothing is being restored.")
        if GRAPH_KEY in self._stored:
            graph = protos.TrackableObjectGraph.FromString(self._stored[GRAPH_KEY].item())
            found, keys = object_graphs.match(graph, self._root), list(object_graphs.stored_keys(graph))
        else:
            found, keys = {x.op.name: x for x in self._own() if x.op.name in self._stored}, []
        return found, [key for key in keys if key not in found]

    def _unmatched(self) -> list[Variable]:
        matched = set(self._matched()[0].values()) if self._stored is not None else set()
        return [variable for variable in self._own() if variable not in matched]

    def assert_nontrivial_match(self) -> Self:
        if not any(key != "save_counter/.ATTRIBUTES/VARIABLE_VALUE" for key in self._matched()[0]):
            raise AssertionError("Nothing except the root object matched a checkpointed value.")
        return self

    def assert_existing_objects_matched(self) -> Self:
        self._matched()
        if missing := [x.name for x in self._unmatched() if x is not vars(self._root).get("_save_counter")]:
            raise AssertionError(f"Some Python objects were not bound to checkpointed values: {missing}")
        return self

    def assert_consumed(self) -> Self:
        if unused := self._matched()[1]:
            raise AssertionError(f"Unresolved objects in the checkpoint: {unused}")
        return self.assert_existing_objects_matched()

    def expect_partial(self) -> Self:
        return self

    def run_restore_ops(self, session: Any = None) -> None:
        session = _session(session)
        with session.graph.as_default(), init_scope():
            found = self._matched()[0]
            if (key := tuple(found.items())) not in self._savers:
                self._savers[key] = Saver(found, allow_empty=True)
        self._savers[key].restore(session, self._stored and self._stored.prefix)

    def initialize_or_restore(self, session: Any = None) -> None:
        """Variables that the checkpoint lacks are initialised."""
        session = _session(session)
        with session.graph.as_default():
            session.run([variable.initializer for variable in self._unmatched()])
        if self._stored is not None:
            self.run_restore_ops(session)


class Checkpoint:
    """Saves the variables, layers, models and optimizers among its attributes. TensorFlow 1 and 2 read its files."""

    def __init__(self, **kwargs: Any) -> None:
        self._save_counter: Variable | None = None
        self._savers: dict[Any, Saver] = {}
        for name, value in sorted(kwargs.items()):
            if not object_graphs.is_tracked(value) and not isinstance(value, list | dict):
                raise ValueError(f"A Checkpoint holds variables, layers, models and optimizers; `{name}` is {value!r}")
            setattr(self, name, value)

    def _trackable_children(self) -> dict[str, Any]:
        children = object_graphs.tracked_attributes(self)
        return {"save_counter" if name == "_save_counter" else name: child for name, child in children.items()}

    @property
    def save_counter(self) -> Variable:
        if self._save_counter is None:
            self._save_counter = Variable(0, False, name="save_counter", dtype=dtypes.int64, use_resource=True)
        return self._save_counter

    def _count_save(self, session: Any) -> int:
        if self._save_counter is None:
            with session.graph.as_default():
                session.run(self.save_counter.initializer)
        self.save_counter.load(number := int(session.run(self.save_counter)) + 1, session)
        return number

    def write(self, file_prefix: Any, session: Any = None) -> str:
        return write_objects(self, file_prefix, _session(session))

    def save(self, file_prefix: Any, session: Any = None) -> str:
        """Numbers the checkpoint, and lists it as the folder's latest."""
        path = self.write(f"{os.fsdecode(file_prefix)}-{self._count_save(_session(session))}", session)
        write_checkpoint_state(os.path.dirname(path) or os.curdir, [path])
        return path

    def restore(self, save_path: Any) -> LoadStatus:
        """Changes no variable yet: call `run_restore_ops` or `initialize_or_restore` on the result."""
        _ = self.save_counter
        return LoadStatus(self, save_path, self._savers)


class CheckpointManager:
    """Keeps the latest checkpoints of a folder, those of earlier runs included."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: Any,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Any = None,
        checkpoint_interval: int | None = None,
    ) -> None:
        if checkpoint_interval is not None and step_counter is None:
            raise ValueError("A `checkpoint_interval` needs a `step_counter`")
        self._step_counter, self.checkpoint_interval = step_counter, checkpoint_interval
        self._saved_step: int | None = None
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"Expected a positive integer or None for `max_to_keep`, got {max_to_keep}")
        self._checkpoint, self.directory, self._name = checkpoint, os.fsdecode(directory), checkpoint_name
        self._most, self._hours, self._last_kept = max_to_keep, keep_checkpoint_every_n_hours, time.time()
        state = get_checkpoint_state(directory) or protos.CheckpointState()
        self.latest_checkpoint: str | None = state.model_checkpoint_path or None
        self.checkpoints = [path for path in state.all_model_checkpoint_paths if folders.exists(f"{path}.index")]

    def save(self, checkpoint_number: Any = None, check_interval: bool = True) -> str | None:
        """None if it is too soon after the last one."""
        session = _session(None)
        if self.checkpoint_interval is not None:
            step = int(session.run(self._step_counter))
            if self._saved_step is not None and (
                step == self._saved_step or (check_interval and step < self._saved_step + self.checkpoint_interval)
            ):
                return None
            self._saved_step = step
        count = self._checkpoint._count_save(session)
        number = session.run(checkpoint_number) if hasattr(checkpoint_number, "graph") else checkpoint_number
        prefix = os.path.join(self.directory, f"{self._name}-{count if number is None else int(number)}")
        self.latest_checkpoint = self._checkpoint.write(prefix, session)
        paths = [*(path for path in self.checkpoints if not is_same_prefix(path, prefix)), prefix]
        expired, self.checkpoints = (paths[: -self._most], paths[-self._most :]) if self._most else ([], paths)
        write_checkpoint_state(self.directory, self.checkpoints)
        for path in filter(checkpoint_exists, expired):
            made = folders.status(f"{path}.index").mtime_nsec / 1e9
            if self._hours and made - self._last_kept >= 3600 * self._hours:
                self._last_kept = made
            else:
                remove_checkpoint(path)
        return prefix
