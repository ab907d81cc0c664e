"""Reading and writing checkpoints, whichever their version."""

from tflower.runtime.formats.checkpoint_base import Checkpoint
from tflower.runtime.formats.checkpoint_paths import find_checkpoint
from tflower.runtime.formats.checkpoint_v1 import CheckpointV1
from tflower.runtime.formats.checkpoint_v2 import CheckpointV2, write_checkpoint
from tflower.runtime.os.files import FilePath
from tflower.runtime.os.folders import is_file

__all__ = ["Checkpoint", "read_checkpoint", "write_checkpoint"]


def read_checkpoint(path: FilePath) -> Checkpoint:
    """Opens the checkpoint at a prefix, or the latest one in a folder. Tensors are read when they are looked up."""
    prefix = find_checkpoint(path)
    return CheckpointV2(prefix) if is_file(f"{prefix}.index") else CheckpointV1(prefix)
