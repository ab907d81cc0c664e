import numpy as np
from differences import complexes, fixed, op, positive, through, values

from tflower.compiler.frontend.graph import raw
from tflower.runtime import dtypes

HOLOMORPHIC = (
    "Neg Square Reciprocal Inv Sqrt Rsqrt Exp Expm1 Log Log1p Sigmoid Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh"
)
BINARY = "Add AddV2 Sub Mul MulNoNan Div RealDiv DivNoNan Pow Xdivy Xlogy Xlog1py"
GRADIENT_OPS = "ReciprocalGrad InvGrad SqrtGrad RsqrtGrad SigmoidGrad TanhGrad"


def identities():
    for name in ("Identity", "Snapshot", "DeepCopy", "GuaranteeConst", "DebugGradientIdentity", "XlaSharding"):
        yield op(name, values(3))
    yield op("IdentityN", [values(2), values(3)])
    for name in ("PlaceholderWithDefault", "EnsureShape"):
        yield op(name, values(3), shape=[None])
    yield through(lambda x: x * raw.StopGradient(x) * 2, values(3), like=lambda x: x * x)


def unary():
    for name in (*HOLOMORPHIC.split(), "Asinh", "Atanh"):
        yield op(name, complexes(3, low=0.2, high=0.7))
    yield op("Acosh", values(3, low=1.5, high=3))
    yield op("Abs", values(5))
    yield through(lambda x: raw.Sign(x) * x, values(5))


def binary():
    for name in BINARY.split():
        yield op(name, complexes(2, 1, 3, low=0.5), complexes(4, 1, low=0.5))
    for name in ("Maximum", "Minimum", "Atan2", "FloorMod", "Mod", "TruncateMod", "SquaredDifference", "Pow"):
        yield op(name, positive(2, 3) * (1 if name == "Pow" else np.array([1, -3, 2])), positive(3))
    yield op("NextAfter", values(3), values(3))
    for first, second in (((), (2, 3)), ((1, 3), (2, 3)), ((1, 1), (1,)), ((2, 1), (2, 1))):
        yield op("Mul", values(*first), values(*second))
    for name in GRADIENT_OPS.split():
        yield op(name, complexes(3, low=0.5), complexes(3))
    yield op("AddN", [values(3), values(3), values(3)])
    yield op("AccumulateNV2", [values(3), values(3)], shape=[3])


def selection():
    yield op("Select", np.array([True, False]), values(2, 3), values(2, 3))
    yield op("SelectV2", np.array([[True], [False]]), values(3), values())
    yield op("ClipByValue", values(12), values(low=-1, high=-0.5), positive(12) / 2)


def casts():
    yield op("Cast", values(3, dtype=np.float32), DstT=dtypes.float64)
    yield op("Cast", values(3), DstT=dtypes.complex128)
    yield op("Complex", values(2, 1), values(3), Tout=dtypes.complex128)
    yield op("Conj", complexes(3))
    for name in ("Real", "Imag", "Angle", "ComplexAbs"):
        yield op(name, complexes(3), Tout=dtypes.float64)


def special():
    for name in ("Erf", "Erfc", "Erfinv", "Ndtri", "Lgamma", "Digamma", "Dawsn", "Expint", "FresnelCos", "FresnelSin"):
        yield op(name, values(2, low=0.1, high=0.9))
    yield op("Spence", np.array([0.3, 1.0, 3.0]))
    for kind in ("I{}", "I{}e", "J{}", "K{}", "K{}e", "Y{}"):
        for order in (0, 1):
            yield op(f"Bessel{kind.format(order)}", np.array([0.7 if kind[0] in "KY" else -0.7, 2.5]))
    yield op("Zeta", fixed(np.array([[2.0], [3.5]])), positive(3))
    yield op("Polygamma", fixed(np.array([[0.0], [2.0]])), positive(3))
    yield op("Betainc", fixed(positive(3)), fixed(positive(3)), values(3, low=0.1, high=0.3))
    for name in ("Igamma", "Igammac"):
        yield op(name, positive(2, 1), np.array([0.5, 9.0]))


def gamma_samples():
    def quantiles(alpha):
        """Those of the samples have no gradient, so the rule must cancel Igamma's own."""
        found = raw.Igamma(alpha, raw.RandomGamma([2], alpha))
        return alpha + found - raw.StopGradient(found)

    yield through(quantiles, positive(3))


def stateless_samples():
    def gamma(alpha):
        key, counter = raw.StatelessRandomGetKeyCounter([1, 2])
        first = raw.StatelessRandomGammaV2([2, 3], [1, 2], alpha)
        found = raw.Igamma(alpha, first) + raw.Igamma(alpha, raw.StatelessRandomGammaV3([2, 3], key, counter, 1, alpha))
        return alpha + found - raw.StopGradient(found)

    def normal(mean, deviation, low, high):
        x = raw.StatelessParameterizedTruncatedNormal([2, 3], [1, 2], mean, deviation, low, high)
        at_x, at_low, at_high = (raw.Erfc((point - mean) / deviation * 0.5**0.5) for point in (x, low, high))
        found = (at_x - at_low) / (at_high - at_low)
        return mean + deviation + low + high + found - raw.StopGradient(found)

    yield through(gamma, positive(3))
    yield through(normal, values(3), positive(2, 1), np.array([-3.0, 0.0, 4.0]), np.array(5.0))
