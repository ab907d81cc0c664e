"""How many threads of this process can run at once."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from numbers import Integral
from pathlib import Path, PurePosixPath

from tflower.runtime.errors import InvalidArgumentError


def core_count() -> int:
    """The cores that the process may use, or fewer if a container or a service gives it a CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *cpu_quotas(Path("/"))])


def cpu_quotas(root: Path) -> Iterator[int]:
    """In cores, rounded up: the quotas of this process's control groups and of their ancestors. Only Linux has any.

    A container often sees its own group at the top of the hierarchy, whatever path the process is said to have.
    """
    try:
        memberships = [line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()]
    except OSError:
        return
    for _, controllers, path in memberships:
        if not controllers:
            hierarchy, files = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            hierarchy, files = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # No quota is a missing file, "max" or -1.
                words = " ".join((root / hierarchy / folder / name).read_text() for name in files).split()
                quota, period = map(int, words)
                if quota > 0:
                    yield math.ceil(quota / period)


def thread_count(most: int | None = None) -> int:
    """The size of a pool. None or 0 means `TFLOWER_NUM_THREADS`, or else a thread for each core."""
    if most is not None and (isinstance(most, bool) or not isinstance(most, Integral) or most < 0):
        raise InvalidArgumentError(f"threads must be a whole number or None, not {most!r}")
    setting = os.environ.get("TFLOWER_NUM_THREADS", "").strip() or "0"
    if not setting.isdecimal():
        raise InvalidArgumentError(f"TFLOWER_NUM_THREADS must be a whole number, not {setting!r}")
    return min(int(most), max(int(setting), core_count())) if most else int(setting) or core_count()
