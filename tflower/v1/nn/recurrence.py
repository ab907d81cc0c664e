"""Running a recurrent cell over a sequence."""

from collections.abc import Callable, Sequence
from typing import Any

from tflower.compiler.frontend.graph import Tensor, TensorShape, constant, convert_to_tensor
from tflower.runtime import dtypes
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import control_dependencies
from tflower.v1.framework.wrapping import sizes_of
from tflower.v1.ops.arrays import (
    concat,
    ensure_shape,
    identity,
    move_axis,
    reverse,
    reverse_sequence,
    shape,
    stack,
    unstack,
    zeros,
    zeros_like,
)
from tflower.v1.ops.control_flow import while_loop
from tflower.v1.ops.elementwise import cast, maximum, minimum
from tflower.v1.ops.indexing import where
from tflower.v1.ops.reductions import reduce_all, reduce_max
from tflower.v1.ops.tensor_array import TensorArray
from tflower.v1.state.variable_scopes import variable_scope


def _first_state(cell: Any, initial_state: Any, batch: Any, dtype: Any) -> Any:
    if initial_state is not None:
        return nest.map_structure(lambda x: x if isinstance(x, TensorArray) else convert_to_tensor(x), initial_state)
    if dtype is None:
        raise ValueError("Without an `initial_state`, `dtype` must be given")
    return cell.zero_state(batch, dtype)


def transpose_batch_time(x: Any) -> Tensor:
    """A tensor of fewer than two axes stays as it is."""
    tensor = convert_to_tensor(x)
    return tensor if tensor.shape.rank in (0, 1) else move_axis(tensor, 0, 1)


def unless_finished(finished: Tensor, new: Any, old: Any) -> Any:
    """`new`, with the rows of `old` for the sequences that have finished. Scalars and TensorArrays have no rows."""

    def kept(new: Any, old: Any) -> Any:
        return new if isinstance(new, TensorArray) or new.shape.rank == 0 else where(finished, old, new)

    return nest.map_structure(kept, new, old, check_types=False)


def _step(cell: Any, time: Any, inputs: Any, state: Any, lengths: Any) -> tuple[Any, Any]:
    """A sequence that has ended gives zeros and keeps its state."""
    output, following = cell(inputs, state)
    if lengths is None:
        return output, following
    finished = time >= cast(lengths, dtypes.int32)
    output = unless_finished(finished, output, nest.map_structure(zeros_like, output))
    return output, unless_finished(finished, following, state)


