"""`tflower exec` and `install_as_tensorflow`. Each needs a process of its own."""

import subprocess
import sys
import textwrap

import pytest
from google.protobuf import descriptor_pb2
from scripts import finish, start

from tflower.tools.main import main
from tflower.v1.alias import views


def execute(folder, *words, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(text))
    command = [sys.executable, "-m", "tflower.tools", "exec", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def test_a_script_runs_as_under_python_and_its_children_inherit_the_alias(tmp_path):
    train = """
        import subprocess, sys
        import numpy as np
        import tensorflow as tf
        from neighbour import slim

        tf.app.flags.DEFINE_integer("steps", 1, "100% of them")
        tf.flags.DEFINE_string(flag_name="log_dir", default_value="logs", docstring="absl has one too")
        print(tf.flags.FLAGS.steps, tf.flags.FLAGS.log_dir, np.float, np.fromstring(b"ab", np.uint8), flush=True)

        def main(words):
            print(words, slim.flatten is tf.contrib.layers.flatten, flush=True)
            subprocess.run([sys.executable, "-c", "import tensorflow.compat.v1 as tf; print(tf.__version__)"])
            return 3

        if __name__ == "__main__":
            tf.app.run()
    """
    done = execute(tmp_path, "train.py", "--steps=5", "-m", "data", train=train, neighbour="import tf_slim as slim")
    assert done.stdout == "5 logs <class 'float'> [97 98]\n['train.py', '-m', 'data'] True\n1.15.0\n", done.stderr
    assert done.returncode == 3


def test_a_module_runs_and_its_errors_keep_their_tracebacks(tmp_path):
    done = execute(tmp_path, "-m", "job", "--help", job="import sys\nprint(__name__, sys.argv[1:])\nopen('absent')")
    assert (done.returncode, done.stdout) == (1, "__main__ ['--help']\n")
    assert 'job.py", line 3' in done.stderr and "FileNotFoundError" in done.stderr


@pytest.mark.parametrize(("words", "message"), [([], "Name a script"), (["absent.py"], "no script 'absent.py'")])
def test_a_missing_script_is_one_message(words, message, capsys):
    assert main(["exec", *words]) == 1
    assert message in capsys.readouterr().err


def test_slim_leaves_another_tensorflow_alone_and_the_alias_refuses_to_replace_it():
    program = """
        import types
        real = sys.modules["tensorflow"] = types.ModuleType("tensorflow")
        scope = tf.contrib.slim.arg_scope
        print(sys.modules["tensorflow"] is real, {"tensorflow.python", "tf_slim"} & {*sys.modules} or [])
        try:
            tflower.install_as_tensorflow()
        except tflower.errors.FailedPreconditionError as error:
            print(error)
        del sys.modules["tensorflow"]
        tflower.install_as_tensorflow()
        import tensorflow, tf_slim
        tflower.install_as_tensorflow()
        print(tf_slim.arg_scope is scope, tensorflow.Session is tf.Session)
        lines = "tensorflow.nn.absent", "from tensorflow.python.ops import absent", "import tensorflow.contrib.absent"
        for line in lines:
            try:
                exec(line)
            except (AttributeError, ImportError) as error:
                print(error)
    """
    assert finish(start(program)).splitlines() == [
        "True []",
        "TensorFlow is already imported: call install_as_tensorflow() before that",
        "True True",
        "tflower has no 'tf.nn.absent'",
        "tflower has no 'tensorflow.python.ops.absent'",
        "tflower has no 'tensorflow.contrib.absent'",
    ]


def test_every_source_in_the_table_exists():
    sources = {source.rpartition("=")[2] for row in views._ROWS.values() for source in row}
    assert len(sources) > 50
    assert [source for source in sources if views._resolve(source) is None] == []


def test_what_the_libraries_have_dropped_is_there_before_tensorflow_is_imported(tmp_path):
    job = """
        from collections import Iterable
        from scipy.misc import imread, imresize, imsave
        import h5py
        import numpy as np

        imsave("a.png", np.array([[0.0, 1.0], [0.5, 1.0]]))
        print(imread("a.png").tolist(), imresize(imread("a.png", mode="RGB"), 2.0, "nearest").shape)
        print(np.array([[1], [2, 3]]).tolist(), np.array([1], copy=False), np.uint8([97]).tostring())
        with h5py.File("a.h5", "w") as file:
            file.attrs.update(version=b"2.2", names=["a", "b"], layers=[b"c"])
            print(file.attrs["version"].decode("utf8"), [name.decode() for name in file.attrs["names"]])
            assert file.attrs["layers"].dtype == "S1"

        import tensorflow as tf
        from tensorflow.python.autograph.pyct import transformer
        from tensorflow.python import debug

        class Mine(transformer.Base):
            pass

        for call in (Mine, debug.LocalCLIDebugHook, lambda: tf.constant([[1], [2, 3]])):
            try:
                call()
            except (tf.errors.UnimplementedError, ValueError) as error:
                print(error)
    """
    done = execute(tmp_path, "job.py", job=job)
    assert done.stdout.splitlines() == [
        "[[0, 255], [128, 255]] (4, 4, 3)",
        "[[1], [2, 3]] [1] b'a'",
        "2.2 ['a', 'b']",
        "tflower has no 'tensorflow.python.autograph.pyct.transformer.Base'",
        "tflower has no 'tensorflow.python.debug.LocalCLIDebugHook'",
        "Can't convert non-rectangular Python sequence to Tensor: [[1], [2, 3]]",
    ], done.stderr


def test_the_messages_of_an_old_protoc_import(tmp_path):
    field = {"name": "size", "number": 1, "type": "TYPE_INT32", "default_value": "7"}
    box = {"name": "Box", "field": [field], "enum_type": [{"name": "Side", "value": [{"name": "TOP", "number": 3}]}]}
    serialized = descriptor_pb2.FileDescriptorProto(name="box.proto", message_type=[box]).SerializeToString()
    old = f"""
        from google.protobuf import descriptor as _descriptor
        _b = lambda x: x.encode("latin1")
        DESCRIPTOR = _descriptor.FileDescriptor(
            name="box.proto", package="", serialized_pb=_b({serialized.decode("latin1")!r}))
        _BOX = _descriptor.Descriptor(name="Box", full_name="Box", filename=None, file=DESCRIPTOR, fields=[])
        DESCRIPTOR.message_types_by_name["Box"] = _BOX
    """
    use = "from box_pb2 import Box; print(Box().size, Box.TOP, Box.FromString(Box(size=2).SerializeToString()).size)"
    done = execute(tmp_path, "use.py", use=use, box_pb2=old)
    assert done.stdout == "7 3 2\n", done.stderr
