"""Seeded and stateless ops give TensorFlow's very numbers, but for bounded normal values, where those vary."""

from pathlib import Path

import numpy as np
from notation import FLOATS, array, case, f32, f64, fails, grid, i32, i64, op, shape, string, u32, u64, values

SEEDS = {"seed": 87654321, "seed2": -5}
KEYED = array([2**63 + 5], u64), array([2**64 - 2, 7], u64), 1  # The counter's low half overflows.
DISTRIBUTIONS = (
    ("RandomUniform", "StatelessRandomUniform", "StatefulUniform"),
    ("RandomStandardNormal", "StatelessRandomNormal", "StatefulStandardNormalV2"),
    ("TruncatedNormal", "StatelessTruncatedNormal", "StatefulTruncatedNormal"),
)


def _from_generator(name, *inputs, algorithm=array(1, i64), **attrs):  # noqa: B008
    state = op("VarHandleOp", dtype=i64, shape=shape(3), shared_name="state")
    start = op("AssignVariableOp", state, array([-3, 1, 99], i64))
    return case(
        start, *(op(name, state, algorithm, *inputs, **attrs) for _ in "12"), op("ReadVariableOp", state, dtype=i64)
    )


def floats():
    for stateful, stateless, of_generator in DISTRIBUTIONS:
        for dtype in FLOATS:
            yield op(stateful, [7, 11], dtype=dtype, **SEEDS)
        for size in (array([], i32), [0, 2], array([3], i64)):
            yield op(stateful, size, dtype=f32, **SEEDS)
        for dtype in (f32, f64):
            yield op(stateless, [5, 3], [-1, 12], dtype=dtype)
        yield op(f"{stateless}V2", [13], *KEYED)
        yield _from_generator(of_generator, [5])
        yield fails(op(stateful, [-1], dtype=f32))
        yield fails(op(stateless, [2], [1, 2, 3]))


def integers():
    for dtype in (i32, i64):
        for bounds in ((-3, 8), (dtype.min, dtype.max)):
            low, high = (array(bound, dtype) for bound in bounds)
            yield op("RandomUniformInt", [3, 5], low, high, **SEEDS)
        yield op("StatelessRandomUniformInt", [7], array([2**40, 3], i64), low, high)
        yield op("StatelessRandomUniformIntV2", [7], *KEYED, low, high)
        yield _from_generator("StatefulUniformInt", [5], low, high)
    for dtype in (i32, u32, u64):
        yield op("StatelessRandomUniformFullInt", [7], [4, 3], dtype=dtype)
        yield op("StatelessRandomUniformFullIntV2", [7], *KEYED, dtype=dtype)
    yield _from_generator("StatefulUniformFullInt", [5])
    yield op("RandomUniformInt", [0], 3, 3, **SEEDS)
    yield fails(op("RandomUniformInt", [2], 3, 3))


def keys():
    yield case(op("StatelessRandomGetKeyCounter", [3, -4]), op("StatelessRandomGetKeyCounterAlg", array([3, 4], i64)))
    yield op("StatelessRandomGetAlg")
    yield _from_generator("RngReadAndSkip", array(5, u64), algorithm=1)
    yield _from_generator("RngSkip", array(5, i64))
    yield case(op("NonDeterministicInts", [100, 200]), view=lambda x: [(x < 0).mean(), (x & 1).mean()], atol=0.025)


def shuffles():
    for x in (values(20), values((6, 2), string), values(()), values(1), values((0, 3))):
        yield op("RandomShuffle", x, **SEEDS)
    yield op("StatelessShuffle", values((9, 2)), *KEYED)


def multinomials():
    logits = values((3, 6))
    logits[1, :2] = -float("inf")
    yield op("Multinomial", logits, 9, **SEEDS)
    yield op("Multinomial", values((2, 4), f64), 0, output_dtype=i32, **SEEDS)
    yield op("StatelessMultinomial", logits, 5, [1, 2])
    yield fails(op("Multinomial", values((2, 0)), 3))


