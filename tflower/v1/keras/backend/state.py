"""What Keras keeps for each graph: its session, its variables, the learning phase, and the counts that name layers."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Graph, convert_to_tensor, get_default_graph, init_scope
from tflower.compiler.frontend.graph.graphs import reset_default_graph
from tflower.runtime import dtypes
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import get_default_session, is_tensor, placeholder_with_default
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.sessions.session import Session
from tflower.v1.state.assignment import assign
from tflower.v1.state.variables import Variable, is_variable_initialized

_KEY = ("keras",)  # A key that is no string keeps the collection out of exported graphs.
_SETTINGS: dict[str, Any] = {"floatx": "float32", "epsilon": 1e-7, "image_data_format": "channels_last"}
_SESSION: dict[str, Any] = {"own": None, "is_manual": False}


def _setting(name: str, choices: Sequence[str] = ()) -> tuple[Any, Any]:
    def change(value: Any) -> None:
        if choices and value not in choices:
            raise ValueError(f"{name} must be one of {choices}, not {value!r}")
        _SETTINGS[name] = value

    return lambda: _SETTINGS[name], change


floatx, set_floatx = _setting("floatx", ("float16", "float32", "float64"))
epsilon, set_epsilon = _setting("epsilon")
image_data_format, set_image_data_format = _setting("image_data_format", ("channels_first", "channels_last"))


@dataclass
class _State:
    phase: Any = None
    names: Counter[str] = field(default_factory=Counter)
    unchecked: list[Variable] = field(default_factory=list)  # They may have no value yet.


def get_graph() -> Graph:
    return get_default_graph().outermost


def _state(graph: Graph | None = None) -> _State:
    states: list[_State] = (graph or get_graph()).get_collection_ref(_KEY)
    if not states:
        states.append(_State())
    return states[0]


def get_uid(prefix: str = "") -> int:
    _state().names[prefix] += 1
    return _state().names[prefix]


def unique_name(name: str) -> str:
    return f"{name}_{count - 1}" if (count := get_uid(name)) > 1 else name


def reset_uids() -> None:
    _state().names.clear()


def clear_session() -> None:
    reset_default_graph()
    set_session(None)


def learning_phase() -> Any:
    """What `set_learning_phase` fixed, or else a placeholder that is false unless it is fed."""
    if (state := _state()).phase is None:
        with init_scope(), get_graph().name_scope(None):
            state.phase = placeholder_with_default(False, (), "keras_learning_phase")
    return state.phase


def fixed_learning_phase() -> int | None:
    return phase if isinstance(phase := _state().phase, int) else None


def set_learning_phase(value: int) -> None:
    if value not in (0, 1):
        raise ValueError("Expected learning phase to be 0 or 1.")
    _state().phase = int(value)


@contextmanager
def learning_phase_scope(value: int) -> Iterator[None]:
    before = _state().phase
    set_learning_phase(value)
    try:
        yield
    finally:
        _state().phase = before


def variable(
    value: Any, dtype: Any = None, name: str | None = None, constraint: Any = None, **options: Any
) -> Variable:
    """A resource variable that Keras's session initialises when it is next used."""
    dtype = dtypes.as_dtype(dtype or floatx())
    value = value.astype(dtype.as_numpy_dtype) if isinstance(value, np.ndarray) else value
    made = Variable(value, dtype=dtype, name=name, constraint=constraint, use_resource=True, **options)
    return track_variable(made)


def track_variable(v: Variable) -> Variable:
    _state(v.graph).unchecked.append(v)
    return v


def manual_variable_initialization(value: bool) -> None:
    _SESSION["is_manual"] = value


def set_session(session: Session | None) -> None:
    _SESSION["own"] = session


def get_session(op_input_list: Iterable[Any] = ()) -> Session:
    """The default session, or else Keras's own. Keras's variables that have no value in it are initialised."""
    graph = next((x.graph for x in op_input_list if is_tensor(x)), None) or get_graph()
    session: Session | None = get_default_session()
    if session is None:
        if _SESSION["own"] is None or _SESSION["own"].graph is not graph:
            set_session(Session(graph=graph))
        session = _SESSION["own"]
    if (state := _state(session.graph)).unchecked and not _SESSION["is_manual"]:
        with session.graph.as_default(), init_scope():
            has_value = session.run(list(map(is_variable_initialized, state.unchecked)))
        session.run([x.initializer for x, is_set in zip(state.unchecked, has_value) if not is_set])
        state.unchecked = []
    return session


def batch_get_value(tensors: Sequence[Any]) -> list[Any]:
    return list(get_session(tensors).run(list(tensors))) if tensors else []


def get_value(x: Any) -> Any:
    return batch_get_value([x])[0] if is_tensor(x) else x


def batch_set_value(tuples: Iterable[tuple[Variable, Any]]) -> None:
    """Feeds the variables' own initializers, so the graph does not grow."""
    pending = list(tuples)
    for x, value in pending:
        if not x.shape.is_compatible_with(np.shape(value)):
            raise ValueError(f"{x.name} has the shape {x.shape}, which is not compatible with {np.shape(value)}")
    while pending:  # Variables that share an initial value take turns.
        turn = {x.initializer.inputs[1]: (x, value) for x, value in reversed(pending)}
        feeds = {source: np.asarray(value, x.dtype.as_numpy_dtype) for source, (x, value) in turn.items()}
        get_session(feeds).run([x.initializer for x, _ in turn.values()], feeds)
        pending = [(x, value) for x, value in pending if turn[x.initializer.inputs[1]][0] is not x]


def set_value(x: Variable, value: Any) -> None:
    batch_set_value([(x, value)])


class Function:
    """Called with a value for each input, it gives those of the outputs, and runs the updates."""

    def __init__(self, inputs: Any, outputs: Any, updates: Any = None, name: str | None = None, **options: Any) -> None:
        self.inputs, self.outputs, self.session_kwargs = nest.flatten(inputs), outputs, options
        results = [] if outputs is None else nest.flatten(outputs)
        with get_default_graph().control_dependencies([x for x in results if is_tensor(x)]):
            self._updates = [assign(*x) if isinstance(x, tuple) else x for x in updates or ()]
        self._anchors = [*self.inputs, *results]

    def __call__(self, inputs: Any) -> Any:
        feeds, options = dict(self.session_kwargs.get("feed_dict") or {}), self.session_kwargs.get("options")
        session = get_session(self._anchors)
        for tensor, value in itertools.zip_longest(self.inputs, _values(inputs, len(self.inputs))):
            if value is not None and is_tensor(tensor):
                feeds[tensor] = _fed(tensor, session.run(value) if is_tensor(value) else value)
        fetches = [[] if self.outputs is None else self.outputs, self._updates, self.session_kwargs.get("fetches", [])]
        return session.run(fetches, feeds, options)[0]


def _values(inputs: Any, count: int) -> list[Any]:
    is_flat = isinstance(inputs, list | tuple) and len(inputs) <= count
    return list(inputs) if is_flat else nest.flatten(inputs)[:count]


def _fed(tensor: Any, value: Any) -> Any:
    if not hasattr(value, "tocoo"):
        return value
    if not isinstance(tensor, SparseTensor):
        return value.toarray()
    matrix = value.tocoo()
    return np.stack([matrix.row, matrix.col], 1), matrix.data, matrix.shape


def evaluate(x: Any) -> Any:
    return get_value(convert_to_tensor(x))
