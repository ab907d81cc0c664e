"""Running a function along the first axis, or along time."""

from collections.abc import Callable, Sequence
from typing import Any

from tflower.runtime import dtypes
from tflower.v1.framework import nest
from tflower.v1.keras.backend.tensors import ndim, switch
from tflower.v1.ops import arrays, higher_order
from tflower.v1.ops.elementwise import cast


def map_fn(fn: Callable[..., Any], elems: Any, name: str | None = None, dtype: Any = None) -> Any:
    return higher_order.map_fn(fn, elems, dtype, name=name)


def foldl(fn: Callable[..., Any], elems: Any, initializer: Any = None, name: str | None = None) -> Any:
    return higher_order.foldl(fn, elems, initializer, name=name)


def foldr(fn: Callable[..., Any], elems: Any, initializer: Any = None, name: str | None = None) -> Any:
    return higher_order.foldr(fn, elems, initializer, name=name)


def rnn(
    step_function: Callable[..., Any],
    inputs: Any,
    initial_states: Sequence[Any],
    go_backwards: bool = False,
    mask: Any = None,
    constants: Sequence[Any] | None = None,
    unroll: bool = False,
    input_length: Any = None,
    time_major: bool = False,
    zero_output_for_mask: bool = False,
) -> tuple[Any, Any, Any]:
    """Returns the last output, all outputs and the last states. A masked step keeps the states and the output."""

    def by_time(x: Any) -> Any:
        x = x if time_major else arrays.move_axis(x, 1, 0)
        return arrays.reverse(x, [0]) if go_backwards else x

    def step(states: Any, x: Any) -> tuple[Any, Any]:
        output, new = step_function(x, (*states, *(constants or ())))
        return output, nest.pack_sequence_as(states, nest.flatten(new))

    def advance(before: Any, given: Any) -> Any:
        after = step(before[1], given[0])
        if mask is None:
            return after
        is_used = given[1] if ndim(given[1]) == 1 else given[1][:, 0]
        kept = nest.map_structure(arrays.zeros_like, before[0]) if zero_output_for_mask else before[0], before[1]
        return nest.map_structure(lambda new, old: switch(is_used, new, old), after, kept)

    steps = nest.map_structure(by_time, [inputs] if mask is None else [inputs, cast(mask, dtypes.bool_)])
    states = list(initial_states)
    sample, _ = step(states, nest.map_structure(lambda x: x[0], steps[0]))  # Builds the cell, and gives its shapes.
    start = nest.map_structure(arrays.zeros_like, sample), states
    outputs, all_states = higher_order.scan(advance, steps, start)
    last, final = nest.map_structure(lambda x: x[-1], (outputs, all_states))
    return last, outputs if time_major else nest.map_structure(lambda x: arrays.move_axis(x, 0, 1), outputs), final
