"""Compiles and runs a frozen TensorFlow graph that tells two interleaved spirals apart. train_spirals.py made it."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import tflower

MODEL = Path(__file__).with_name("spirals.pb")
TURNS, NOISE = 1.75, 0.025
ROWS, COLUMNS = 27, 57


def sample(random: np.random.Generator, count: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Noisy points in the unit disc, and the spiral that each lies on."""
    labels, radius = random.integers(2, size=count), random.uniform(0.05, 1, count)
    angle = 2 * np.pi * TURNS * radius + np.pi * labels
    points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
    return random.normal(points, NOISE).astype(np.float32), labels


def draw_regions(model: tflower.Model) -> str:
    """The spiral that the model chooses, all over the unit disc."""
    x, y = np.meshgrid(np.linspace(-1, 1, COLUMNS), np.linspace(1, -1, ROWS))
    probabilities = model(np.stack([x.ravel(), y.ravel()], axis=1).astype(np.float32))
    marks = np.where(probabilities.argmax(axis=1).reshape(ROWS, COLUMNS), "#", ".")
    return "\n".join("".join(row).rstrip() for row in np.where(np.hypot(x, y) <= 1.03, marks, " "))


def main(path: Path = MODEL) -> None:
    model = tflower.load(path, inputs=["points:0"], outputs=["probabilities:0"])
    points, labels = sample(np.random.default_rng(1), 2000)
    accuracy = np.mean(model(points).argmax(axis=1) == labels)
    print(f"{path.name}: {model}\n\n{draw_regions(model)}\n")
    print(f"accuracy on {len(points)} new points: {accuracy:.3f}")


if __name__ == "__main__":
    main()
