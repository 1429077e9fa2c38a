import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as reference

from mlgym import DataSpec
from mlgym.scoring.metrics import calibration, classes, ranking, regression
from mlgym.scoring.outputs import complete

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
quick = settings(max_examples=30, derandomize=True, deadline=None, database=None)


def near(value):
    return pytest.approx(value, abs=1e-9, nan_ok=True)


@st.composite
def stacks(draw, n_classes=(2, 3, 5)):
    """Two members with few rows and few distinct logits, so that ties and absent classes are common."""
    count, rows = draw(st.sampled_from(n_classes)), draw(st.integers(1, 24))
    data = DataSpec((1,), classes=tuple(range(count)), positive=draw(st.integers(0, 1)) if count == 2 else None)
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    logits = torch.from_numpy(rng.integers(-1, 2, (2, rows, count)) * 0.75)
    return data, complete({"logits": logits}, data, 2), torch.from_numpy(rng.integers(count, size=(2, rows)))


def check(metric, predictions, targets, expected):
    """`expected(targets, predictions)` scores one member from numpy arrays."""
    values = metric.stacked(predictions, targets)
    assert values.dtype == torch.float64
    for member, value in enumerate(values.tolist()):
        alone = {name: tensor[member] for name, tensor in predictions.items()}
        assert value == near(
            expected(targets[member].numpy(), {name: tensor.numpy() for name, tensor in alone.items()})
        )
        assert metric(alone, targets[member]) == near(value)


@quick
@given(stacks())
def test_accuracies_and_brier(stack):
    data, *rows = stack
    check(classes.Accuracy(data), *rows, lambda y, p: reference.accuracy_score(y, p["logits"].argmax(1)))
    check(classes.BalancedAccuracy(data), *rows, lambda y, p: reference.balanced_accuracy_score(y, p["label"]))
    check(
        calibration.Brier(data),
        *rows,
        lambda y, p: reference.brier_score_loss(y, p["probabilities"], labels=list(data.classes)),
    )


@pytest.mark.parametrize("average", [None, "macro", "micro", "weighted"])
@quick
@given(stack=stacks())
def test_precision_recall_and_f1(average, stack):
    data, *rows = stack
    binary = {"average": "binary", "pos_label": data.positive}
    options = binary if average is None and data.n_classes == 2 else {"average": average or "macro"}
    for index, metric in enumerate([classes.Precision, classes.Recall, classes.F1]):
        check(
            metric(data, average),
            *rows,
            lambda y, p, index=index: reference.precision_recall_fscore_support(y, p["label"], **options)[index],
        )


@pytest.mark.parametrize(
    ("metric", "area"), [(ranking.AUROC, reference.roc_auc_score), (ranking.AUPR, reference.average_precision_score)]
)
@quick
@given(stack=stacks())
def test_areas(metric, area, stack):
    data, *rows = stack

    def expected(y, p):
        if data.n_classes == 2:
            return area(y == data.positive, p["score"]) if (y == data.positive).any() else math.nan
        return np.mean([area(y == present, p["probabilities"][:, present]) for present in set(y)])

    check(metric(data), *rows, expected)


def test_multi_class_auroc_is_scikit_learns_one_against_the_rest():
    data, targets = DataSpec((1,), classes=(0, 1, 2)), torch.arange(300) % 3
    predictions = complete({"logits": torch.randn(300, 3, generator=torch.Generator().manual_seed(0))}, data)
    expected = reference.roc_auc_score(targets, predictions["probabilities"], multi_class="ovr")
    assert ranking.AUROC(data)(predictions, targets) == near(expected)


