"""Spellings that NumPy has dropped. tflower needs NumPy 2, so an old program cannot keep the NumPy it was made with."""

from typing import Any

import numpy as np

_from_text = np.fromstring


def _fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
    return _from_text(string, dtype, count, sep=sep) if sep else np.frombuffer(string, dtype, count).copy()


_DROPPED = {
    **{kind.__name__: kind for kind in (complex, float, int, object, str)},
    **dict.fromkeys(("Inf", "Infinity", "infty"), np.inf),
    **dict.fromkeys(("NAN", "NaN"), np.nan),
    "NINF": -np.inf,
    "alltrue": np.all,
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
    vars(np)["fromstring"] = _fromstring
