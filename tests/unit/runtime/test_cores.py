"""CPU quotas, read from a copy of the files that Linux keeps them in."""

import pytest

from tflower.runtime.os import cores

V1 = "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "150000 100000\n"}, [2]),
        ("0::/\n", {"cpu.max": "max 100000\n"}, []),
        ("0::/a/b:c\n", {"a/b:c/cpu.max": "800000 100000", "a/cpu.max": "5000 10000", "d/cpu.max": "3 1"}, [8, 1]),
        (V1, {"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, [3]),
        (V1, {"cpu/docker/a/cpu.cfs_quota_us": "-1\n", "cpu/docker/a/cpu.cfs_period_us": "100000\n"}, []),
        (None, {}, []),
    ],
)
def test_quotas_of_the_group_and_its_ancestors(tmp_path, membership, files, expected):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(cores.cpu_quotas(tmp_path)) == expected


def test_the_least_quota_bounds_the_cores(monkeypatch):
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cores, "cpu_quotas", lambda _: [100, 3])
    assert cores.core_count() == 3
