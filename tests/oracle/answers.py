"""TensorFlow's answers, asked for in one batch and kept for later runs."""

import pickle
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import kept

from tflower.runtime import errors
from tflower.runtime.formats.tensors import encode_tensor

SCRIPT = Path(__file__).with_name("tensorflow_side.py")
VARIABLE = "TFLOWER_ORACLE_PYTHON"
PEERS = {"plain": VARIABLE, "onednn": VARIABLE, "add-ons": "TFLOWER_ADD_ONS_PYTHON"}
"""A family's `PEER` says which TensorFlow answers it: with oneDNN on, or with TensorFlow Text and decision forests."""
_STOPPED = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)  # From outside: not the fault of a case.
_CRASHES_BELIEVED = 3  # TensorFlow's background threads can crash it by chance, even during a later question.


class Question(NamedTuple):
    path: str
    function: str
    arguments: tuple
    peer: str

    def answer(self):
        return pickle.loads(Path(self.path).read_bytes())


def _interpreter(peer):
    return kept.interpreter(PEERS[peer])


def _path(peer, *parts):
    return str(kept.path("answers", kept.version(_interpreter(peer), SCRIPT), peer, parts))


def about_op(type, peer="plain"):
    return Question(_path(peer, type), "op_def", (type,), peer)


def about_program(program, peer="plain"):
    graph = program.graph.SerializeToString(deterministic=True)
    feeds = [encode_tensor(x).SerializeToString() for x in program.feeds.values()]
    path = _path(peer, graph, feeds, program.fetches, program.targets)
    return Question(path, "run", (graph, program.feeds, program.fetches, program.targets), peer)


def ask(questions):
    for peer in PEERS:
        _ask(peer, [question for question in questions if question.peer == peer])


def _ask(peer, questions):
    """Make sure that each has an answer. If one keeps bringing TensorFlow down, that is its answer."""
    crashes = Counter()
    while pending := [question[:3] for question in questions if not Path(question.path).exists()]:
        with tempfile.NamedTemporaryFile() as batch:
            pickle.dump(pending, batch)
            batch.flush()
            # Isolated mode keeps this folder's modules from shadowing TensorFlow's imports.
            done = subprocess.run([_interpreter(peer), "-I", SCRIPT, batch.name, peer], capture_output=True, text=True)
        if done.returncode > 0 or -done.returncode in _STOPPED:
            sys.exit(f"TensorFlow's side failed:\n{done.stderr[-3000:]}")
        if done.returncode:
            culprit = next((path for path, *_ in pending if not Path(path).exists()), None)
            crashes[culprit] += 1
            if culprit and crashes[culprit] == _CRASHES_BELIEVED:
                Path(culprit).write_bytes(pickle.dumps((errors.INTERNAL, f"It crashed: {done.stderr[-300:]}")))
