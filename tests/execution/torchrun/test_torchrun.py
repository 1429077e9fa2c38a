"""Several gloo processes against one process, at the same global batch."""

import json
import os
import signal

import numpy as np
import pytest

import mlgym
from support import classic
from support.cluster import torchrun
from support.runs import assert_same_run, blobs, events, small, sweep, train, write_config
from support.waiting import wait_until

PLUGIN = """
import os, time
from pathlib import Path
import torch, mlgym
from torch import nn
from torch.utils.checkpoint import checkpoint

def rank():
    return torch.distributed.get_rank() if torch.distributed.is_initialized() else None

@mlgym.register("model", "convolving")
def convolving(data: mlgym.DataSpec):
    layers = nn.Conv2d(1, 3, 3, bias=False), nn.BatchNorm2d(3, momentum=None), nn.Tanh(), nn.Dropout2d(0.3)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(12, data.n_outputs))

@mlgym.register("collator", "named")
def named(rows, log: str):
    with Path(f"{log}-{rank()}").open("a") as file:
        print(len(rows), file=file)
    return {"values": torch.stack([torch.as_tensor(x) for x, _ in rows])}, [y for _, y in rows]

@mlgym.register("model", "hooked")
class Hooked(nn.Module):
    def __init__(self, breaks_in: int = -1):
        super().__init__()
        self.used, self.spare, self.breaks_in = nn.Linear(6, 2), nn.Linear(6, 2), breaks_in
        self.register_buffer("centre", torch.zeros(6))

    def forward(self, x):
        x = x["values"] if isinstance(x, dict) else x
        if rank() == self.breaks_in and self.centre.any():
            raise ValueError(f"rank {rank()} breaks")
        return {"logits": self.used(x - self.centre), "outside_the_loss": self.spare(x)}

    def after_step(self, batch):
        self.centre.lerp_((batch.x["values"] if isinstance(batch.x, dict) else batch.x).mean(0), 0.1)

    def finalize(self, train, val):
        self.centre += 0.01 * sum(batch.y.sum() for batch in train)

@mlgym.register("model", "recomputed")
class Recomputed(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(6, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))

    def forward(self, x):
        outputs = []
        def normalize(hidden):
            outputs.append(self[1](hidden))
            assert torch.equal(outputs[0], outputs[-1]), "the backward pass saw other statistics"
            return outputs[-1].tanh()
        return self[2](checkpoint(normalize, self[0](x), use_reentrant=False))

@mlgym.register("loss", "contrastive")
def contrastive(predictions, batch):
    logits = predictions["logits"]
    return -((logits @ logits.T).log_softmax(1) * (batch.y[:, None] == batch.y)).mean(1)

@mlgym.register("model", "attending")
class Attending(nn.Module):
    def __init__(self, across_rows: bool = False, tracks_mean: bool = False):
        super().__init__()
        self.attention = nn.TransformerEncoderLayer(2, 1, 4, dropout=0.3, batch_first=not across_rows)
        self.head, self.tracks_mean = nn.utils.parametrizations.spectral_norm(nn.Linear(6, 2)), tracks_mean
        self.register_buffer("mean", torch.zeros(6))

    def forward(self, x):
        if self.training and self.tracks_mean:
            self.mean.lerp_(x.mean(0), 0.1)
        return self.head(self.attention(x.view(-1, 3, 2)).flatten(1))

@mlgym.register("loss", "untried")
def untried(predictions, batch):
    assert rank() is not None
    return nn.functional.cross_entropy(predictions["logits"], batch.y, reduction="none")

@mlgym.register("trainer", "own")
def own(model, loss, batch, optimizers):
    optimizers[0].zero_grad()
    value = loss(model(batch.x), batch).mean()
    value.backward()
    optimizers[0].step()
    return value

@mlgym.register("checkpointing", "gated")
def gated(scores, gate: str):
    while len(scores) == 2 and Path(gate).exists():
        Path(f"{gate}-{rank()}").write_text(str(os.getpid()))
        time.sleep(0.05)
    return []
"""
SCRIPT = """
import json, sys, mlgym
for name, config in json.loads(sys.argv[1]).items():
    mlgym.run(config, name, quiet=True)
mlgym.resume("extended", epochs=4, quiet=True)
print("only one process gets here")
"""
ROUNDING = 1e-9
MLP = {"use": "mlp", "hidden": [8, 8], "dropout": 0.3, "batch_norm": True}
SGD = {"use": "sgd", "lr": 0.05, "momentum": 0.9, "weight_decay": 0.01}  # unlike Adam, it shows a gradient's scale


