"""The disk cache: when it hits, and that nothing about it can change an answer."""

import os
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from libraries import on_x86, saved_graph
from scripts import finish, start

import tflower
import tflower.v1 as tf
from tflower.compiler.ir.parser import parse_module
from tflower.driver import cache, digests, loading

WEIGHTS = np.arange(4096, dtype=np.float32)
X = np.ones(4096, np.float32)
NOBODY = 65534


@pytest.fixture
def folder(monkeypatch):
    """It holds programs alone, as the support routines are loaded before. Any user can reach it."""
    loading.support()
    with tempfile.TemporaryDirectory() as name:
        monkeypatch.setenv("TFLOWER_CACHE_DIR", name)
        yield Path(name)


@pytest.fixture
def compiles(folder, monkeypatch):
    """Runs a new function, checks its answer, and tells whether it had to be compiled."""
    translated, translate = [], loading.object_files
    monkeypatch.setattr(loading, "object_files", lambda *given: translated.append(given) or translate(*given))

    def run(weights=WEIGHTS, x=X, combine=np.multiply, options=None):
        translated.clear()
        function = tflower.jit(lambda x: getattr(tf, combine.__name__)(x, weights), options=options)
        np.testing.assert_array_equal(function(x), combine(x, weights), strict=True)
        return bool(translated)

    return run


@pytest.mark.parametrize(
    "change",
    [
        {"weights": np.where(WEIGHTS == 2000, -1, WEIGHTS)},
        {"weights": WEIGHTS.view(np.int32), "x": X.astype(np.int32)},
        {"combine": np.add},
        {"x": X[:1]},
        {"options": tflower.OptimizerOptions("L0")},
    ],
    ids=["one weight", "dtype", "op", "shape", "options"],
)
def test_the_key_holds_the_graph_its_shapes_and_the_options(change, compiles):
    assert [compiles(), compiles(), compiles(**change), compiles(**change), compiles()] == [1, 0, 1, 0, 0]


@pytest.mark.parametrize("attribute", ["{}", "[{}]", 'func("g" {{value = {}}})'])
def test_the_key_holds_tensors_wherever_they_stand_in_attributes(attribute):
    def key(last):
        tensor = attribute.format(f"tensor({[*range(99), last]} : i32[100])")
        return digests.key_of([parse_module(f'func @main() {{\n callback {{token = "f", a = {tensor}}}\n return\n}}')])

    assert key(1) == key(1) != key(2)


def test_the_key_holds_the_restored_variables(folder, tmp_path):
    with tf.Graph().as_default(), tf.Session() as session:
        variable = tf.Variable(WEIGHTS)
        tf.multiply(tf.placeholder(tf.float32, [4096], "x"), variable, "y")
        saver = tf.train.Saver()
        for name, value in (("first", WEIGHTS), ("second", -WEIGHTS)):
            variable.load(value, session)
            saver.save(session, str(tmp_path / name))
    for name, value in (("first", WEIGHTS), ("second", -WEIGHTS)):
        model = tflower.load(tmp_path / "first.meta", ["x"], ["y"], checkpoint=tmp_path / name)
        np.testing.assert_array_equal(model(X), value)


def test_the_key_holds_the_versions_and_the_sources(compiles, monkeypatch, tmp_path):
    def compiles_after_restart():
        digests.compiler_version.cache_clear()
        return compiles()

    with monkeypatch.context() as patch:
        assert [compiles(), compiles_after_restart()] == [True, False]
        for package in (tflower, digests.llvmlite):
            patch.setattr(package, "__version__", "99")
            assert compiles_after_restart()
        patch.setattr(tflower.passes, "__file__", str(tmp_path / "__init__.py"))
        for source in ("old", "new"):  # Of one size and one time, as in a reproducible build.
            (tmp_path / "fold.py").write_text(source)
            os.utime(tmp_path / "fold.py", (0, 0))
            assert compiles_after_restart()
    assert not compiles_after_restart()


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


def test_any_damage_to_an_entry_makes_it_a_miss(folder):
    key = digests.key_of(["any"])
    cache.store(key, b"code")
    (path,) = folder.iterdir()
    whole = path.read_bytes()
    assert cache.load(key) == b"code"
    places = range(len(whole))
    for damaged in (*(whole[:end] for end in places), *(flipped(whole, place) for place in places), whole + b"\0"):
        path.write_bytes(damaged)
        assert cache.load(key) is None


