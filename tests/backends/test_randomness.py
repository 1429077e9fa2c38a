import numpy as np
import pytest
import torch
from scipy import stats
from torch.nn import functional

from mlgym.backends.torch.draws import KeyedDraws
from mlgym.backends.torch.randomness import TRAINING, step_keys


def drawn(key, draw):
    with KeyedDraws(key):
        return draw()


def test_masks_have_the_right_rate_and_are_independent_across_seeds_steps_and_calls():
    ones = torch.ones(200, 100)
    keys = torch.cat([step_keys([0, 1, 2], TRAINING, epoch, 4).flatten() for epoch in (1, 2)])
    masks = torch.cat([drawn(key, lambda: torch.stack([functional.dropout(ones, 0.3) for _ in "abc"])) for key in keys])
    assert masks.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert (masks == 0).float().mean((1, 2)).sub(0.3).abs().max() < 0.015
    correlations = np.corrcoef(masks.flatten(1)) - np.eye(len(masks))
    assert np.abs(correlations).max() < 5 / np.sqrt(ones.numel())
    # Nor is any one unit dropped more often than chance allows.
    assert (masks == 0).sum(0).float().var() == pytest.approx(len(masks) * 0.21, rel=0.05)


def test_uniform_and_normal_draws_follow_their_distributions():
    """For true draws, the p-values of many tests are themselves uniform."""
    draws = [
        drawn(key, lambda: (torch.rand(5000), torch.randn((50, 100)))) for key in step_keys([3], TRAINING, 1, 100)[:, 0]
    ]
    for samples, distribution in zip(zip(*draws, strict=True), ("uniform", "norm"), strict=True):
        p_values = [stats.kstest(sample.flatten(), distribution).pvalue for sample in samples]
        assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_channel_dropout_drops_whole_channels():
    dropped = drawn(torch.tensor(5, dtype=torch.int32), lambda: functional.dropout2d(torch.ones(8, 16, 3, 3), 0.5))
    assert dropped.shape == (8, 16, 3, 3)
    assert dropped.sum((2, 3)).unique().tolist() == [0, 18]
