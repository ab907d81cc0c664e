"""Private ways to write for TensorBoard: the projector's configuration, and `pywrap_tensorflow.EventsWriter`."""

import os
from typing import Any

from google.protobuf import text_format

from tflower.runtime import protos
from tflower.v1.alias.file_io import write_string_to_file
from tflower.v1.io.event_files import FileWriter

EmbeddingInfo, ProjectorConfig, SpriteMetadata = protos.EmbeddingInfo, protos.ProjectorConfig, protos.SpriteMetadata


def visualize_embeddings(summary_writer: FileWriter, config: Any) -> None:
    path = os.path.join(summary_writer.get_logdir(), "projector_config.pbtxt")
    write_string_to_file(path, text_format.MessageToString(config))


class EventsWriter(FileWriter):
    """Writes in the folder of `prefix`, to a file of the usual name."""

    def __init__(self, prefix: bytes | str) -> None:
        super().__init__(os.path.dirname(os.fsdecode(prefix)) or os.curdir)

    WriteEvent, Flush, Close = FileWriter.add_event, FileWriter.flush, FileWriter.close
