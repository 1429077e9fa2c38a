"""Each loss against values worked out by hand from its equation."""

import math
from math import exp, log

import pytest
import torch

import mlgym
from mlgym_openset.ata import ATA, ATALoss, one_class
from mlgym_openset.c2ae import c2ae
from mlgym_openset.classifiers import ensemble
from mlgym_openset.dae import DAELoss
from mlgym_openset.duq import duq
from mlgym_openset.informer import InformerLoss
from mlgym_openset.sae import SAE, ASAELoss, SAELoss

OPEN = mlgym.DataSpec((2,), classes=("rest", "inlier"), positive=1, open_set=True)
IMBALANCED = mlgym.DataSpec((2,), classes=("majority", "minority"), positive=1)
SEVERAL = mlgym.DataSpec((2,), classes=("a", "b"), open_set=True)


def batch(y, data=OPEN, x=None):
    return mlgym.Batch(x, torch.tensor(y), data)


def tensors(**values):
    return {name: torch.tensor(value, dtype=torch.float64, requires_grad=True) for name, value in values.items()}


def close(found, expected):
    assert found.tolist() == pytest.approx(expected, rel=1e-6, abs=1e-12)


def test_oca_counts_only_inliers():
    predictions = tensors(error=[0.2, 3.0]) | {"inlier_class": torch.tensor(1)}
    close(one_class(predictions, batch([1, 0])), [0.2, 0])


def test_ata_matches_equation_3_5():
    loss = ATALoss(rest_weight=0.5, lower=2, band=1.5)
    loss.scale.fill_(2)
    predictions = tensors(error=[1.0, 5, 2, 4, 5, 6, 8]) | {"inlier_class": torch.tensor(0)}
    close(loss(predictions, batch([0, 0, 1, 1, 1, 1, 1], IMBALANCED)), [0.5, 2.5, -0.5, 0, 0, 0, 4])


@pytest.mark.parametrize(
    ("y", "lower_over_error", "factor"), [(0, 2, 1), (0, 0.95, 1), (1, 2, -0.25), (1, 0.95, 0), (1, 0.5, 1)]
)
def test_ata_gradients_match_theorem_1(y, lower_over_error, factor):
    torch.manual_seed(0)
    model, x = ATA(IMBALANCED, [3]), torch.randn(1, 2)
    error = model.autoencoder.error(x).sum()
    plain = torch.autograd.grad(error, list(model.parameters()))
    loss = ATALoss(rest_weight=0.25, lower=lower_over_error * error.item(), band=1.1)
    found = torch.autograd.grad(loss(model(x), batch([y], IMBALANCED)).sum(), list(model.parameters()))
    assert all(gradient.any() for gradient in plain)
    torch.testing.assert_close(found, tuple(factor * gradient for gradient in plain))


def test_sae_matches_equation_3_14():
    loss = SAELoss(class_weight=0.25)
    loss.scales.copy_(torch.tensor([0.5, 2]))
    predictions = tensors(logits=[log(3), log(3)], error=[1.0, 4])  # a probability of 0.75
    expected = [0.25 * -log(0.75) / 0.5 + 0.75 * 1 / 2, 0.25 * -log(0.25) / 0.5 + 0.75 * 4 / 2]
    close(loss(predictions, batch([1, 0], IMBALANCED)), expected)


def test_asae_matches_equation_3_13():
    loss = ASAELoss(class_weight=0.25, rest_weight=3, limit=1.5)
    loss.scales.copy_(torch.tensor([0.5, 2]))
    found = loss(tensors(logits=[0.0, 0, 0], error=[4.0, 2, 4]), batch([0, 1, 1], IMBALANCED))
    close(found, [0.25 * log(2) / 0.5 + 0.75 * reconstruction for reconstruction in (2, -3, 0)])


@pytest.mark.parametrize("class_weight", [0, 1])
def test_sae_terms_start_at_one_over_uneven_batches(class_weight):
    torch.manual_seed(0)
    model, loss, x, y = SAE(IMBALANCED, [3]), SAELoss(class_weight), 5 * torch.randn(5, 2), [0, 1, 0, 0, 1]
    with torch.no_grad():
        loss.prepare(model, [batch(y[:4], IMBALANCED, x[:4]), batch(y[4:], IMBALANCED, x[4:])])
    assert loss(model(x), batch(y, IMBALANCED)).mean().item() == pytest.approx(1)


