"""`tf.random`. With a seed, an op gives TensorFlow's numbers."""

import inspect
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from tflower.compiler.frontend.graph import (
    FunctionGraph,
    Graph,
    Tensor,
    convert_to_tensor,
    get_default_graph,
    name_scope,
)
from tflower.runtime import dtypes
from tflower.v1.framework.namespaces import on_first_use
from tflower.v1.framework.wrapping import apply, wrap

__all__ = [
    "categorical", "fold_in", "gamma", "get_seed", "multinomial", "normal", "poisson", "set_random_seed", "shuffle",
    "split", "stateless_binomial", "stateless_categorical", "stateless_gamma", "stateless_multinomial",
    "stateless_normal", "stateless_parameterized_truncated_normal", "stateless_poisson", "stateless_truncated_normal",
    "stateless_uniform", "truncated_normal", "uniform",
]  # fmt: skip

_KINDS = ("all", "fixed_unigram", "learned_unigram", "log_uniform", "uniform")
_SAMPLERS = {f"{kind}_candidate_sampler": f"nn:{kind}_candidate_sampler" for kind in _KINDS}
__all__ += _SAMPLERS
__getattr__ = on_first_use(__name__, _SAMPLERS)

_DEFAULT_GRAPH_SEED = 87654321
_LARGEST_SEED = 2**31 - 1
_OP_SEEDS: WeakKeyDictionary[Graph, Iterator[int]] = WeakKeyDictionary()


def set_random_seed(seed: int | None) -> None:
    """Make the random ops that the default graph gets from now on repeatable from session to session."""
    get_default_graph().seed = seed


def _next_op_seed(graph: Graph) -> int:
    """A graph or a function numbers its ops that have no seed. A branch or a loop goes on with the count around it."""
    while isinstance(graph, FunctionGraph) and graph.is_branch and graph.outer:
        graph = graph.outer
    return next(_OP_SEEDS.setdefault(graph, itertools.count()))


def get_seed(op_seed: int | None) -> tuple[int | None, int | None]:
    """An op's two seeds. Under a graph seed, an op without its own gets the one that TensorFlow 2 would give it."""
    graph = get_default_graph()
    if graph.seed is None and op_seed is None:
        return None, None
    first = _DEFAULT_GRAPH_SEED if graph.seed is None else graph.seed % _LARGEST_SEED
    second = (_next_op_seed(graph) if op_seed is None else op_seed) % _LARGEST_SEED
    return first, second if first or second else _LARGEST_SEED  # Two zeros would mean no seed.


def _seeded(op_type: str, seed: int | None, *inputs: Any, **attrs: Any) -> Tensor:
    first, second = get_seed(seed)
    return apply(op_type, *inputs, seed=first, seed2=second, **attrs)


def with_seeds(op_type: str, required: str, /, **optional: Any) -> Callable[..., Any]:
    """`wrap`, for a random op: its `seed` is combined with the graph's."""
    signature = inspect.signature(wrap(op_type, required, **optional))
    with_both: dict[str, Any] = {"seed2": None, **optional}
    add = wrap(op_type, required, **with_both)

    def wrapper(*args: Any, **keywords: Any) -> Any:
        given = signature.bind(*args, **keywords).arguments
        seed, seed2 = get_seed(given.get("seed"))
        return add(**given | {"seed": seed, "seed2": seed2})

    wrapper.__dict__["__signature__"] = signature
    return wrapper


def _sizes(shape: Any) -> Tensor:
    return convert_to_tensor(shape, name="shape", preferred_dtype=dtypes.int32)


def _uniform(draw: Callable[..., Tensor], shape: Any, low: Any, high: Any, dtype: Any, name: str | None) -> Tensor:
    dtype = dtypes.as_dtype(dtype).base_dtype
    if dtype.kind not in "iuf":
        raise ValueError(f"Uniform random numbers are integers or floats, not {dtype.name}")
    if high is None and dtype.is_integer:
        raise ValueError(f"Must specify maxval for integer dtype {dtype!r}")
    with name_scope(name, "random_uniform", [shape, low, high]) as scope:
        shape = _sizes(shape)
        low, high = convert_to_tensor(low, dtype, "min"), convert_to_tensor(1 if high is None else high, dtype, "max")
        if dtype.is_integer:
            return draw("RandomUniformInt", shape, low, high, name=scope)
        return apply("AddV2", draw("RandomUniform", shape, dtype=dtype) * (high - low), low, name=scope)


def _normal(draw: Callable[..., Tensor], shape: Any, mean: Any, stddev: Any, dtype: Any, name: str) -> Tensor:
    with name_scope(name, values=[shape, mean, stddev]) as scope:
        shape = _sizes(shape)
        mean, stddev = convert_to_tensor(mean, dtype, "mean"), convert_to_tensor(stddev, dtype, "stddev")
        return apply("AddV2", draw(shape, dtype=dtype) * stddev, mean, name=scope)


def random_uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Values in [minval, maxval), by default [0, 1)."""

    def draw(op_type: str, *inputs: Any, **attrs: Any) -> Tensor:
        return _seeded(op_type, seed, *inputs, **attrs)

    return _uniform(draw, shape, minval, maxval, dtype, name)


def _require_philox(alg: Any) -> None:
    if getattr(alg, "value", alg) not in (None, "auto_select", "philox", 1, 3):
        raise ValueError(f"Of the random algorithms only Philox exists, not {alg!r}")


def stateless_uniform(
    shape: Any,
    seed: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Integers with None for both bounds span their dtype."""
    _require_philox(alg)
    if minval is None and maxval is None and dtypes.as_dtype(dtype).is_integer:
        return apply("StatelessRandomUniformFullInt", _sizes(shape), seed, dtype=dtype, name=name)

    def draw(op_type: str, sizes: Tensor, *bounds: Any, **attrs: Any) -> Tensor:
        return apply(f"Stateless{op_type}", sizes, seed, *bounds, **attrs)

    return _uniform(draw, shape, minval, maxval, dtype, name)


