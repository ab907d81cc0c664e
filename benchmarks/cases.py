"""A model with its inputs and TensorFlow's results, as a folder.

It holds the model's files, `inputs.npz`, `expected.npz` and a `case.json` with these fields:

    model                  a .pb, .pbtxt or .meta file, or a SavedModel's folder
    feeds, fetches         from tensor names, or the signature's keys, to the keys of the arrays
    rtol, atol             how near floats must be; all else must be equal
    signature, checkpoint  if the model needs them
    py_funcs               from tokens to `module:function`, if it has any
"""

import json
import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Case:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.fields = fields = json.loads((self.folder / "case.json").read_text())
        self.name, self.model = self.folder.resolve().name, self.folder / fields["model"]
        self.signature: str | None = fields.get("signature")
        self.checkpoint = self.folder / fields["checkpoint"] if fields.get("checkpoint") else None
        self.py_funcs = {token: pkgutil.resolve_name(name) for token, name in fields.get("py_funcs", {}).items()}
        self.inputs, self.outputs = list(fields["feeds"]), list(fields["fetches"])
        self.feeds = [self._array("inputs.npz", key) for key in fields["feeds"].values()]

    def _array(self, file: str, key: str) -> NDArray[Any]:
        with np.load(self.folder / file) as arrays:
            array: NDArray[Any] = arrays[key]
        return array.astype(object) if array.dtype.kind == "S" else array

    def expected(self) -> list[NDArray[Any]]:
        return [self._array("expected.npz", key) for key in self.fields["fetches"].values()]

    def check(self, results: Any) -> None:
        """`results` is a sequence, or a single result bare."""
        results = results if isinstance(results, list | tuple) else [results]
        for name, expected, result in zip(self.outputs, self.expected(), results, strict=True):
            found = np.asarray(result, object if isinstance(result, bytes) else None)
            if (found.dtype, found.shape) != (expected.dtype, expected.shape):
                raise ValueError(f"{name} is {found.dtype}{found.shape}, not {expected.dtype}{expected.shape}")
            if expected.dtype.kind in "fc":
                agrees = np.isclose(found, expected, self.fields["rtol"], self.fields["atol"], equal_nan=True)
            else:
                agrees = found == expected
            if not np.all(agrees):
                raise ValueError(f"{name} differs from TensorFlow's in {np.sum(~agrees)} of {found.size} values")


def chosen(known: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """The names that contain one of the patterns. No patterns choose all."""
    for pattern in patterns:
        if not any(pattern in name for name in known):
            raise SystemExit(f"'{pattern}' matches none of: {', '.join(known)}")
    return [name for name in known if any(pattern in name for pattern in patterns or [""])]
