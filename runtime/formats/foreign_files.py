"""Files that are easily taken for a model or a checkpoint, and what to tell their owner."""

import re

from tflower.runtime.errors import InvalidArgumentError

_EXPORT_FROM_KERAS = "load it in Keras and write a SavedModel with model.export()"
GIVE_GRAPH = "give the .meta or GraphDef file as the model, and this as its checkpoint"

_FOREIGN_FILES = (
    (rb"....TFL3", "a TensorFlow Lite model; give the model that it was converted from"),
    (rb"\x89HDF\r\n", f"an HDF5 file, as Keras writes them; {_EXPORT_FROM_KERAS}"),
    (rb"PK\x03\x04.{0,4000}(metadata|config)\.json", f"a Keras model in a zip archive; {_EXPORT_FROM_KERAS}"),
    (rb"PK\x03\x04", "a zip archive; if it holds a TensorFlow model, unpack it first"),
    (rb"\x1f\x8b\x08", "compressed with gzip; unpack it first"),
    (rb".{257}ustar(\x0000|  \x00)", "a tar archive; unpack it first"),
    (rb"\x93NUMPY", "a NumPy array"),
    (rb"\x80[\x02-\x05]", "a Python pickle, as PyTorch and scikit-learn write them"),
    (rb"(?i)\s*<(!doctype html|html)", "a web page, perhaps saved in place of the download that it links to"),
    (rb'\s*\{\s*"', "JSON, as Keras and TensorFlow.js write it"),
    (rb"model_checkpoint_path\s*:", f"a list of checkpoints, which hold no graph; {GIVE_GRAPH}"),
)


def reject_lfs_pointer(head: bytes, path: str) -> None:
    """Raises an error if the file is the stand-in that a clone made without Git LFS has for a large one."""
    if head.startswith(b"version https://git-lfs"):
        raise InvalidArgumentError(f"'{path}' is a Git LFS pointer; fetch the file itself with 'git lfs pull'")


def reject_foreign_file(head: bytes, path: str) -> None:
    """Raises an error that says what the file is, if it starts as something that is easily taken for a model."""
    reject_lfs_pointer(head, path)
    for pattern, description in _FOREIGN_FILES:
        if re.match(pattern, head, re.DOTALL):
            raise InvalidArgumentError(f"'{path}' is {description}")