def split(seed: Any, num: Any = 2, alg: Any = "auto_select") -> Tensor:
    """So many new seeds."""
    seed = convert_to_tensor(seed)
    return stateless_uniform([num, 2], seed, None, None, seed.dtype, alg=alg)


def fold_in(seed: Any, data: Any, alg: Any = "auto_select") -> Tensor:
    """A new seed for each integer."""
    data = convert_to_tensor(data)
    return apply("Pack", [stateless_uniform([], seed, None, None, data.dtype, alg=alg), data])


def _normal_pair(stateful_op: str, stateless_op: str, default_name: str) -> tuple[Callable[..., Tensor], ...]:
    def stateful(
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        seed: int | None = None,
        name: str | None = None,
    ) -> Tensor:
        return _normal(partial(_seeded, stateful_op, seed), shape, mean, stddev, dtype, name or default_name)

    def stateless(
        shape: Any,
        seed: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
        alg: Any = "auto_select",
    ) -> Tensor:
        _require_philox(alg)
        draw = partial(apply, stateless_op, seed=seed)
        return _normal(draw, shape, mean, stddev, dtype, name or f"stateless_{default_name}")

    return stateful, stateless


random_normal, stateless_normal = _normal_pair("RandomStandardNormal", "StatelessRandomNormal", "random_normal")
truncated_normal, stateless_truncated_normal = _normal_pair(
    "TruncatedNormal", "StatelessTruncatedNormal", "truncated_normal"
)


def _gamma(draw: Callable[..., Tensor], inputs: list[Any], alpha: Any, beta: Any, dtype: Any, name: str) -> Tensor:
    """`inputs` are the op's before `alpha`, starting with the shape."""
    with name_scope(name, values=[*inputs, alpha, beta]) as scope:
        alpha, beta = convert_to_tensor(alpha, dtype, "alpha"), convert_to_tensor(1 if beta is None else beta, dtype)
        values = draw(_sizes(inputs[0]), *inputs[1:], alpha + apply("ZerosLike", beta)) / beta
        return apply("Maximum", values, float(alpha.dtype.limits.tiny), name=scope)


def gamma(
    shape: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """A tensor of `shape` for each pair of the shape `alpha` and the rate `beta`. No value rounds to zero."""
    return _gamma(partial(_seeded, "RandomGamma", seed), [shape], alpha, beta, dtype, name or "random_gamma")


def poisson(
    lam: Any, shape: Any, dtype: Any = dtypes.float32, seed: int | None = None, name: str | None = None
) -> Tensor:
    """A tensor of `shape` for each rate."""
    with name_scope(name, "random_poisson", [lam, shape]):
        return _seeded("RandomPoissonV2", seed, _sizes(shape), lam, dtype=dtype)


def random_shuffle(value: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """`value` with its first axis in random order."""
    return _seeded("RandomShuffle", seed, value, name=name)


def categorical(
    logits: Any, num_samples: Any, dtype: Any = None, seed: int | None = None, name: str | None = None
) -> Tensor:
    """For each row of logits, that many classes."""
    with name_scope(name, "categorical", [logits]):
        return _seeded("Multinomial", seed, logits, num_samples, output_dtype=dtype)


def multinomial(
    logits: Any, num_samples: Any, seed: int | None = None, name: str | None = None, output_dtype: Any = None
) -> Tensor:
    return categorical(logits, num_samples, output_dtype, seed, name or "multinomial")


def stateless_categorical(
    logits: Any, num_samples: Any, seed: Any, dtype: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    return apply("StatelessMultinomial", logits, num_samples, seed, output_dtype=dtype, name=name)


def stateless_multinomial(
    logits: Any, num_samples: Any, seed: Any, output_dtype: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    return stateless_categorical(logits, num_samples, seed, output_dtype, name)


def stateless_gamma(
    shape: Any, seed: Any, alpha: Any, beta: Any = None, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """Here, and in the next three, `shape` is that of the whole result, and ends with that of the parameters."""
    return _gamma(
        partial(apply, "StatelessRandomGammaV2"), [shape, seed], alpha, beta, dtype, name or "stateless_gamma"
    )


def stateless_poisson(shape: Any, seed: Any, lam: Any, dtype: Any = dtypes.int32, name: str | None = None) -> Tensor:
    return apply("StatelessRandomPoisson", _sizes(shape), seed, lam, dtype=dtype, name=name)


def stateless_binomial(
    shape: Any, seed: Any, counts: Any, probs: Any, output_dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    probs = convert_to_tensor(probs, preferred_dtype=dtypes.float32)
    counts = convert_to_tensor(counts, preferred_dtype=probs.dtype)
    return apply("StatelessRandomBinomial", _sizes(shape), seed, counts, probs, dtype=output_dtype, name=name)


stateless_parameterized_truncated_normal = wrap(
    "StatelessParameterizedTruncatedNormal", "shape seed", means=0.0, stddevs=1.0, minvals=-2.0, maxvals=2.0
)
uniform, normal, shuffle = random_uniform, random_normal, random_shuffle
