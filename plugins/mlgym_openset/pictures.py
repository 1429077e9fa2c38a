"""The thesis's pictures, with a panel for each model that a run selected and that the picture suits."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

import mlgym
from mlgym_openset.ata import OCA
from mlgym_openset.dae import DAE
from mlgym_openset.informer import Informer
from mlgym_openset.measures import fgsm_curve
from mlgym_openset.selected import Model, selected

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_POINTS = 500  # of one group of rows


def groups(model: Model, most: int | None = MOST_POINTS) -> dict[str, mlgym.Batch]:
    """The inliers once, and each split's other rows, evenly thinned."""
    first = next(iter(model.splits.values()))
    masks = {"inliers" if first.data.open_set else "positive": (first, first.positive)}
    masks |= {"rest" if name == "test" else name: (batch, ~batch.positive) for name, batch in model.splits.items()}
    found = {}
    for name, (batch, mask) in masks.items():
        if len(rows := mask.nonzero()[:, 0]):
            rows = rows[:: math.ceil(len(rows) / (most or len(rows)))]
            found[name] = replace(batch, x=batch.x[rows], y=batch.y[rows])
    return found


def contours(panel: "Axes", model: Model) -> None:
    """The positive class's probability over the plane, and the line at which it is one half."""
    points = {name: batch.x for name, batch in groups(model, 200).items()}
    every = torch.cat(list(points.values()))
    xs, ys = (torch.linspace(axis.min() - 0.5, axis.max() + 0.5, 150, dtype=axis.dtype) for axis in every.T)
    probability = model(torch.cartesian_prod(xs, ys))["probabilities"][:, model.data.positive].view(len(xs), -1).T
    panel.contourf(xs, ys, probability, np.linspace(0, 1, 11), cmap="Blues", alpha=0.5)
    panel.contour(xs, ys, probability, [0.5], colors="black", linewidths=0.8)
    for name, rows in points.items():
        panel.scatter(rows[:, 0], rows[:, 1], s=2, label=name)


def errors(panel: "Axes", model: Model) -> None:
    """Histograms of the reconstruction error, and the error above which rows are rejected."""
    values = {name: model(batch.x)["error"].numpy() for name, batch in groups(model, None).items()}
    every = np.concatenate(list(values.values()))
    bins = np.geomspace(every[every > 0].min(), every.max(), 60).tolist()
    for name, sample in values.items():
        panel.hist(sample, bins, weights=np.full(len(sample), 1 / len(sample)), histtype="step", label=name)
    inner = model.module.model
    assert isinstance(inner, DAE | OCA)
    panel.axvline((inner.boundary if isinstance(inner, DAE) else inner.threshold).item(), color="black", linestyle=":")
    panel.set(xscale="log", xlabel="reconstruction error", ylabel="share of rows")


@torch.no_grad()
def reconstructions(panel: "Axes", model: Model) -> None:
    """A row for each group: three preprocessed images, each beside its reconstruction."""
    shown, rows = groups(model, 3), []
    for batch in shown.values():
        x: Tensor = model.module.get_submodule("preprocess")(batch.x[torch.arange(3) % len(batch.x)])
        decoded = model.module.get_submodule("model.autoencoder")(x.flatten(1)).view_as(x).clamp(x.min(), x.max())
        pairs = torch.stack([x, decoded], 1).view(6, -1, *x.shape[-2:]).mean(1)
        rows.append(torch.cat(list(pairs), 1))
    panel.imshow(torch.cat(rows).numpy(), cmap="gray")
    panel.set_xticks([])
    panel.set_yticks([(index + 0.5) * len(rows[0]) for index in range(len(rows))], list(shown))


def uncertainty(panel: "Axes", model: Model) -> None:
    """Each row's two largest class probabilities. Certain rows are at the bottom right."""
    for name, batch in groups(model).items():
        first, second = model(batch.x)["probabilities"].topk(2).values.T
        panel.scatter(first, second, s=4, alpha=0.5, label=name)
    panel.plot([0, 1, 1, 0], [0, 0, 1, 0], color="grey", linewidth=0.8)
    panel.set(xlabel="largest probability (1 − epistemic)", ylabel="second largest (aleatoric)")


def fgsm(panel: "Axes", model: Model) -> None:
    """The mean loss of confidence over the steps of an attack."""
    for name, batch in groups(model, 200).items():
        panel.plot(-fgsm_curve(model.module, batch).abs().mean(1), label=name)
    panel.set(xlabel="FGSM steps of 0.001", ylabel="change in confidence", ylim=(-1.03, 0.03))


def _is(model: Model, *kinds: type) -> bool:
    return isinstance(model.module.model, kinds)


PICTURES: dict[str, tuple[Callable[["Axes", Model], None], Callable[[Model], bool], str]] = {
    "contours": (contours, lambda m: m.data.shape == (2,) and m.data.positive is not None, "two inputs and classes"),
    "errors": (errors, lambda m: _is(m, DAE, OCA), "a dae, ata or oca"),
    "reconstructions": (
        reconstructions,
        lambda m: _is(m, DAE, OCA) and len(m.data.shape) > 1,
        "a dae, ata or oca of images",
    ),
    "uncertainty": (uncertainty, lambda m: _is(m, Informer), "an informer"),
    "fgsm": (fgsm, lambda m: m.data.positive is not None, "one class against the rest"),
}


def picture(results: mlgym.Results, kind: str, algorithms: list[str] | None = None) -> "Figure":
    """One of `PICTURES`, by default for all algorithms. With folds or seeds, it shows the first."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise mlgym.MLgymError("Pictures need matplotlib: pip install matplotlib") from None
    if kind not in PICTURES:
        raise mlgym.InputError(f"There is no picture '{kind}'. Choose from {', '.join(PICTURES)}.")
    (draw, suits, needs), chosen = PICTURES[kind], selected(results)
    if unknown := set(algorithms or ()) - {entry.summary["algorithm"] for entry in chosen}:
        raise mlgym.InputError(f"This run has no finished algorithm '{min(unknown)}'.")
    chosen = [
        entry
        for entry in chosen
        if (not algorithms or entry.summary["algorithm"] in algorithms) and suits(entry.models[0])
    ]
    if not chosen:
        raise mlgym.InputError(f"The picture '{kind}' needs {needs}, and this run has no such finished model.")
    experiments = list(dict.fromkeys(entry.summary["experiment"] for entry in chosen))
    chosen.sort(key=lambda entry: experiments.index(entry.summary["experiment"]))
    down = len(experiments)
    across = math.ceil(len(chosen) / down)
    figure = Figure((3.4 * across + 1, 3 * down), layout="constrained")
    for index, entry in enumerate(chosen, 1):
        panel = figure.add_subplot(down, across, index)
        draw(panel, entry.models[0])
        panel.set_title(entry.summary["algorithm"] or "", parse_math=False)
    if (legend := figure.axes[0].get_legend_handles_labels())[0]:
        figure.legend(*legend, loc="outside right upper", markerscale=3, frameon=False)
    return figure
