import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[3] / "examples" / "score_on_dask.py"


def test_workers_in_other_processes_score_the_data_set():
    done = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "80000 points scored by 2 worker processes" in done.stdout
    assert float(done.stdout.split()[-1]) > 0.98
