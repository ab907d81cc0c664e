"""Learning rates that follow the global step."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope, raw
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import apply
from tflower.v1.ops.elementwise import cast


@contextmanager
def _schedule(name: str, rate: Any, *numbers: Any) -> Iterator[tuple[Callable[[Tensor], Tensor], Sequence[Tensor]]]:
    """A function that names the result, and the arguments in the dtype of the rate. The first number is the step."""
    if numbers[0] is None:
        raise ValueError(f"global_step is required for {name}")
    with name_scope(name, values=[rate, *numbers]) as scope:
        rate = convert_to_tensor(rate, name="learning_rate")
        converted = (convert_to_tensor(number, preferred_dtype=rate.dtype) for number in numbers)
        yield lambda x: apply("Identity", x, name=scope), [rate, *(cast(x, rate.dtype) for x in converted)]


def _decay(default_name: str, factor: Callable[[Tensor, Tensor], Any]) -> Callable[..., Tensor]:
    """`factor` takes the decay rate and the number of periods gone by."""

    def decay(
        learning_rate: Any,
        global_step: Any,
        decay_steps: Any,
        decay_rate: Any,
        staircase: bool = False,
        name: str | None = None,
    ) -> Tensor:
        arguments = learning_rate, global_step, decay_steps, decay_rate
        with _schedule(name or default_name, *arguments) as (named, (rate, step, period, base)):
            return named(rate * factor(base, raw.Floor(step / period) if staircase else step / period))

    return decay


exponential_decay = _decay("ExponentialDecay", lambda base, periods: base**periods)
natural_exp_decay = _decay("NaturalExpDecay", lambda base, periods: raw.Exp(-base * periods))
inverse_time_decay = _decay("InverseTimeDecay", lambda base, periods: 1 / (1 + base * periods))


def polynomial_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    end_learning_rate: Any = 0.0001,
    power: Any = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Tensor:
    """With `cycle`, the period stretches to the next multiple of itself whenever the step passes it."""
    arguments = learning_rate, global_step, decay_steps, end_learning_rate, power
    with _schedule(name or "PolynomialDecay", *arguments) as (named, (rate, step, period, last, exponent)):
        period = period * raw.Maximum(raw.Ceil(step / period), 1) if cycle else period
        return named((rate - last) * (1 - raw.Minimum(step, period) / period) ** exponent + last)


def cosine_decay(
    learning_rate: Any, global_step: Any, decay_steps: Any, alpha: Any = 0.0, name: str | None = None
) -> Tensor:
    arguments = learning_rate, global_step, decay_steps, alpha
    with _schedule(name or "CosineDecay", *arguments) as (named, (rate, step, period, floor)):
        wave = (1 + raw.Cos(math.pi * raw.Minimum(step, period) / period)) / 2
        return named(rate * ((1 - floor) * wave + floor))


def cosine_decay_restarts(
    learning_rate: Any,
    global_step: Any,
    first_decay_steps: Any,
    t_mul: Any = 2.0,
    m_mul: Any = 1.0,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Tensor:
    """Each period is `t_mul` times as long as the last, and starts `m_mul` times as high."""
    arguments = learning_rate, global_step, first_decay_steps, t_mul, m_mul, alpha
    with _schedule(name or "SGDRDecay", *arguments) as (named, (rate, step, period, longer, higher, floor)):
        done, is_even = step / period, raw.Equal(longer, 1)
        restarts = raw.Floor(raw.Select(is_even, done, raw.Log(1 - done * (1 - longer)) / raw.Log(longer)))
        before = raw.Select(is_even, restarts, (1 - longer**restarts) / (1 - longer))
        wave = higher**restarts * (1 + raw.Cos(math.pi * (done - before) / longer**restarts)) / 2
        return named(rate * ((1 - floor) * wave + floor))


def linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Tensor:
    arguments = learning_rate, global_step, decay_steps, num_periods, alpha, beta
    with _schedule(name or "LinearCosineDecay", *arguments) as (named, (rate, step, period, waves, lift, floor)):
        done = raw.Minimum(step, period) / period
        return named(rate * ((lift + 1 - done) * (1 + raw.Cos(2 * math.pi * waves * done)) / 2 + floor))


def piecewise_constant(x: Any, boundaries: Sequence[Any], values: Sequence[Any], name: str | None = None) -> Tensor:
    """`values[i]` for `boundaries[i - 1] < x <= boundaries[i]`."""
    if len(values) != len(boundaries) + 1:
        raise ValueError("The length of boundaries should be 1 less than the length of values")
    with name_scope(name, "PiecewiseConstant", [x, boundaries, values]) as scope:
        x = convert_to_tensor(x)
        passed = cast(x > cast(convert_to_tensor(boundaries, preferred_dtype=x.dtype), x.dtype), dtypes.int32)
        return apply("GatherV2", values, raw.Sum(passed, 0), 0, name=scope)
