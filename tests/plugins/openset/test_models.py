"""The models' own arithmetic and offline steps, against plain references."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score

import mlgym
from mlgym import acceptance_threshold, best_f1_threshold
from mlgym_openset.ata import ATA
from mlgym_openset.c2ae import C2AE, c2ae, least_risky_threshold
from mlgym_openset.classifiers import MIMO, DeepEnsemble, SoftMax
from mlgym_openset.dae import DAE
from mlgym_openset.duq import DUQ
from mlgym_openset.informer import Informer, uncertainties
from mlgym_openset.openmax import OpenMax
from mlgym_openset.scaling import StandardizeNumbers

SEVERAL = mlgym.DataSpec((4,), classes=(0, 1, 2), open_set=True)
BINARY = mlgym.DataSpec((4,), classes=(0, 1), positive=1)


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(12, 4)


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1, max_size=12))
def test_no_threshold_has_a_better_f1_even_with_ties(rows):
    scores, positive = torch.tensor([float(s) for s, _ in rows]), torch.tensor([p for _, p in rows])

    def f1(threshold):
        chosen = scores >= threshold
        return 2 * (chosen & positive).sum().item() / (chosen.sum() + positive.sum()).item()

    assert f1(best_f1_threshold(scores, positive)) == max(map(f1, scores.unique()))


def test_a_threshold_parts_neighbouring_floats():
    low = torch.tensor(1.0)
    scores = torch.stack([low, low.nextafter(low + 1)])
    assert (scores >= best_f1_threshold(scores, torch.tensor([False, True]))).tolist() == [False, True]


def test_without_other_rows_95_per_cent_of_inliers_are_kept():
    scores = torch.arange(200.0)
    assert (scores >= acceptance_threshold(scores, torch.ones(200, dtype=torch.bool))).sum() == 190


@pytest.mark.parametrize("scale", [1e-9, 1.0, -1e6])
@pytest.mark.parametrize(("rows", "kept"), [(10, 10), (200, 190)])
def test_rounding_moves_no_row_across_the_acceptance_threshold(scale, rows, kept):
    scores = scale * torch.linspace(1, 2, rows)
    threshold = acceptance_threshold(scores, torch.ones(rows, dtype=torch.bool))
    assert [(scores * factor >= threshold).sum() for factor in (1 - 1e-6, 1, 1 + 1e-6)] == [kept] * 3


@pytest.mark.parametrize("reconstructs", ["inliers", "positive"])
@torch.no_grad()
def test_ata_fits_its_threshold_on_validation_rows_for_the_positive_class(x, reconstructs):
    model = ATA(BINARY, [3], reconstructs).eval()
    y = (model(x)["score"].argsort().argsort() >= 9).long()
    model.finalize(None, [mlgym.Batch(x, y, BINARY)])
    outputs = model(x)
    assert f1_score(y, outputs["label"]) == 1
    assert outputs["reject"].equal(outputs["label"] ^ (reconstructs == "positive"))


@torch.no_grad()
def test_each_informer_component_is_a_dae(x):
    informer, dae = Informer(SEVERAL, [5, 3]).eval(), DAE(BINARY, [5, 3], boundary=1.0).eval()
    for index in range(3):
        weights = {name: value[index] for name, value in informer.autoencoder.named_parameters()}
        weights = {name: v.T if "weight" in name else v[0] for name, v in weights.items()}
        dae.autoencoder.load_state_dict(dae.autoencoder.state_dict() | weights)
        torch.testing.assert_close(informer(x)["probabilities"][:, index], dae(x)["probabilities"])


def test_uncertainties_match_equation_a_24():
    found = uncertainties(torch.tensor([[0.1, 0.9, 0.3], [1, 1, 0], [0, 0, 0]]).log())
    torch.testing.assert_close(found["uncertainty"], torch.tensor([0.4, 1, 1]))
    share = 0.3 * math.sqrt(2) / math.sqrt(2 * (1 + 0.3 - 0.9) ** 2)
    torch.testing.assert_close(found["aleatoric"] / found["uncertainty"], torch.tensor([share, 1, 0]))
    torch.testing.assert_close(found["epistemic"], torch.tensor([0.1, 0, 1]))


@torch.no_grad()
def test_an_ensemble_averages_probabilities_and_ranks_by_their_entropy(x):
    outputs = DeepEnsemble(SEVERAL, [5], rank_by="uncertainty").eval()(x)
    mean = outputs["member_logits"].softmax(2).mean(1)
    torch.testing.assert_close(outputs["logits"].softmax(1), mean)
    np.testing.assert_allclose(-outputs["score"], stats.entropy(mean, axis=1), rtol=1e-5)


def test_confident_rows_do_not_tie():
    scores = SoftMax(SEVERAL).eval().outputs(torch.tensor([[30.0, 0, 0], [40, 0, 0]]))["score"]
    assert scores[0] < scores[1] < 0


@torch.no_grad()
def test_each_mimo_member_answers_for_its_own_row_in_training(x):
    model = MIMO(SEVERAL, [], members=3)
    model.layers[0].weight.copy_(torch.block_diag(*[torch.eye(3, 4)] * 3))
    model.layers[0].bias.zero_()
    torch.testing.assert_close(model(x)["member_logits"], x[:, None, :3].expand(-1, 3, -1))
    model.layers[0].weight.copy_(model.layers[0].weight.roll(4, 1))  # now each reads another member's input
    assert not model(x)["member_logits"].isclose(x[:, None, :3]).any()


def test_duq_gradient_norm_is_autograds(x):
    model, x = DUQ(SEVERAL, [6, 5], length_scale=0.2).double(), x.double().requires_grad_()
    outputs = model(x)
    (gradient,) = torch.autograd.grad(outputs["logits"].exp().sum(), x)
    assert gradient.norm() > 1e-4
    torch.testing.assert_close(outputs["gradient_norm"], gradient.norm(dim=1), atol=0, rtol=1e-9)


@torch.no_grad()
def test_duq_centroids_move_to_their_classes_and_absent_ones_stay(x):
    model, y = DUQ(SEVERAL, [5], momentum=0.5), torch.tensor([0, 1, mlgym.UNKNOWN] * 4)
    start = model.sums / model.counts
    for _ in range(200):
        model.after_step(mlgym.Batch(x, y, SEVERAL))
    embeddings = model.embed(model.features(x))
    expected = torch.stack([embeddings[y == 0, 0].mean(0), embeddings[y == 1, 1].mean(0), start[2]])
    torch.testing.assert_close(model.sums / model.counts, expected)


@torch.no_grad()
def test_openmax_follows_the_papers_algorithm(x):
    model, train = OpenMax(SEVERAL, [], tail=10, revised=2).eval(), torch.randn(300, 4)
    logits = model.layers(train)
    y = logits.argmax(1)
    wrong = mlgym.Batch(9 * train, logits.mul(9).sub(8 * model.layers[0].bias).argmin(1), SEVERAL)
    model.finalize([mlgym.Batch(train, y, SEVERAL), wrong], [mlgym.Batch(x, y[:12], SEVERAL)])
    outputs = model(2 * x)
    for row, activations in enumerate(model.layers(2 * x).double().numpy()):
        revised = activations.copy()
        for rank, index in enumerate(np.argsort(-activations)[:2]):
            of_class = logits[y == index].double().numpy()
            fit = stats.weibull_min.fit(np.sort(np.linalg.norm(of_class - of_class.mean(0), axis=1))[-10:], floc=0)
            revised[index] *= 1 - (2 - rank) / 2 * stats.weibull_min.cdf(
                np.linalg.norm(activations - of_class.mean(0)), *fit
            )
        p = np.exp([*revised, (activations - revised).sum()])
        assert outputs["uncertainty"][row].item() == pytest.approx(p[-1] / p.sum(), rel=1e-3)
        assert outputs["score"][row].exp().item() == pytest.approx(p[:-1].max() / p.sum(), rel=1e-3)


def test_c2ae_threshold_is_where_two_gaussians_cross():
    match, other = np.random.default_rng(0).normal([[1], [5]], 1, (2, 4000))
    assert least_risky_threshold(match, other, 0.5) == pytest.approx(3, abs=0.1)
    assert least_risky_threshold(match, other, 0.1) == pytest.approx(3 + math.log(9) / 4, abs=0.15)


def test_c2ae_reconstruction_never_trains_the_encoder(x):
    model = C2AE(SEVERAL, [5])
    outputs = model(x)
    outputs["logits"] = outputs["logits"].detach()
    c2ae(outputs, mlgym.Batch(x, torch.arange(12) % 3, SEVERAL)).sum().backward()
    assert model.autoencoder.encoder[0].weight.grad is None
    assert model.modulation.weight.grad.any()


def test_standardize_numbers_leaves_flags_and_only_centres_constants():
    step, rows = StandardizeNumbers(SEVERAL), torch.tensor([[0, 1, 0.1, 0], [1, 5, 0.1, 0]])
    step.fit(rows.split(1))
    torch.testing.assert_close(step(rows + torch.tensor([0, 0, 1, 0])), torch.tensor([[0.0, -1, 1, 0], [1, 1, 1, 0]]))
    step = StandardizeNumbers(SEVERAL, numbers=1)
    step.fit(rows.split(1))
    assert step(rows)[:, 0].tolist() == [-1, 1]
