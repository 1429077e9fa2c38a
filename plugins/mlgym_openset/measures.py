"""The thesis's measures that span splits, models or weights, and so are no metrics."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

import mlgym
from mlgym_openset.ata import OCA
from mlgym_openset.dae import DAE
from mlgym_openset.informer import Informer
from mlgym_openset.layers import ParallelLinear
from mlgym_openset.selected import predictions

CONFIDENT = 0.95


def bin_errors(probability: Tensor, positive: Tensor, bins: int = 10) -> Tensor:
    """Eq. 4.19: each bin's gap between its mean probability and its share of positive rows. NaN if it is empty."""
    index = (probability.double() * bins).long().clamp(0, bins - 1)
    gaps = index.bincount(probability.double() - positive.double(), bins)
    return gaps.abs() / index.bincount(minlength=bins)


def delta_ce(known: Tensor, others: Sequence[Tensor]) -> float:
    """ΔCE: the mean difference between the `bin_errors` of the known classes and of other splits, where both exist."""
    return (torch.stack(list(others)) - known).abs().nanmean().item()


def random_scores(base_rate: float) -> dict[str, float]:
    """What a classifier with uniformly random probabilities is expected to score on many rows."""
    return {"auroc": 0.5, "aupr": base_rate, "f1": base_rate / (base_rate + 0.5)}


def best_and_weak(contests: Sequence[Mapping[str, float]], margin: float) -> dict[str, tuple[int, int]]:
    """How often each method has the best score, ties included, and how often it is at least `margin` below that."""
    counts: dict[str, tuple[int, int]] = {}
    for scores in contests:
        for method, score in scores.items():
            gap, (best, weak) = round(max(scores.values()) - score, 9), counts.get(method, (0, 0))
            counts[method] = best + (gap == 0), weak + (gap >= margin)
    return counts


def fgsm_curve(module: nn.Sequential, batch: mlgym.Batch, step: float = 0.001, steps: int = 300) -> Tensor:
    """Eq. 4.16 and 4.17: the change in the positive class's probability after each step, as `[steps + 1, rows]`.

    `module` and `batch` come from `Results.model` and `Results.batches`. Only rows that are classified correctly with
    over 95% confidence are attacked, after preprocessing. The gradient is that of `score`: its sign is that of the
    cross-entropy's, and it does not vanish. For a DAE it is the gradient of the reconstruction error.
    """
    if batch.data.positive is None:
        raise mlgym.InputError("FGSM curves are for one class against the rest.")
    model, positive = module.get_submodule("model"), batch.data.positive
    with torch.no_grad():
        x = module.get_submodule("preprocess")(batch.x)
        start = predictions(model, x, batch.data)["probabilities"][:, positive]
    sure = torch.where(batch.positive, start, 1 - start) > CONFIDENT
    x, away = x[sure], torch.where(batch.positive[sure], -1.0, 1.0)
    if not len(x):
        return torch.empty(steps + 1, 0)
    curve = []
    for _ in range(steps + 1):
        with torch.enable_grad():
            outputs = predictions(model, x.requires_grad_(), batch.data)
            (gradient,) = torch.autograd.grad((away * outputs["score"]).sum(), x)
        curve.append(outputs["probabilities"][:, positive].detach())
        x = x.detach() + step * gradient.sign()
    return torch.stack(curve) - curve[0]


@torch.no_grad()
def open_space_bound(model: nn.Module) -> float:
    """Lemma 3: half the side of a cube around the origin, outside which every preprocessed input is rejected."""
    if not isinstance(model, DAE | OCA | Informer):
        raise mlgym.InputError("The bound is for models that reject by reconstruction error: dae, oca, ata, informer.")
    last = model.autoencoder.decoder[-1]
    assert isinstance(last, nn.Linear | ParallelLinear)
    weight = last.weight if isinstance(last, nn.Linear) else last.weight.mT
    # Eq. 4.12: its inputs are sigmoids, and so at most 1.
    reach = weight.abs().sum(-1) + last.bias.abs().view(weight.shape[:-1])
    # A mean squared error of t leaves room for one input that is off by the root of n t.
    limit = model.threshold if isinstance(model, OCA) else model.boundary
    bound = (reach.amax(-1) + math.sqrt(reach.shape[-1]) * limit.sqrt()).max()
    if scaler := model.autoencoder.scaler:
        bound = ((bound + scaler.shift.abs()) / scaler.scale).max()
    return bound.item()
