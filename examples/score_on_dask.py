"""Scores a data set on Dask workers: `python examples/score_on_dask.py [SCHEDULER]`. It needs the package distributed.

The model travels as a pickle, so the workers need tflower but not the model's files. Each compiles it for its own
processor. Without a scheduler's address, a cluster is started on this machine.
"""

import os
import sys
from contextlib import ExitStack

import numpy as np
from distributed import Client, LocalCluster
from spirals import MODEL, sample

import tflower

PARTS, PART_SIZE = 16, 5000


def local_cluster() -> LocalCluster:
    """Dask spreads the work over the cores, so each worker's compiled code keeps to one thread."""
    settings = {"TFLOWER_NUM_THREADS": "1"}
    return LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, env=settings)


def main(scheduler: str | None = None) -> None:
    def score(model: tflower.Model, points: np.ndarray, labels: np.ndarray) -> tuple[int, int]:
        return int(np.sum(model(points).argmax(axis=1) == labels)), os.getpid()

    model = tflower.load(MODEL, inputs=["points"], outputs=["probabilities"])
    points, labels = zip(*(sample(np.random.default_rng(number), PART_SIZE) for number in range(PARTS)))
    with ExitStack() as stack:
        client = stack.enter_context(Client(scheduler or stack.enter_context(local_cluster())))
        shared = client.scatter(model, broadcast=True, hash=False)  # Sent and compiled once a worker, not once a task.
        right, processes = zip(*client.gather(client.map(score, [shared] * PARTS, points, labels)))
    print(f"{PARTS * PART_SIZE} points scored by {len(set(processes) - {os.getpid()})} worker processes")
    print(f"accuracy: {sum(right) / (PARTS * PART_SIZE):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
