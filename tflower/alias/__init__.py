"""Makes `import tensorflow` mean `tflower.v1`, in this process and in those that it starts."""

import os
import sys
from pathlib import Path

from tflower.runtime.errors import FailedPreconditionError

_FOLDER = str(Path(__file__).with_name("path"))
"""Holds a module named `tensorflow`, and nothing else."""


def install_as_tensorflow() -> None:
    """From now on `import tensorflow` gives `tflower.v1`, here and in child processes. A second call does nothing."""
    loaded = sys.modules.get("tensorflow")
    if loaded is not None and not type(loaded).__module__.startswith("tflower."):
        raise FailedPreconditionError("TensorFlow is already imported: call install_as_tensorflow() before that")
    sys.path[:] = _in_front_of(sys.path)
    inherited = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(_in_front_of(inherited.split(os.pathsep) if inherited else []))


def _in_front_of(folders: list[str]) -> list[str]:
    return [_FOLDER, *(folder for folder in folders if folder != _FOLDER)]
