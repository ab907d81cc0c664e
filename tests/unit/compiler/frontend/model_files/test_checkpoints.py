import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tflower.runtime import dtypes, errors, protos
from tflower.runtime.formats.checkpoint_paths import read_checkpoint_state, write_checkpoint_state
from tflower.runtime.formats.checkpoints import read_checkpoint, write_checkpoint
from tflower.runtime.formats.sorted_table import SortedTable, encode_table
from tflower.runtime.os import files

SAMPLES = Path(__file__).parents[4] / "support" / "samples"
SPLIT = np.arange(600, dtype=np.float32).reshape(200, 3) // 30


@pytest.fixture(params=["saver_v1", "saver_v2"])
def saved(request):
    return read_checkpoint(SAMPLES / request.param / "model")


def test_what_tensorflow_wrote_is_read(saved):
    for name in ["bool", "uint8", "int16", "int64", "float16", "float32", "float64", "complex64"]:
        np.testing.assert_array_equal(saved[name], np.arange(6).reshape(2, 3).astype(name), strict=True)
    assert saved["words"].tolist() == [b"a\0", b"", b"z" * 300]
    assert saved["stored_name"].tolist() == 7
    assert (len(saved), saved.dtype("split"), saved.shape("split")) == (11, dtypes.float32, (200, 3))


def test_a_partitioned_variable_is_read_whole_or_in_any_slice(saved):
    np.testing.assert_array_equal(saved["split"], SPLIT)
    np.testing.assert_array_equal(saved.read("split", "200 3 100,100:-"), SPLIT[100:])
    np.testing.assert_array_equal(saved.read("split", "200 3 80,40:1,2"), SPLIT[80:120, 1:])


@pytest.mark.parametrize("specification", ["200 3 150,51:-", "100 3 -:-", "200 3 -", "200 3 -:-:", "rows"])
def test_slices_that_do_not_exist(saved, specification):
    with pytest.raises(errors.InvalidArgumentError, match="not a slice of 'split'"):
        saved.read("split", specification)


def test_a_missing_tensor(saved):
    with pytest.raises(errors.NotFoundError, match="did you mean 'words'"):
        saved["word"]
    assert saved.get("word") is None


@pytest.mark.parametrize(
    "path",
    [
        "saver_v1/model-?????-of-00003",
        "saver_v1/model-00001-of-00003",
        "saver_v2",
        "saver_v2/model.index",
        "saver_v2/model.data-00000-of-00003",
    ],
)
def test_other_ways_to_name_a_checkpoint(path):
    assert len(read_checkpoint(SAMPLES / path)) == 11


def test_a_wrong_prefix_lists_the_right_one():
    with pytest.raises(errors.NotFoundError, match=r"the folder has '.*model'"):
        read_checkpoint(SAMPLES / "saver_v2/modle")


def test_a_missing_v1_shard(tmp_path):
    shutil.copy(SAMPLES / "saver_v1/model-00000-of-00003", tmp_path)
    with pytest.raises(errors.DataLossError, match="1 of its 3 shards"):
        read_checkpoint(tmp_path / "model")


def test_what_is_written_comes_back(tmp_path):
    tensors = {
        dtype.name: np.arange(6).reshape(3, 2).astype(dtype.numpy).T for dtype in dtypes.ALL if dtype.kind != "O"
    }
    tensors |= {"wörds": np.array([b"a\0", b"b" * 200], object), "none": np.zeros((0, 2)), "one": np.array(1)}
    write_checkpoint(tmp_path / "new/model", tensors)
    checkpoint = read_checkpoint(tmp_path / "new/model")
    assert list(checkpoint) == sorted(tensors)
    for name, array in tensors.items():
        np.testing.assert_array_equal(checkpoint[name], array, strict=True)


def test_tensors_are_written_as_tensorflow_writes_them(tmp_path):
    theirs = read_checkpoint(SAMPLES / "saved_model_2")
    write_checkpoint(tmp_path / "model", theirs)

    def entries(prefix):
        table = dict(SortedTable(f"{prefix}.index").items())
        parsed = {key: protos.BundleEntryProto.FromString(value) for key, value in table.items() if key}
        return table[b""], {key: (entry.dtype, entry.shape, entry.size, entry.crc32c) for key, entry in parsed.items()}

    assert entries(tmp_path / "model") == entries(theirs.prefix)


def test_a_table_of_several_blocks(tmp_path):
    entries = {b"key%d" % index: bytes([index]) * 100_000 for index in range(10)}
    (tmp_path / "table").write_bytes(encode_table(entries))
    table = SortedTable(str(tmp_path / "table"))
    assert dict(table.items()) == entries
    assert [table.get(key) for key in (b"key7", b"key55", b"z")] == [entries[b"key7"], None, None]