def by_rejection():
    parameters = array([0.01, 0.3, 1, 1.1, 4, 9.9, 10, 12, 200, 1e6])
    for given in (parameters, array(parameters, f64).reshape(2, 5), parameters[1]):
        sizes = [300, *given.shape]
        yield op("RandomGamma", [100, 3], given, **SEEDS)
        yield op("RandomPoisson", [300], given, **SEEDS)
        yield op("StatelessRandomGammaV2", sizes, [1, 2], given)
        yield op("StatelessRandomGammaV3", sizes, *KEYED, given)
        yield op("StatelessRandomPoisson", sizes, [1, 2], given, dtype=i32)
    yield op("RandomPoissonV2", [3], [0, 5, 50], **SEEDS)
    yield op("RandomGamma", [0], [1.0])
    yield fails(op("StatelessRandomGammaV2", [4, 3], [1, 2], [1.0, 2.0]))


def _distribution(node, marks):
    """Two samples of 20,000 have distribution functions within 0.025 of each other all but once in 100,000 times."""
    return case(node[0], view=lambda x: (x <= marks).mean(1), rtol=0, atol=0.025)


def binomials():
    counts, chances = [[0], [5], [30], [100], [1e5]], [0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 1]
    for dtype in (f32, f64):
        yield op("StatelessRandomBinomial", [200, 5, 8], [1, 2], array(counts, dtype), array(chances, dtype))
    yield op("StatelessRandomBinomial", [6], [1, 2], 20.0, 0.5, dtype=i32)
    drawn = _from_generator("StatefulRandomBinomial", [7, 5, 8], array(counts, f64), array(chances, f64), dtype=f32)
    yield case(*drawn.steps[:2])  # TensorFlow loses the new state if the old one came from a constant.


def bounded_normals():
    low, high = array([-1, -0.2, 3, -9, 20, -np.inf, 2.5]), array([9, 2.4, np.inf, -4, 20.1, 2, 8])
    marks = np.r_[np.linspace(-5, 5, 41), np.linspace(20, 20.1, 5)][:, None, None]
    parameters = array([1] * 7, f32), array([2] * 7, f32), low, high
    yield _distribution(op("StatelessParameterizedTruncatedNormal", [20_000, 7], [1, 2], *parameters), marks)
    yield _distribution(
        op("Transpose", op("ParameterizedTruncatedNormal", [7, 20_000], *parameters, **SEEDS), [1, 0]), marks
    )
    yield fails(op("ParameterizedTruncatedNormal", [2], 0.0, 1.0, 1.0, -1.0))
    yield fails(op("ParameterizedTruncatedNormal", [2], 0.0, -1.0, -1.0, 1.0))


def candidates():
    classes = array([[0, 7], [3, 3], [9, 1]], i64)
    for name in ("UniformCandidateSampler", "LogUniformCandidateSampler"):
        for attrs in grid(unique=(False, True), range_max=(10, 50_000), num_sampled=(1, 8), num_true=(2,)):
            yield op(name, classes, **attrs, **SEEDS)
        yield fails(op(name, classes, num_true=2, num_sampled=11, unique=True, range_max=10))
        yield fails(op(name, classes, num_true=1, num_sampled=3, unique=True, range_max=10))
    yield op("AllCandidateSampler", classes, num_true=2, num_sampled=10, unique=True)
    for sampled in ([3, 9, 4, 0], [5], [3, 3]):
        yield op("ComputeAccidentalHits", classes, array(sampled, i64), num_true=2)


def unigram_candidates():
    classes, many = array([[1], [3]], i64), {"num_true": 1, "num_sampled": 200, "unique": False, "range_max": 4}
    for name, attrs in (
        ("Fixed", {"unigrams": (1.0, 9.0, 4.0), "num_reserved_ids": 1, "distortion": 0.75}),
        ("Fixed", {"unigrams": (1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 30.0), "num_shards": 2, "shard": 1}),
        ("Fixed", {"vocab_file": str(Path(__file__).with_name("unigrams.csv"))}),
        ("Learned", {}),
        ("ThreadUnsafe", {}),
    ):
        yield op(f"{name}UnigramCandidateSampler", classes, **many, **attrs, **SEEDS)
    wide = many | {"range_max": 1000, "unique": True}
    yield op("LearnedUnigramCandidateSampler", classes, **wide, **SEEDS)
    yield op("FixedUnigramCandidateSampler", classes, unigrams=tuple(values(1000, f32, 0, 9).tolist()), **wide, **SEEDS)
    few = many | {"num_sampled": 3, "unique": True}
    fixed = op("FixedUnigramCandidateSampler", classes, unigrams=(1.0, 0.0, 9.0, 4.0), **few, **SEEDS)
    yield fixed
    yield fails(op("FixedUnigramCandidateSampler", classes, unigrams=(1.0, 9.0), **few), same_error=False)
