"""The event files that TensorBoard reads."""

import itertools
import os
import socket
import time

from tflower.runtime import protos
from tflower.runtime.formats.records import RecordWriter
from tflower.runtime.os.folders import make_folders

_file_numbers = itertools.count()


def new_event_file(folder: str, suffix: str) -> RecordWriter:
    """Its name sorts after those of the folder's earlier files, and its first record gives the format's version."""
    make_folders(folder)
    origin = f"{int(time.time()):010}.{socket.gethostname()}.{os.getpid()}.{next(_file_numbers):04}"
    records = RecordWriter(os.path.join(folder, f"events.out.tfevents.{origin}{suffix}"))
    records.write(protos.Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
    records.flush()
    return records
