"""`init_from`, frozen weights that are stored once, and optimizers with nothing to train."""

import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import mlgym
from mlgym.core.problems import ConfigError
from support.runs import assert_same_run, blobs, crash, events, small, stack_sizes, sweep, train


class Wide(nn.Module):
    def __init__(self, data: mlgym.DataSpec, frozen: bool = False, adapter: bool = False):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(6, 128), nn.Tanh(), nn.Linear(128, 128)).requires_grad_(not frozen)
        self.adapter = nn.Linear(128, 128) if adapter else nn.Identity()
        self.head = nn.Linear(128, data.n_classes)

    def forward(self, x):
        return self.head(self.adapter(self.body(x)))


BODY_BYTES = 4 * (7 * 128 + 129 * 128)


@pytest.fixture(autouse=True)
def components():
    mlgym.register("model", "wide")(Wide)


def tuned(folder, frozen=False, **changes):
    return small(folder, **{"model": {"use": "wide", "frozen": frozen}, "epochs": 2, "metrics": []} | changes)


def body_of(model):
    return model.body.state_dict()


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*.safetensors"))


@pytest.fixture
def source():
    torch.manual_seed(99)
    return Wide(mlgym.DataSpec((6,), "classification", (0, 1, 2)))


def test_a_run_starts_from_an_earlier_one_and_then_stands_alone(tmp_path, monkeypatch):
    earlier = train(tuned(tmp_path, data=blobs(tmp_path, classes=3, name="other.npz"), seed=7), tmp_path / "earlier")
    body = body_of(earlier.model().model)
    start = {"path": str(tmp_path / "earlier"), "exclude": ["head"]}
    config = tuned(tmp_path, frozen=True, init_from=start, seed=sweep(0, 1), checkpointing="every_epoch")
    whole = train(config, tmp_path / "whole")
    crash(config, tmp_path / "resumed", lambda event: event["type"] == "epoch", monkeypatch)
    shutil.rmtree(tmp_path / "earlier")
    assert_same_run(whole, mlgym.resume(tmp_path / "resumed", quiet=True))
    assert stack_sizes(whole) == [2]
    for job in whole.state.jobs:
        torch.testing.assert_close(body_of(whole.model(job, epoch=1).model), body, rtol=0, atol=0)
    assert BODY_BYTES < size_of(tmp_path / "whole") < 2 * BODY_BYTES  # it would be in ten places
    whole.export(tmp_path / "job.yaml")
    again = train(tmp_path / "job.yaml", tmp_path / "again")
    torch.testing.assert_close(again.model().state_dict(), whole.model().state_dict(), rtol=0, atol=1e-4)
    assert mlgym.verify(tmp_path / "whole", workers=0, quiet=True).matches


def test_training_from_a_file_equals_training_a_model_that_was_built_so(tmp_path, source):
    torch.save({"state_dict": {f"net.{k}": v for k, v in source.state_dict().items()}}, tmp_path / "start.pt")

    @mlgym.register("model", "loaded")
    def loaded(data):
        model = Wide(data)
        model.body.load_state_dict(body_of(source))
        return model

    start = {"path": str(tmp_path / "start.pt"), "rename": {"net": ""}, "parameters": ["body"]}
    swept = train(tuned(tmp_path, init_from=sweep(start, None)), tmp_path / "swept")
    expected = train(tuned(tmp_path, model="loaded"), tmp_path / "expected").epochs()["val/loss"]
    from_file, from_scratch = (job.history.curve("val/loss") for job in swept.state.jobs.values())
    np.testing.assert_allclose(from_file, expected, rtol=1e-3)
    assert stack_sizes(swept) == [2] and not np.allclose(from_scratch, expected, rtol=1e-3)


