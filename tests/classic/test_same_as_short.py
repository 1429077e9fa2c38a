"""A classic file is an experiment like any other."""

import random
import socket
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import torch

import mlgym
from mlgym.api import read_study
from support.board import Server, until
from support.classic import component, entry, experiment, model, save, scores, stopping, swept, write_rows
from support.outside import ROOT, shared_data
from support.runs import assert_same_run, events, invoke, stack_sizes, train

CONFIGS = ROOT / "configs" / "classic"


def sweeping(folder, **changes):
    optimizer = component("OPTIMIZER", {"optimizer_key": "ADAM", "params": {"lr": swept(0.03, 0.01, 0.003)}})
    return experiment(folder, optimizer=optimizer, **changes)


def run_config(kind="train", environment=None, **config):
    environment = environment or {"type": "main_process", "config": {"computation_device_id": 0}}
    return {"run_configuration": {"type": kind, "config": config}, "environment": environment}


def test_both_spellings_give_the_same_results_and_both_stack(tmp_path):
    classic = sweeping(tmp_path, model=model(seed=swept(0, 1)), epochs=6, early_stopping_strategy=stopping(gain=0.05))
    x, y = write_rows(tmp_path)
    order = list(range(120))
    random.Random(2).shuffle(order)
    parts = {"": order[:90], "_val": order[90:], "_test": list(range(120, 160))}
    np.savez(
        tmp_path / "dealt.npz",
        **{f"{n}{end}": a[rows] for end, rows in parts.items() for n, a in zip("xy", (x, y), strict=True)},
    )
    short = {
        "seed": {"sweep": [0, 1]},
        "epochs": 6,
        "batch_size": 16,
        "data": {"use": "arrays", "path": str(tmp_path / "dealt.npz")},
        "validation": "given",
        "preprocess": [],
        "model": {"use": "mlp", "hidden": [8]},
        "optimizer": {"use": "adam", "lr": {"sweep": [0.03, 0.01, 0.003]}},
        "metrics": ["f1"],
        "select": "val/f1",
        "track": ["train", "test"],
        "early_stopping": {"use": "last_k", "epochs": 2, "min_gain": 0.05},
    }
    ours, theirs = train(short, tmp_path / "short"), train(classic, tmp_path / "classic")
    assert stack_sizes(ours) == stack_sizes(theirs) == [6]
    assert any(job.result.trained < 6 for job in theirs.state.jobs.values())
    for job, twin in zip(ours.state.jobs.values(), theirs.state.jobs.values(), strict=True):
        assert (job.seed, ours.state.params(job)) == (twin.seed, theirs.state.params(twin))
        assert job.result.metrics.items() <= twin.result.metrics.items()
        assert twin.result.metrics["test/ce"] == pytest.approx(job.result.metrics["test/loss"])
        torch.testing.assert_close(ours.model(job.id).state_dict(), theirs.model(twin.id).state_dict(), rtol=0, atol=0)


def test_a_classic_run_resumes_verifies_predicts_and_shows_on_the_board(tmp_path):
    path = save(tmp_path / "experiment.yml", sweeping(tmp_path))
    whole = train(path, tmp_path / "whole", overrides={"epochs": 4})
    folder = train(path, tmp_path / "runs" / "half").folder
    path.unlink()
    resumed = mlgym.resume(folder, epochs=4, workers=0, quiet=True)
    assert_same_run(whole, resumed)
    assert mlgym.verify(folder, workers=0, quiet=True).matches
    predicted = resumed.predict(write_rows(tmp_path)[0][-40:])
    assert list(predicted["prediction"]) == list(resumed.predictions(split="test")["prediction"])
    assert predicted.filter(like="p(").sum(axis=1).to_numpy() == pytest.approx(1)
    assert events(folder, "launch")[0]["config"]["trainer"]["component_type_key"] == "TRAINER"
    with Server(tmp_path / "runs") as server:
        until(lambda: server.get(""))
        assert [job["status"] for job in server.get("/half/jobs")] == ["done"] * 3
        assert server.get(f"/half/jobs/{resumed.best_job}/predictions")


