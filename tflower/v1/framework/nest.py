"""Nested lists, tuples and mappings. A mapping's items go in the order of its sorted keys."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tflower.v1.framework.composites import Composite

__all__ = ["assert_same_structure", "flatten", "is_nested", "is_sequence", "map_structure", "pack_sequence_as"]


def is_nested(seq: Any) -> bool:
    # SparseTensorValue and IndexedSlicesValue are named tuples, but each stands for one tensor.
    return isinstance(seq, list | tuple | Mapping) and not hasattr(seq, "dense_shape")


is_sequence = is_nested


def _keys(mapping: Mapping[Any, Any]) -> list[Any]:
    try:
        return sorted(mapping)
    except TypeError:
        return list(mapping)


def children(structure: Any) -> Sequence[Any]:
    return [structure[key] for key in _keys(structure)] if isinstance(structure, Mapping) else structure


def like(structure: Any, parts: list[Any]) -> Any:
    if isinstance(structure, Mapping):
        found = dict(zip(_keys(structure), parts))
        items = {key: found[key] for key in structure}
        if isinstance(structure, defaultdict):
            return defaultdict(structure.default_factory, items)
        return type(structure)(items) if isinstance(structure, dict) else items
    return type(structure)(*parts) if hasattr(structure, "_fields") else type(structure)(parts)


def _expanded(structure: Any) -> Any:
    """With the tensors of each sparse or ragged tensor in its place."""
    return map_structure(lambda leaf: leaf.parts if isinstance(leaf, Composite) else leaf, structure)


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    structure = _expanded(structure) if expand_composites else structure
    return [leaf for child in children(structure) for leaf in flatten(child)] if is_nested(structure) else [structure]


def flatten_up_to(shallow: Any, structure: Any) -> list[Any]:
    """The parts of `structure` that stand where `shallow` has its leaves."""
    if not is_nested(shallow):
        return [structure]
    _require_same_level(shallow, structure, False)
    return [part for pair in zip(children(shallow), children(structure)) for part in flatten_up_to(*pair)]


def flatten_dict_items(dictionary: Mapping[Any, Any]) -> dict[Any, Any]:
    """Each key is a nest, of the same structure as its value."""
    return {key: x for keys in dictionary for key, x in zip(flatten(keys), flatten(dictionary[keys]), strict=True)}


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any], expand_composites: bool = False) -> Any:
    if (count := len(flatten(structure, expand_composites))) != len(flat_sequence):
        raise ValueError(f"Could not pack sequence. The structure has {count} elements, but got {len(flat_sequence)}.")
    leaves = iter(flat_sequence)

    def refilled(leaf: Any) -> Any:
        return leaf.with_parts(*(next(leaves) for _ in leaf.parts)) if isinstance(leaf, Composite) else next(leaves)

    return map_structure(refilled, structure) if expand_composites else refill(structure, leaves)


def refill(structure: Any, leaves: Iterator[Any]) -> Any:
    if not is_nested(structure):
        return next(leaves)
    return like(structure, [refill(child, leaves) for child in children(structure)])


def map_structure(func: Callable[..., Any], *structures: Any, check_types: bool = True) -> Any:
    for other in structures[1:]:
        assert_same_structure(structures[0], other, check_types)
    return refill(structures[0], iter([func(*leaves) for leaves in zip(*map(flatten, structures))]))


def map_structure_up_to(shallow_tree: Any, func: Callable[..., Any], *inputs: Any) -> Any:
    parts = zip(*(flatten_up_to(shallow_tree, structure) for structure in inputs))
    return refill(shallow_tree, iter([func(*part) for part in parts]))


def assert_shallow_structure(shallow_tree: Any, input_tree: Any, check_types: bool = True) -> None:
    flatten_up_to(shallow_tree, input_tree)


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False) -> None:
    if expand_composites:
        nest1, nest2 = _expanded(nest1), _expanded(nest2)
    if is_nested(nest1) or is_nested(nest2):
        _require_same_level(nest1, nest2, check_types)
        for a, b in zip(children(nest1), children(nest2)):
            assert_same_structure(a, b, check_types)


def _require_same_level(a: Any, b: Any, check_types: bool) -> None:
    is_same = is_nested(a) and is_nested(b) and len(a) == len(b) and isinstance(a, Mapping) == isinstance(b, Mapping)
    if not is_same or (isinstance(a, Mapping) and _keys(a) != _keys(b)):
        raise ValueError(f"The two structures don't have the same nested structure: {a!r} and {b!r}")
    if check_types and not isinstance(a, Mapping) and type(a).__name__ != type(b).__name__:
        raise TypeError(f"The two structures don't have the same sequence type: {a!r} and {b!r}")