def config_in(folder, **changes):
    (folder / "shared_parts.py").write_text(PLUGIN)
    settings = {"plugins": [str(folder / "shared_parts.py")], "precision": "float64", "model": MLP, "optimizer": SGD}
    return small(folder, **settings | changes)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Many runs in one script on three processes, which divide few batches evenly."""
    folder = tmp_path_factory.mktemp("torchrun")
    images = blobs(folder, shape=(1, 4, 4), name="images.npz")
    configs = {
        "failing": {"model": {"use": "hooked", "breaks_in": sweep(0, 2, -1)}},
        "sweep": {
            "seed": sweep(0, 1),
            "early_stopping": {"use": "patience", "epochs": 1},
            "scheduler": {"use": "step_lr", "step_size": 1, "gamma": 0.5},
        },
        "accumulated": {"accumulate": 4, "clip_norm": 0.3},
        "fewer_rows_than_processes": {"batch_size": 4, "data": blobs(folder, rows=83, name="few.npz")},
        "images": {"data": images, "model": "convolving", "preprocess": ["standardize", "noise", "flip"]},
        "collated": {"model": "hooked", "collator": {"use": "named", "log": str(folder / "rows")}, "preprocess": []},
        "trainer": {"trainer": "own"},
        "contrastive": {"loss": "contrastive"},
        "across_rows": {"model": {"use": "attending", "across_rows": True}},
        "tracking": {"model": {"use": "attending", "tracks_mean": True}},
        "attending": {"model": "attending", "epochs": 1},
        "untried": {"loss": "untried", "epochs": 1},
        "recomputed": {"model": "recomputed", "epochs": 1},
        "extended": {"epochs": 2},
    }
    configs = {name: config_in(folder, **changes) for name, changes in configs.items()}
    (folder / "script.py").write_text(SCRIPT)
    with torchrun("script.py", json.dumps(configs), processes=3, cwd=folder) as process:
        out, errors = process.communicate(timeout=200)
    assert (process.returncode, out) == (0, "only one process gets here\n"), errors
    return folder, configs


def test_processes_equal_one(trained, tmp_path, monkeypatch):
    folder, configs = trained
    monkeypatch.chdir(folder)
    for name in configs.keys() - {"failing", "recomputed", "attending", "untried"}:
        shared, alone = mlgym.load(folder / name), train(configs[name] | {"epochs": 4}, tmp_path / name)
        assert_same_run(alone, shared, ROUNDING)
        expected, found = alone.predictions(split="test"), shared.predictions(split="test")
        assert list(found["row"]) == list(expected["row"])
        np.testing.assert_allclose(found["score"], expected["score"], atol=1e-6)
    assert [start["epoch"] for start in events(folder / "extended", "start")] == [0, 2]
    alone = {name for name in configs for note in events(folder / name, "note") if "in one process" in note["text"]}
    assert alone == {"trainer", "contrastive", "across_rows", "tracking"}
    assert [name for name in configs for n in events(folder / name, "note") if "not be tried" in n["text"]] == [
        "untried"
    ]

    # A full batch of 16 and the last one of 10, as each process collated them.
    rows = [(folder / f"rows-{rank}").read_text().split() for rank in range(3)]
    assert [(row[0], row[10]) for row in rows] == [("5", "3"), ("5", "3"), ("6", "4")]

    assert not mlgym.load(folder / "recomputed").failed

    failing = mlgym.load(folder / "failing")
    assert [error.splitlines()[-1] for error in failing.failed.values()] == [
        "ValueError: rank 0 breaks",
        "ValueError: rank 2 breaks",
    ]
    assert sum(job.result is not None for job in failing.state.jobs.values()) == 1


def test_a_classic_accelerate_run_equals_one_process(tmp_path):
    """NLLLoss trains on the batch's sum, which a share of the rows would make smaller."""
    optimizer = classic.component("OPTIMIZER", {"optimizer_key": "SGD", "params": {"lr": 0.01}})
    config = classic.experiment(tmp_path, precision="float64", optimizer=optimizer)
    for name in ("training", "trainer", "scoring", "evaluator"):
        config[name]["variant_key"] = "ACCELERATE"
    config["training"]["config"]["loss_fun_config"]["key"] = classic.swept("CrossEntropyLoss", "NLLLoss")
    run = {
        "type": "train",
        "config": {"num_epochs": 2, "gs_config_path": str(classic.save(tmp_path / "a.yml", config))},
    }
    file = classic.save(tmp_path / "run.yml", {"run_configuration": run, "environment": {"type": "accelerate"}})
    with torchrun("-m", "mlgym", "run", "--config", file, "--out", tmp_path / "shared") as process:
        errors = process.communicate(timeout=120)[1]
    assert (process.returncode, errors.count("trains in one process")) == (0, 1), errors
    assert_same_run(train(file, tmp_path / "alone"), mlgym.load(tmp_path / "shared"), ROUNDING)


def test_the_command_survives_a_stop_and_a_killed_process(tmp_path):
    gate, out = tmp_path / "gate", tmp_path / "run"
    gated = {"use": "gated", "gate": str(gate)}
    config = write_config(tmp_path, config_in(tmp_path, checkpointing=gated, checkpoint_seconds=0))
    alone = train(config, tmp_path / "alone")
    gate.touch()

    def hold_second_process():
        pid = int(wait_until(lambda: (file := tmp_path / "gate-1").exists() and file.read_text()))
        wait_until((tmp_path / "gate-0").exists)
        return pid

    with torchrun("-m", "mlgym", "run", "--config", config, "--out", out) as process:
        os.kill(hold_second_process(), signal.SIGKILL)
        gate.unlink()
        process.communicate(timeout=120)
    assert process.returncode != 0
    assert not events(out, "failed")
    assert events(out, "end")[-1]["status"] == "interrupted"

    for file in tmp_path.glob("gate-*"):
        file.unlink()
    gate.touch()
    with torchrun("-m", "mlgym", "resume", out) as process:
        os.kill(hold_second_process(), signal.SIGTERM)  # one process alone is told, and all stop at the same step
        gate.unlink()
        assert "To go on: mlgym resume" in process.communicate(timeout=120)[1]

    with torchrun("-m", "mlgym", "resume", out) as process:
        printed, errors = process.communicate(timeout=120)
    assert (process.returncode, printed) == (0, f"{mlgym.load(out)}\n"), errors
    assert errors.count("2 processes share each batch.") == 1
    assert [(start["epoch"], start["batch"]) for start in events(out, "start")] == [(0, 0), (1, 5), (2, 0)]
    assert_same_run(alone, mlgym.load(out), ROUNDING)
