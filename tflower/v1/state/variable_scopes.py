"""Sharing variables by name: `get_variable` and `variable_scope`."""

from __future__ import annotations

import bisect
import enum
import inspect
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from typing import Any

from tflower.compiler.frontend.graph import TensorShape, convert_to_tensor, get_default_graph, init_scope, name_scope
from tflower.compiler.frontend.graph.contexts import graph_of
from tflower.runtime import dtypes
from tflower.v1.framework.graphs import GraphKeys
from tflower.v1.ops.arrays import slice_
from tflower.v1.state import initializers
from tflower.v1.state.partitioning import PartitionedVariable, plan_parts
from tflower.v1.state.variables import SaveSliceInfo, Variable, is_trainable

__all__ = [
    "AUTO_REUSE", "VariableScope", "get_local_variable", "get_variable", "get_variable_scope", "make_template",
    "no_regularizer", "variable_op_scope", "variable_scope",
]  # fmt: skip

_STORE = ("variable store",)  # A key that is no string keeps the collection out of exported graphs.


class _Reuse(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _Reuse.AUTO_REUSE
"""Share a variable if it exists, and make it if not."""


@dataclass(eq=False)
class VariableScope:
    """A prefix for names, and defaults for `get_variable`. Inner scopes inherit them."""

    reuse: Any = False
    name: str = ""
    initializer: Any = None
    regularizer: Any = None
    caching_device: Any = None
    partitioner: Any = None
    custom_getter: Callable[..., Any] | None = None
    name_scope: str = ""
    dtype: Any = dtypes.float32
    use_resource: bool | None = None
    constraint: Any = None

    @property
    def original_name_scope(self) -> str:
        return self.name_scope

    def reuse_variables(self) -> None:
        self.reuse = True

    def set_initializer(self, initializer: Any) -> None:
        self.initializer = initializer

    def set_regularizer(self, regularizer: Any) -> None:
        self.regularizer = regularizer

    def set_custom_getter(self, custom_getter: Callable[..., Any] | None) -> None:
        self.custom_getter = custom_getter

    def set_partitioner(self, partitioner: Any) -> None:
        self.partitioner = partitioner

    def set_caching_device(self, caching_device: Any) -> None:
        """There is one device, so no variable has a copy on another."""

    def set_dtype(self, dtype: Any) -> None:
        self.dtype = dtype

    def set_use_resource(self, use_resource: bool | None) -> None:
        self.use_resource = use_resource

    def get_collection(self, name: str) -> list[Any]:
        return get_default_graph().get_collection(name, f"{self.name}/" if self.name else None)

    def global_variables(self) -> list[Variable]:
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)

    def local_variables(self) -> list[Variable]:
        return self.get_collection(GraphKeys.LOCAL_VARIABLES)

    def trainable_variables(self) -> list[Variable]:
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)

    def path(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name


class _Entered:
    """The names of the scopes that were entered, which a default name avoids. Changes can be taken back."""

    def __init__(self) -> None:
        self._names: list[str] = []  # Sorted, so the scopes inside one are side by side.
        self._undo: list[tuple[slice, list[str]]] = []

    def __contains__(self, name: str) -> bool:
        position = bisect.bisect_left(self._names, name)
        return self._names[position : position + 1] == [name]

    def _replace(self, first: str, end: str, names: list[str]) -> None:
        start, stop = bisect.bisect_left(self._names, first), bisect.bisect_left(self._names, end)
        if (old := self._names[start:stop]) != names:
            self._undo.append((slice(start, start + len(names)), old))
            self._names[start:stop] = names

    def add(self, name: str) -> None:
        self._replace(name, f"{name}\0", [name])

    def forget_inside(self, name: str) -> None:
        self._replace(f"{name}/", f"{name}0", [])  # "0" is the character after "/".

    def mark(self) -> int:
        return len(self._undo)

    def rewind(self, mark: int) -> None:
        while len(self._undo) > mark:
            where, old = self._undo.pop()
            self._names[where] = old


class _Place(threading.local):
    def __init__(self) -> None:
        self.scope = VariableScope()
        self.entered = _Entered()


@dataclass
class _Store:
    variables: dict[str, Variable | PartitionedVariable] = field(default_factory=dict)
    place: _Place = field(default_factory=_Place)


def _store() -> _Store:
    stores: list[_Store] = get_default_graph().outermost.get_collection_ref(_STORE)
    if not stores:
        stores.append(_Store())
    return stores[0]


def get_variable_scope() -> VariableScope:
    return _store().place.scope


def _given(**settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


def _chained(inner: Callable[..., Any], outer: Callable[..., Any] | None) -> Callable[..., Any]:
    """An inner custom getter is handed the outer one in place of the plain getter."""
    return inner if outer is None else lambda getter, *args, **options: inner(partial(outer, getter), *args, **options)


def _unused_name(place: _Place, name: str) -> str:
    names = (f"{name}_{number}" if number else name for number in itertools.count())
    return next(candidate for candidate in names if place.scope.path(candidate) not in place.entered)


class _Entrance:
    """What `variable_scope` gives. Each `with` after the first enters the scope that the first one made."""

    def __init__(self, first: AbstractContextManager[VariableScope]) -> None:
        self._first = first
        self._scope: VariableScope | None = None
        self._open: list[ExitStack] = []

    def __enter__(self) -> VariableScope:
        with ExitStack() as stack:
            if self._scope is None:
                scope = self._scope = stack.enter_context(self._first)
            else:
                scope = stack.enter_context(variable_scope(self._scope, auxiliary_name_scope=False))
                stack.enter_context(name_scope(scope.original_name_scope))
            self._open.append(stack.pop_all())
        return scope

    def __exit__(self, *exception: Any) -> None:
        self._open.pop().__exit__(*exception)


def _reentrant(function: Callable[..., Iterator[VariableScope]]) -> Callable[..., _Entrance]:
    return wraps(function)(lambda *args, **options: _Entrance(contextmanager(function)(*args, **options)))


@_reentrant
def variable_scope(
    name_or_scope: str | VariableScope | None,
    default_name: str | None = None,
    values: Sequence[Any] | None = None,
    initializer: Any = None,
    regularizer: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    custom_getter: Callable[..., Any] | None = None,
    reuse: Any = None,
    dtype: Any = None,
    use_resource: bool | None = None,
    constraint: Any = None,
    auxiliary_name_scope: bool = True,
) -> Iterator[VariableScope]:
    """A name goes below the current scope, and a scope object replaces it. `default_name` is made unique."""
    if not isinstance(default_name if name_or_scope is None else name_or_scope, str | VariableScope):
        raise TypeError("variable_scope needs a name, a VariableScope or a default_name")
    if name_or_scope is None and reuse:
        raise ValueError("reuse=True cannot be used without a name_or_scope")
    with ExitStack() as stack:
        graph = stack.enter_context(graph_of(values or ()).as_default())
        place = _store().place
        outer, before = place.scope, place.entered.mark()
        if isinstance(name_or_scope, VariableScope):
            scope, label = replace(name_or_scope), name_or_scope.name.rpartition("/")[2]
        else:
            label = str(default_name) if name_or_scope is None else name_or_scope
            scope = replace(outer, name=outer.path(_unused_name(place, label) if name_or_scope is None else label))
        if auxiliary_name_scope and label:
            stack.enter_context(graph.name_scope(label))
        if not isinstance(name_or_scope, VariableScope):
            scope.name_scope = graph.get_name_scope() and f"{graph.get_name_scope()}/"
        settings = _given(initializer=initializer, regularizer=regularizer, dtype=dtype, constraint=constraint)
        settings |= _given(use_resource=use_resource, reuse=reuse or None, partitioner=partitioner)
        settings |= _given(custom_getter=custom_getter and _chained(custom_getter, scope.custom_getter))
        place.scope = replace(scope, **settings)
        place.entered.add(scope.name)
        try:
            yield place.scope
        finally:
            # Entering a scope again gives its inner scopes the same default names, so that they can be shared.
            if isinstance(name_or_scope, VariableScope):
                place.entered.rewind(before)
            else:
                place.entered.forget_inside(scope.name)
            place.scope = outer


def variable_op_scope(
    values: Sequence[Any], name_or_scope: Any, default_name: str | None = None, **options: Any
) -> Any:
    return variable_scope(name_or_scope, default_name, values, **options)


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Sequence[Any] | None = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Callable[..., Any] | None = None,
    constraint: Any = None,
    synchronization: Any = None,
    aggregation: Any = None,
) -> Any:
    """The variable of this name in the current scope: an existing one if the scope reuses, else a new one."""
    scope = get_variable_scope()
    options = {
        key: getattr(scope, key) for key in ("initializer", "regularizer", "use_resource", "constraint", "reuse")
    }
    options |= _given(
        initializer=initializer, regularizer=regularizer, use_resource=use_resource, constraint=constraint
    )
    if dtype is None and (options["initializer"] is None or callable(options["initializer"])):
        dtype = scope.dtype
    options |= {"shape": shape, "dtype": dtype, "trainable": is_trainable(trainable, synchronization)}
    options |= {"collections": collections, "validate_shape": validate_shape, "caching_device": caching_device}
    options |= {"partitioner": partitioner or scope.partitioner}
    options |= {"synchronization": synchronization, "aggregation": aggregation}
    getter = custom_getter or scope.custom_getter
    return (partial(getter, _find_or_create) if getter else _find_or_create)(name=scope.path(name), **options)


def get_local_variable(*args: Any, collections: Sequence[Any] = (), **options: Any) -> Any:
    options |= {"trainable": False, "collections": [*(collections or ()), GraphKeys.LOCAL_VARIABLES]}
    return get_variable(*args, **options)


def _find_or_create(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    reuse: Any = None,
    trainable: bool | None = None,
    collections: Sequence[Any] | None = None,
    caching_device: Any = None,
    partitioner: Any = None,
    **options: Any,
) -> Variable | PartitionedVariable:
    variables, shape = _store().variables, TensorShape(shape)
    dtype = None if dtype is None else dtypes.as_dtype(dtype).base_dtype
    if (found := variables.get(name)) is not None:
        if not reuse:
            raise ValueError(f"Variable {name} already exists, disallowed. Did you mean to set reuse=tf.AUTO_REUSE?")
        if not shape.is_compatible_with(found.shape):
            raise ValueError(f"Trying to share variable {name}, but specified shape {shape} and found {found.shape}.")
        if dtype not in (None, found.dtype.base_dtype):
            raise ValueError(f"Trying to share variable {name}, but specified {dtype!r} and found {found.dtype!r}.")
        return found
    if reuse and reuse is not AUTO_REUSE:
        raise ValueError(
            f"Variable {name} does not exist, or was not created with tf.get_variable(). "
            "Did you mean to set reuse=tf.AUTO_REUSE?"
        )

    def create(name: str, value: Any) -> Variable:
        variables[name] = variable = Variable(value, trainable, collections, name=name, dtype=dtype, **options)
        if regularizer:
            with name_scope(f"{name.rstrip('/')}/Regularizer/"):
                if (loss := regularizer(variable)) is not None:
                    get_default_graph().add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
        return variable

    with init_scope(), get_default_graph().name_scope(None):
        is_given = initializer is not None and not callable(initializer)
        whole = convert_to_tensor(initializer, dtype) if is_given and partitioner else None
        sizes = shape if whole is None else whole.shape
        if partitioner is None or not sizes.rank:
            return create(name, _first_value(name, shape, dtype, initializer))
        if not sizes.is_fully_defined():
            raise ValueError(f"Shape of a new partitioned variable ({name}) must be fully defined, but is {sizes}.")
        parts, counts = [], partitioner(shape=sizes, dtype=dtype if whole is None else whole.dtype)
        for number, place in enumerate(plan_parts(name, sizes, counts)):
            if whole is None:
                value = _first_value(name, TensorShape(place.var_shape), dtype, initializer, place)
            else:
                value = slice_(whole, place.var_offset, place.var_shape)
            parts.append(create(f"{name}/part_{number}", value))
            parts[-1]._save_slice_info = place
    variables[name] = PartitionedVariable(name, sizes, parts)
    return variables[name]


def _first_value(name: str, shape: TensorShape, dtype: Any, initializer: Any, part: SaveSliceInfo | None = None) -> Any:
    if initializer is None:
        initializer = initializers.glorot_uniform() if dtype is None or dtype.is_floating else initializers.zeros()
    if not callable(initializer):
        if shape.ndims is not None:
            raise ValueError("If initializer is a constant, do not specify shape.")
        return initializer
    initializer = initializer() if isinstance(initializer, type | partial) and _is_maker(initializer) else initializer
    parameters = inspect.signature(initializer).parameters
    if shape.is_fully_defined():
        place = {"partition_info": part} if "partition_info" in parameters else {}
        return partial(initializer, shape.as_list(), dtype=dtype, **place)
    if any(parameter.default is parameter.empty for parameter in parameters.values()):
        raise ValueError(f"Shape of a new variable ({name}) must be fully defined, but instead was {shape}.")
    return initializer


def _is_maker(initializer: Any) -> bool:
    """Programs pass `tf.zeros_initializer` as often as `tf.zeros_initializer()`."""
    return isinstance(getattr(initializer, "func", initializer), type)


def no_regularizer(_: Any) -> None:
    """Keeps a scope's regularizer from a variable."""


class Template:
    """A function whose first call makes its variables, and whose later calls share them."""

    def __init__(self, name: str, function: Callable[..., Any], unique_name: str | None, custom_getter: Any) -> None:
        self.name, self.func = name, function
        self.variable_scope: VariableScope | None = None
        self._open = partial(variable_scope, unique_name, name, custom_getter=custom_getter)
        self._was_called = False

    def fix_scope(self) -> VariableScope:
        if self.variable_scope is None:
            with self._open() as self.variable_scope:
                pass
        return self.variable_scope

    def __call__(self, *args: Any, **options: Any) -> Any:
        entering = variable_scope(self.variable_scope, reuse=self._was_called) if self.variable_scope else self._open()
        with entering as scope:
            self.variable_scope, self._was_called = self.variable_scope or scope, True
            return self.func(*args, **options)

    @property
    def trainable_variables(self) -> list[Variable]:
        return self.variable_scope.trainable_variables() if self.variable_scope else []

    @property
    def variables(self) -> list[Variable]:
        return self.variable_scope.global_variables() if self.variable_scope else []


def make_template(
    name_: str,
    func_: Callable[..., Any],
    create_scope_now_: bool = False,
    unique_name_: str | None = None,
    custom_getter_: Any = None,
    **options: Any,
) -> Template:
    template = Template(name_, partial(func_, **options), unique_name_, custom_getter_)
    if create_scope_now_:
        template.fix_scope()
    return template
