"""Declaring a layer by its fields."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, dataclass_transform

from tflower.v1.keras import activations, constraints, initializers, regularizers
from tflower.v1.keras import backend as K
from tflower.v1.keras.engine.layer import COMMON_KEYWORDS, Layer
from tflower.v1.nn import layer as scoped

_FINDERS: dict[str, Callable[[Any], Any]] = {
    "activation": activations.get,
    "initializer": initializers.get,
    "regularizer": regularizers.get,
    "constraint": constraints.get,
}
_L = TypeVar("_L", bound=type[Layer])


@dataclass_transform(eq_default=False)
def configured(cls: _L) -> _L:
    """Makes a layer's fields its arguments and its configuration. It takes the keywords of every Keras layer too.

    Activations, initializers, regularizers and constraints may be given by name.
    """
    set_fields = dataclass(eq=False, repr=False)(cls).__init__
    inherited = {field.name for field in dataclasses.fields(scoped.Layer)}
    names = [field.name for field in dataclasses.fields(cls) if field.init and field.name not in inherited]

    def __init__(self: Any, *args: Any, **options: Any) -> None:
        common = {name: options.pop(name) for name in COMMON_KEYWORDS if name in options and name not in names}
        set_fields(self, *args, **options)
        Layer.__init__(self, **common)
        for name in names:
            if find := _FINDERS.get(name.rpartition("_")[2]):
                setattr(self, name, find(getattr(self, name)))
        if "data_format" in names:
            self.data_format = self.data_format or K.image_data_format()
        self._prepare()

    cls.__init__, cls._settings = __init__, names  # type: ignore[method-assign]
    return cls
