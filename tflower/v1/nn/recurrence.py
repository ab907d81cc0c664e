"""Running a recurrent cell over a sequence."""

from collections.abc import Sequence
from typing import Any

from tflower.compiler.frontend.graph import Tensor, TensorShape, convert_to_tensor
from tflower.runtime import dtypes
from tflower.v1.framework import nest
from tflower.v1.framework.wrapping import sizes_of
from tflower.v1.ops.arrays import (
    concat,
    ensure_shape,
    move_axis,
    reverse,
    reverse_sequence,
    shape,
    stack,
    unstack,
    zeros_like,
)
from tflower.v1.ops.control_flow import while_loop
from tflower.v1.ops.elementwise import cast
from tflower.v1.ops.indexing import where
from tflower.v1.ops.tensor_array import TensorArray
from tflower.v1.state.variable_scopes import variable_scope


def _first_state(cell: Any, initial_state: Any, batch: Any, dtype: Any) -> Any:
    if initial_state is not None:
        return nest.map_structure(lambda x: x if isinstance(x, TensorArray) else convert_to_tensor(x), initial_state)
    if dtype is None:
        raise ValueError("Without an `initial_state`, `dtype` must be given")
    return cell.zero_state(batch, dtype)


def _step(cell: Any, time: Any, inputs: Any, state: Any, lengths: Any) -> tuple[Any, Any]:
    """A sequence that has ended gives zeros and keeps its state."""
    output, following = cell(inputs, state)
    if lengths is None:
        return output, following
    goes_on = time < cast(lengths, dtypes.int32)

    def kept(new: Any, old: Any) -> Any:
        has_no_rows = isinstance(new, TensorArray) or new.shape.rank == 0
        return new if has_no_rows else where(goes_on, new, old)

    output = nest.map_structure(lambda x: kept(x, zeros_like(x)), output)
    return output, nest.map_structure(kept, following, state, check_types=False)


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
        logs = [TensorArray(dtype, times) for _ in nest.flatten(cell.output_size)]
        steps = nest.map_structure(lambda x: TensorArray(x.dtype, times).unstack(x), inputs)

        def body(time: Tensor, state: Any, logs: list[TensorArray]) -> tuple[Tensor, Any, list[TensorArray]]:
            current = nest.map_structure(lambda x: x.read(time), steps)
            output, following = _step(cell, time, current, state, sequence_length)
            logs = [log.write(time, x) for log, x in zip(logs, nest.flatten(output))]
            return time + 1, nest.pack_sequence_as(state, nest.flatten(following)), logs

        _, last, logs = while_loop(lambda time, *_: time < times, body, [0, state, logs])
        outputs = [log.stack() for log in logs]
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
) -> tuple[list[Tensor], Any, Any]:
    def backwards(steps: Sequence[Any]) -> list[Tensor]:
        return unstack(_backwards(stack(steps), sequence_length, True), len(steps))

    with variable_scope(scope or "bidirectional_rnn"):
        forward, last_forward = static_rnn(cell_fw, inputs, initial_state_fw, dtype, sequence_length, "fw")
        backward, last_backward = static_rnn(cell_bw, backwards(inputs), initial_state_bw, dtype, sequence_length, "bw")
        return [concat(pair, -1) for pair in zip(forward, backwards(backward))], last_forward, last_backward