@pytest.mark.parametrize(
    ("suffix", "damage", "error", "message"),
    [
        ("data-00000-of-00001", lambda data: b"\7" + data[1:], errors.DataLossError, "'v' fails its checksum"),
        ("data-00000-of-00001", lambda data: data[:-1], errors.DataLossError, "cut short"),
        ("data-00000-of-00001", lambda data: b"version https://git-lfs", errors.InvalidArgumentError, "Git LFS"),
        ("index", lambda data: b"\7" + data[1:], errors.DataLossError, "fails its checksum"),
        ("index", lambda data: data[:-1], errors.DataLossError, "cut short"),
        ("index", lambda data: b"version https://git-lfs", errors.InvalidArgumentError, "Git LFS"),
    ],
)
def test_damaged_files(tmp_path, suffix, damage, error, message):
    write_checkpoint(tmp_path / "model", {"v": np.arange(9)})
    path = tmp_path / f"model.{suffix}"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(error, match=message):
        read_checkpoint(tmp_path / "model")["v"]


@pytest.mark.parametrize("has_links", [True, False])
def test_a_whole_checkpoint_is_on_disk_at_every_step_of_overwriting(tmp_path, monkeypatch, has_links):
    prefix = tmp_path / "model"
    write_checkpoint(prefix, {"v": [1, 1]})
    seen = []

    def watch(module, name):
        original = getattr(module, name)

        def watched(*paths):
            if name == "link" and not has_links:
                raise PermissionError
            original(*paths)
            seen.append(read_checkpoint(prefix)["v"].tolist())

        monkeypatch.setattr(module, name, watched)

    for module, name in ((files, "replace"), (os, "link"), (os, "unlink")):
        watch(module, name)
    write_checkpoint(prefix, {"a": 0, "v": [2, 2, 2]})
    assert [value for value, _ in itertools.groupby(seen)] == [[1, 1], [2, 2, 2]]
    assert sorted(os.listdir(tmp_path)) == ["model.data-00000-of-00001", "model.index"]


def test_an_open_checkpoint_outlasts_a_save_over_it(tmp_path):
    write_checkpoint(tmp_path / "model", {"v": [1, 1]})
    old = read_checkpoint(tmp_path / "model")
    write_checkpoint(tmp_path / "model", {"v": [2, 2]})
    assert (old["v"].tolist(), read_checkpoint(tmp_path / "model")["v"].tolist()) == ([1, 1], [2, 2])


def test_a_save_between_opening_the_index_and_the_data(tmp_path, monkeypatch):
    write_checkpoint(tmp_path / "model", {"v": [1, 1]})

    def save_first(table, key):
        monkeypatch.undo()
        write_checkpoint(tmp_path / "model", {"v": [2, 2]})
        return table.get(key)

    monkeypatch.setattr(SortedTable, "get", save_first)
    assert read_checkpoint(tmp_path / "model")["v"].tolist() == [2, 2]


def test_saves_and_restores_at_once_see_whole_checkpoints(tmp_path):
    def save_and_restore(step):
        write_checkpoint(tmp_path / "model", {"v": step, "w": np.full(step + 1, step)})
        checkpoint = read_checkpoint(tmp_path / "model")
        return checkpoint["v"].item(), checkpoint["w"].tolist()

    with ThreadPoolExecutor(4) as pool:
        for v, w in pool.map(save_and_restore, range(24)):
            assert w == [v] * (v + 1)
    assert sorted(os.listdir(tmp_path)) == ["model.data-00000-of-00001", "model.index"]


def test_a_failed_write_changes_nothing(tmp_path):
    write_checkpoint(tmp_path / "model", {"v": 1})
    with pytest.raises(errors.InvalidArgumentError):
        write_checkpoint(tmp_path / "model", {"v": 2, "w": None})
    assert read_checkpoint(tmp_path / "model")["v"] == 1
    assert len(os.listdir(tmp_path)) == 2


def test_the_state_file_gives_the_latest_checkpoint_after_a_move(tmp_path):
    prefixes = [str(tmp_path / f"run/modèl-{step}") for step in (1, 2)]
    for step, prefix in enumerate(prefixes, start=1):
        write_checkpoint(prefix, {"step": step})
    write_checkpoint_state(tmp_path / "run", prefixes)
    assert read_checkpoint_state(tmp_path / "run").all_model_checkpoint_paths == prefixes
    assert read_checkpoint_state(tmp_path) is None
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert read_checkpoint(moved)["step"] == read_checkpoint(moved / "checkpoint")["step"] == 2
    (moved / "checkpoint").write_text(f'model_checkpoint_path: "{prefixes[0]}"', encoding="utf-8")
    assert read_checkpoint(moved)["step"] == 1
