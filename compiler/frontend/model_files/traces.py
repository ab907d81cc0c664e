"""The functions among a SavedModel's objects. Each was traced once for every kind of arguments that it met."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tflower.compiler.frontend.graph.shapes import StaticShape, common_shape
from tflower.compiler.frontend.model_files.objects import children, find_object, saved_object
from tflower.runtime import protos
from tflower.runtime.errors import DataLossError, InvalidArgumentError, NotFoundError
from tflower.runtime.formats.attributes import decode_shape

CALL = "__call__"
_MACHINERY = ("_", "signatures", "keras_api", "trace_", "call_and_return_")  # How the names start that no user gave.
_SPARSE_PARTS = (("indices", (None, None)), ("values", (None,)), ("dense_shape", (None,)))
_MOST_COMPONENTS = 1 << 16

Path = tuple[str | int, ...]


class Port(NamedTuple):
    """A tensor among a function's arguments or results."""

    path: Path
    shape: StaticShape
    dtype: int = 0


@dataclass(frozen=True)
class Trace:
    function: str  # Its name in the graph's library.
    inputs: Mapping[str, Port]
    outputs: Mapping[str, Port]
    settings: Mapping[str, Any]  # The arguments that hold no tensor, and so are part of the trace.
    departures: int  # How many arguments are not at their defaults.

    def covers(self, other: Trace) -> bool:
        """Whether it does for all that the other one takes."""
        pairs = zip(self.inputs.values(), other.inputs.values())
        fits = all(a.dtype == b.dtype and common_shape(a.shape, b.shape) == a.shape for a, b in pairs)
        return fits and len(self.inputs) == len(other.inputs) and self.settings == other.settings

    def __str__(self) -> str:
        return ", ".join([*self.inputs, *(f"{name}={value!r}" for name, value in self.settings.items())])


def saved_functions(objects: protos.SavedObjectGraph) -> dict[str, Trace]:
    """What `find_trace` takes, the nearest to the root first: a path, and `path:N` for each trace that differs."""
    found, paths, seen = {}, [(0, "")] if objects.nodes else [], {0}
    for number, path in paths:
        traces = traces_of(objects, number)
        if usual := _usual(traces):
            found[path] = usual
        found |= {f"{path}:{i}": trace for i, trace in enumerate(traces) if not (usual and usual.covers(trace))}
        for name, child in children(objects, number).items():
            if child not in seen and (name == CALL or not name.startswith(_MACHINERY)):
                seen.add(child)
                paths.append((child, f"{path}.{name}" if path else name))
    return found


def find_trace(objects: protos.SavedObjectGraph, name: str) -> Trace:
    """An object that can be called stands for its `__call__`."""
    path, _, index = name.partition(":")
    number = find_object(objects, path)
    traces = [] if number is None else traces_of(objects, children(objects, number).get(CALL, number))
    if chosen := {str(i): trace for i, trace in enumerate(traces)}.get(index) if index else _usual(traces):
        return chosen
    if traces:
        listed = ", ".join(f"'{path}:{i}' ({trace})" for i, trace in enumerate(traces))
        raise InvalidArgumentError(f"Choose one of the function's traces, which `tflower inspect` describes: {listed}")
    present = ", ".join(map(repr, list(saved_functions(objects))[:20])) or "none"
    raise NotFoundError(f"The model has no saved function '{name}'; it has {present}")


def _usual(traces: list[Trace]) -> Trace | None:
    """The one that a call with the default arguments would reach, whatever its tensors' shapes."""
    fewest = min((trace.departures for trace in traces), default=0)
    nearest = [trace for trace in traces if trace.departures == fewest]
    return next((trace for trace in nearest if all(map(trace.covers, nearest))), None)


def traces_of(objects: protos.SavedObjectGraph, number: int) -> list[Trace]:
    """There are none for an object that is no function."""
    saved = saved_object(objects, number)
    if saved.HasField("bare_concrete_function"):
        return [_trace(objects, saved.bare_concrete_function.concrete_function_name, [], {})]
    if not saved.function.concrete_functions:
        return []
    spec = _plain(saved.function.function_spec.fullargspec)
    spec = spec if isinstance(spec, dict) else {}
    names = list(spec.get("args") or ())[saved.function.function_spec.is_method :]
    defaults = {"training": False} | dict(zip(reversed(names), reversed(spec.get("defaults") or ())))
    defaults |= spec.get("kwonlydefaults") or {}
    return [_trace(objects, name, names, defaults) for name in saved.function.concrete_functions]


