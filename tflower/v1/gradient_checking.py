"""`tf.test.compute_gradient`: a Jacobian by `tf.gradients`, beside one by central differences."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import convert_to_tensor
from tflower.v1.framework.graphs import get_default_session, placeholder
from tflower.v1.ops.gradients import gradients


def compute_gradient(
    x: Any,
    x_shape: Any,
    y: Any,
    y_shape: Any,
    x_init_value: Any = None,
    delta: float = 1e-3,
    init_targets: Sequence[Any] | None = None,
    extra_feed_dict: Mapping[Any, Any] | None = None,
) -> Any:
    """Both have a row for each element of `x` and a column for each of `y`. A list of `x` gives a list of pairs."""
    if isinstance(x, list):
        cases = zip(x, x_shape, x_init_value or [None] * len(x))
        settings = delta, init_targets, extra_feed_dict
        return [compute_gradient(one, shape, y, y_shape, value, *settings) for one, shape, value in cases]
    if not (x.dtype.is_floating and y.dtype.is_floating):
        raise TypeError(f"Gradients are checked between real floats, not from {x.dtype.name} to {y.dtype.name}")
    session, seed = get_default_session(), placeholder(y.dtype.base_dtype, y_shape)
    point = np.random.random_sample(x_shape) if x_init_value is None else x_init_value
    point = np.asarray(point, x.dtype.as_numpy_dtype)
    gradient = convert_to_tensor(gradients(y, x, seed, unconnected_gradients="zero")[0])
    session.run(list(init_targets or ()))

    def run(wanted: Any, feeds: Mapping[Any, Any]) -> Any:
        return np.ravel(session.run(wanted, {**(extra_feed_dict or {}), x: point, **feeds}))

    def units(shape: Any) -> Any:
        return np.eye(int(np.prod(shape))).reshape(-1, *map(int, shape))

    derived = np.stack([run(gradient, {seed: unit}) for unit in units(y_shape)], 1)
    steps = [run(y, {x: point + delta * unit}) - run(y, {x: point - delta * unit}) for unit in units(point.shape)]
    return derived, np.stack(steps) / (2 * delta)


def compute_gradient_error(x: Any, *args: Any, **keywords: Any) -> Any:
    found = compute_gradient(x, *args, **keywords)
    return max(np.abs(derived - measured).max() for derived, measured in (found if isinstance(x, list) else [found]))