def test_a_run_config_trains_then_warm_starts_and_outlives_a_board_that_is_down(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = sweeping(tmp_path)
    del config["epochs"]
    save(tmp_path / "grid.yml", config)
    first = run_config(num_epochs=2, num_batches_per_epoch=3, gs_config_path="grid.yml")
    with socket.socket() as ours:  # bound, and not listening
        ours.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{ours.getsockname()[1]}"
        first["logging"] = {"websocket_logging_servers": [url], "gs_rest_api_endpoint": url}
        done = invoke("run", "--config_path", save(tmp_path / "run_config.yml", first))
    assert done.exit_code == 0
    assert f"{url} does not have the whole run" in done.stderr
    assert "`gs_rest_api_endpoint` is ignored" in done.stderr
    launch = events(Path("runs/grid"), "launch")[0]
    assert launch["settings"]["workers"] == 0

    began = datetime.fromtimestamp(launch["time"]).strftime("%Y-%m-%d--%H-%M-%S")
    resumed = mlgym.run(run_config("warmstart", gridsearch_id=began, num_epochs=4), quiet=True)
    whole = train(run_config(num_epochs=4, num_batches_per_epoch=3, gs_config_path="grid.yml"), tmp_path / "whole")
    assert_same_run(whole, resumed)
    assert events(resumed.folder, "start")[-1]["epoch"] == 2
    with pytest.raises(mlgym.InputError, match="began with 3 batches"):
        mlgym.run(run_config("warmstart", gridsearch_id="grid", num_batches_per_epoch=5))
    with pytest.raises(mlgym.InputError, match=r"There is no run 'gird'.*Did you mean 'grid'"):
        mlgym.run(run_config("warmstart", gridsearch_id="gird"))


def test_the_accelerate_environment_and_variants_are_an_ordinary_run(tmp_path):
    plain, config = experiment(tmp_path), experiment(tmp_path)
    for name in ("trainer", "training", "evaluator", "scoring"):
        config[name]["variant_key"] = "ACCELERATE"
    path = str(save(tmp_path / "grid.yml", config))
    accelerated = train(run_config(environment={"type": "accelerate"}, gs_config_path=path), tmp_path / "a")
    assert_same_run(train(plain, tmp_path / "b"), accelerated)


def test_single_nodes_of_a_short_config_can_be_classic(tmp_path):
    classic = sweeping(tmp_path, early_stopping_strategy=stopping())
    short = {"epochs": 2, "seed": 3, "batch_size": 16, "metrics": ["f1"], "select": "val/f1", "validation": "given"}
    short |= {"components": {"dataset": classic["dataset"]}, "data": classic["splits"], "model": classic["model"]}
    short |= {"optimizer": classic["optimizer"], "early_stopping": classic["early_stopping_strategy"]}
    mixed, whole = train(short, tmp_path / "mixed"), train(classic, tmp_path / "whole")
    assert stack_sizes(mixed) == [3]
    assert scores(mixed)["test/f1"] == scores(whole)["test/f1"]
    with pytest.raises(mlgym.InputError, match="DATA_LOADER has no place in a short config"):
        read_study(short | {"sampler": component("DATA_LOADER")})


def test_sweeps_over_the_structure_give_the_product_in_the_files_order(tmp_path):
    rates = swept(0.1, 0.01)
    optimizers = [component("OPTIMIZER", {"optimizer_key": key, "params": {"lr": rates}}) for key in ("SGD", "ADAMW")]
    config = experiment(tmp_path, optimizer=swept(*optimizers))
    config["loaders"]["config"] = {"batch_size": swept(8, 16), "weigthed_sampling_split_name": swept(None, "train")}
    found = [
        (
            job_config["batch_size"],
            job_config["sampler"]["use"],
            job_config["optimizer"][0]["use"],
            job_config["optimizer"][0]["lr"],
        )
        for job_config in (swept.job_config for swept in read_study(save(tmp_path / "a.yml", config)).configs)
    ]
    assert found == [
        (size, f"sampler/{sampler}", f"optimizer/{optimizer}", rate)
        for size in (8, 16)
        for sampler in ("shuffled", "balanced")
        for optimizer in ("sgd", "adamw")
        for rate in (0.1, 0.01)
    ]


def test_aliases_of_a_sweep_move_together_also_in_lists(tmp_path):
    width = swept(4, 8)
    config = experiment(tmp_path, model=model(hidden=[width, width]))
    config["loaders"]["config"]["batch_size"] = width
    points = read_study(save(tmp_path / "a.yml", config)).configs
    assert [(p.job_config["model"]["hidden"], p.job_config["batch_size"]) for p in points] == [([4, 4], 4), ([8, 8], 8)]


def test_swept_models_and_losses_compete_in_one_experiment(tmp_path):
    layers = [
        {"type": "conv", "params": {"out_channels": 2, "kernel_size": 3}},
        {"type": "fc", "params": {"out_features": 3}},
    ]
    config = experiment(tmp_path, shape=(6, 6), model=swept(model(), model("conv_net", layer_config=layers)))
    config["training"]["config"]["loss_fun_config"] = entry(swept("CrossEntropyLoss", "LPLoss"), "loss")
    results = train(config, tmp_path / "run")
    assert (len(results.state.experiments), len(results.state.jobs), results.state.select) == (1, 4, "val/f1")
    assert list(results.summary()["algorithm"]) == ["mlp", "conv_net"]


def test_the_shipped_configs_read():
    assert [p.params for p in read_study(CONFIGS / "run_config.yml").configs][1] == {"optimizer.lr": 0.001}
    study = read_study(CONFIGS / "mnist_batch_sizes.yml", {"epochs": 1})
    assert [point.params["batch_size"] for point in study.configs] == [32, 64, 128]
    assert not study.notes


def test_the_conv_net_learns_real_mnist(tmp_path):
    shared_data("mnist")
    # One learning rate and a narrow net: the shipped one takes minutes.
    layers = [{"type": "conv", "params": {"out_channels": 8, "kernel_size": 5, "stride": 2}}]
    layers += [{"type": "fc", "params": {"out_features": width}} for width in (64, 10)]
    overrides = {"optimizer.config.params.lr": 0.01, "model.config.model_definition.layer_config": layers}
    results = train(CONFIGS / "run_config.yml", tmp_path, overrides=overrides)
    assert next(iter(results.state.experiments.values())).folds[0]["sizes"] == {
        "train": 42_000,
        "val": 18_000,
        "test": 10_000,
    }
    assert scores(results)["test/macro_f1"] > 0.95


def test_other_configs_do_not_load_the_translator():
    import subprocess
    import sys

    code = f"import sys, mlgym.api as s; s.read_study({str(ROOT / 'configs/demo.yaml')!r}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "mlgym.classic.detect" in loaded
    assert "mlgym.classic.translate" not in loaded
