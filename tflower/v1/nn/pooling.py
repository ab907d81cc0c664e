"""Pooling, and the dilation and erosion that are pooling with offsets."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tflower.compiler.frontend.graph import Tensor, build, convert_to_tensor, name_scope
from tflower.v1.framework.wrapping import apply, either, known_rank, with_synonyms, wrap
from tflower.v1.nn.windows import Space, spatial_sizes
from tflower.v1.ops.arrays import (
    batch_to_space_nd,
    move_axis,
    required_space_to_batch_paddings,
    shape,
    space_to_batch_nd,
)


def _pooling(kind: str, rank: int | None) -> Callable[..., Tensor]:
    """Without a `rank`, the input's decides."""

    def pooling(
        input: Any, ksize: Any, strides: Any, padding: Any, data_format: str | None = None, name: str | None = None
    ) -> Tensor:
        x = convert_to_tensor(input, name="input")
        space = Space(rank or known_rank(x, "Pooling") - 2, data_format)
        op_type = f"{kind}Pool3D" if space.rank == 3 else f"{kind}Pool"
        with name_scope(name, op_type, [x]) as scope:
            attrs = space.attributes(strides, padding, ksize=ksize)
            return space.run(op_type, scope, space.enter(x), **attrs)

    return pooling


def _first_pooling(kind: str) -> Callable[..., Tensor]:
    """The first two functions call their input `value`."""

    @with_synonyms(input="value")
    def pooling(
        value: Any, ksize: Any, strides: Any, padding: Any, data_format: str = "NHWC", name: str | None = None
    ) -> Tensor:
        return _pooling(kind, 2)(value, ksize, strides, padding, data_format, name)

    return pooling


max_pool, avg_pool = _first_pooling("Max"), _first_pooling("Avg")
max_pool_v2, max_pool1d, max_pool2d, max_pool3d = (_pooling("Max", rank) for rank in (None, 1, 2, 3))
avg_pool_v2, avg_pool1d, avg_pool3d = (_pooling("Avg", rank) for rank in (None, 1, 3))
avg_pool2d = avg_pool


def pool(
    input: Any,
    window_shape: Any,
    pooling_type: str,
    padding: str,
    dilation_rate: Any = None,
    strides: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    if pooling_type not in ("MAX", "AVG"):
        raise ValueError(f"`pooling_type` must be 'MAX' or 'AVG', but is {pooling_type!r}")
    space = Space(len(window_shape), data_format)
    plain = partial(_pooling(pooling_type.title(), space.rank), ksize=window_shape, strides=strides, padding=padding)
    rates = spatial_sizes(either(dilation_rate=dilation_rate, dilations=dilations), space.rank, "dilation_rate")
    with name_scope(name, f"{pooling_type.lower()}_pool", [input]) as scope:
        if set(rates) == {1}:
            return plain(input, data_format=data_format, name=scope)
        if padding != "VALID" or set(space.each_axis(strides, "strides")) != {1}:
            raise ValueError("Dilated pooling needs VALID padding and strides of 1")
        x = convert_to_tensor(input, name="input")
        x = move_axis(x, 1, -1) if space.channels_first else x
        paddings, crops = required_space_to_batch_paddings(shape(x)[1:-1], rates)
        y: Tensor = batch_to_space_nd(plain(space_to_batch_nd(x, rates, paddings)), rates, crops)
        return move_axis(y, -1, 1) if space.channels_first else y


def max_pool_with_argmax(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    Targmax: Any = None,
    name: str | None = None,
    output_dtype: Any = None,
    include_batch_in_index: bool = False,
) -> Any:
    space = Space(2, data_format)
    if space.channels_first:
        raise ValueError("max_pool_with_argmax takes only the data_format NHWC")
    return build(
        "MaxPoolWithArgmax",
        input,
        ksize=space.each_axis(ksize, "ksize"),
        strides=space.each_axis(strides, "strides"),
        padding=padding,
        Targmax=either(Targmax=Targmax, output_dtype=output_dtype),
        include_batch_in_index=include_batch_in_index,
        name=name,
    )


def dilation2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    filter, rates = either(filter=filter, filters=filters), either(rates=rates, dilations=dilations)
    return apply("Dilation2D", input, filter, strides=strides, rates=rates, padding=padding, name=name)


def erosion2d(value: Any, kernel: Any, strides: Any, rates: Any, padding: str, name: str | None = None) -> Tensor:
    with name_scope(name, "erosion2d", [value, kernel]) as scope:
        dilated = dilation2d(apply("Neg", value), apply("ReverseV2", kernel, [0, 1]), strides, rates, padding)
        return apply("Neg", dilated, name=scope)


fractional_max_pool, fractional_avg_pool = (
    wrap(op_type, "value pooling_ratio", pseudo_random=False, overlapping=False, deterministic=False, seed=0, seed2=0)
    for op_type in ("FractionalMaxPool", "FractionalAvgPool")
)
