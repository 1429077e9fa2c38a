import numpy as np
import pytest
import torch
from scipy import stats
from torch.nn import functional

from mlgym.backends.torch.draws import KeyedDraws
from mlgym.backends.torch.quick_kernels import QuickKernels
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


KEY = torch.tensor(5, dtype=torch.int32)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: torch.randn(np.int64(3)),
        lambda: torch.rand(np.int64(3), 2),
        lambda: torch.rand(torch.tensor(3)),
        lambda: torch.randperm(np.int64(3)),
        lambda: torch.randint(2, high=5, size=(4,)),
        lambda: torch.randn(3, dtype=torch.cfloat),
        lambda: torch.empty(3).uniform_(to=2),
    ],
)
def test_a_draw_takes_the_arguments_that_torchs_takes(draw):
    keyed, torchs = drawn(KEY, draw), draw()
    assert (keyed.shape, keyed.dtype) == (torchs.shape, torchs.dtype)
    assert not keyed.is_complex() or keyed.imag.all()


@pytest.mark.parametrize(
    "draw",
    [
        lambda: torch.multinomial(torch.tensor([0.5, torch.nan]), 1),
        lambda: torch.multinomial(torch.tensor([0.5, -0.1]), 1),
        lambda: torch.bernoulli(torch.tensor([1.5])),
        lambda: torch.normal(torch.zeros(2), -torch.ones(2)),
        lambda: torch.normal(0.0, -1.0, (2,)),
    ],
)
def test_a_draw_refuses_what_torchs_refuses(draw):
    for call in (draw, lambda: drawn(KEY, draw)):
        with pytest.raises(RuntimeError):
            call()


def test_a_narrow_uniform_draw_stays_below_one():
    assert drawn(KEY, lambda: torch.rand(50_000, dtype=torch.bfloat16)).max() < 1


def test_attention_with_dropout_heeds_a_mask_and_causality_together():
    torch.manual_seed(0)
    x, visible = torch.randn(2, 1, 4, 3), torch.tensor([True, False, True, True]).expand(4, 4)
    both = drawn(KEY, lambda: functional.scaled_dot_product_attention(x, x, x, visible, 1e-12, is_causal=True))
    torch.testing.assert_close(both, functional.scaled_dot_product_attention(x, x, x, visible.tril()))


def test_a_quick_kernel_leaves_other_spellings_to_torch():
    first, second = torch.ones(1, 2, 2), torch.ones(3, 2, 2)
    with QuickKernels(KEY):
        assert torch.matmul(first, other=second).sum() == torch.bmm(second, mat2=second).sum() == 24
        with pytest.raises(RuntimeError):
            torch.bmm(first, second)
