"""Checks that an argument given by position means what it does in TensorFlow: `python tests/oracle/positions.py`."""

import inspect
import json
import os
import subprocess
import sys
from operator import attrgetter


def positional_names(tf, path):
    """None if this TensorFlow has no such function."""
    try:
        thing = attrgetter(path)(tf)
        parameters = inspect.signature(
            vars(thing).get("__init__", thing) if isinstance(thing, type) else thing
        ).parameters
    except (AttributeError, ImportError, TypeError, ValueError):
        return None
    return [name for name, x in parameters.items() if x.kind is x.POSITIONAL_OR_KEYWORD and name != "self"]


def clashes(ours, theirs):
    """A parameter may have another name than TensorFlow's, but not that of one which stands elsewhere."""
    return [f"{a} for {b}" for a, b in zip(ours, theirs) if a != b and (a in theirs or b in ours)]


def main():
    from public_names import public_names

    import tflower.v1 as tf

    # TensorFlow has dropped contrib, and its Keras is now Keras 3, which is not the one that tflower follows.
    paths = [path for path in public_names(tf) if not path.startswith(("contrib", "keras"))]
    for path in [path for path in paths if isinstance(attrgetter(path)(tf), type)]:
        methods = inspect.getmembers(attrgetter(path)(tf), inspect.isfunction)
        paths += [f"{path}.{name}" for name, _ in methods if not name.startswith("_")]
    command = [os.environ["TFLOWER_ORACLE_PYTHON"], "-I", __file__, "describe"]
    answer = subprocess.run(command, input=json.dumps(paths), stdout=subprocess.PIPE, text=True, check=True)
    pairs = {path: (positional_names(tf, path), theirs) for path, theirs in json.loads(answer.stdout).items()}
    pairs = {path: pair for path, pair in pairs.items() if all(pair)}
    faults = [
        f"{path} takes {found[0]}" for path, pair in pairs.items() if (found := clashes(*without_receiver(*pair)))
    ]
    print(*faults, f"{len(pairs)} functions: {len(faults)} with an argument out of place", sep="\n")
    return bool(faults) or not pairs


def without_receiver(ours, theirs):
    """A function that serves as a method has another name for `self`."""
    return ours[1:] if ours[0] not in theirs and ours[1:2] == theirs[:1] else ours, theirs


def describe_tensorflow():
    import tensorflow.compat.v1 as tf

    json.dump({path: positional_names(tf, path) for path in json.load(sys.stdin)}, sys.stdout)


if __name__ == "__main__":
    sys.exit(describe_tensorflow() if sys.argv[1:] else main())
