from typing import NamedTuple

import numpy as np
import pytest

from tflower.tools.main import main

GRAPH = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: -1 } dim { size: 2 } } } } }
node { name: "w" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 2 } dim { size: 6 } }
                                            float_val: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, -12] } } } }
node { name: "negated" op: "Neg" input: "w" }
node { name: "dense" op: "MatMul" input: "x" input: "negated" }
node { name: "y" op: "Abs" input: "dense" }
node { name: "py" op: "PyFunc" input: "y" attr { key: "token" value { s: "pyfunc_0" } }
       attr { key: "Tin" value { list { type: DT_FLOAT } } } attr { key: "Tout" value { list { type: DT_FLOAT } } } }
node { name: "z" op: "Neg" input: "py" }
node { name: "stray" op: "Unheard" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
"""


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def tflower(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds net.pbtxt, whose `y` is [[15, 18, 21, 24, 27, 18]] for x.npy."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFLOWER_CACHE_DIR", "")
    (tmp_path / "net.pbtxt").write_text(GRAPH)
    np.save("x.npy", np.float32([[1, 2]]))

    def run(line, *more, status=0):
        try:
            code = main([*line.split(), *more])
        except SystemExit as stop:
            code = stop.code
        outcome = Outcome(code, *capsys.readouterr())
        assert code == status, outcome.err
        return outcome

    return run
