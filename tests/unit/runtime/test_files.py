import errno
import os
import stat

import pytest

from tflower.runtime import errors
from tflower.runtime.os.files import read_bytes, write_atomically


def test_a_file_is_replaced_only_when_the_block_ends(tmp_path):
    path = tmp_path / "result"
    path.write_bytes(b"old")
    with write_atomically(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert path.read_bytes() == b"new"
    assert os.listdir(tmp_path) == ["result"]


@pytest.mark.parametrize(
    ("raised", "expected"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), errors.ResourceExhaustedError)],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, raised, expected):
    path = tmp_path / "result"
    path.write_bytes(b"old")
    with pytest.raises(expected), write_atomically(path) as file:
        file.write(b"new")
        raise raised
    assert path.read_bytes() == b"old"
    assert os.listdir(tmp_path) == ["result"]


def test_failures_of_the_system_are_typed_and_name_the_file(tmp_path):
    with pytest.raises(errors.NotFoundError, match="absent/result"), write_atomically(tmp_path / "absent" / "result"):
        pass
    with pytest.raises(errors.FailedPreconditionError, match="directory"), write_atomically(tmp_path):
        pass
    with pytest.raises(errors.InvalidArgumentError, match="zero byte"):
        read_bytes("a\0b")


def test_a_link_is_followed_and_permissions_apply(tmp_path):
    (tmp_path / "link").symlink_to("target")
    with write_atomically(tmp_path / "link", permissions=0o700, durable=True) as file:
        file.write(b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "target").read_bytes() == b"new"
    assert stat.S_IMODE((tmp_path / "target").stat().st_mode) == 0o700


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with write_atomically(tmp_path / "pipe") as file:
        file.write(b"through")
    assert os.read(reader, 100) == b"through"
    os.close(reader)
