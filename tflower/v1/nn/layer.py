"""What `tf.layers` and the recurrent cells have in common."""

import copy
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, wraps
from numbers import Integral
from typing import Any

from tflower.compiler.frontend.graph import (
    Dimension,
    Graph,
    Tensor,
    TensorShape,
    convert_to_tensor,
    get_default_graph,
    name_scope,
    raw,
)
from tflower.compiler.frontend.graph.conversion import dtype_within
from tflower.runtime import dtypes
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import GraphKeys
from tflower.v1.nn.by_name import as_initializer, as_regularizer
from tflower.v1.ops.arrays import shape as shape_of
from tflower.v1.ops.elementwise import cast
from tflower.v1.state.variable_scopes import VariableScope, get_variable, variable_scope

_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


@dataclass
class _Holdings:
    variables: list[Any] = field(default_factory=list)
    losses: list[Tensor] = field(default_factory=list)
    updates: list[Any] = field(default_factory=list)


@dataclass
class InputSpec:
    """What a layer says that it takes. It is for the layer's own code to read."""

    dtype: Any = None
    shape: Any = None
    ndim: int | None = None
    max_ndim: int | None = None
    min_ndim: int | None = None
    axes: Mapping[int, int] | None = None


def _callable_by_programs(build: Callable[[Any, Any], None]) -> Any:
    """A program that builds a layer itself may give the sizes in a list or a tuple."""

    @wraps(build)
    def built(layer: Any, input_shape: Any) -> None:
        are_sizes = isinstance(input_shape, list | tuple) and isinstance(input_shape[-1], Integral | Dimension | None)
        build(layer, TensorShape(input_shape) if are_sizes else input_shape)
        layer.built = True

    return built