def test_other_weights_make_other_jobs(tmp_path, source):
    config, ids = (
        tuned(tmp_path, epochs=1, init_from={"path": str(tmp_path / "w.safetensors"), "exclude": ["head"]}),
        [],
    )
    for factor in (1, 1, 2):
        safetensors.torch.save_file({k: v * factor for k, v in source.state_dict().items()}, tmp_path / "w.safetensors")
        ids.append(train(config, tmp_path / "run").best_job)
    assert ids[0] == ids[1] != ids[2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, r"'head.bias' has the shape \(3,\) in .* and \(2,\) in the model"),
        ({"parameters": ["bodie"]}, "matches 'bodie'. Did you mean 'body'"),
        ({"rename": {"head": "top"}}, "has 'top.bias', 'top.weight', and the model does not"),
        ({"rename": {"head": "top"}, "exclude": ["top"]}, "The model has 'head.bias', 'head.weight'"),
        ({"exlude": ["head"]}, "Did you mean 'exclude'"),
        ({"path": "whole.pt"}, "not a file of tensors alone"),
        ({"path": "blobs.npz"}, "cannot be read"),
        ({"job": "abc"}, "is none"),
    ],
)
def test_weights_that_do_not_fit_are_refused_before_training(tmp_path, monkeypatch, source, settings, message):
    monkeypatch.chdir(tmp_path)
    torch.save(source.state_dict(), "start.pt")
    torch.save(nn.Linear(2, 2), "whole.pt")
    with pytest.raises(ConfigError, match=message):
        train(tuned(tmp_path, init_from={"path": "start.pt"} | settings), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_note_says_when_the_earlier_run_has_seen_the_test_rows(tmp_path):
    config = small(tmp_path, epochs=1)
    train(config, tmp_path / "earlier")
    config["init_from"] = str(tmp_path / "earlier")
    assert not train(config, tmp_path / "same").state.notes
    (note,) = train(config | {"validation": {"use": "holdout", "seed": 5}}, tmp_path / "other").state.notes
    assert "of this run's test rows" in note["text"]
    estimator = train(config | {"model": "dummy"}, tmp_path / "estimator")
    with pytest.raises(ConfigError, match="an ensemble or an estimator"):
        train(config | {"init_from": estimator}, tmp_path / "refused")


def test_frozen_weights_are_stored_once_and_mended(tmp_path):
    config = tuned(tmp_path, frozen=True, optimizer={"use": "adam", "lr": sweep(0.1, 0.01)}, checkpoint_seconds=0)
    whole = train(config | {"epochs": 3}, tmp_path / "whole")
    train(config, tmp_path / "run")
    assert_same_run(whole, mlgym.resume(tmp_path / "run", epochs=3, quiet=True))
    (event,) = events(tmp_path / "run", "frozen")
    assert BODY_BYTES < size_of(tmp_path / "run") < 2 * BODY_BYTES
    (tmp_path / "run" / event["key"]).write_bytes(b"damaged")
    with pytest.raises(mlgym.InputError, match="is damaged"):
        mlgym.load(tmp_path / "run").model()
    assert_same_run(whole, mlgym.resume(tmp_path / "run", quiet=True))


@pytest.mark.filterwarnings("error:Detected call of")
def test_an_optimizer_may_have_nothing_to_train_in_some_configs(tmp_path):
    rest = {"use": "adam", "lr": 0.01}
    config = tuned(
        tmp_path, model={"use": "wide", "adapter": sweep(False, True)}, seed=sweep(0, 1), scheduler="constant_lr"
    )
    results = train(config | {"optimizer": [{"use": "adamw", "parameters": ["adapter"]}, rest]}, tmp_path / "two")
    without = train(config | {"model": "wide", "optimizer": rest}, tmp_path / "one")
    np.testing.assert_allclose(results.jobs()["val/loss"][:2], without.jobs()["val/loss"], rtol=1e-4)
    with pytest.raises(ConfigError, match="No parameter matches 'adaptor'"):
        train(config | {"optimizer": [{"use": "sgd", "parameters": ["adaptor"]}, rest]}, tmp_path / "misspelt")
    train(
        config | {"model": "wide", "seed": 0, "optimizer": [rest | {"parameters": ["*"]}, rest]}, tmp_path / "no rest"
    )
