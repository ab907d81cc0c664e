"""An element that may be missing."""

from __future__ import annotations

from typing import Any

from tflower.compiler.frontend.graph import Tensor, raw
from tflower.v1.data import structure
from tflower.v1.framework.wrapping import apply


class Optional:
    def __init__(self, variant: Tensor, element_spec: Any) -> None:
        self._variant = variant
        self.element_spec = self.value_structure = element_spec

    @staticmethod
    def from_value(value: Any) -> Optional:
        specs = structure.specs_of(element := structure.normalized(value))
        return Optional(raw.OptionalFromValue(structure.pack(specs, element)), specs)

    @staticmethod
    def empty(element_spec: Any) -> Optional:
        return Optional(raw.OptionalNone(), element_spec)

    none_from_structure = empty

    def has_value(self, name: str | None = None) -> Tensor:
        return apply("OptionalHasValue", self._variant, name=name)

    def get_value(self, name: str | None = None) -> Any:
        """A run that needs it fails if there is none."""
        return structure.read("OptionalGetValue", self.element_spec, self._variant, name=name)
