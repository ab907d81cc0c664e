"""What `tf.layers` and the recurrent cells have in common."""

import re
from dataclasses import dataclass, field
from typing import Any

from tflower.compiler.graph import convert_to_tensor
from tflower.v1.framework import GraphKeys
from tflower.v1.variable_scopes import get_variable, variable_scope


@dataclass(eq=False, kw_only=True)
class Layer:
    """A subclass makes its variables in `build`, and its ops in `call`. Both run in the layer's variable scope."""

    trainable: bool = True
    name: str | None = None
    dtype: Any = None
    reuse: Any = None
    activity_regularizer: Any = None
    built: bool = field(default=False, init=False)
    variables: list[Any] = field(default_factory=list, init=False)
    _scope: Any = field(default=None, init=False)

    def __call__(self, inputs: Any, *args: Any, **keywords: Any) -> Any:
        inputs = convert_to_tensor(inputs, preferred_dtype=self.dtype)
        usual = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", type(self).__name__).lower()
        name = self._scope or self.name or (usual if self.reuse else None)
        with variable_scope(name, usual, [inputs], reuse=self.reuse) as self._scope:
            if not self.built:
                self.dtype = self.dtype or inputs.dtype.base_dtype
                self.build(inputs.shape)
                self.built = True
            outputs = self.call(inputs, *args, **keywords)
            if self.activity_regularizer:
                inputs.graph.add_to_collection(GraphKeys.REGULARIZATION_LOSSES, self.activity_regularizer(outputs))
            return outputs

    apply = __call__

    def build(self, input_shape: Any) -> None:
        """A layer with no variables has nothing to do."""

    def call(self, *args: Any, **keywords: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `call`")

    def add_weight(self, name: str, shape: Any, dtype: Any = None, trainable: bool = True, **options: Any) -> Any:
        variable = get_variable(name, shape, dtype or self.dtype, trainable=trainable and self.trainable, **options)
        self.variables.append(variable)
        return variable

    add_variable = add_weight

    def parameter(self, name: str, shape: Any, role: str | None = None, **options: Any) -> Any:
        """A variable made with this layer's `<role>_initializer`, `<role>_regularizer` and `<role>_constraint`."""
        for option in ("initializer", "regularizer", "constraint"):
            options.setdefault(option, getattr(self, f"{role or name}_{option}", None))
        return self.add_weight(name, shape, **options)

    @property
    def weights(self) -> list[Any]:
        return self.variables

    @property
    def trainable_variables(self) -> list[Any]:
        return [variable for variable in self.variables if variable.trainable]

    trainable_weights = trainable_variables


def known_size(input_shape: Any, axis: int) -> int:
    size: int | None = input_shape[axis].value
    if size is None:
        raise ValueError(f"A layer needs to know the size of axis {axis} of its input, whose shape is {input_shape}")
    return size
