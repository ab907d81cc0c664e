"""Spellings that NumPy has dropped. tflower needs NumPy 2, so an old program cannot keep the NumPy it was made with."""

import ctypes
import functools
import gc
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

_from_text = np.fromstring


def _fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
    return _from_text(string, dtype, count, sep=sep) if sep else np.frombuffer(string, dtype, count).copy()


def _lenient(make: Callable[..., Any]) -> Callable[..., Any]:
    """Ragged lists gave an array of objects, and `copy=False` meant only where it can be avoided."""

    @functools.wraps(make)
    def array(*args: Any, **keywords: Any) -> Any:
        try:
            return make(*args, **keywords)
        except ValueError as error:
            if sys._getframe(1).f_globals.get("__name__", "").partition(".")[0] in ("numpy", "scipy", "tflower"):
                raise
            if keywords.get("copy") is False:
                return make(*args, **keywords | {"copy": None})
            if "inhomogeneous" not in str(error) or len(args) > 1 or keywords.get("dtype") is not None:
                raise
            return make(*args, **keywords | {"dtype": object})

    return array


_DROPPED = {
    **{kind.__name__: kind for kind in (complex, float, int, object, str)},
    **dict.fromkeys(("Inf", "Infinity", "infty"), np.inf),
    **dict.fromkeys(("NAN", "NaN"), np.nan),
    "NINF": -np.inf,
    "alltrue": np.all,
    "asfarray": lambda a, dtype=float: np.asarray(a, dtype),
    "mat": np.asmatrix,
    "trapz": np.trapezoid,
    "in1d": lambda ar1, *args, **options: np.isin(ar1, *args, **options).ravel(),
    "asscalar": lambda array: array.item(),
    "cumproduct": np.cumprod,
    "float_": np.float64,
    "product": np.prod,
    "round_": np.round,
    "sometrue": np.any,
    "string_": np.bytes_,
    "unicode": str,
    "unicode_": np.str_,
}


def restore_dropped_names() -> None:
    for name, value in _DROPPED.items():
        vars(np).setdefault(name, value)
    vars(np).update(fromstring=_fromstring, array=_lenient(np.array), asarray=_lenient(np.asarray))
    # A built-in class refuses new attributes, so this goes to the dictionary behind it.
    gc.get_referents(vars(np.ndarray))[0].setdefault("tostring", np.ndarray.tobytes)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(np.ndarray))
