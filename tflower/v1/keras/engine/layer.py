"""Keras's Layer. It owns its variables, which are named by name scopes, and it records each of its calls."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from tflower.compiler.frontend.graph import (
    Graph,
    Tensor,
    TensorShape,
    convert_to_tensor,
    get_default_graph,
    init_scope,
    name_scope,
)
from tflower.runtime import dtypes
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import is_tensor
from tflower.v1.keras import backend as K
from tflower.v1.keras import constraints, initializers, regularizers
from tflower.v1.keras.backend.state import fixed_learning_phase, unique_name
from tflower.v1.keras.serialization import serialize, snake_case
from tflower.v1.nn import layer as scoped
from tflower.v1.state.variables import Variable
from tflower.v1.train.object_graphs import is_tracked

COMMON_KEYWORDS = (
    "trainable", "name", "dtype", "dynamic", "input_shape", "batch_input_shape", "batch_size", "weights",
    "activity_regularizer", "input_dim",
)  # fmt: skip


class _Call(NamedTuple):
    """The call of a layer that is under way."""

    training: Any
    inputs: list[Any]


_CALL: ContextVar[_Call | None] = ContextVar("call", default=None)


@dataclass(eq=False)
class Node:
    """One call of a layer."""

    outbound_layer: Layer
    input_tensors: Any
    output_tensors: Any
    args: Sequence[Any] = ()
    arguments: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        layer = self.outbound_layer
        for place, tensor in enumerate(nest.flatten(self.output_tensors)):
            if is_tensor(tensor):
                tensor._keras_history = History(layer, len(layer._inbound_nodes), place)
        layer._inbound_nodes.append(self)

    @property
    def sources(self) -> list[Any]:
        return list(filter(is_tensor, nest.flatten([self.input_tensors, self.args, self.arguments])))


class History(NamedTuple):
    """Where a tensor comes from."""

    layer: Layer
    node_index: int
    tensor_index: int

    @property
    def node(self) -> Node:
        return self.layer._inbound_nodes[self.node_index]


def downstream(tensors: Iterable[Any], targets: Any = None) -> set[Any]:
    """The tensors, and all the tensors and operations that are computed from them, whatever the `targets`."""
    pending = [part for x in filter(is_tensor, tensors) for part in (x.parts if K.is_sparse(x) else [x])]
    found = {*tensors, *pending}
    while pending:
        for op in set(pending.pop().consumers()) - found:
            found |= {op, *op.outputs}
            pending += op.outputs
    return found


def is_in_call() -> bool:
    return _CALL.get() is not None


def mask_of(tensors: Any) -> Any:
    masks = nest.map_structure(lambda x: getattr(x, "_keras_mask", None), tensors)
    return masks if any(mask is not None for mask in nest.flatten(masks)) else None


def takes(function: Callable[..., Any], name: str) -> bool:
    return name in _parameters(function)


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return _of_method(function.__func__) if inspect.ismethod(function) else inspect.signature(function).parameters


@functools.lru_cache(maxsize=256)
def _of_method(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """All the layers of a class share these, and ask at every call."""
    return inspect.signature(MethodType(function, object)).parameters


def _shapes(tensors: Any) -> Any:
    return nest.map_structure(K.int_shape, tensors)


class Layer(scoped.Layer):
    """A subclass makes its variables in `build`, and its ops in `call`. Layers among its attributes are its parts."""

    supports_masking = stateful = False
    input_spec: Any = None

    def __init_subclass__(cls) -> None:
        """A class that also names `tf.layers.Layer` as a base has its variables named by variable scopes."""
        super().__init_subclass__()
        for method in ("__call__", "add_weight") if scoped.Layer in cls.__bases__ else ():
            setattr(cls, method, vars(cls).get(method) or getattr(scoped.Layer, method))

    def __init__(
        self, trainable: bool = True, name: str | None = None, dtype: Any = None, dynamic: bool = False, **kwargs: Any
    ) -> None:
        if unknown := kwargs.keys() - set(COMMON_KEYWORDS):
            raise TypeError(f"Keyword argument not understood: {sorted(unknown)}")
        if dynamic:
            raise NotImplementedError("A dynamic layer needs eager mode, which tflower does not have")
        self._trainable, self.built = trainable, False
        self._base_name = name or snake_case(type(self).__name__)
        self.name = name or unique_name(self._base_name)
        self.dtype = dtype and dtypes.as_dtype(dtype).name
        self.activity_regularizer = regularizers.get(kwargs.get("activity_regularizer"))
        self._inbound_nodes: list[Node] = []
        self._weights: list[tuple[str, Variable]] = []  # With the names that checkpoints of objects know them by.
        self._added: dict[str, list[tuple[Any, list[Any]]]] = {"losses": [], "updates": [], "metrics": []}
        self._initial_weights = kwargs.get("weights")
        shape = kwargs.get("input_shape", (kwargs["input_dim"],) if "input_dim" in kwargs else None)
        shape = kwargs.get("batch_input_shape") or (shape is not None and (kwargs.get("batch_size"), *shape))
        self._batch_input_shape = tuple(TensorShape(shape).as_list()) if shape else None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    # Calling

    def __call__(self, inputs: Any, *args: Any, **keywords: Any) -> Any:
        if not hasattr(self, "_inbound_nodes"):
            raise RuntimeError(f"{type(self).__name__}.__init__ must call super().__init__()")
        inputs = nest.map_structure(
            lambda x: convert_to_tensor(x) if isinstance(x, np.ndarray | Variable) else x, inputs
        )
        tensors = list(filter(is_tensor, nest.flatten(inputs)))
        mask = mask_of(inputs) if keywords.get("mask") is None else keywords["mask"]
        passed, training = self._implied(args, keywords, mask)
        token = _CALL.set(_Call(training, tensors))
        try:
            with name_scope(self.name, values=tensors):
                self._maybe_build(inputs)
                outputs = self.call(inputs, *args, **passed)
                outputs = nest.map_structure(
                    lambda y: K.identity(y) if y in tensors and isinstance(y, Tensor) else y, outputs
                )
                for output in nest.flatten(outputs) if self.activity_regularizer else ():
                    self.add_loss(self.activity_regularizer(output) / K.cast(K.shape(output)[0], output.dtype))
                self._set_masks(inputs, outputs, mask)
        finally:
            _CALL.reset(token)
        Node(self, inputs, outputs, args, keywords)
        return outputs

    def _implied(self, args: Sequence[Any], keywords: Mapping[str, Any], mask: Any) -> tuple[dict[str, Any], Any]:
        """The keywords for `call`, with the mask of the inputs, and the `training` of the enclosing call."""
        parameters, outer = _parameters(self.call), _CALL.get()
        given = dict(zip(list(parameters)[1:], args))
        choices = given.get("training"), keywords.get("training"), outer and outer.training, fixed_learning_phase()
        training = next((choice for choice in choices if choice is not None), None)
        passed = dict(keywords)
        for name, value in {"training": training, "mask": mask}.items():
            if name in parameters and name not in given and value is not None:
                passed[name] = value
            elif name == "training" and not any(x.kind is x.VAR_KEYWORD for x in parameters.values()):
                passed.pop(name, None)
        return passed, training

    def _maybe_build(self, inputs: Any) -> None:
        if not self.built:
            first = next((x.dtype.base_dtype for x in nest.flatten(inputs) if is_tensor(x)), None)
            self.dtype = self.dtype or (first.name if first and first.is_floating else K.floatx())
            self.build(nest.map_structure(lambda x: getattr(x, "shape", None), inputs))
            self.built = True
        if self._initial_weights is not None:
            self.set_weights(self._initial_weights)
            self._initial_weights = None

    def _set_masks(self, inputs: Any, outputs: Any, mask: Any) -> None:
        if self.supports_masking or type(self).compute_mask is not Layer.compute_mask:
            for output, own in zip(nest.flatten(outputs), nest.flatten(self.compute_mask(inputs, mask))):
                if own is not None:
                    output._keras_mask = own

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return mask if self.supports_masking else None

    def compute_output_shape(self, input_shape: Any) -> Any:
        """Found by building a copy of the layer in a graph of its own."""
        is_list = isinstance(input_shape, list) and not isinstance(input_shape[0], int | None)
        with Graph().as_default():
            inputs = [K.placeholder(shape) for shape in input_shape] if is_list else K.placeholder(input_shape)
            return nest.map_structure(lambda y: y.shape, self.from_config(self.get_config())(inputs))

    def _node(self, index: int) -> Node:
        if not self._inbound_nodes:
            raise AttributeError(f"The layer {self.name} has never been called, and so has no input or output")
        return self._inbound_nodes[index]

    def get_input_at(self, node_index: int) -> Any:
        return self._node(node_index).input_tensors

    def get_output_at(self, node_index: int) -> Any:
        return self._node(node_index).output_tensors

    def get_input_shape_at(self, node_index: int) -> Any:
        return _shapes(self.get_input_at(node_index))

    def get_output_shape_at(self, node_index: int) -> Any:
        return _shapes(self.get_output_at(node_index))

    input = property(lambda self: self.get_input_at(0))
    output = property(lambda self: self.get_output_at(0))
    input_shape = property(lambda self: self.get_input_shape_at(0))
    output_shape = property(lambda self: self.get_output_shape_at(0))
    inbound_nodes = property(lambda self: self._inbound_nodes)

    # What a subclass adds

    def add_weight(
        self,
        name: str | None = None,
        shape: Any = None,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        trainable: bool | None = None,
        constraint: Any = None,
        **options: Any,
    ) -> Any:
        dtype, sizes = (
            dtypes.as_dtype(dtype or self.dtype or K.floatx()),
            TensorShape(() if shape is None else shape).as_list(),
        )
        initializer = initializers.get(initializer or ("glorot_uniform" if dtype.is_floating else "zeros"))
        typed = {"dtype": dtype} if callable(initializer) and takes(initializer, "dtype") else {}
        value = functools.partial(initializer, sizes, **typed) if callable(initializer) else initializer
        settings = {"trainable": trainable is not False and self.trainable, "collections": options.get("collections")}
        variable = K.variable(value, dtype, name, constraints.get(constraint), **settings)
        variable.trainable = trainable is not False  # A layer that is made frozen can be thawed.
        self._weights.append((name or variable.op.name.rpartition("/")[2], variable))
        if (regularizer := regularizers.get(regularizer)) is not None:
            with init_scope(), name_scope(f"{variable.op.name}/Regularizer/"):
                self._added["losses"].append((convert_to_tensor(regularizer(variable)), []))
        return variable

    add_variable = add_weight

    def _add(self, kind: str, items: Any, inputs: Any) -> None:
        """Each item is kept with the tensors that it belongs to: `inputs`, or those of the present call."""
        call = _CALL.get()
        sources = list(filter(is_tensor, nest.flatten(inputs))) or (call.inputs if call else [])
        for item in items if isinstance(items, list) else [items]:
            item = item() if callable(item) else K.update(*item) if isinstance(item, tuple) else item
            if item is not None:
                item = item if hasattr(item, "graph") else K.constant(item)
                is_of_weights = kind == "losses" and sources and item not in downstream(sources)
                self._added[kind].append((item, [] if is_of_weights else sources))

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        self._add("losses", list(losses) if isinstance(losses, tuple) else losses, inputs)

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        """They do not go to the collection UPDATE_OPS: run `layer.updates`, as `fit` does."""
        self._add("updates", updates, inputs)

    def add_metric(self, value: Any, aggregation: str | None = None, name: str | None = None) -> None:
        self._added["metrics"].append(((name or value.op.name, value), [value]))

    # What it holds, with its parts

    def _attributes(self) -> dict[str, Any]:
        own = "_inbound_nodes", "_weights", "_added", "_initial_weights"
        return {name: value for name, value in vars(self).items() if name not in own and is_tracked(value)}

    def _held(self, kind: type) -> list[Any]:
        return list(dict.fromkeys(x for x in nest.flatten(list(self._attributes().values())) if isinstance(x, kind)))

    def _parts(self) -> list[Any]:
        return self._held(scoped.Layer)

    def _family(self, is_wanted: Callable[[Layer], bool] = lambda layer: True) -> Iterator[Any]:
        """The layer and its parts, and theirs, each once. An unwanted layer is left out with its parts."""
        seen: set[Any] = set()
        pending: list[Any] = [self]
        while pending:
            if (layer := pending.pop()) not in seen and is_wanted(layer):
                seen.add(layer)
                yield layer
                pending += reversed(layer._parts()) if isinstance(layer, Layer) else []

    @property
    def _own(self) -> Any:
        """What a layer of `tf.layers` reads from those among its attributes."""
        added = ([item for item, _ in self._added[kind]] for kind in ("losses", "updates"))
        return scoped._Holdings(self._variables([self]), *added)

    def _trackable_children(self) -> dict[str, Any]:
        return dict(self._weights) | self._attributes()

    @property
    def trainable(self) -> bool:
        return self._trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        for part in self._parts() if hasattr(self, "_inbound_nodes") else ():
            part.trainable = value
        self._trainable = value

    def _variables(self, layers: Iterable[Any]) -> list[Variable]:
        held = (
            [*(v for _, v in x._weights), *x._held(Variable)] if isinstance(x, Layer) else x.variables for x in layers
        )
        return list(dict.fromkeys(variable for variables in held for variable in variables))

    @property
    def trainable_variables(self) -> list[Any]:
        return [x for x in self._variables(self._family(lambda layer: layer.trainable)) if x.trainable]

    @property
    def non_trainable_variables(self) -> list[Any]:
        trainable, own = set(self.trainable_variables), self._variables(self._family())
        ordered = own if self.trainable else sorted(own, key=lambda variable: not variable.trainable)
        return [variable for variable in ordered if variable not in trainable]

    @property
    def variables(self) -> list[Any]:
        return self.trainable_variables + self.non_trainable_variables

    weights = property(lambda self: self.variables)
    trainable_weights = property(lambda self: self.trainable_variables)
    non_trainable_weights = property(lambda self: self.non_trainable_variables)

    def _gathered(self, kind: str) -> list[tuple[Any, list[Any]]]:
        layers = self._family(lambda layer: kind != "updates" or layer.trainable or getattr(layer, "stateful", False))
        found = (x._added[kind] if isinstance(x, Layer) else [(y, [y]) for y in getattr(x, kind, ())] for x in layers)
        graph = get_default_graph().outermost
        return [pair for pairs in found for pair in pairs if not getattr(pair[0], "graph", graph).building_function]

    def _gathered_for(self, kind: str, inputs: Any) -> list[Any]:
        if inputs is None:
            return [item for item, sources in self._gathered(kind) if not sources]
        reached = downstream(nest.flatten(inputs))
        return [item for item, sources in self._gathered(kind) if reached.intersection(sources)]

    @property
    def losses(self) -> list[Tensor]:
        return [loss for loss, _ in self._gathered("losses")]

    @property
    def updates(self) -> list[Any]:
        return [update for update, _ in self._gathered("updates")]

    def get_losses_for(self, inputs: Any) -> list[Any]:
        """Those computed from these inputs; with None, those that depend on no input."""
        return self._gathered_for("losses", inputs)

    def get_updates_for(self, inputs: Any) -> list[Any]:
        return self._gathered_for("updates", inputs)

    def get_weights(self) -> list[Any]:
        return K.batch_get_value(self.weights)

    def set_weights(self, weights: Sequence[Any]) -> None:
        if len(weights) != len(self.weights):
            raise ValueError(f"The layer {self.name} has {len(self.weights)} weights, but is given {len(weights)}")
        K.batch_set_value(zip(self.weights, weights))

    def get_config(self) -> dict[str, Any]:
        config = {"name": self.name, "trainable": self.trainable, "dtype": serialize(self.dtype) or K.floatx()}
        config |= {"batch_input_shape": self._batch_input_shape} if self._batch_input_shape else {}
        config |= {"activity_regularizer": serialize(self.activity_regularizer)} if self.activity_regularizer else {}
        return config | {name: serialize(getattr(self, name)) for name in self._settings}

    _settings: Sequence[str] = ()

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Any:
        return cls(**config)

    def _prepare(self) -> None:
        """For a `configured` layer: what follows its constructor."""
