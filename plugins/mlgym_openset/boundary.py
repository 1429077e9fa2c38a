"""What the DAE and the Informer share: boundaries on the reconstruction error."""

import torch
from torch import nn

import mlgym
from mlgym_openset.autoencoder import Autoencoder
from mlgym_openset.thresholds import Batches

SMALLEST_BOUNDARY = 1e-3
AS_PUBLISHED = {"standardize": False, "fit_boundary": False}  # what runs without these settings did


class LearnedBoundary(nn.Module):
    """Autoencoders that each learn the error at which the rest begins."""

    def __init__(self, autoencoder: Autoencoder, boundary: float, shape: tuple[int, ...], fit_boundary: bool) -> None:
        super().__init__()
        if boundary < SMALLEST_BOUNDARY:
            raise ValueError(f"`boundary` must be at least {SMALLEST_BOUNDARY}.")
        self.autoencoder = autoencoder
        self.boundary = nn.Parameter(torch.full(shape, float(boundary)))
        if autoencoder.scaler:
            autoencoder.standardize_hidden_layers()
        if not fit_boundary:  # the hook would cost each job another pass over its validation rows
            self.finalize = None  # type: ignore[assignment]

    def prepare(self, train: Batches) -> None:
        self.autoencoder.fit_scaler(train)

    def after_step(self) -> None:
        self.boundary.copy_(self.boundary.clamp(min=SMALLEST_BOUNDARY))

    def finalize(self, train: Batches, val: Batches) -> None:
        """Fits one factor on all boundaries. As learned, they suit the training rows' errors and the sampler's mix."""
        errors, flags = zip(*[(self(batch.x)["error"], batch.positive) for batch in val], strict=True)
        inlier = torch.cat(flags)
        if not inlier.any():
            return
        ratio = (torch.cat(errors) / self.boundary).view(len(inlier), -1).amin(1)
        # The geometric mean of the two nearest rows keeps the boundary near the inliers where the rest is far away.
        log_factor = -mlgym.acceptance_threshold(-ratio.log(), inlier) + 1e-5  # rows at the threshold stay within it
        self.boundary.mul_(log_factor.exp().clamp(min=SMALLEST_BOUNDARY / self.boundary.min()))
