"""Who does a parallel map's work. The clock is a fake one, which only the work moves."""

import threading
from types import SimpleNamespace

from tflower.runtime.host.common.table import Host
from tflower.runtime.host.data import prefetching


def test_the_reader_does_brief_work_and_threads_do_slow_work(monkeypatch):
    clock, reader = threading.local(), threading.current_thread()
    monkeypatch.setattr(prefetching, "time", SimpleNamespace(perf_counter=lambda: getattr(clock, "now", 0.0)))

    def work(item):
        clock.now = getattr(clock, "now", 0.0) + (1.0 if 200 <= item[0] < 300 else 0.0)
        return item[0], threading.current_thread() is reader

    results = list(prefetching.shared_out(Host(), ((number,) for number in range(500)), 8, work, 2))
    assert [number for number, _ in results] == list(range(500))
    assert [results[number][1] for number in (0, 199, 201, 299, 499)] == [False, True, False, False, True]
