"""Table 6.2: metrics at a base rate, and the config that uses them."""

import math

import pytest
import torch
from sklearn.metrics import average_precision_score, f1_score

import mlgym
from mlgym_openset.base_rates import AUPRAtBaseRate, F1AtBaseRate
from support.outside import ROOT, shared_data


def weights(positive, base_rate):
    return [base_rate / positive.mean() if row else (1 - base_rate) / (1 - positive.mean()) for row in positive]


@pytest.mark.parametrize(("positive", "base_rate"), [(0, 0.06), (1, 0.7)])
def test_metrics_at_a_base_rate_equal_scikit_learns_with_sample_weights(positive, base_rate):
    data, generator = mlgym.DataSpec((1,), classes=(0, 1), positive=positive), torch.Generator().manual_seed(0)
    targets = torch.randint(2, (4, 200), generator=generator)
    targets[3] = positive
    scores = (torch.randn(4, 200, generator=generator) + (targets == positive)).round(decimals=1)  # with ties
    scores[2, 5] = math.nan
    predictions = mlgym.complete({"logits": scores}, data, 2)
    aupr, f1 = (kind(data, base_rate).stacked(predictions, targets) for kind in (AUPRAtBaseRate, F1AtBaseRate))
    for member in range(2):
        truth, score = (targets[member] == positive).numpy(), scores[member].numpy()
        weight, accepted = weights(truth, base_rate), predictions["label"][member] == positive
        assert aupr[member].item() == pytest.approx(average_precision_score(truth, score, sample_weight=weight))
        assert f1[member].item() == pytest.approx(f1_score(truth, accepted, sample_weight=weight))
    assert aupr[2:].isnan().all() and f1[2:].isnan().all()


def test_a_base_rate_needs_a_positive_class():
    with pytest.raises(ValueError, match="positive class"):
        F1AtBaseRate(mlgym.DataSpec((1,), classes=(0, 1, 2)), 0.1)


def test_the_toxicity_protocol_runs_on_a_sample(tmp_path):
    jigsaw, glove = shared_data("jigsaw"), shared_data("glove")
    components = {
        "embedding.path": str(glove / "glove.6B.100d.top2604.txt"),
        "train_file": str(jigsaw / "train_sample.csv"),
        "test_file": str(jigsaw / "val_sample.csv"),
        "toxic_rows": 20,
        "non_toxic_rows": 100,
    }
    overrides = {f"components.{name}": value for name, value in components.items()}
    overrides |= {"epochs": 1, "seed": 0, "optimizer": "adam"}
    config = ROOT / "configs" / "thesis" / "toxicity-250.yaml"
    results = mlgym.run(config, tmp_path, overrides=overrides, workers=0, quiet=True)
    assert not results.failed
    summary, rows = results.summary().iloc[0], results.predictions(results.selected_jobs()[0][0], "insult")
    toxic = (rows.target == "toxic").to_numpy()
    assert (summary.sizes["trial"]["train"][0], toxic.sum()) == (96, 42 + 48)  # the insults of both files
    expected = average_precision_score(toxic, rows.score, sample_weight=weights(toxic, 10_686 / 20_686))
    assert summary["insult/aupr_insult"] == pytest.approx(expected, abs=1e-3)
