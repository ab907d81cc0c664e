"""What it takes to start a session for training: initializers, a Saver, and the order in which they are used."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tflower.compiler.frontend.graph import get_default_graph
from tflower.v1.framework.graphs import GraphKeys, group
from tflower.v1.io import summary
from tflower.v1.sessions.session import Session
from tflower.v1.state.lookup import tables_initializer
from tflower.v1.state.variables import (
    global_variables_initializer,
    local_variables_initializer,
    report_uninitialized_variables,
)
from tflower.v1.train.saver import Saver, get_checkpoint_state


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
        scaffold, session = self._scaffold.finalize(), Session(self._master, config=self._config)
        if not self._restore(session):
            session.run(scaffold.init_op, scaffold.init_feed_dict)
            if scaffold.init_fn:
                scaffold.init_fn(scaffold, session)
        _require_ready(session, scaffold.ready_for_local_init_op)
        session.run(scaffold.local_init_op)
        _require_ready(session, scaffold.ready_op)
        return session

    def _restore(self, session: Session) -> bool:
        saver = self._scaffold.saver
        if self._checkpoint:
            saver.restore(session, self._checkpoint)
            return True
        state = get_checkpoint_state(self._folder) if self._folder else None
        if state is None or not state.model_checkpoint_path:
            return False
        saver.restore(session, state.model_checkpoint_path)
        saver.recover_last_checkpoints(state.all_model_checkpoint_paths)
        return True


def _require_ready(session: Session, report: Any) -> None:
    names = None if report is None else session.run(report)
    if names is not None and names.size:
        raise RuntimeError(f"The model is not ready. Variables not initialized: {b', '.join(names.flat).decode()}")
