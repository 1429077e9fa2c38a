"""A job's state_dict, and the config that trains it again."""

import numpy as np
import pytest
import safetensors.torch
import torch
import yaml

import mlgym
from support.runs import blobs, invoke, sweep, train, weights, write_config

PLUGIN = """
import torch
import mlgym

@mlgym.register("model", "tiny")
class Tiny(torch.nn.Sequential):
    def __init__(self, width: int, code: str = "09", unset: int = None, limit: float = float("inf")):
        super().__init__(torch.nn.Linear(6, width), torch.nn.Dropout(0.2), torch.nn.Linear(width, 2))
"""


def assert_trains_again(results, job, file):
    again = train(file, file.with_suffix(""))
    (twin,) = again.state.jobs.values()
    assert twin.result.metrics == pytest.approx(results.state.jobs[job].result.metrics, rel=1e-6)
    torch.testing.assert_close(weights(again, twin.id), weights(results, job))
    return again


def test_a_config_trains_one_job_again_from_another_folder(tmp_path):
    project, elsewhere = tmp_path / "project", tmp_path / "else" / "where"
    project.mkdir(), elsewhere.mkdir(parents=True), blobs(project)
    (project / "tiny.py").write_text(PLUGIN)
    config = {
        "plugins": ["tiny.py"],
        "components": {"rows": {"use": "arrays", "path": "blobs.npz"}},
        "seed": sweep(3, 4),
        "epochs": 2,
        "precision": "float64",
        "data": {"ref": "rows"},
        "model": {"use": "tiny", "width": sweep(3, 4)},
        "optimizer": {"use": "adam", "lr": 1e-2},
        "metrics": ["f1"],
        "validation": {"use": "nested_cv", "outer_folds": 2},
    }
    results = train(write_config(project, config), project / "run")
    last = {job.role: job.id for job in results.state.jobs.values()}
    for role, job in last.items():
        assert invoke("export", results.folder, "--job", job, "--output", elsewhere / f"{role}.yaml").exit_code == 0
        assert_trains_again(results, job, elsewhere / f"{role}.yaml")

    # In a process that lacks the plugin, after the plugin has changed.
    mlgym.config.plugins.unload_plugins()
    (project / "tiny.py").write_text(PLUGIN.replace("0.2", "0.5"))
    results.export(elsewhere / "later.yaml", last["outer"])
    assert "run/code/" in yaml.safe_load((elsewhere / "later.yaml").read_text())["plugins"][0]
    assert_trains_again(results, last["outer"], elsewhere / "later.yaml")


def test_an_estimators_refit_trains_on_the_same_rows(tmp_path):
    config = {"data": blobs(tmp_path), "model": {"use": "logistic_regression", "C": 0.3}, "validation": "cv"}
    results = train(config, tmp_path / "run")
    results.export(tmp_path / "job.yaml")
    again, x = train(tmp_path / "job.yaml", tmp_path / "again"), np.eye(6)
    assert len(again.jobs()) == 1 and invoke("results", again.folder).exit_code == 0
    assert again.predict(x).equals(results.predict(x))
    with pytest.raises(mlgym.InputError, match="estimator, which has no state_dict"):
        results.export(tmp_path / "weights.pt")


@pytest.mark.parametrize(("name", "load"), [("w.pt", torch.load), ("w.safetensors", safetensors.torch.load_file)])
def test_a_state_dict_loads_into_the_plain_class(churn, tmp_path, name, load):
    from mlgym.components.models import MLP

    assert "after Impute, StandardizeTable, OneHot" in churn.export(tmp_path / name)
    x = churn.model().preprocess(churn.batches()["test"].x)
    model = MLP(mlgym.DataSpec(x.shape[1:], classes=(0, 1)), [8], dropout=0.1, batch_norm=True).eval()
    model.load_state_dict(load(tmp_path / name))
    np.testing.assert_allclose(model(x).softmax(1)[:, 1].detach(), churn.predictions()["p(yes)"], atol=1e-6)


def test_bad_outputs_are_refused(churn, tmp_path):
    for output, message in {"model.h5": "must end in .onnx", "none/job.yaml": "No such file"}.items():
        refused = invoke("export", churn.folder, "--output", tmp_path / output)
        assert refused.exit_code == 2 and message in refused.stderr