@dataclass(eq=False, kw_only=True)
class Layer:
    """A subclass makes its variables in `build`, and its ops in `call`. Both run in the layer's variable scope.

    The first call fixes that scope. It is `_scope` if that is given, and else the name, made unique unless the layer
    reuses. `_reuse` is TensorFlow's spelling of `reuse` for subclasses.
    """

    trainable: bool = True
    name: str | None = None
    dtype: Any = None
    reuse: Any = None
    activity_regularizer: Any = None
    _reuse: Any = None
    _scope: Any = None
    built: bool = field(default=False, init=False)
    _is_in_call = False

    def __init_subclass__(cls) -> None:
        if "build" in vars(cls) and cls.__module__.startswith("tflower."):
            cls.build = _callable_by_programs(cls.build)  # type: ignore[method-assign]

    def __call__(self, inputs: Any, *args: Any, scope: Any = None, **keywords: Any) -> Any:
        if isinstance(inputs, Mapping) or dtype_within(inputs):
            inputs = nest.map_structure(convert_to_tensor, inputs)
        else:
            inputs = convert_to_tensor(inputs, preferred_dtype=self.dtype)
        tensors = nest.flatten(inputs)
        with self._own_scope(scope, tensors):
            if not self.built:
                self.name = self.name or self._scope.name.rpartition("/")[2]
                self.dtype = self.dtype or tensors[0].dtype.base_dtype
                self.build(nest.map_structure(lambda tensor: tensor.shape, inputs))
                self.built = True
            if "scope" in inspect.signature(self.call).parameters:
                keywords["scope"] = self._scope
            outputs = self.call(inputs, *args, **keywords)
            for output in nest.flatten(outputs) if self.activity_regularizer else ():
                penalty = as_regularizer(self.activity_regularizer)(output)
                self.add_loss(penalty / cast(shape_of(output)[0], penalty.dtype))
            return outputs

    @contextmanager
    def _own_scope(self, scope: Any = None, tensors: Any = None) -> Iterator[None]:
        reuse, usual, was_in_call = self.reuse or self._reuse, self._base_name, self._is_in_call
        exact = self._scope or scope or (usual if reuse else None)
        is_known = isinstance(exact, VariableScope)  # Then the ops go to the name scope that it was made with.
        variables = variable_scope(exact, usual, tensors, reuse=reuse or self.built, auxiliary_name_scope=not is_known)
        with variables as self._scope, name_scope(self._scope.original_name_scope) if is_known else nullcontext():
            self._is_in_call = True
            try:
                yield
            finally:
                self._is_in_call = was_in_call

    def apply(self, *args: Any, **keywords: Any) -> Any:
        return self(*args, **keywords)

    def build(self, input_shape: Any) -> None:
        self.built = True

    def call(self, *args: Any, **keywords: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `call`")

    def compute_output_shape(self, input_shape: Any) -> Any:
        """Found by calling a copy of the layer in a graph of its own."""
        twin = copy.copy(self)
        vars(twin).update(built=False, reuse=None, _reuse=None, _scope=None, _own=_Holdings())
        with Graph().as_default():
            x = raw.Placeholder(dtype=self.dtype or dtypes.float32, shape=TensorShape(input_shape))
            return nest.map_structure(lambda output: output.shape, twin(x))

    @cached_property
    def _base_name(self) -> str:
        return self.name or _WORD_BOUNDARY.sub("_", type(self).__name__).lower()

    @property
    def scope_name(self) -> str:
        if not self.built:
            raise ValueError("A layer has no scope until it is first called")
        return str(self._scope.name)

    # What a subclass adds

    @cached_property
    def _own(self) -> _Holdings:
        """Not a field, since old cells do not call their base's `__init__`."""
        return _Holdings()

    def add_weight(
        self,
        name: str,
        shape: Any,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        trainable: bool | None = None,
        constraint: Any = None,
        **options: Any,
    ) -> Any:
        losses = get_default_graph().get_collection_ref(GraphKeys.REGULARIZATION_LOSSES)
        count, trainable = len(losses), self.trainable and trainable is not False
        initializer, regularizer = as_initializer(initializer), as_regularizer(regularizer)
        with nullcontext() if self._is_in_call else self._own_scope():
            variable = get_variable(
                name, shape, dtype or self.dtype, initializer, regularizer, trainable, constraint=constraint, **options
            )
        self._own.variables.append(variable)
        self._own.losses += losses[count:]
        return variable

    add_variable = add_weight

    def _add_parameter(self, name: str, shape: Any, role: str | None = None, trainable: bool = True) -> Any:
        """A variable made with this layer's `<role>_initializer`, `<role>_regularizer` and `<role>_constraint`."""
        initializer, regularizer, constraint = (
            getattr(self, f"{role or name}_{option}", None) for option in ("initializer", "regularizer", "constraint")
        )
        return self.add_weight(name, shape, None, initializer, regularizer, trainable, constraint)

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        for loss in nest.flatten(losses):
            self._own.losses.append(loss)
            loss.graph.add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        """A layer that is not trainable drops them."""
        for update in nest.flatten(updates) if self.trainable else ():
            self._own.updates.append(update)
            update.graph.add_to_collection(GraphKeys.UPDATE_OPS, update)

    def count_params(self) -> int:
        return sum(variable.shape.num_elements() for variable in self.variables)

    # What it holds, with the layers among its attributes

    def _holdings(self) -> Iterator[_Holdings]:
        layers = [self]
        for layer in layers:
            yield layer._own
            inner = dict.fromkeys(x for x in nest.flatten(list(vars(layer).values())) if isinstance(x, Layer))
            layers += [other for other in inner if other not in layers]

    @property
    def variables(self) -> list[Any]:
        return [variable for held in self._holdings() for variable in held.variables]

    @property
    def trainable_variables(self) -> list[Any]:
        return [variable for variable in self.variables if variable.trainable]

    @property
    def non_trainable_variables(self) -> list[Any]:
        return [variable for variable in self.variables if not variable.trainable]

    @property
    def losses(self) -> list[Tensor]:
        return [loss for held in self._holdings() for loss in held.losses]

    @property
    def updates(self) -> list[Any]:
        return [update for held in self._holdings() for update in held.updates]

    weights, trainable_weights, non_trainable_weights = variables, trainable_variables, non_trainable_variables


def known_size(input_shape: Any, axis: int) -> int:
    size: int | None = input_shape[axis].value
    if size is None:
        raise ValueError(f"A layer needs to know the size of axis {axis} of its input, whose shape is {input_shape}")
    return size