@quick
@given(st.integers(1, 9), st.sampled_from([(), (1,), (3,), (2, 2)]), st.integers(0, 2**32))
def test_regression(rows, shape, seed):
    data, rng = DataSpec((1,), "regression", n_targets=math.prod(shape)), np.random.default_rng(seed)
    targets = torch.from_numpy(rng.integers(2, size=(2, rows, *shape)) * 1.5)
    predictions = complete({"logits": torch.from_numpy(rng.integers(2, size=(2, rows, data.n_targets)) * 1.5)}, data, 2)
    for metric, score in [
        (regression.MSE, reference.mean_squared_error),
        (regression.MAE, reference.mean_absolute_error),
        (regression.R2, reference.r2_score),
    ]:
        check(metric(data), predictions, targets, lambda y, p, score=score: score(y.reshape(rows, -1), p["logits"]))


def calibration_error(hits, confidence, bins):
    index = np.minimum(np.floor(confidence * bins), bins - 1)
    return sum((index == i).mean() * abs(hits[index == i].mean() - confidence[index == i].mean()) for i in set(index))


@quick
@given(stacks(), st.sampled_from([1, 7, 10]))
def test_calibration_errors_equal_a_loop_over_bins(stack, bins):
    data, *rows = stack

    def of_class(y, p, index):
        return calibration_error(y == index, p["probabilities"][:, index], bins)

    def of_top(y, p):
        return calibration_error(y == p["probabilities"].argmax(1), p["probabilities"].max(1), bins)

    check(calibration.ECE(data, bins), *rows, of_top)
    check(calibration.ECE(data, bins, label=1), *rows, lambda y, p: of_class(y, p, 1))
    check(calibration.ClasswiseECE(data, bins), *rows, lambda y, p: np.mean([of_class(y, p, k) for k in data.classes]))


def test_recall_at_k_shares_the_last_places_among_ties():
    data = DataSpec((1,), classes=("no", "yes"), positive=1)
    predictions, targets = {"score": torch.tensor([9.0, 8, 5, 5, 5, 1])}, torch.tensor([1, 0, 1, 0, 0, 1])
    found = [ranking.RecallAtK(data, k)(predictions, targets) for k in (1, 2, 3, 5, 100)]
    assert found == near([1 / 3, 1 / 3, (1 + 1 / 3) / 3, 2 / 3, 1])
    assert ranking.RecallAtK(data, 1, descending=False)(predictions, targets) == near(1 / 3)
    assert ranking.RecallAtK(data, 4, label="no")(predictions, targets) == near(2 / 3)
    area = ranking.AreaUnderRecallAtK(data, [5, 1, 2])(predictions, targets)
    assert area == near(np.trapezoid([1 / 3, 1 / 3, 2 / 3], [1, 2, 5]) / 5)


def test_an_open_set_ranks_known_against_unknown_and_classifies_known_rows():
    data, rng = DataSpec((1,), classes=(0, 1, 2), open_set=True), np.random.default_rng(0)
    targets = torch.from_numpy(np.stack([rng.integers(-1, 3, 60), rng.integers(0, 3, 60)]))
    rows = complete({"logits": torch.from_numpy(rng.normal(size=(2, 60, 3)))}, data, 2), targets

    def auroc(y, p):
        if (y >= 0).all():
            return reference.roc_auc_score(y, p["probabilities"], multi_class="ovr")
        return reference.roc_auc_score(y >= 0, p["probabilities"].max(1))

    check(ranking.AUROC(data), *rows, auroc)
    check(classes.F1(data), *rows, lambda y, p: reference.f1_score(y[y >= 0], p["label"][y >= 0], average="macro"))
    check(
        calibration.Brier(data), *rows, lambda y, p: reference.brier_score_loss(y[y >= 0], p["probabilities"][y >= 0])
    )


@pytest.mark.parametrize("positive", [0, 1])
def test_against_the_rest_an_unknown_row_is_a_negative(positive):
    data = DataSpec((1,), classes=(0, 1), positive=positive, open_set=True)
    predictions = complete({"logits": torch.tensor([2.0, 1, -1, -2])}, data)
    assert classes.Accuracy(data)(predictions, torch.tensor([positive, -1, -1, -1])) == 0.75


