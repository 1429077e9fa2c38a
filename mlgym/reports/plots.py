"""Figures of a run, drawn with matplotlib. `rows` and `data` are as in `predictions.py`."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mlgym.core.data_record import DataRecord
from mlgym.core.errors import InputError, MLgymError, suggest
from mlgym.reports.cells import settings
from mlgym.reports.typeset import printable
from mlgym.runs.predictions import Curve, Rows, confusion, precision_recall, roc
from mlgym.runs.records import Job
from mlgym.runs.state import RunState

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LONGEST_LEGEND = 10  # the default colours repeat past this
MOST_LABELLED_CLASSES = 32
GUIDE = {"color": "grey", "linestyle": ":", "linewidth": 1}


def plot_curves(state: RunState, jobs: Sequence[Job] | None = None, metrics: Sequence[str] | None = None) -> "Figure":
    """A panel for each metric and a line for each job, by default all. A dot marks the epoch that was selected.

    The jobs of one config share a colour.
    """
    jobs = [job for job in (state.jobs.values() if jobs is None else jobs) if len(job.history)]
    if not jobs:
        raise InputError("No epoch has ended yet, so there are no curves.")
    logged = list({name: None for job in jobs for name in job.history.metrics})
    for name in metrics or ():
        if name not in logged:
            raise InputError(f"'{name}' is not logged for each epoch. {suggest(name, logged)}")
    metrics = metrics or logged
    across = 2 if len(metrics) == 4 else min(3, len(metrics))
    down = math.ceil(len(metrics) / across)
    configs = {config: f"C{index}" for index, config in enumerate(dict.fromkeys(job.config for job in jobs))}
    legend = len(configs) if 1 < len(configs) <= LONGEST_LEGEND else 0
    figure, panels = _figure((4.2 * across, 3.1 * down + 0.22 * legend), down, across)
    for panel, metric in zip(panels, metrics, strict=False):
        lines = {}
        for job in jobs:
            curve, marked = job.history.curve(metric), [job.result.epoch - 1] if job.result else []
            style = {"marker": "o", "markersize": 4, "markevery": marked, "linewidth": 1.2, "alpha": 0.85}
            (lines[job.config],) = panel.plot(np.arange(1, len(curve) + 1), curve, configs[job.config], **style)
        panel.set(title=_plain(metric), xlabel="epoch")
        panel.locator_params("x", integer=True)
        panel.grid(alpha=0.25)
    for panel in panels[len(metrics) :]:
        panel.remove()
    if legend:
        names = [_plain(settings(state.configs[config].params)) for config in lines]
        figure.legend(lines.values(), names, loc="outside lower center", frameon=False)
    return figure


def plot_roc(rows: Rows, data: DataRecord, title: str = "") -> "Figure":
    figure, panel = _curves(roc(rows, data), "AUROC", "default")
    panel.plot([0, 1], [0, 1], **GUIDE)
    panel.set(title=_plain(title), xlabel="false positive rate", ylabel="true positive rate")
    return figure


def plot_precision_recall(rows: Rows, data: DataRecord, title: str = "") -> "Figure":
    """A single curve has a dotted line at the base rate, which is what guessing reaches."""
    curves = precision_recall(rows, data)
    figure, panel = _curves(curves, "AUPR", "steps-pre")
    if len(curves) == 1:
        panel.axhline(curves[0].base_rate, **GUIDE)
    panel.set(title=_plain(title), xlabel="recall", ylabel="precision")
    return figure


def plot_confusion(rows: Rows, data: DataRecord, title: str = "") -> "Figure":
    """Counts, shaded by their share of the true class, so that a rare class shows as clearly as a common one."""
    found = confusion(rows, data)
    shares, size = found.counts / np.maximum(1, found.counts.sum(1, keepdims=True)), len(found.labels)
    side = min(12.0, 3.2 + 0.3 * size)
    figure, (panel,) = _figure((side + 1, side))
    figure.colorbar(panel.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="share of the true class", shrink=0.8)
    panel.set(title=_plain(title), xlabel="predicted class", ylabel="true class")
    if size <= MOST_LABELLED_CLASSES:
        labels = [_plain(label) for label in found.labels]
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if len("".join(labels)) > 5 * side else {}
        panel.set_xticks(range(size), labels, **slant)
        panel.set_yticks(range(size), labels)
        for true, predicted in np.argwhere(found.counts):
            colour = "white" if shares[true, predicted] > 0.55 else "black"
            panel.text(predicted, true, found.counts[true, predicted], ha="center", va="center", color=colour, size=9)
    return figure


def _curves(curves: list[Curve], area: str, drawstyle: str) -> tuple["Figure", Any]:
    if not curves:
        raise InputError(
            "There is no curve to draw. It needs rows of two classes, and a score or probabilities without NaN."
        )
    figure, (panel,) = _figure((5, 4.8))
    lines = [panel.plot(curve.x, curve.y, drawstyle=drawstyle)[0] for curve in curves]
    if len(curves) <= LONGEST_LEGEND:
        names = [f"{_plain(curve.label)} ({area} {curve.area:.3f})" for curve in curves]
        panel.legend(lines, names, loc="lower right" if area == "AUROC" else "lower left", fontsize="small")
    panel.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    panel.grid(alpha=0.25)
    return figure, panel


def _figure(inches: tuple[float, float], down: int = 1, across: int = 1) -> tuple["Figure", list[Any]]:
    try:
        from matplotlib import pyplot
    except ImportError:
        raise MLgymError("Plots need matplotlib: pip install matplotlib") from None
    figure, panels = pyplot.subplots(down, across, figsize=inches, squeeze=False, layout="constrained")
    return figure, list(panels.flat)


def _plain(text: str) -> str:
    """Matplotlib reads text between dollar signs as mathematics."""
    return printable(text).replace("$", r"\$")
