"""`tf.keras.preprocessing` and `tf.keras.applications`, which are the Keras team's own packages."""

import functools
import inspect
from types import ModuleType
from typing import Any

import numpy as np

from tflower.v1.keras import backend, layers, models, utils
from tflower.v1.keras.engine.extras import require

_PARTS = {"backend": backend, "layers": layers, "models": models, "utils": utils}
_APPLICATIONS = (
    "densenet", "imagenet_utils", "inception_resnet_v2", "inception_v3", "mobilenet", "mobilenet_v2", "nasnet",
    "resnet", "resnet50", "resnet_v2", "vgg16", "vgg19", "xception",
)  # fmt: skip


def pad_sequences(
    sequences: Any,
    maxlen: Any = None,
    dtype: Any = "int32",
    padding: str = "pre",
    truncating: str = "pre",
    value: Any = 0.0,
) -> Any:
    """The package's own needs NumPy 1."""
    if not {padding, truncating} <= {"pre", "post"}:
        raise ValueError(f"padding and truncating must be 'pre' or 'post', not {padding!r} and {truncating!r}")
    length = max(map(len, sequences), default=0) if maxlen is None else maxlen
    element = next((np.shape(x)[1:] for x in sequences if len(x)), ())
    result = np.full((len(sequences), length, *element), value, dtype)
    for row, x in zip(result, sequences):
        if count := min(len(x), length):
            row[slice(count) if padding == "post" else slice(-count, None)] = (
                x[:count] if truncating == "post" else x[-count:]
            )
    return result


class _Borrowed(ModuleType):
    """A module of a package, which is imported on first use. An application is told whose layers to build with."""

    def __init__(self, name: str, **own: Any) -> None:
        super().__init__(name)
        vars(self).update(own)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        found = getattr(require(self.__name__), name)
        is_built = self.__name__.startswith("keras_applications") and inspect.isfunction(found)
        return functools.partial(found, **_PARTS) if is_built else found


class _Applications(_Borrowed):
    def __getattr__(self, name: str) -> Any:
        for module in _APPLICATIONS[::-1] if name[0].isupper() else ():
            if hasattr(vars(self)[module], name):
                return getattr(vars(self)[module], name)
        raise AttributeError(f"tflower has no 'tf.keras.applications.{name}'")


applications = _Applications("keras_applications", **{x: _Borrowed(f"keras_applications.{x}") for x in _APPLICATIONS})
preprocessing = _Borrowed(
    "keras_preprocessing",
    image=_Borrowed("keras_preprocessing.image"),
    sequence=_Borrowed("keras_preprocessing.sequence", pad_sequences=pad_sequences),
    text=_Borrowed("keras_preprocessing.text"),
)
