"""Every model through the whole pipeline, with its default loss and settings."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

import mlgym

ONE_CLASS = ["oca", "ata", "dae", "sae", "saer", "asae", "asaer", "ovr_mlp", "mimo", "deep_ensemble"]
SEVERAL = ["informer", "softmax", "mimo", "deep_ensemble", "duq", "openmax", "c2ae"]


def config(model, multi_class, **more):
    data = {"use": "open_set", "source": {"use": "digits"}, "inliers": [0, 4, 7], "outliers": [5, 6, 8]}
    return {
        "seed": {"sweep": [0, 1]},
        "epochs": 12,
        "batch_size": 32,
        "data": data | ({"multi_class": True} if multi_class else {"rest": [1, 2]}),
        "preprocess": [{"use": "standardize", "per": "all"}],
        "model": {"use": model, "hidden": [48]},
        "optimizer": {"use": "adam", "lr": 1e-2},
        "metrics": ["auroc", "f1", "inlier_f1", *["uncertainty_auroc"] * multi_class],
    } | more


@pytest.mark.parametrize(("model", "multi_class"), [(m, False) for m in ONE_CLASS] + [(m, True) for m in SEVERAL])
def test_it_stacks_learns_and_predicts_from_its_stored_weights(tmp_path, model, multi_class):
    results = mlgym.run(config(model, multi_class), tmp_path, workers=0, quiet=True)
    assert not results.failed
    assert [len(stack["jobs"]) for stack in results.state.stacks.values()] == [2]
    scores = results.summary().iloc[0]
    assert min(scores["test/f1"], scores["test/inlier_f1"], scores["outliers/auroc"]) > 0.8
    assert scores["outliers/uncertainty_auroc" if multi_class else "test/auroc"] > 0.75

    stored, x = results.predictions(split="outliers"), results.batches()["outliers"].x.numpy()
    again = mlgym.load(tmp_path).predict(x)
    assert again.prediction.tolist() == stored.prediction.tolist()
    assert again.reject.tolist() == stored.reject.tolist()
    np.testing.assert_allclose(again.score, stored.score, rtol=1e-3, atol=1e-5)
    known = stored.target.isin(["inlier", 0, 4, 7])
    assert stored.reject[known].mean() < stored.reject[~known].mean()
    accepted = ~stored.reject
    assert results.jobs().set_index("job")["outliers/inlier_f1"][results.best_job] == pytest.approx(
        2 * (accepted & known).sum() / (accepted.sum() + known.sum())
    )


def test_thresholds_and_scales_ignore_test_rows(tmp_path):
    x, y = load_digits(return_X_y=True)
    fitted = []
    for factor in (1, 50):
        path = tmp_path / f"{factor}.npz"
        np.savez(path, x=x[:400], y=y[:400] == 3, x_test=factor * x[400:500], y_test=y[400:500] == 3)
        settings = config("ata", False, seed=0, epochs=2, data={"use": "arrays", "path": str(path)}, metrics=["auroc"])
        results = mlgym.run(settings, tmp_path / str(factor), workers=0, quiet=True)
        fitted.append((results.model().model.threshold.item(), results.jobs()["val/loss"][0]))
    assert fitted[0] == fitted[1]

    np.savez(path, x=x[:400], y=y[:400] == 3, x_test=x[500:600], y_test=y[500:600] == 3)
    with pytest.raises(mlgym.InputError, match="data has changed"):
        results.batches()


@pytest.mark.parametrize(
    ("model", "multi_class", "message"), [("ata", True, "one class from the rest"), ("informer", False, "multi_class")]
)
def test_a_model_refuses_the_other_kind_of_task(tmp_path, model, multi_class, message):
    with pytest.raises(mlgym.InputError, match=message):
        mlgym.run(config(model, multi_class), tmp_path, workers=0, quiet=True)
