"""What it takes to start a session for training: initializers, a Saver, and the order in which they are used."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import InitVar, dataclass
from functools import partial
from typing import Any

from tflower.compiler.frontend.graph import Graph, get_default_graph
from tflower.v1.framework.graphs import GraphKeys, group
from tflower.v1.io import summary
from tflower.v1.sessions.session import Session
from tflower.v1.state.lookup import tables_initializer
from tflower.v1.state.variables import (
    global_variables_initializer,
    local_variables_initializer,
    report_uninitialized_variables,
)
from tflower.v1.train.saver import Saver, checkpoints_iterator, get_checkpoint_state


@dataclass(eq=False)
class Scaffold:
    """What is left out is taken from the graph's collections, or else made, when the scaffold is finalized."""

    init_op: Any = None
    init_feed_dict: Any = None
    init_fn: Callable[[Scaffold, Session], Any] | None = None
    ready_op: Any = None
    ready_for_local_init_op: Any = None
    local_init_op: Any = None
    summary_op: Any = None
    saver: Any = None
    copy_from_scaffold: InitVar[Scaffold | None] = None
    local_init_feed_dict: Any = None

    def __post_init__(self, copy_from_scaffold: Scaffold | None) -> None:
        for part, value in vars(copy_from_scaffold).items() if copy_from_scaffold else ():
            if getattr(self, part) is None:
                setattr(self, part, value)

    def finalize(self) -> Scaffold:
        """This finalizes the default graph too."""
        for part, key, make in (
            ("init_op", GraphKeys.INIT_OP, global_variables_initializer),
            ("ready_op", GraphKeys.READY_OP, report_uninitialized_variables),
            ("local_init_op", GraphKeys.LOCAL_INIT_OP, self.default_local_init_op),
            ("summary_op", GraphKeys.SUMMARY_OP, summary.merge_all),
            ("saver", GraphKeys.SAVERS, lambda: Saver(allow_empty=True)),
        ):
            if getattr(self, part) is None:
                setattr(self, part, self.get_or_default(part, key, make))
        get_default_graph().finalize()
        return self

    @staticmethod
    def get_or_default(arg_name: str, collection_key: str, default_constructor: Callable[[], Any]) -> Any:
        graph = get_default_graph()
        # A Saver that was imported with a MetaGraph is only its serialized description.
        found = [item for item in graph.get_collection(collection_key) if not isinstance(item, bytes)]
        if len(found) > 1:
            raise RuntimeError(
                f"The collection '{collection_key}' has several items: give one as Scaffold({arg_name}=)"
            )
        if found:
            return found[0]
        if (made := default_constructor()) is not None:
            graph.add_to_collection(collection_key, made)
        return made

    @staticmethod
    def default_local_init_op() -> Any:
        return group(local_variables_initializer(), tables_initializer())


@dataclass(eq=False)
class SessionManager:
    """Makes sessions whose variables have values: a checkpoint's if there is one, and else their initial ones."""

    local_init_op: Any = None
    ready_op: Any = None
    ready_for_local_init_op: Any = None
    graph: Graph | None = None
    recovery_wait_secs: float = 30
    local_init_run_options: Any = None
    local_init_feed_dict: Any = None

    def prepare_session(
        self,
        master: str,
        init_op: Any = None,
        saver: Saver | None = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: Any = None,
        init_feed_dict: Any = None,
        init_fn: Callable[[Session], Any] | None = None,
    ) -> Session:
        session, patience = Session(master, self.graph, config), max_wait_secs * wait_for_checkpoint
        if not _restore(session, saver, checkpoint_dir, checkpoint_filename_with_path, patience):
            if init_op is None and init_fn is None and self.local_init_op is None:
                raise RuntimeError("Model is not initialized and no init_op or init_fn or local_init_op was given")
            if init_op is not None:
                session.run(init_op, init_feed_dict)
            if init_fn:
                init_fn(session)
        if names := self._finish(session):
            raise RuntimeError(f"The model is not ready. Variables not initialized: {names}")
        return session

    def recover_session(
        self,
        master: str,
        saver: Saver | None = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: Any = None,
    ) -> tuple[Session, bool]:
        """A session, and whether a checkpoint has made it ready."""
        session, patience = Session(master, self.graph, config), max_wait_secs * wait_for_checkpoint
        is_restored = _restore(session, saver, checkpoint_dir, checkpoint_filename_with_path, patience)
        return session, not self._finish(session) and is_restored

    def _finish(self, session: Session) -> str:
        """Initialises what is local, and returns the names of the variables that still have no value."""
        if self.local_init_op is not None:
            if names := _reported(session, self.ready_for_local_init_op):
                return names
            session.run(self.local_init_op, self.local_init_feed_dict, self.local_init_run_options)
        return _reported(session, self.ready_op)


def _restore(session: Session, saver: Saver | None, folder: Any, checkpoint: Any, patience: float) -> bool:
    if folder and checkpoint:
        raise ValueError("Give either `checkpoint_dir` or `checkpoint_filename_with_path`, but not both")
    if saver and checkpoint:
        saver.restore(session, checkpoint)
        return True
    if saver and folder and patience:
        next(checkpoints_iterator(folder, timeout=patience), None)
    if not (saver and folder and (state := get_checkpoint_state(folder))):
        return False
    saver.restore(session, state.model_checkpoint_path)
    saver.recover_last_checkpoints(state.all_model_checkpoint_paths)
    return True


def _reported(session: Session, report: Any) -> str:
    return "" if report is None else b", ".join(session.run(report).flat).decode()


class SessionCreator:
    def create_session(self) -> Session:
        raise NotImplementedError(f"{type(self).__name__} must define create_session")


class ChiefSessionCreator(SessionCreator):
    """Restores the given checkpoint, or the folder's latest. If there is none, it initialises the variables."""

    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
    ) -> None:
        if checkpoint_dir and checkpoint_filename_with_path:
            raise ValueError("Give either `checkpoint_dir` or `checkpoint_filename_with_path`, but not both")
        self._scaffold, self._master, self._config = scaffold or Scaffold(), master, config
        self._folder, self._checkpoint = checkpoint_dir, checkpoint_filename_with_path

    def create_session(self) -> Session:
        scaffold = self._scaffold.finalize()
        manager = SessionManager(scaffold.local_init_op, scaffold.ready_op, scaffold.ready_for_local_init_op)
        manager.local_init_feed_dict = scaffold.local_init_feed_dict
        return manager.prepare_session(
            self._master,
            scaffold.init_op,
            scaffold.saver,
            self._folder,
            self._checkpoint,
            config=self._config,
            init_feed_dict=scaffold.init_feed_dict,
            init_fn=partial(scaffold.init_fn, scaffold) if scaffold.init_fn else None,
        )
