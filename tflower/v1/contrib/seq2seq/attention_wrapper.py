"""The cell that attends to a memory after each step."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from tflower.compiler.frontend.graph import Tensor, TensorShape, name_scope
from tflower.runtime import dtypes
from tflower.v1.contrib.seq2seq.attention import AttentionMechanism
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import control_dependencies
from tflower.v1.framework.wrapping import as_list, either, sizes_of
from tflower.v1.layers import Dense
from tflower.v1.nn.cells import RNNCell, assert_like_rnncell
from tflower.v1.nn.layer import known_size
from tflower.v1.ops.arrays import concat, ensure_shape, identity, shape, zeros
from tflower.v1.ops.debugging import assert_equal
from tflower.v1.ops.products import matmul
from tflower.v1.ops.tensor_array import TensorArray

_MISMATCH = (
    "The memory of an AttentionWrapper and {} have different batch sizes. For a BeamSearchDecoder, repeat the memory, "
    "its lengths and the initial state with tile_batch, and ask for a zero state of batch_size * beam_width."
)


class AttentionWrapperState(NamedTuple):
    """With a list of mechanisms, each of the last three is a tuple."""

    cell_state: Any
    attention: Any
    time: Any
    alignments: Any
    alignment_history: Any
    attention_state: Any

    def clone(self, **changes: Any) -> "AttentionWrapperState":
        """With some fields replaced. Their tensors must have the shapes of the old ones."""

        def like(old: Any, new: Any) -> Any:
            is_changed = isinstance(old, Tensor) and isinstance(new, Tensor) and old is not new
            return ensure_shape(new, old.shape) if is_changed else new

        return self._replace(**{key: nest.map_structure(like, getattr(self, key), x) for key, x in changes.items()})


def _compute_attention(mechanism: Any, cell_output: Tensor, state: Any, layer: Any) -> tuple[Any, Any, Any]:
    """What is read, the alignments and the mechanism's next state."""
    alignments, state = mechanism(cell_output, state=state)
    context = matmul(alignments[:, None], mechanism.values)[:, 0]
    return context if layer is None else layer(concat([cell_output, context], 1)), alignments, state


class AttentionWrapper(RNNCell):
    """The cell is given its inputs and what was read last. Its output is the query for the next reading."""

    def __init__(
        self,
        cell: Any,
        attention_mechanism: Any,
        attention_layer_size: Any = None,
        alignment_history: bool = False,
        cell_input_fn: Callable[[Any, Any], Any] | None = None,
        output_attention: bool = True,
        initial_cell_state: Any = None,
        name: str | None = None,
        attention_layer: Any = None,
        attention_fn: Callable[..., tuple[Any, Any, Any]] | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        assert_like_rnncell("cell", cell)
        self._is_multi = isinstance(attention_mechanism, list | tuple)
        self._attention_mechanisms = mechanisms = tuple(as_list(attention_mechanism))
        if not all(isinstance(mechanism, AttentionMechanism) for mechanism in mechanisms):
            raise TypeError(f"Expected an AttentionMechanism or a list of them, but got {attention_mechanism!r}")
        given = either(attention_layer_size=attention_layer_size, attention_layer=attention_layer)
        if given is not None and len(as_list(given)) != len(mechanisms):
            raise ValueError(f"There are {len(as_list(given))} attention layers for {len(mechanisms)} mechanisms")
        layers = None if given is None else as_list(given)
        if attention_layer_size is not None:
            sizes = as_list(attention_layer_size)
            layers = [Dense(size, use_bias=False, name="attention_layer") for size in sizes]
        else:
            sizes = [known_size(mechanism.values.shape, -1) for mechanism in mechanisms]
            for number, layer in enumerate(layers or ()):
                joined = TensorShape([None, cell.output_size + sizes[number]])
                sizes[number] = known_size(layer.compute_output_shape(joined), -1)
        self._cell, self._attention_layers, self._attention_layer_size = cell, layers, sum(sizes)
        self._cell_input_fn = cell_input_fn or (lambda inputs, attention: concat([inputs, attention], -1))
        self._attention_fn = attention_fn or _compute_attention
        self._output_attention, self._alignment_history = output_attention, alignment_history
        self._initial_cell_state = initial_cell_state

    def _item_or_tuple(self, items: Iterable[Any]) -> Any:
        return tuple(items) if self._is_multi else next(iter(items))

    def _batch_size_checks(self, batch_size: Any, message: str) -> list[Any]:
        sizes = (mechanism.batch_size for mechanism in self._attention_mechanisms)
        return [assert_equal(batch_size, size, message=message) for size in sizes]

    def _checked(self, values: Any, batch_size: Any, what: str) -> Any:
        with control_dependencies(self._batch_size_checks(batch_size, _MISMATCH.format(what))):
            return nest.map_structure(identity, values)

    @property
    def output_size(self) -> Any:
        return self._attention_layer_size if self._output_attention else self._cell.output_size

    @property
    def state_size(self) -> Any:
        mechanisms, each = self._attention_mechanisms, self._item_or_tuple
        return AttentionWrapperState(
            cell_state=self._cell.state_size,
            attention=self._attention_layer_size,
            time=TensorShape([]),
            alignments=each(mechanism.alignments_size for mechanism in mechanisms),
            alignment_history=each(m.alignments_size if self._alignment_history else () for m in mechanisms),
            attention_state=each(mechanism.state_size for mechanism in mechanisms),
        )

    def zero_state(self, batch_size: Any, dtype: Any) -> AttentionWrapperState:
        def history(first: Tensor) -> Any:
            return TensorArray(dtype, 0, True, element_shape=first.shape) if self._alignment_history else ()

        mechanisms, each, state = self._attention_mechanisms, self._item_or_tuple, self._initial_cell_state
        with name_scope(f"{type(self).__name__}ZeroState"):
            if state is None:
                state = self._cell.zero_state(batch_size, dtype)
            else:
                state = self._checked(state, shape(nest.flatten(state)[-1])[0], "its initial state")
            alignments = [mechanism.initial_alignments(batch_size, dtype) for mechanism in mechanisms]
            return AttentionWrapperState(
                cell_state=self._checked(state, batch_size, "its zero state"),
                attention=zeros([batch_size, self._attention_layer_size], dtype),
                time=zeros([], dtypes.int32),
                alignments=each(alignments),
                alignment_history=each(map(history, alignments)),
                attention_state=each(mechanism.initial_state(batch_size, dtype) for mechanism in mechanisms),
            )

    def call(self, inputs: Any, state: AttentionWrapperState) -> tuple[Any, AttentionWrapperState]:
        if not isinstance(state, AttentionWrapperState):
            raise TypeError(f"The state must be an AttentionWrapperState, as from `zero_state`, but is {state!r}")
        output, cell_state = self._cell(self._cell_input_fn(inputs, state.attention), state.cell_state)
        output = self._checked(output, sizes_of(output)[0], "its query")
        states, logs = (x if self._is_multi else [x] for x in (state.attention_state, state.alignment_history))
        layers = self._attention_layers or [None] * len(states)
        readings = zip(self._attention_mechanisms, states, layers)
        parts, alignments, states = zip(*(self._attention_fn(m, output, own, layer) for m, own, layer in readings))
        if self._alignment_history:
            logs = [log.write(state.time, latest) for log, latest in zip(logs, alignments)]
        attention = concat(parts, 1)
        rest = map(self._item_or_tuple, (alignments, logs, states))
        following = AttentionWrapperState(cell_state, attention, state.time + 1, *rest)
        return attention if self._output_attention else output, following
