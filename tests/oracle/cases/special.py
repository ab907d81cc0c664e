"""Special functions."""

import numpy as np
from notation import array, f16, f32, f64, op, specials, values

BESSEL = [f"Bessel{kind.format(order)}" for kind in ("I{}", "I{}e", "J{}", "K{}", "K{}e", "Y{}") for order in (0, 1)]
SPREAD = np.geomspace(1e-3, 80, 37)


def of_one_argument():
    for name in ("Erf", "Erfc", "Lgamma", "Digamma"):
        yield op(name, values(37, f64, -8, 8))
        yield op(name, values(37, f32, 0.1, 30))
        yield op(name, values(7, f16, 0.1, 4))
        yield op(name, array([-20.25, -7.5, -0.3, -1e-20, 1e-20, 1.001, 2, 9.999, 10, 1e6, 1e30], f32))
        yield op(name, specials())
    for name, low in (("Erfinv", -1), ("Ndtri", 0)):
        yield op(name, values(37, f64, low, 1))
        yield op(name, array([low, 0, 0.5, 1, 1e-5, 0.9999, np.nan], f64))
        yield op(name, values(19, f32, low + 0.01, 0.99))
    yield op("Ndtri", np.geomspace(1e-300, 0.1, 19))
    for name in (*BESSEL, "Dawsn", "Expint", "FresnelCos", "FresnelSin", "Spence"):
        yield op(name, SPREAD)
        yield op(name, [1e-4 if name == "BesselY1" else 0.0, -0.5, -7.0, 1.0, 2.0, 9.0, np.nan])


def of_an_order():
    for dtype in (f32, f64):
        a, x = array([0.1, 0.5, 1, 2.5, 10, 30], dtype)[:, None], array([0, 0.6, 0.9, 1, 3, 11, 28, 70], dtype)
        for name in ("Igamma", "Igammac", "IgammaGradA", "RandomGammaGrad"):
            yield op(name, a, x)
            yield op(name, array([-1, 0, 1, np.nan, 0], dtype), array([1, 1, -1, 1, 0], dtype))
        yield op("Zeta", a + 1, x[1:])
        yield op("Polygamma", array([0, 1, 2, 5], dtype)[:, None], x[1:])
        yield op("Betainc", values(37, dtype, 0.1, 20), values(37, dtype, 0.1, 20), values(37, dtype, 0, 1))
    yield op("Igamma", [1.0, 5.0], np.inf)
    yield op("Zeta", [1.0, 0.5, 2.0, 3.0, 2.5, 2.0], [1.0, 1.0, -1.0, -1.0, -0.5, -2.5])
    yield op("Polygamma", [0.5, -1.0, 1.0], [1.0, 1.0, -0.5])
    yield op("Betainc", 2.0, [1.0, 3.0, 3.0, -1.0, 1.0], [0.0, 1.0, 0.5, 0.5, 1.5])
