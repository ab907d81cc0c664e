"""What the checks keep between runs, outside the checkout. Each thing is named by a digest of all that decides it."""

import hashlib
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from filelock import FileLock

ROOT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tflower-checks")
_LIST_PACKAGES = "from importlib.metadata import *; print(sorted((d.name, d.version) for d in distributions()))"


def path(kind, *key):
    (ROOT / kind).mkdir(parents=True, exist_ok=True)
    return ROOT / kind / hashlib.sha256(repr(key).encode()).hexdigest()[:32]


def write(file, data):
    partial = file.with_suffix(f".{os.getpid()}")
    partial.write_bytes(data)
    partial.replace(file)


def interpreter(variable):
    return os.environ.get(variable) or sys.exit(f"Set {variable} to the peer's Python. `.ci/peer` installs one")


@cache
def version(python, script):
    """Stands for a script, and for the packages of the Python that runs it."""
    packages = subprocess.check_output([python, "-I", "-c", _LIST_PACKAGES])
    return hashlib.sha256(packages + Path(script).read_bytes()).hexdigest()


def output(python, script, *arguments, borrowing=None):
    """The folder that `script FOLDER ARGUMENT...` fills. The script may be `borrowing` another Python's packages."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    folder = path("outputs", [version(x, script) for x in (python, borrowing) if x], arguments)
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / ".whole").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            if borrowing:
                asking = [borrowing, "-c", "import site; print(site.getsitepackages()[0])"]
                environment["PYTHONPATH"] = subprocess.check_output(asking, text=True).strip()
            command = [python, "-P", script, folder, *arguments]
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{script} ended with status {done.returncode}:\n{done.stderr[-3000:]}")
            (folder / ".whole").touch()
    return folder