@quick
@given(stacks())
def test_correlation_and_log_loss(stack):
    data, *rows = stack
    check(classes.MatthewsCorrelation(data), *rows, lambda y, p: reference.matthews_corrcoef(y, p["label"]))
    check(calibration.LogLoss(data), *rows, lambda y, p: reference.log_loss(y, p["probabilities"], labels=data.classes))


def test_a_certain_mistake_costs_what_it_does_in_scikit_learn():
    data, y = DataSpec((1,), classes=(0, 1), positive=1), torch.tensor([0, 1, 1])
    predictions = complete({"logits": torch.tensor([500.0, 1.0, -2.0])}, data)
    expected = reference.log_loss(y, predictions["probabilities"].numpy())
    assert calibration.LogLoss(data)(predictions, y) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("shape", [(2, 9), (2, 9, 3)])
def test_root_mean_squared_error(shape):
    values, targets = torch.from_numpy(np.random.default_rng(0).normal(size=(2, *shape)))
    metric = regression.RMSE(DataSpec((1,), "regression", n_targets=math.prod(shape[2:])))
    check(metric, {"value": values}, targets, lambda y, p: reference.root_mean_squared_error(y, p["value"]))


@st.composite
def label_stacks(draw):
    """Several labels a row. Some have no rows, and some rows have none."""
    count, rows = draw(st.sampled_from([2, 5])), draw(st.integers(1, 16))
    data = DataSpec((1,), "multilabel", tuple(range(count)), n_targets=count)
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    logits = torch.from_numpy(rng.integers(-2, 2, (2, rows, count)) * 0.75)
    return data, complete({"logits": logits}, data, 2), torch.from_numpy(rng.random(logits.shape) < 0.3).double()


def by_label(score, usable=lambda y: True):
    def mean(y, p):
        scores = [
            score(truth, column) for truth, column in zip(y.T, p["probabilities"].T, strict=True) if usable(truth)
        ]
        return np.mean(scores) if scores else math.nan

    return mean


@quick
@given(label_stacks())
def test_several_labels_a_row(stack):
    data, *rows = stack
    check(classes.Accuracy(data), *rows, lambda y, p: reference.accuracy_score(y, p["logits"] > 0))
    check(classes.HammingLoss(data), *rows, lambda y, p: reference.hamming_loss(y, p["label"]))
    check(ranking.AUROC(data), *rows, by_label(reference.roc_auc_score, lambda y: 0 < y.mean() < 1))
    check(ranking.AUPR(data), *rows, by_label(reference.average_precision_score, np.any))
    check(calibration.Brier(data), *rows, by_label(lambda y, p: reference.brier_score_loss(y, p, pos_label=1)))
    check(calibration.LogLoss(data), *rows, by_label(lambda y, p: reference.log_loss(y, p, labels=[0, 1])))


@pytest.mark.parametrize("average", [None, "micro", "weighted", "samples"])
@quick
@given(stack=label_stacks())
def test_averages_over_several_labels(average, stack):
    data, *rows = stack
    for index, metric in enumerate([classes.Precision, classes.Recall, classes.F1]):
        check(
            metric(data, average),
            *rows,
            lambda y, p, index=index: reference.precision_recall_fscore_support(
                y, p["label"], average=average or "macro"
            )[index],
        )


def test_one_nan_among_the_labels_spoils_its_member_alone():
    data, logits = DataSpec((1,), "multilabel", (0, 1), n_targets=2), torch.ones(2, 2, 2)
    logits[0, 0, 1] = math.nan
    predictions, targets = complete({"logits": logits}, data, 2), torch.eye(2).expand(2, 2, 2)
    for metric in (classes.Accuracy, classes.F1, classes.HammingLoss, ranking.AUROC, calibration.LogLoss):
        assert metric(data).stacked(predictions, targets).isnan().tolist() == [True, False]
