"""Lays rows out by their times, so that a missing day does not shift a window or its target."""

from dataclasses import dataclass

import numpy as np

REGULAR_SHARE = 0.9  # business days, at 0.8, follow each other as they are
TOLERANCE = 0.15  # months differ in length by a tenth


@dataclass(frozen=True)
class Steps:
    """For each step of time: its row, which is the one before where the step has none, and its series."""

    rows: np.ndarray
    series: np.ndarray

    @property
    def has_own_row(self) -> np.ndarray:
        return np.diff(self.rows, prepend=-1) != 0


def usual_step(series: np.ndarray, times: np.ndarray | None) -> float | None:
    """The time from one row to the next, if nearly all are that far apart. They are in order, and no time repeats."""
    if times is None or times.dtype.kind not in "iuf" or _are_calendar_codes(times):
        return None
    distances = np.diff(times)[np.diff(series) == 0]
    if not len(distances):
        return None
    step = float(np.median(distances))
    return step if np.mean(np.abs(distances / step - 1) <= TOLERANCE) >= REGULAR_SHARE else None


def lay_out(series: np.ndarray, times: np.ndarray | None, step: float | None, length: int) -> Steps:
    """Rows that are missing for more than half a window end their series. Without a `step`, none is missing."""
    if step is None or times is None:
        return Steps(np.arange(len(series)), series)
    missing = np.maximum(np.rint(np.diff(times.astype(np.float64)) / step) - 1, 0)
    ends = (np.diff(series) != 0) | (missing > length // 2)
    rows = np.repeat(np.arange(len(series)), 1 + np.append(np.where(ends, 0, missing), 0).astype(np.intp))
    return Steps(rows, np.append(0, ends.cumsum())[rows])


def _are_calendar_codes(times: np.ndarray) -> bool:
    """Numbers such as 202412 or 20241231, which leap at the end of a year or a month."""
    ends = [str(int(time)) for time in (times.min(), times.max())]
    return all(len(end) in (6, 7, 8, 10, 12, 14) and "1900" <= end[:4] <= "2100" for end in ends)
