"""Lines for a chart: averaged, smoothed and thinned here, so that they cover every job and epoch."""

import math
from typing import Any

import numpy as np

from mlboard.schema import LineOptions
from mlgym.runs.divergence import far_limit

Line = tuple[dict[str, Any], list[np.ndarray]]
"""What it stands for, which says whether it has `diverged`, and the curve of each of its jobs."""


def chart(lines: list[Line], options: LineOptions) -> dict[str, Any]:
    parts = [_summarise(curves) for _, curves in lines]
    names = [(index, name) for index, part in enumerate(parts) for name in part]
    table = _padded([parts[index][name] for index, name in names])
    is_drawn = np.array([name != "counts" for _, name in names], bool)
    if options.smoothing:
        means = [row for row, (_, name) in enumerate(names) if name == "values"]
        logged = table[means]
        table[is_drawn] = smooth(table[is_drawn], options.smoothing)
        table, is_drawn = np.concatenate([table, logged]), np.concatenate([is_drawn, np.zeros(len(means), bool)])
        names += [(names[row][0], "logged") for row in means]
    first = options.first or 1
    table = table[:, first - 1 : options.last]
    positions = thin(table[is_drawn], options.points)
    series = [dict(about) for about, _ in lines]
    for (index, name), row in zip(names, np.ascontiguousarray(table[:, positions]), strict=True):
        series[index][name] = np.nan_to_num(row).astype(np.int64) if name == "counts" else row
    is_healthy = np.array([not lines[index][0]["diverged"] for index, _ in names], bool)
    limits = _limits(table[is_drawn & is_healthy]) or _limits(table[is_drawn])
    return {"epochs": positions + first, "series": series, "limits": limits}


def _padded(lines: list[np.ndarray]) -> np.ndarray:
    table = np.full((len(lines), max(map(len, lines), default=0)), np.nan)
    for row, line in zip(table, lines, strict=True):
        row[: len(line)] = line
    table[np.isinf(table)] = np.nan
    return table


def _summarise(curves: list[np.ndarray]) -> dict[str, np.ndarray]:
    """The mean, lowest and highest of the jobs that have a finite value in each epoch, and how many those are."""
    if len(curves) == 1:
        return {"values": curves[0]}
    table = _padded(curves)
    counts = (~np.isnan(table)).sum(0)
    means = np.where(counts, np.nansum(table / np.maximum(counts, 1), 0), np.nan)
    return {"values": means, "low": np.fmin.reduce(table), "high": np.fmax.reduce(table), "counts": counts}


def _limits(table: np.ndarray) -> list[float] | None:
    """The span of the rows that do not reach far beyond the usual one."""
    table = table[~np.isnan(table).all(1)]
    if not len(table):
        return None
    lows, highs = np.nanmin(table, 1), np.nanmax(table, 1)
    nearest_zero = np.nanmin(abs(table), 1)
    reaches = np.maximum(highs, -lows)
    kept = reaches <= far_limit(np.sort(nearest_zero)[(len(table) - 1) // 2], reaches)
    return [float(lows[kept].min()), float(highs[kept].max())]


def smooth(table: np.ndarray, weight: float) -> np.ndarray:
    """A moving average of each row, with weights that fall by `weight` an epoch. Gaps stay gaps."""
    present = ~np.isnan(table)
    sums = np.stack([np.where(present, table, 0.0), present])
    step = 1
    while step < table.shape[1]:  # a scan by doubling: 14 array steps for 14,000 epochs
        sums[..., step:] += weight**step * sums[..., :-step]
        step *= 2
    return np.divide(sums[0], sums[1], out=np.full_like(table, np.nan), where=present)


def thin(table: np.ndarray, points: int) -> np.ndarray:
    """At most `points` columns, the same for all rows, so that each value stays at its own epoch.

    Each stretch keeps the columns in which a row rises and falls most. The other points go to the largest spikes.
    """
    rows, length = table.shape
    if length <= points or not rows:
        return np.arange(min(length, points))
    width = math.ceil(length / max(1, points // 4))
    stretches = np.pad(table, [(0, 0), (0, -length % width)], constant_values=np.nan).reshape(rows, -1, width)
    lows, highs = np.fmin.reduce(stretches, 2, keepdims=True), np.fmax.reduce(stretches, 2, keepdims=True)
    spans = np.fmax.reduce(highs, 1, keepdims=True) - np.fmin.reduce(lows, 1, keepdims=True)
    heights = np.divide(highs - lows, spans, out=np.zeros_like(lows), where=spans > 0)
    weights = np.zeros(stretches.shape[1:])
    for extremes in (lows, highs):
        claims = np.where(stretches == extremes, 1 + heights, 0).max(0)
        weights = np.maximum(weights, claims)
        weights[np.arange(len(claims)), claims.argmax(1)] = 4
    weights = weights.ravel()[:length]
    weights[[0, -1]] = np.maximum(weights[[0, -1]], 3)
    chosen = np.argsort(-weights, kind="stable")[:points]
    return np.sort(chosen[weights[chosen] > 0])
