"""Two-dimensional toy sets. Label 1 is the class of interest, 0 the rest, and 2 uniform noise around both."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

import mlgym
from datastack import ArrayDataset

Rows = Annotated[int, Ge(2), Le(100_000_000)]
Count = Annotated[int, Ge(0), Le(100_000_000)]
Seed = Annotated[int, Ge(0)]
Noise = Annotated[float, Ge(0)]
_NOISE_BOX = 4.0


@mlgym.register("data", "half_moons")
def half_moons(rows: Rows = 2000, noise: Noise = 0.1, outliers: Count = 0, seed: Seed = 0) -> mlgym.Data:
    """Two interleaved half circles in the plane. `outliers` adds that many uniform points, labelled 2."""

    def place(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        upper = _on_circle(rng.uniform(0, np.pi, len(labels))) - (0.5, 0.25)
        return np.where(labels[:, None] == 1, -upper, upper)

    return _toy(place, rows, noise, outliers, seed)


@mlgym.register("data", "xor_circles")
def xor_circles(rows: Rows = 2000, noise: Noise = 0.05, outliers: Count = 0, seed: Seed = 0) -> mlgym.Data:
    """Four discs in the plane, with opposite ones in one class. `outliers` adds uniform points, labelled 2."""

    def place(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        side = rng.choice([-1.0, 1.0], len(labels))
        centres = np.stack([side, np.where(labels == 1, -side, side)], 1)
        radii = 0.5 * np.sqrt(rng.random((len(labels), 1)))  # the root spreads points evenly over a disc
        angles = rng.uniform(0, 2 * np.pi, len(labels))
        return centres + radii * _on_circle(angles)

    return _toy(place, rows, noise, outliers, seed)


@mlgym.register("data", "bounding_gaussians")
def bounding_gaussians(rows: Rows = 2000, noise: Noise = 0.25, outliers: Count = 0, seed: Seed = 0) -> mlgym.Data:
    """One Gaussian in the plane, ringed by eight of the other class. `outliers` adds uniform points, labelled 2."""

    def place(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        radii = 2.0 * (labels[:, None] == 0)
        angles = rng.integers(8, size=len(labels)) * np.pi / 4
        return radii * _on_circle(angles)

    return _toy(place, rows, noise, outliers, seed)


def _toy(
    place: Callable[[np.ndarray, np.random.Generator], np.ndarray], rows: int, noise: float, outliers: int, seed: int
) -> mlgym.Data:
    rng = np.random.default_rng(seed)
    labels = np.arange(rows) % 2
    points = place(labels, rng) + rng.normal(0, noise, (rows, 2))
    x = np.concatenate([points, rng.uniform(-_NOISE_BOX, _NOISE_BOX, (outliers, 2))], dtype=np.float32)
    dataset = ArrayDataset(x, np.concatenate([labels, np.full(outliers, 2)]))
    return mlgym.Data(dataset, columns=(mlgym.Column("x"), mlgym.Column("y")))


def _on_circle(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], 1)
