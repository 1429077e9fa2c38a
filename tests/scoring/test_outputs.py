import math

import pytest
import torch

from mlgym import DataSpec, InputError
from mlgym.scoring import post_processors
from mlgym.scoring.metrics import calibration, classes, ranking, regression
from mlgym.scoring.outputs import NO_LABEL, complete

FIRST_IS_POSITIVE = DataSpec((1,), classes=("ill", "well"), positive=0)
THREE = DataSpec((1,), classes=(0, 1, 2))
OPEN = DataSpec((1,), classes=(0, 1, 2), open_set=True)
VALUES = DataSpec((1,), "regression")
CLASS_METRICS = [
    *(classes.Accuracy, classes.BalancedAccuracy, classes.Precision, classes.Recall, classes.F1),
    *(ranking.AUROC, ranking.AUPR, calibration.Brier, calibration.ECE, calibration.ClasswiseECE),
    lambda data: ranking.RecallAtK(data, 3, data.classes[0]),
]


@pytest.mark.parametrize("data", [FIRST_IS_POSITIVE, THREE, OPEN, VALUES])
def test_f15_one_nan_voids_its_member_and_no_other(data):
    logits = torch.randn(2, 12, data.n_outputs, generator=torch.Generator().manual_seed(0))
    logits[0, 5, 0] = math.nan
    targets = torch.arange(12).remainder(max(2, data.n_classes)).expand(2, 12) - int(data.open_set)
    for build in [regression.MSE, regression.MAE, regression.R2] if data is VALUES else CLASS_METRICS:
        broken, sound = build(data).stacked(complete({"logits": logits}, data, 2), targets).tolist()
        assert math.isnan(broken)
        assert sound == pytest.approx(build(data)(complete({"logits": logits[1]}, data), targets[1]))


def test_a_models_own_label_does_not_hide_a_nan_score():
    score = torch.tensor([1.0, -1.0, math.nan])
    assert complete({"score": score, "label": score > 0}, FIRST_IS_POSITIVE)["label"].tolist() == [0, 1, NO_LABEL]


@pytest.mark.parametrize(
    "given",
    [
        {"logits": torch.tensor([2.0, -1.0])},
        {"logits": torch.tensor([[2.0], [-1.0]], dtype=torch.bfloat16)},
        {"logits": torch.tensor([[3.0, 1.0], [0.0, 1.0]])},
        {"probabilities": torch.tensor([2.0, -1.0]).sigmoid()},
    ],
)
def test_every_form_of_a_two_class_output_means_the_same(given):
    done = complete(given, FIRST_IS_POSITIVE)
    torch.testing.assert_close(done["score"], torch.tensor([2.0, -1.0]))
    torch.testing.assert_close(done["probabilities"], torch.tensor([[2.0, 0.0], [-1.0, 0.0]]).softmax(1))
    assert done["label"].tolist() == [0, 1]


@pytest.mark.parametrize("data", [FIRST_IS_POSITIVE, OPEN])
def test_confident_scores_do_not_tie(data):
    logits = torch.zeros(3, data.n_classes)
    logits[:, 0] = torch.tensor([30.0, 40.0, 50.0])
    assert (complete({"logits": logits}, data)["score"].diff() > 0).all()


def test_errors_name_the_cause():
    with pytest.raises(InputError, match=r"needs 'label' \[rows\], or logits \[rows, 3\].*'logits' \[rows, 7\]"):
        classes.F1(THREE)(complete({"logits": torch.zeros(4, 7)}, THREE), torch.zeros(4, dtype=torch.int64))
    with pytest.raises(ValueError, match="is for classification"):
        ranking.AUROC(VALUES)
    with pytest.raises(ValueError, match="needs a positive class"):
        classes.F1(THREE, "binary")
    with pytest.raises(InputError, match="Did you mean 'well'"):
        calibration.ECE(FIRST_IS_POSITIVE, label="wel")
    with pytest.raises(InputError, match="Did you mean 'logits'"):
        post_processors.softmax({"logits": torch.zeros(2, 3)}, THREE, source="logit")
    with pytest.raises(InputError, match="one value a row"):
        post_processors.argmax({"logits": torch.zeros(2, 1)}, FIRST_IS_POSITIVE)


def test_post_processors():
    logits = torch.tensor([[0.0, 1.0], [3.0, 0.0], [1.0, 0.0], [math.nan, 0.0]])

    def apply(step, **settings):
        (values,) = step({"logits": logits}, FIRST_IS_POSITIVE, **settings).values()
        return values

    assert apply(post_processors.argmax).tolist() == [1, 0, 0, NO_LABEL]
    assert apply(post_processors.threshold, threshold=0.9).tolist() == [1, 0, 1, NO_LABEL]
    assert apply(post_processors.threshold, source="score", output="sure", threshold=2)[:3].tolist() == [0, 1, 0]
    assert apply(post_processors.minimum)[:3].tolist() == [0, 0, 0]
    assert apply(post_processors.maximum)[:3].tolist() == [1, 3, 1]
    assert apply(post_processors.softmax)[0, 1] == pytest.approx(math.e / (1 + math.e))
    assert apply(post_processors.sigmoid)[0].tolist() == pytest.approx([0.5, math.e / (1 + math.e)])