def test_dae_matches_equations_4_2_to_4_7():
    loss = DAELoss(inlier_weight=2, rest_weight=0.5, class_weight=0.1, boundary_weight=0.01, margin=0.5)
    predictions = tensors(error=[1.0, 4, 1, 4], boundary=2.0)  # probabilities of 2^(-1/4) and 2^-4
    near, far = 2**-0.25, 2**-4
    weights = [2 * exp(-2), 2, -0.5, -0.5 * exp(-8)]
    cross_entropies = [-log(near), -log(far), -log(1 - near), -log(1 - far)]
    expected = [w * e + 0.1 * c + 0.02 for w, e, c in zip(weights, [1, 4, 1, 4], cross_entropies, strict=True)]
    close(loss(predictions, batch([1, 1, 0, 0])), expected)


def test_dae_weights_pass_no_gradient():
    predictions = tensors(error=[1.0, 3], boundary=2.0)
    DAELoss(1, 1, class_weight=0, boundary_weight=0, margin=1)(predictions, batch([1, 0])).sum().backward()
    close(predictions["error"].grad, [exp(-0.5), -exp(-0.5)])
    assert predictions["boundary"].grad == 0


def test_dae_is_finite_where_the_probability_rounds_to_zero_or_one():
    error = torch.tensor([0.0, 0, 1e4, 1e4], requires_grad=True)
    losses = DAELoss()({"error": error, "boundary": torch.tensor(0.5)}, batch([1, 0, 1, 0]))
    losses.sum().backward()
    assert losses.isfinite().all() and error.grad.isfinite().all()


def test_informer_matches_equations_5_2_and_5_3():
    loss = InformerLoss(inlier_weight=2, rest_weight=0.5, class_weight=0.1, boundary_weight=0.01, margin=0.5)
    predictions = tensors(error=[[1.0, 2]] * 3, boundary=[[2.0, 1]])
    first, second = 2**-0.25, 2**-4
    total = log(exp(first) + exp(second))
    expected = [
        2 * exp(-2) * 1 - 0.5 * exp(-2) * 2 + 0.1 * (total - first) + 0.03,
        -0.5 * 1 + 2 * 2 + 0.1 * (total - second) + 0.03,
        -0.5 * 1 - 0.5 * exp(-2) * 2 + 0.03,
    ]
    close(loss(predictions, batch([0, 1, mlgym.UNKNOWN], SEVERAL)), expected)


def test_ensemble_sums_its_members_cross_entropies():
    predictions = tensors(member_logits=[[[0, log(3)], [0, 0]]] * 3)
    close(ensemble(predictions, batch([1, 0, mlgym.UNKNOWN], SEVERAL)), [-log(0.75 * 0.5), -log(0.25 * 0.5), 0])


def test_duq_adds_a_two_sided_penalty_to_each_kernels_cross_entropy():
    predictions = tensors(logits=[[log(0.8), log(0.1)]] * 2, gradient_norm=[3.0, 0.5])
    found = duq(predictions, batch([0, 1], SEVERAL), gradient_penalty=0.5)
    close(found, [-log(0.8 * 0.9) + 0.5 * 4, -log(0.2 * 0.1) + 0.5 * 0.25])


def test_c2ae_decodes_a_row_as_itself_and_as_a_neighbour_of_another_class():
    x = torch.tensor([[1.0, 1], [3, 3], [5, 5], [7, 7]], dtype=torch.float64)
    predictions = tensors(logits=[[0.0, 0]] * 4, reconstructions=[[[0.0, 1], [2, 2]]] * 4)
    found = c2ae(predictions, batch([0, 1, 1, mlgym.UNKNOWN], SEVERAL, x), match_weight=0.75)
    chance = math.log(2)  # only the second row follows one of another known class
    close(found, [chance + 0.75 * 0.5, chance + 0.75 * 1 + 0.25 * 0.5, chance + 0.75 * 3, 0])
