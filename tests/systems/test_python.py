"""The JIT, `tflower.v1` and the command line, in Python for Windows, on glibc 2.28, and without the GIL."""

import json
import re
from functools import partial

import pytest
from other_systems import HOME, ROOT, execute, windows_python, with_old_glibc

EXAMPLES = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL))
FIRST_RESULT = r"\[\[0\.26894\d* 0\.73105"
PROGRAM = """
import numpy as np
import tflower
import tflower.v1 as tf

x = np.ones((300, 300), np.float32)
assert (tflower.jit(lambda x: tf.matmul(x, x) + tf.py_func(np.negative, [x], tf.float32))(x) == 299).all()

table = tf.Variable(tf.zeros([1100, 1100]), name="table")  # So large that loading it spills to a file.
tf.reduce_sum(table, name="total")
step, saver = tf.assign_add(table, tf.ones([1100, 1100])), tf.train.Saver()
with tf.Session() as session:
    session.run(table.initializer)
    readers = []
    for _ in range(2):  # The second checkpoint replaces one that is open.
        session.run(step)
        readers.append(tf.train.NewCheckpointReader(saver.save(session, "./model")))
assert [reader.get_tensor("table").max() for reader in readers] == [1, 2]
print(tflower.load("model.meta", [], ["total"], checkpoint="model")())
"""


def newest_python_on_oldest_glibc(*arguments, **settings):
    loader = with_old_glibc(HOME / "py314/lib")
    return execute(*loader, HOME / "py314/bin/python3.14", *arguments, PYTHONPATH=str(ROOT), **settings)


@pytest.fixture(params=[windows_python, newest_python_on_oldest_glibc])
def python(request, tmp_path):
    return partial(request.param, cwd=tmp_path)


def test_the_old_c_library_is_the_one_in_use():
    script = "import os, sys; print(os.confstr('CS_GNU_LIBC_VERSION'), sys.version_info[:2])"
    assert newest_python_on_oldest_glibc("-c", script) == "glibc 2.28 (3, 14)\n"


def test_the_readmes_examples(python, tmp_path):
    (tmp_path / "examples.py").write_text(EXAMPLES)
    assert re.match(FIRST_RESULT, python("examples.py"))


def test_the_readmes_examples_without_the_gil(tmp_path):
    script = f"{EXAMPLES}\nimport sys\nassert not sys._is_gil_enabled()"
    printed = execute(HOME / "py314t/bin/python", "-c", script, cwd=tmp_path, PYTHONPATH=str(ROOT))
    assert re.match(FIRST_RESULT, printed)


def test_threads_callbacks_and_checkpoints(python, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    assert float(python("program.py")) == 2 * 1100**2


def test_the_command_line_on_windows(tmp_path):
    model = [ROOT / "examples/spirals.pb", "--output", "probabilities"]
    tflower = partial(windows_python, "-m", "tflower.tools", cwd=tmp_path)
    assert "probabilities" in tflower("inspect", *model)
    assert json.loads(tflower("bench", *model, "--shape", "points=4,2", "--seconds", "0.01", "--json"))
    tflower("compile", *model, "-o", "net.dll")
    script = f"""if True:
        import tflower
        library, model = tflower.runtime.load_library('net.dll'), tflower.load('{model[0]}', outputs=['probabilities'])
        print(abs(library([[0.1, 0.2]]) - model([[0.1, 0.2]])).max() < 1e-6)
    """
    assert windows_python("-c", script, cwd=tmp_path) == "True\n"