def _trace(objects: protos.SavedObjectGraph, function: str, names: list[str], defaults: Mapping[str, Any]) -> Trace:
    if function not in objects.concrete_functions:
        raise DataLossError(f"The model's graph of objects is damaged: it does not describe '{function}'")
    saved = objects.concrete_functions[function]
    arguments = {}
    for _, group in _items(saved.canonicalized_input_signature):  # Those by position, then those by keyword.
        for key, value in _items(group):
            if isinstance(key, int):
                key = names[key] if key < len(names) else value.tensor_spec_value.name or f"args_{key}"
            arguments[str(key)] = value
    ports = {name: list(_ports(value, (name,))) for name, value in arguments.items()}
    plain = {name: _plain(value) for name, value in arguments.items() if not ports[name]}
    # Keras passes `training=False` where the default is None.
    usual = {name for name in plain if name in defaults and (plain[name] or None) == (defaults[name] or None)}
    inputs = _input_keys([port for group in ports.values() for port in group])
    settings = {name: value for name, value in plain.items() if name not in usual}
    departures = len(arguments.keys() & defaults.keys() - usual)
    return Trace(function, inputs, _output_keys(saved.output_signature), settings, departures)


def _input_keys(ports: list[Port]) -> dict[str, Port]:
    """An entry of a dictionary goes by its key alone, if that is enough."""
    short = [_spelt(path[1:] if path[1:] and isinstance(path[1], _Key) else path) for path, *_ in ports]
    counts = Counter(short)
    return {key if counts[key] == 1 else _spelt(port.path): port for key, port in zip(short, ports)}


def _output_keys(results: protos.StructuredValue) -> dict[str, Port]:
    """They are named as TensorFlow names a signature's."""
    groups = _items(results) or [(0, results)]
    ports = (p for key, value in groups for p in _ports(value, (key if isinstance(key, str) else f"output_{key}",)))
    return {_spelt(port.path): port for port in ports}


def _spelt(path: Path) -> str:
    return "/".join(map(str, path))


class _Key(str):
    """A step of a path that the user has named."""


def _items(value: protos.StructuredValue) -> list[tuple[str | int, protos.StructuredValue]]:
    """The entries of a container, in the order in which TensorFlow flattens it."""
    if value.HasField("dict_value"):
        return [(_Key(key), value.dict_value.fields[key]) for key in sorted(value.dict_value.fields)]
    if value.HasField("named_tuple_value"):
        return [(_Key(pair.key), pair.value) for pair in value.named_tuple_value.values]
    return list(enumerate([*value.list_value.values, *value.tuple_value.values]))


def _plain(value: protos.StructuredValue) -> Any:
    kind = value.WhichOneof("kind")
    if kind in ("dict_value", "named_tuple_value"):
        return {str(key): _plain(item) for key, item in _items(value)}
    if kind in ("list_value", "tuple_value"):
        return [_plain(item) for _, item in _items(value)]
    return getattr(value, kind) if kind in ("bool_value", "int64_value", "float64_value", "string_value") else None


def _ports(value: protos.StructuredValue, path: Path) -> Iterator[Port]:
    kind = value.WhichOneof("kind")
    if kind in ("tensor_spec_value", "bounded_tensor_spec_value"):
        spec = getattr(value, kind)
        yield Port(path, decode_shape(spec.shape).dims, spec.dtype)
    elif kind == "type_spec_value":
        yield from _components(value.type_spec_value, path)
    for key, item in _items(value):
        yield from _ports(item, (*path, key))


def _components(spec: protos.StructuredValue.TypeSpec, path: Path) -> list[Port]:
    """A ragged tensor is its values, and then its row splits from the outermost in."""
    if spec.type_spec_class == spec.SPARSE_TENSOR_SPEC:
        return [Port((*path, part), shape) for part, shape in _SPARSE_PARTS]
    is_ragged = spec.type_spec_class == spec.RAGGED_TENSOR_SPEC  # Older files do not count its components.
    count = 1 + sum(x.int64_value for _, x in _items(spec.type_state)[2:3]) if is_ragged else spec.num_flat_components
    if not 0 <= count <= _MOST_COMPONENTS:
        raise DataLossError(f"The model's graph of objects is damaged: '{_spelt(path)}' has {count} components")
    return [Port((*path, index), (None,) if is_ragged and index else None) for index in range(count or 1)]