def dynamic_rnn(
    cell: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    """A loop over inputs [batch, time, ...], or [time, batch, ...]. Gives the outputs likewise, and the last state."""

    def swapped(x: Any) -> Tensor:
        return convert_to_tensor(x) if time_major else move_axis(convert_to_tensor(x), 0, 1)

    with variable_scope(scope or "rnn"):
        inputs = nest.map_structure(swapped, inputs)
        if sequence_length is not None:
            sequence_length = convert_to_tensor(sequence_length, name="sequence_length")
            known = TensorShape([None]) + sequence_length.shape.with_rank(1)
            inputs = nest.map_structure(lambda x: ensure_shape(x, known + x.shape[2:]), inputs)
        times, batch = sizes_of(nest.flatten(inputs)[0])[:2]
        state = _first_state(cell, initial_state, batch, dtype)
        dtype = dtype or nest.flatten(state)[0].dtype
        count = times  # The loop ends with the longest sequence, and the outputs after that are zeros.
        if sequence_length is not None:
            count = minimum(times, maximum(reduce_max(cast(sequence_length, dtypes.int32)), 1))
        logs = [TensorArray(dtype, count) for _ in nest.flatten(cell.output_size)]
        steps = nest.map_structure(lambda x: TensorArray(x.dtype, times).unstack(x), inputs)

        def body(time: Tensor, state: Any, logs: list[TensorArray]) -> tuple[Tensor, Any, list[TensorArray]]:
            current = nest.map_structure(lambda x: x.read(time), steps)
            output, following = _step(cell, time, current, state, sequence_length)
            logs = [log.write(time, x) for log, x in zip(logs, nest.flatten(output))]
            return time + 1, nest.pack_sequence_as(state, nest.flatten(following)), logs

        _, last, logs = while_loop(lambda time, *_: time < count, body, [0, state, logs])
        outputs = [log.stack() for log in logs]
        if sequence_length is not None:
            outputs = [concat([x, zeros(concat([[times - count], shape(x)[1:]], 0), x.dtype)], 0) for x in outputs]
        for x in outputs:
            x.set_shape(nest.flatten(inputs)[0].shape[:2] + x.shape[2:])
        return nest.pack_sequence_as(cell.output_size, [*map(swapped, outputs)]), last


def static_rnn(
    cell: Any,
    inputs: Sequence[Any],
    initial_state: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    """A copy of the cell's ops for each element of a list."""
    if not isinstance(inputs, list | tuple) or not inputs:
        raise ValueError("`inputs` must be a list with a tensor for each time")
    with variable_scope(scope or "rnn") as variables:
        state = _first_state(cell, initial_state, shape(nest.flatten(inputs[0])[0])[0], dtype)
        outputs = []
        for time, x in enumerate(inputs):
            output, state = _step(cell, time, x, state, sequence_length)
            outputs.append(output)
            variables.reuse_variables()  # For cells that call `get_variable` at every step.
        return outputs, state


def static_state_saving_rnn(
    cell: Any, inputs: Sequence[Any], state_saver: Any, state_name: Any, sequence_length: Any = None, scope: Any = None
) -> tuple[list[Any], Any]:
    """Starts from `state_saver.state(name)`, and ends with `state_saver.save_state(name, value)`."""
    names = nest.flatten(state_name)
    first = nest.pack_sequence_as(cell.state_size, [state_saver.state(name) for name in names])
    outputs, state = static_rnn(cell, inputs, first, None, sequence_length, scope)
    with control_dependencies([state_saver.save_state(*pair) for pair in zip(names, nest.flatten(state))]):
        outputs[-1], state = nest.map_structure(identity, (outputs[-1], state))
    return outputs, state


def raw_rnn(
    cell: Any,
    loop_fn: Callable[..., Any],
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """A loop that `loop_fn(time, cell_output, cell_state, loop_state)` steers. At time 0 the last three are None.

    It returns which sequences have finished, the next input, the next state, what to emit and its own state. The
    results are TensorArrays of what was emitted, the last state and the function's last state.
    """

    def body(time: Tensor, finished: Tensor, inputs: Any, state: Any, logs: Any, own: Any) -> tuple[Any, ...]:
        ends, inputs, following, emitted, next_own = loop_fn(time + 1, *cell(inputs, state), own)
        emitted = unless_finished(finished, emitted, nest.map_structure(zeros_like, emitted))
        logs = nest.map_structure(lambda log, x: log.write(time, x), logs, emitted, check_types=False)
        state = unless_finished(finished, following, state)
        return time + 1, finished | ends, inputs, state, logs, own if next_own is None else next_own

    with variable_scope(scope or "rnn"):
        finished, inputs, state, example, own = loop_fn(time := constant(0), None, None, None)
        state = _first_state(cell, state, None, None)
        usual = nest.flatten(state)[0].dtype
        logs = nest.map_structure(
            lambda x: TensorArray(usual if example is None else x.dtype, 0, dynamic_size=True),
            cell.output_size if example is None else example,
        )
        start = [time, finished, inputs, state, logs, 0 if own is None else own]
        *_, state, logs, last_own = while_loop(lambda time, finished, *_: ~reduce_all(finished), body, start)
        return logs, state, None if own is None else last_own


def _backwards(x: Any, lengths: Any, time_major: bool) -> Any:
    if lengths is None:
        return nest.map_structure(lambda part: reverse(part, [0 if time_major else 1]), x)
    return nest.map_structure(lambda part: reverse_sequence(part, lengths, int(not time_major), int(time_major)), x)


def bidirectional_dynamic_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
    lengths = sequence_length
    with variable_scope(scope or "bidirectional_rnn"):
        forward = dynamic_rnn(cell_fw, inputs, lengths, initial_state_fw, dtype, time_major=time_major, scope="fw")
        inputs = _backwards(inputs, lengths, time_major)
        backward = dynamic_rnn(cell_bw, inputs, lengths, initial_state_bw, dtype, time_major=time_major, scope="bw")
        return (forward[0], _backwards(backward[0], lengths, time_major)), (forward[1], backward[1])


def static_bidirectional_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Sequence[Any],
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any, Any]:
    def backwards(steps: Sequence[Any]) -> list[Any]:
        if sequence_length is None:
            return list(steps[::-1])
        columns = (_backwards(stack(column), sequence_length, True) for column in zip(*map(nest.flatten, steps)))
        return [nest.pack_sequence_as(steps[0], row) for row in zip(*(unstack(x, len(steps)) for x in columns))]

    with variable_scope(scope or "bidirectional_rnn"):
        forward, last_forward = static_rnn(cell_fw, inputs, initial_state_fw, dtype, sequence_length, "fw")
        backward, last_backward = static_rnn(cell_bw, backwards(inputs), initial_state_bw, dtype, sequence_length, "bw")
        outputs = nest.map_structure(lambda *pair: concat(pair, -1), forward, backwards(backward))
        return outputs, last_forward, last_backward
