"""Parsing Example and SequenceExample protos."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from tflower.compiler.frontend.graph import Tensor, TensorShape, constant, convert_to_tensor, name_scope, raw
from tflower.runtime import dtypes
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.framework.wrapping import apply, as_list
from tflower.v1.ops.sparse import merge

__all__ = [
    "FixedLenFeature", "FixedLenSequenceFeature", "SparseFeature", "VarLenFeature", "parse_example",
    "parse_single_example", "parse_single_sequence_example",
]  # fmt: skip


class FixedLenFeature(NamedTuple):
    """A dense feature. Without a default, it is required."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of tensors of one shape. A batch is padded with `default_value`."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, as a SparseTensor."""

    dtype: Any


class SparseFeature(NamedTuple):
    """A SparseTensor, from one feature with its values and one for each axis with their indices."""

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False


def _stored_for(features: Mapping[str, Any]) -> dict[str, Any]:
    """The features as an Example has them: each SparseFeature is several of variable length."""
    stored = {key: feature for key, feature in features.items() if not isinstance(feature, SparseFeature)}
    for feature in (feature for feature in features.values() if isinstance(feature, SparseFeature)):
        parts = {**dict.fromkeys(as_list(feature.index_key), dtypes.int64), feature.value_key: feature.dtype}
        for key, dtype in parts.items():
            if stored.setdefault(key, VarLenFeature(dtype)) != VarLenFeature(dtype):
                raise ValueError(f"Conflicting types for the feature '{key}': {stored[key]!r} and {dtype!r}")
    return stored


def _assembled(feature: SparseFeature, parsed: Mapping[str, Any]) -> SparseTensor:
    ids = [parsed[key] for key in as_list(feature.index_key)]
    return merge(ids, parsed[feature.value_key], as_list(feature.size), already_sorted=feature.already_sorted)


class _Features:
    """The features of one map, sorted by name and split into sparse and dense ones."""

    def __init__(self, features: Mapping[str, Any] | None) -> None:
        self._given = features or {}
        listed = sorted(_stored_for(self._given).items())
        for key, feature in listed:
            if not isinstance(feature, FixedLenFeature | FixedLenSequenceFeature | VarLenFeature):
                raise ValueError(f"Unsupported feature '{key}': {feature!r}")
        self.sparse = {key: feature for key, feature in listed if isinstance(feature, VarLenFeature)}
        self.dense = {key: feature for key, feature in listed if key not in self.sparse}
        self.sparse_types = [feature.dtype for feature in self.sparse.values()]

    def names(self) -> list[list[str]]:
        """Of the sparse and the dense features."""
        return [list(self.sparse), list(self.dense)]

    def keys(self) -> list[Tensor]:
        """Of the sparse, the dense and the ragged features."""
        return [constant(list(group), dtypes.string) for group in (self.sparse, self.dense, {})]

    def shapes(self) -> list[TensorShape]:
        """In an Example, a sequence is one more axis."""
        outer = ([None] if isinstance(feature, FixedLenSequenceFeature) else [] for feature in self.dense.values())
        return [TensorShape(axes).concatenate(feature.shape) for axes, feature in zip(outer, self.dense.values())]

    def defaults(self) -> list[Tensor]:
        return [_default(key, feature) for key, feature in self.dense.items()]

    def results(self, parsed: Any, prefix: str = "") -> dict[str, Any]:
        sparse = (getattr(parsed, f"{prefix}sparse_{part}") for part in ("indices", "values", "shapes"))
        dense = getattr(parsed, f"{prefix}dense_values")
        found = dict(zip([*self.sparse, *self.dense], [*map(SparseTensor, *sparse), *dense]))
        assembled = {key: _assembled(x, found) for key, x in self._given.items() if isinstance(x, SparseFeature)}
        return {key: value for key, value in found.items() if key in self._given} | assembled


def _default(key: str, feature: FixedLenFeature | FixedLenSequenceFeature) -> Tensor:
    value, dtype = feature.default_value, dtypes.as_dtype(feature.dtype)
    if isinstance(feature, FixedLenSequenceFeature):
        if not feature.allow_missing:
            raise ValueError(f"Unsupported: in an Example, the sequence '{key}' requires allow_missing to be True.")
        return convert_to_tensor(("" if dtype is dtypes.string else 0) if value is None else value, dtype)
    if value is None:
        return constant([], dtype)
    return apply("Reshape", convert_to_tensor(value, dtype), constant(TensorShape(feature.shape), dtypes.int64))


def _is_vector(serialized: Tensor) -> bool:
    """TensorFlow 1.15 has an op for a vector and one for a scalar. Only the later op, for either, takes any rank."""
    is_for_tensorflow_1 = type(sys.modules.get("tensorflow")).__module__.startswith("tflower.")
    return is_for_tensorflow_1 if serialized.shape.rank is None else serialized.shape.rank == 1


def parse_example(
    serialized: Any, features: Mapping[str, Any], name: str | None = None, example_names: Any = None
) -> dict[str, Any]:
    """A tensor for each feature, from a vector of serialized Examples or from one."""
    if not features:
        raise ValueError("Argument `features` cannot be empty.")
    with name_scope(name, "ParseExample", [serialized]):
        wanted = _Features(features)
        serialized, names = convert_to_tensor(serialized), constant([], dtypes.string)
        attrs: dict[str, Any] = {"sparse_types": wanted.sparse_types, "dense_shapes": wanted.shapes()}
        if _is_vector(serialized):
            return wanted.results(raw.ParseExample(serialized, names, *wanted.names(), wanted.defaults(), **attrs))
        attrs["num_sparse"] = len(wanted.sparse)
        if serialized.shape.rank == 0:
            attrs |= dict(zip(("sparse_keys", "dense_keys"), wanted.names()))
            return wanted.results(raw.ParseSingleExample(serialized, wanted.defaults(), **attrs))
        inputs = serialized, names, *wanted.keys(), wanted.defaults()
        return wanted.results(raw.ParseExampleV2(*inputs, ragged_value_types=(), ragged_split_types=(), **attrs))


def parse_single_example(
    serialized: Any, features: Mapping[str, Any], name: str | None = None, example_names: Any = None
) -> dict[str, Any]:
    return parse_example(raw.EnsureShape(serialized, shape=()), features, name or "ParseSingleExample")


def parse_sequence_example(
    serialized: Any,
    context_features: Mapping[str, Any] | None = None,
    sequence_features: Mapping[str, Any] | None = None,
    example_names: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Tensor]]:
    """The context's features, the feature lists, and the lengths of the dense ones among these."""
    if not (context_features or sequence_features):
        raise ValueError("Both `context_features` and `sequence_features` are empty.")
    with name_scope(name, "ParseSequenceExample", [serialized]):
        context, lists = _Features(context_features), _Features(sequence_features)
        serialized, names = convert_to_tensor(serialized), constant([], dtypes.string)
        may_lack = {key: getattr(feature, "allow_missing", False) for key, feature in lists.dense.items()}
        optional = [key for key in may_lack if may_lack[key]]
        attrs: dict[str, Any] = {
            "Ncontext_sparse": len(context.sparse),
            "context_sparse_types": context.sparse_types,
            "context_dense_shapes": context.shapes(),
            "Nfeature_list_sparse": len(lists.sparse),
            "Nfeature_list_dense": len(lists.dense),
            "feature_list_sparse_types": lists.sparse_types,
            "feature_list_dense_types": [feature.dtype for feature in lists.dense.values()],
            "feature_list_dense_shapes": [TensorShape(feature.shape) for feature in lists.dense.values()],
        }
        keys = *context.names(), *lists.names()
        if serialized.shape.rank == 0:
            inputs = serialized, constant(optional, dtypes.string), *keys, context.defaults(), ""
            parsed = raw.ParseSingleSequenceExample(*inputs, **attrs)
            lengths = [raw.Shape(x, out_type=dtypes.int64)[0] for x in parsed.feature_list_dense_values]
        else:
            if _is_vector(serialized):
                kinds = (f"{part}_{kind}_keys" for part in ("context", "feature_list") for kind in ("sparse", "dense"))
                attrs |= dict(zip(kinds, keys), feature_list_dense_missing_assumed_empty=optional)
                attrs["Ncontext_dense"] = len(context.dense)
                parsed = raw.ParseSequenceExample(serialized, names, context.defaults(), **attrs)
            else:
                wanted = *context.keys(), *lists.keys(), constant(list(may_lack.values()), dtypes.bool_)
                parsed = raw.ParseSequenceExampleV2(serialized, names, *wanted, context.defaults(), **attrs)
            lengths = parsed.feature_list_dense_lengths
        found = context.results(parsed, "context_"), lists.results(parsed, "feature_list_")
        return *found, dict(zip(lists.dense, lengths))


def parse_single_sequence_example(
    serialized: Any,
    context_features: Mapping[str, Any] | None = None,
    sequence_features: Mapping[str, Any] | None = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    single = raw.EnsureShape(serialized, shape=())
    return parse_sequence_example(single, context_features, sequence_features, name=name)[:2]
