"""Bidirectional layers on top of each other: each reads both directions of the one below."""

from collections.abc import Callable, Sequence
from typing import Any

from tflower.v1.nn.recurrence import bidirectional_dynamic_rnn, static_bidirectional_rnn
from tflower.v1.ops.arrays import concat
from tflower.v1.state.variable_scopes import get_variable_scope, variable_scope


def _stacked(
    run: Callable[..., tuple[Any, Any, Any]], inputs: Any, scope: Any, cells: Sequence[Any], states: Sequence[Any]
) -> tuple[Any, tuple[Any, ...], tuple[Any, ...]]:
    """`cells` and `states` each hold a list for either direction."""
    columns = [*cells, *([None] * len(cells[0]) if given is None else given for given in states)]
    if not all(isinstance(column, list) and len(column) == len(columns[0]) > 0 for column in columns):
        raise ValueError("The cells and initial states of both directions must be lists, with one item for each layer")
    lasts = []
    with variable_scope(scope or "stack_bidirectional_rnn"):
        for number, (forward, backward, *firsts) in enumerate(zip(*columns)):
            with variable_scope(f"cell_{number}"):
                inputs, *last = run(forward, backward, inputs, *firsts)
            lasts.append(last)
    last_forward, last_backward = zip(*lasts)
    return inputs, last_forward, last_backward


def stack_bidirectional_rnn(
    cells_fw: list[Any],
    cells_bw: list[Any],
    inputs: Sequence[Any],
    initial_states_fw: list[Any] | None = None,
    initial_states_bw: list[Any] | None = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[Any, tuple[Any, ...], tuple[Any, ...]]:
    def run(*args: Any) -> tuple[Any, Any, Any]:
        settings = {"dtype": dtype, "sequence_length": sequence_length, "scope": get_variable_scope()}
        return static_bidirectional_rnn(*args, **settings)

    return _stacked(run, inputs, scope, (cells_fw, cells_bw), (initial_states_fw, initial_states_bw))


def stack_bidirectional_dynamic_rnn(
    cells_fw: list[Any],
    cells_bw: list[Any],
    inputs: Any,
    initial_states_fw: list[Any] | None = None,
    initial_states_bw: list[Any] | None = None,
    dtype: Any = None,
    sequence_length: Any = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Any = None,
    swap_memory: bool = False,
) -> tuple[Any, tuple[Any, ...], tuple[Any, ...]]:
    def run(forward: Any, backward: Any, x: Any, first_forward: Any, first_backward: Any) -> tuple[Any, Any, Any]:
        outputs, last = bidirectional_dynamic_rnn(
            forward, backward, x, sequence_length, first_forward, first_backward, dtype, time_major=time_major
        )
        return concat(outputs, 2), *last

    return _stacked(run, inputs, scope, (cells_fw, cells_bw), (initial_states_fw, initial_states_bw))
