"""The commands, as a user calls them."""

import io
import json
import os
import pty
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import accuracy_score, roc_auc_score

import mlgym
from mlgym.cli.output import write_predictions
from support.runs import cli, command, invoke, small, sweep, train, write_config

CONFIG = """
seed: 0
epochs: 20
batch_size: 32
data: {use: table, path: patients.csv, target: diagnosis}
preprocess: [{use: standardize}]
model: {use: mlp, hidden: [64, 32], activation: relu, dropout: 0.1}
optimizer: {use: adam, lr: {sweep: [1e-2, 1e-3]}, weight_decay: {sweep: [0, 1e-4]}}
metrics: [accuracy, f1, auroc]
select: val/auroc
validation: {use: holdout, val: 0.2, test: 0.2}
early_stopping: {use: patience, epochs: 5}
"""

MODEL = """
import torch
import mlgym

@mlgym.register("model", "tiny")
class Tiny(torch.nn.Module):
    def __init__(self, data: mlgym.DataSpec, width: int = 32):
        super().__init__()
        self.net = torch.nn.Sequential(
            torch.nn.Linear(data.n_features, width), torch.nn.ReLU(), torch.nn.Linear(width, data.n_classes))

    def forward(self, x):
        return self.net(x)
"""


@pytest.fixture
def patients(tmp_path):
    cancer = load_breast_cancer(as_frame=True)
    frame = cancer.data.assign(diagnosis=cancer.target_names[cancer.target])
    (tmp_path / "project").mkdir()
    frame.to_csv(tmp_path / "project" / "patients.csv", index=False)
    (tmp_path / "project" / "sweep.yaml").write_text(CONFIG)
    (tmp_path / "project" / "my_models.py").write_text(MODEL)
    return frame


def test_a_sweep_on_a_real_table(tmp_path, patients):
    outcome = cli("run", "--config", "project/sweep.yaml", cwd=tmp_path)
    assert outcome.returncode == 0, outcome.stderr
    assert "4 jobs of 4 configs, 4 in 1 stack" in outcome.stderr
    assert "\x1b" not in outcome.stdout + outcome.stderr
    assert "The positive class is 'malignant', base rate 37.3%" in outcome.stdout
    jobs = json.loads(invoke("results", tmp_path / "runs/sweep", "--by", "job", "--format", "json").stdout)
    assert [job["params"] for job in jobs] == [
        {"optimizer.lr": lr, "optimizer.weight_decay": decay} for lr in (1e-2, 1e-3) for decay in (0, 1e-4)
    ]
    assert all(job["status"] == "done" and job["metrics"]["test/auroc"] > 0.97 for job in jobs)
    epochs = json.loads(invoke("results", tmp_path / "runs/sweep", "--by", "epoch", "--format", "json").stdout)
    chosen = next(row for row in epochs if (row["job"], row["epoch"]) == (jobs[0]["job"], jobs[0]["epoch"]))
    assert chosen["metrics"]["val/auroc"] == jobs[0]["metrics"]["val/auroc"]


def test_a_moved_folder_reproduces_its_test_score_in_a_new_process(tmp_path, patients):
    overrides = {"plugins": ["my_models.py"], "model": {"use": "tiny", "width": 16}}
    results = train(tmp_path / "project" / "sweep.yaml", tmp_path / "project" / "run", overrides=overrides, workers=1)
    reported = results.state.jobs[results.best_job].result.metrics
    test = patients.iloc[results.predictions()["row"]]
    shutil.move(results.folder, tmp_path / "moved")
    shutil.rmtree(tmp_path / "project")
    test[test.columns[::-1]].to_csv(tmp_path / "new.csv", index=False, sep=";")

    refused = cli("predict", "moved", "--input", "new.csv", cwd=tmp_path)
    assert refused.returncode == 2
    assert "--trust-code" in refused.stderr
    predicted = pd.read_csv(
        io.StringIO(cli("predict", "moved", "--input", "new.csv", "--trust-code", cwd=tmp_path).stdout)
    )
    assert accuracy_score(test.diagnosis, predicted.prediction) == pytest.approx(reported["test/accuracy"])
    assert roc_auc_score(test.diagnosis == "malignant", predicted.score) == pytest.approx(reported["test/auroc"])

    test.drop(columns="mean area").to_csv(tmp_path / "short.csv", index=False)
    missing = invoke("predict", tmp_path / "moved", "--input", tmp_path / "short.csv", "--trust-code")
    assert (missing.exit_code, "mean area" in missing.stderr) == (2, True)


def test_after_cross_validation_the_refit_predicts(tmp_path, patients):
    results = train(tmp_path / "project/sweep.yaml", tmp_path / "run", overrides={"validation": "cv", "epochs": 3})
    assert results.state.jobs[results.best_job].role == "refit"
    assert "selection score" in repr(results)
    table = tmp_path / "project/patients.csv"
    assert invoke("predict", results.folder, "--input", table, "--output", tmp_path / "p.parquet").exit_code == 0
    assert (pd.read_parquet(tmp_path / "p.parquet").prediction == patients.diagnosis).mean() > 0.95
    assert invoke("predict", results.folder, "--input", table, "--output", table).exit_code == 2


