"""Iterators, from which a graph takes a dataset's elements."""

from __future__ import annotations

from typing import Any, Protocol

from tflower.compiler.frontend.graph import Operation, Tensor, raw
from tflower.compiler.frontend.graph.contexts import graph_of
from tflower.v1.data import functions, structure
from tflower.v1.data.optionals import Optional
from tflower.v1.framework import nest
from tflower.v1.framework.wrapping import apply
from tflower.v1.ops.random import get_seed


class Dataset(Protocol):
    """What an iterator needs of a dataset."""

    @property
    def variant(self) -> Tensor: ...

    @property
    def element_spec(self) -> Any: ...


class Iterator(structure.Described):
    """Each session has its own place in the elements."""

    def __init__(self, handle: Tensor, element_spec: Any) -> None:
        self._handle, self.element_spec = handle, element_spec
        self._initializer: Operation | None = None

    @staticmethod
    def from_structure(
        output_types: Any, output_shapes: Any = None, shared_name: str | None = None, output_classes: Any = None
    ) -> Iterator:
        """An iterator for any dataset of such elements: see `make_initializer`."""
        return _uninitialized(structure.stated_specs(output_types, output_shapes, output_classes), shared_name)

    @staticmethod
    def from_string_handle(
        string_handle: Any, output_types: Any, output_shapes: Any = None, output_classes: Any = None
    ) -> Iterator:
        """Stands for the iterator whose `string_handle()` is fed."""
        specs = structure.stated_specs(output_types, output_shapes, output_classes)
        return Iterator(raw.IteratorFromStringHandleV2(string_handle, **structure.attributes(specs)), specs)

    @property
    def initializer(self) -> Operation:
        if self._initializer is None:
            raise ValueError("The iterator does not have an initializer. Use make_initializer(dataset).")
        return self._initializer

    def make_initializer(self, dataset: Dataset, name: str | None = None) -> Operation:
        nest.assert_same_structure(self.element_spec, dataset.element_spec)
        for own, given in zip(nest.flatten(self.element_spec), nest.flatten(dataset.element_spec)):
            if not own.is_compatible_with(given):
                raise TypeError(f"Expected elements like {self.element_spec}, but got {dataset.element_spec}")
        initializer: Operation = raw.MakeIterator(dataset.variant, self._handle, name=name)
        return initializer

    def get_next(self, name: str | None = None) -> Any:
        """Each run takes one element. After the last, it raises OutOfRangeError."""
        return structure.read("IteratorGetNext", self.element_spec, self._handle, name=name)

    def get_next_as_optional(self) -> Optional:
        """After the last element it has no value."""
        specs = self.element_spec
        return Optional(raw.IteratorGetNextAsOptional(self._handle, **structure.attributes(specs)), specs)

    def string_handle(self, name: str | None = None) -> Tensor:
        return apply("IteratorToStringHandle", self._handle, name=name)


def _uninitialized(specs: Any, shared_name: str | None) -> Iterator:
    return Iterator(raw.IteratorV2(shared_name=shared_name or "", container="", **structure.attributes(specs)), specs)


def make_initializable_iterator(dataset: Dataset, shared_name: str | None = None) -> Iterator:
    with graph_of([dataset.variant]).as_default():
        iterator = _uninitialized(dataset.element_spec, shared_name)
        iterator._initializer = iterator.make_initializer(dataset)
    return iterator


def make_one_shot_iterator(dataset: Dataset) -> Iterator:
    """Needs no initializer, so the dataset cannot depend on placeholders, variables or tables."""
    with graph_of([dataset.variant]).as_default():
        get_seed(None)  # TensorFlow uses one up here, and later ops must get the seeds that they would there.
        attrs = structure.attributes(dataset.element_spec)
        handle = raw.OneShotIterator(dataset_factory=functions.factory(dataset.variant), **attrs)
    return Iterator(handle, dataset.element_spec)
