"""Programs that need a process of their own."""

import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path

PRELUDE = f"""
import os, sys
import numpy as np
import tflower
import tflower.v1 as tf
sys.path.append({str(Path(__file__).parent)!r})
from scripts import in_children
"""


def start(program, *arguments, **environment):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program), *map(str, arguments)]
    settings = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    return subprocess.Popen(command, env=os.environ | environment, **settings)


def finish(process):
    """What it printed. The time limit only turns a hang into a failure."""
    try:
        printed, _ = process.communicate(timeout=120)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0, printed
    return printed


def in_children(function, values):
    """`function(value)` for each value, all at once, each in a forked process."""
    context, started = multiprocessing.get_context("fork"), []
    for value in values:
        receiver, sender = context.Pipe(duplex=False)
        with sender:
            context.Process(target=lambda value=value, sender=sender: sender.send(function(value))).start()
        started.append(receiver)
    return [receiver.recv() for receiver in started]