def test_a_dry_run_explains_and_writes_nothing(tmp_path):
    config = small(tmp_path, seed=sweep(0, 1), model={"use": "mlp", "hidden": sweep([4], [2000, 2000])})
    outcome = invoke(
        "run", "--config", write_config(tmp_path, config), "--out", tmp_path / "run", "--dry-run", "--device", "cpu"
    )
    assert "4 jobs of 2 configs, 2 in 1 stack, 2 alone" in outcome.stdout
    assert "train 90, val 30, test 30" in outcome.stdout
    assert "alone because a model of this size is no faster in a stack" in outcome.stdout
    assert not (tmp_path / "run").exists()


def test_init_writes_a_project_that_runs_and_verifies(tmp_path):
    assert invoke("init", tmp_path / "new").exit_code == 0
    assert invoke("init", tmp_path / "new").exit_code == 2
    results = train(tmp_path / "new" / "config.yaml", tmp_path / "run")
    assert results.state.jobs[results.best_job].result.metrics["test/accuracy"] > 0.95
    same = invoke("verify", results.folder, "--all", "--workers", 0)
    assert (same.exit_code, same.stdout.count("matches bit for bit")) == (0, 6)
    model = tmp_path / "new" / "my_models.py"
    model.write_text(model.read_text().replace("ReLU", "Tanh"))
    other = invoke("verify", results.folder, "--workers", 0)
    assert (other.exit_code, "DIFFERS" in other.stdout, "my_models.py has changed" in other.stdout) == (1, True, True)


def test_components_are_listed_and_explained():
    from mlgym.core.registry import components

    listing = invoke("components").stdout
    for key, component in components().items():
        assert (f"  {component.variant} " in listing) != component.variant.startswith("classic_")
        assert component.factory.__doc__, key
        assert invoke("components", key).stdout.startswith(key)
    assert "may differ within a stack" in invoke("components", "loss/dae").stdout
    assert "Did you mean 'adam'?" in invoke("components", "adm").stderr


@pytest.mark.parametrize("name", ["results", "resume", "verify"])
def test_a_folder_that_is_no_run(tmp_path, name):
    outcome = invoke(name, tmp_path)
    assert (outcome.exit_code, outcome.stderr) == (2, f"{tmp_path} is not a run folder: it has no events.jsonl.\n")


def test_a_terminal_gets_a_live_display_with_batches_and_time_left(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import time, mlgym\nmlgym.register('post_processor', 'slow')(lambda predictions: time.sleep(0.3) or {})\n"
    )
    config = write_config(tmp_path, small(tmp_path, epochs=1, plugins="slow.py", post_processors="slow"))
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120", "CI": ""}
    arguments = command("run", "--config", config, "--out", tmp_path / "run", "--workers", 0)
    subprocess.run(arguments, stdout=subprocess.DEVNULL, stderr=terminal, env=environment, check=True)
    os.set_blocking(screen, False)
    shown = b""
    with pytest.raises(BlockingIOError):
        while True:
            shown += os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert all(part in shown for part in (b"\x1b[", b"batch ", b"/6", b" left"))


def test_results_need_no_torch(tmp_path):
    folder = train(small(tmp_path), tmp_path / "run").folder
    script = (
        f"import sys, mlgym; print(mlgym.load({str(folder)!r})); assert not {{'torch', 'pandas'}} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_a_script_needs_no_main_guard_and_may_define_components(tmp_path):
    config = small(tmp_path, model="tiny")
    (tmp_path / "script.py").write_text(f"{MODEL}\nprint(mlgym.run({config!r}).jobs().status[0])")
    outcome = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert outcome.stdout == "done\n", outcome.stderr


@pytest.mark.parametrize("url", ["s33://bucket/run", "s3://bucket/run"])
def test_a_url_is_no_run_folder(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    outcome = invoke("run", "-c", write_config(tmp_path, small(tmp_path)), "--out", url, "--workers", 0)
    assert outcome.exit_code == 2
    assert "`storage:" in outcome.stderr
    assert not list(tmp_path.glob("s3*"))


def test_a_run_in_which_nothing_wins_exits_with_1(tmp_path):
    config = write_config(tmp_path, small(tmp_path, optimizer={"use": "sgd", "lr": 1e38}))
    outcome = invoke("run", "-c", config, "--out", tmp_path / "run", "--workers", 0)
    assert "There is no winner" in outcome.stdout
    assert not mlgym.load(tmp_path / "run").failed
    assert (outcome.exit_code, invoke("resume", tmp_path / "run").exit_code) == (1, 1)


@pytest.mark.parametrize("arguments", ["mlgym run -c config.yaml", "mlgym results .", "mlboard . --port 0"])
def test_windows_gets_one_line_that_names_wsl(arguments):
    script = "import runpy, sys; sys.modules['fcntl'] = None; runpy.run_module(sys.argv.pop(1), run_name='__main__')"
    outcome = subprocess.run([sys.executable, "-c", script, *arguments.split()], capture_output=True, text=True)
    (line,) = outcome.stderr.splitlines()
    assert (outcome.returncode, "WSL" in line) == (2, True)


def test_predictions_in_csv_read_back_as_they_were(tmp_path):
    numbers = np.float32([0.1, 1e-7, 3e20, -0.0])
    columns = {"a,b": ['say "no"', "x,y", "two\nlines", None], "p": numbers, "gap": [1.5, np.nan, np.inf, 2.0]}
    frame = pd.DataFrame(columns | {"n": [1, 2, 3, 4], "reject": [True, False, True, False]})
    write_predictions([frame[:1], frame[1:]], tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv")
    pd.testing.assert_frame_equal(found, frame.astype({"p": float}), rtol=1e-14, atol=0)