def test_a_damaged_entry_is_rebuilt(compiles, folder):
    compiles()
    (path,) = folder.iterdir()
    path.write_bytes(flipped(path.read_bytes(), 400))
    assert [compiles(), compiles()] == [True, False]


def test_the_entries_used_last_stay_within_the_bound(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 50_000)
    keys, foreign, abandoned = [digests.key_of([n]) for n in range(30)], folder / "notes.txt", folder / ".tflower-0.tmp"
    foreign.write_text("not the cache's")
    abandoned.write_bytes(bytes(9000))
    for key in keys:
        for path in folder.iterdir():  # An hour goes by.
            os.utime(path, (0, path.stat().st_mtime - 3600))
        cache.store(key, bytes(9000))
        assert cache.load(keys[0])
        assert sum(path.stat().st_size for path in folder.iterdir()) <= cache.MOST_BYTES
    assert [key for key in keys if cache.load(key)] == [keys[0], *keys[-4:]]
    assert foreign.exists() and not abandoned.exists()


def test_a_full_disk_only_costs_time(compiles, folder, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # A late import would leave a .pyc that is cut short.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)  # Unlike a quota, it binds root too.
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        compiled = [compiles(), compiles()]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert compiled == [True, True]
    assert list(folder.iterdir()) == []
    assert [compiles(), compiles()] == [True, False]


def test_a_read_only_folder_is_read_and_otherwise_only_costs_time(compiles, folder):
    compiles(x=X[:1])
    (entry,) = folder.iterdir()
    entry.chmod(0o444)
    folder.chmod(0o555)
    user = os.geteuid()
    os.seteuid(user or NOBODY)  # Permissions do not bind root.
    try:
        compiled = [compiles(x=X[:1]), compiles(), compiles()]
    finally:
        os.seteuid(user)
    assert compiled == [False, True, True]
    assert list(folder.iterdir()) == [entry]


@pytest.mark.parametrize("place", ["/proc/no such folder", "/dev/null", "/dev/null/below", "x" * 5000], ids=range(4))
def test_a_folder_that_cannot_be_made_only_costs_time(place, compiles, monkeypatch):
    monkeypatch.setenv("TFLOWER_CACHE_DIR", place)
    assert [compiles(), compiles()] == [True, True]


def test_processes_that_write_trim_and_read_at_once_see_only_whole_entries(folder):
    program = """
        from tflower.driver import cache, digests

        cache.MOST_BYTES = 1 << 18
        keys = [digests.key_of([number]) for number in range(6)]

        tflower.jit(tf.square)  # The children share the support routines.

        def work(writer):
            hits = 0
            for turn in range(50):
                cache.store(keys[turn % 6], bytes([turn % 6]) * 40_000 + bytes([writer]) * 40_000)
                for number, entry in enumerate(map(cache.load, keys)):
                    if entry:
                        assert entry == bytes([number]) * 40_000 + bytes(entry[-1:]) * 40_000
                        hits += 1
            return hits > 0 and tflower.jit(tf.square)(np.float32(3)) == 9

        print(*in_children(work, range(4)))
    """
    assert finish(start(program)).split() == ["True"] * 4
    assert not list(folder.glob("*.tmp"))


@on_x86
def test_a_pickled_model_is_compiled_again_where_the_processor_differs(folder, tmp_path):
    with saved_graph(tmp_path / "net.pb"):
        tf.multiply(tf.placeholder(tf.float32, [4096]), WEIGHTS)
    program = """
        import pickle
        import llvmlite.binding as llvm
        from tflower.driver import loading

        def train(path):
            model = tflower.load(path)
            model(np.ones(4096, np.float32))
            os.remove(path)
            return pickle.dumps(model)

        def score(is_older):
            if is_older:
                llvm.get_host_cpu_name, llvm.get_host_cpu_features = lambda: "core2", lambda: llvm.FeatureMap(sse2=True)
            targets, translate = [], loading.object_files
            loading.object_files = lambda unit, threads: targets.append(unit.target.cpu) or translate(unit, threads)
            assert (pickle.loads(pickled)(np.ones(4096, np.float32)) == np.arange(4096)).all()
            return targets

        (pickled,) = in_children(train, sys.argv[1:])
        print(in_children(score, [False, True]))
    """
    assert finish(start(program, tmp_path / "net.pb")) == "[[], ['core2', 'core2']]\n"  # With the support routines.
