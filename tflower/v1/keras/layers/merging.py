"""Layers that make one tensor of several."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from tflower.v1.keras import backend as K
from tflower.v1.keras.engine.declaring import configured
from tflower.v1.keras.engine.layer import Layer
from tflower.v1.ops.products import matmul


class _Merge(Layer):
    """A tensor of lower rank gets new axes after the batch's."""

    combine: ClassVar[Callable[[Any, Any], Any]]

    def call(self, inputs: Any) -> Any:
        if not isinstance(inputs, list | tuple):
            raise ValueError(f"{self.name} should be called on a list of inputs")
        rank = max(K.ndim(x) or 0 for x in inputs)
        lifted = [
            x[(slice(None), *[None] * (rank - K.ndim(x)))] if K.ndim(x) and K.ndim(x) < rank else x for x in inputs
        ]
        return functools.reduce(type(self).combine, lifted)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return mask and functools.reduce(operator.and_, [x for x in mask if x is not None])


class Add(_Merge):
    combine = operator.add


class Subtract(_Merge):
    combine = operator.sub


class Multiply(_Merge):
    combine = operator.mul


class Maximum(_Merge):
    combine = K.maximum


class Minimum(_Merge):
    combine = K.minimum


class Average(_Merge):
    combine = operator.add

    def call(self, inputs: Any) -> Any:
        return super().call(inputs) / len(inputs)


@configured
class Concatenate(Layer):
    axis: int = -1

    def call(self, inputs: Any) -> Any:
        return K.concatenate(inputs, self.axis)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        if mask is None:
            return None
        each = [K.ones_like(x, "bool") & (True if own is None else K.expand_dims(own)) for x, own in zip(inputs, mask)]
        return K.all(K.concatenate(each, self.axis), -1)


@configured
class Dot(Layer):
    axes: Any
    normalize: bool = False

    def call(self, inputs: Any) -> Any:
        axes = [self.axes] * 2 if isinstance(self.axes, int) else self.axes
        x, y = (K.l2_normalize(*pair) for pair in zip(inputs, axes)) if self.normalize else inputs
        return K.batch_dot(x, y, axes)


@configured
class Attention(Layer):
    """Takes the query, the value and perhaps the key."""

    use_scale: bool = False
    causal: bool = False

    def build(self, input_shape: Any) -> None:
        self.scale = self.add_weight("scale", (), initializer="ones") if self.use_scale else 1.0

    def call(self, inputs: Any, mask: Any = None) -> Any:
        query, value, *_ = inputs
        scores, (query_mask, value_mask, *_) = (
            matmul(query, inputs[-1], transpose_b=True) * self.scale,
            mask or (None, None),
        )
        if value_mask is not None:
            scores -= 1e9 * K.cast(~K.expand_dims(value_mask, -2), scores.dtype)
        if self.causal:
            scores -= 1e9 * K.cast(
                K.expand_dims(K.arange(K.shape(query)[-2])) < K.arange(K.shape(value)[-2]), scores.dtype
            )
        result = matmul(K.softmax(scores), value)
        return result if query_mask is None else result * K.cast(K.expand_dims(query_mask), result.dtype)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return mask and mask[0]


def _function(layer: type[Layer]) -> Callable[..., Any]:
    def merge(inputs: Sequence[Any], *args: Any, **options: Any) -> Any:
        return layer(*args, **options)(inputs)

    return merge


add, subtract, multiply, maximum = map(_function, (Add, Subtract, Multiply, Maximum))
minimum, average, concatenate, dot = map(_function, (Minimum, Average, Concatenate, Dot))
