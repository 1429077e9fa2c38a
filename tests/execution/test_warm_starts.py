"""A run that was broken off and resumed equals the unbroken one, bit for bit."""

import itertools
import shutil
from collections import deque

import numpy as np
import pytest
import torch
from torch import nn

import mlgym
from mlgym.backends.torch.tensor_files import load_members
from support.runs import assert_same_run, crash, events, small, sweep, train


def at(kind, **fields):
    return lambda event: event["type"] == kind and fields.items() <= event.items()


def resume(folder, **options):
    return mlgym.resume(folder, quiet=True, **options)


def last_states(results):
    from mlgym.runs.folder import run_storage

    storage, jobs = run_storage(results.folder, results.state), results.state.jobs
    states = [load_members(storage, job.checkpoints[-1]["key"], {name})[name] for name, job in jobs.items()]
    return [
        (state["network"]["weights"], [optimizer["state"] for optimizer in state["optimizers"]]) for state in states
    ]


@pytest.fixture
def config(tmp_path):
    return small(
        tmp_path,
        seed=sweep(0, 1),
        epochs=6,
        model={"use": "mlp", "hidden": [8], "dropout": 0.3, "batch_norm": True},
        optimizer={"use": "adam", "lr": sweep(0.1, 0.01)},
        scheduler={"use": "reduce_lr_on_plateau", "patience": 0},
        checkpoint_seconds=0,
    )


@pytest.mark.parametrize("stack", [True, False])
def test_f1_three_epochs_and_three_more_equal_six(tmp_path, config, stack):
    del config["checkpoint_seconds"]
    straight = train(config, tmp_path / "straight", stack=stack)
    train(config | {"epochs": 3}, tmp_path / "run", stack=stack)
    extended = resume(tmp_path / "run", epochs=6)
    assert_same_run(straight, extended)
    torch.testing.assert_close(last_states(straight), last_states(extended), rtol=0, atol=0)
    assert {event["epoch"] for event in events(tmp_path / "run", "start")} == {0, 3}


@pytest.mark.parametrize(("epoch", "batch"), [(1, 3), (1, 5), (2, 0)])
def test_f2_the_rows_go_on_exactly_where_they_stopped(tmp_path, monkeypatch, epoch, batch):
    seen = deque()

    @mlgym.register("model", "watching")
    class Watching(nn.Linear):
        def __init__(self):
            super().__init__(6, 2)

        def forward(self, x):
            seen.extend([tuple(x[:, 0].tolist())] * self.training)
            return super().forward(x)

    @mlgym.register("sampler", "stateful")
    class Rotating:
        turns = 0

        def __call__(self, targets, rng):
            self.turns += 1
            return np.roll(rng.permutation(len(targets)), self.turns)

        def state_dict(self):
            return {"turns": self.turns}

        def load_state_dict(self, state):
            self.turns = state["turns"]

    config = small(tmp_path, model="watching", sampler="stateful", checkpoint_seconds=0)
    straight = train(config, tmp_path / "straight")
    expected = list(seen)[-24:]
    crash(
        config,
        tmp_path / "run",
        lambda _: any(map(at("checkpoint", epoch=epoch, batch=batch), events(tmp_path / "run", "checkpoint"))),
        monkeypatch,
    )
    seen.clear()
    assert_same_run(straight, resume(tmp_path / "run"))
    assert list(seen) == expected[6 * epoch + batch :]


def test_f3_patience_is_remembered(tmp_path, config, monkeypatch):
    config |= {
        "epochs": 20,
        "early_stopping": {"use": "patience", "epochs": 3},
        "scheduler": None,
        "checkpoint_seconds": 0,
    }
    straight = train(config, tmp_path / "straight")
    first_to_stop = min(job.result.trained for job in straight.state.jobs.values())
    assert first_to_stop < 20
    crash(config, tmp_path / "run", at("epoch", epoch=first_to_stop), monkeypatch)  # after two bad epochs
    assert_same_run(straight, resume(tmp_path / "run"))


def test_f4_nothing_trains_twice(tmp_path, config, monkeypatch):
    config |= {"epochs": 30, "early_stopping": {"use": "patience", "epochs": 1}, "checkpoint_seconds": None}
    straight = train(config, tmp_path / "straight")
    crash(config, tmp_path / "run", at("done"), monkeypatch)
    epochs = len(events(tmp_path / "run", "epoch"))
    assert_same_run(straight, resume(tmp_path / "run"))
    assert_same_run(straight, train(config, tmp_path / "run"))
    assert_same_run(straight, resume(tmp_path / "run", epochs=40))
    assert len(events(tmp_path / "run", "epoch")) == epochs
    assert len(events(tmp_path / "run", "done")) == 1


@pytest.mark.parametrize("damage", ["truncate", "flip", "delete", "both"])
def test_f5_f7_a_damaged_checkpoint_falls_back_and_history_has_one_value_per_epoch(
    tmp_path, config, monkeypatch, damage
):
    straight = train(config, tmp_path / "straight")
    crash(config, tmp_path / "run", at("checkpoint", epoch=3, batch=1), monkeypatch)
    older, newest = (tmp_path / "run" / event["key"] for event in events(tmp_path / "run", "checkpoint")[-2:])
    content = newest.read_bytes()
    newest.write_bytes(content[:-4] + b"\1\2\3\4" if damage == "flip" else content[:100])
    if damage in ("delete", "both"):
        (newest if damage == "delete" else older).unlink()
    with (tmp_path / "run" / "events.jsonl").open("a") as log:
        log.write('{"seq": 999, "type": "epo')
    resumed = resume(tmp_path / "run")
    assert_same_run(straight, resumed)
    assert events(tmp_path / "run", "start")[-1]["epoch"] == (0 if damage == "both" else 2)
    assert newest.name in events(tmp_path / "run", "note")[0]["text"]
    assert len(resumed.epochs()) == 4 * 6
    assert len(list((tmp_path / "run" / "checkpoints").iterdir())) == 1


def test_f8_a_checkpoint_holds_no_objects_and_the_folder_no_pickle(tmp_path, config):
    folder = train(config | {"epochs": 1}, tmp_path / "run").folder
    assert {path.suffix for path in folder.rglob("*") if path.is_file()} == {".jsonl", ".safetensors"}

    @mlgym.register("early_stopping", "with_object")
    class WithObject:
        def __call__(self, values, higher_is_better):
            return False

        def state_dict(self):
            return {"helper": shutil}

        def load_state_dict(self, state):
            pass

    failed = mlgym.run(small(tmp_path, early_stopping="with_object"), tmp_path / "other", workers=0, quiet=True).failed
    assert "`early_stopping` holds an object of type module" in next(iter(failed.values()))


def test_a_crash_before_any_event_of_nested_cv_with_halving(tmp_path, config, monkeypatch):
    config |= {
        "seed": 0,
        "epochs": 2,
        "batch_size": 32,
        "accumulate": 2,
        "search": {"use": "halving", "factor": 2},
        "checkpoint_seconds": None,
        "checkpointing": {"use": "top_k", "k": 1},
        "validation": {"use": "nested_cv", "outer_folds": 2, "inner_folds": 2},
    }
    straight = train(config, tmp_path / "straight")
    for seq in range(2, straight.state.next_seq):
        count = itertools.count()
        crash(config, tmp_path / str(seq), lambda _, count=count, seq=seq: next(count) >= seq, monkeypatch)
        resumed = resume(tmp_path / str(seq))
        assert_same_run(straight, resumed)
        assert all(list(job.kept) == [job.result.epoch] for job in resumed.state.jobs.values())


def test_state_outside_buffers_and_torchs_own_random_draws_resume_too(tmp_path, monkeypatch):
    @mlgym.register("model", "unruly")
    class Unruly(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru, self.steps = nn.GRU(6, 2, num_layers=2, dropout=0.5), 0

        def forward(self, x):
            self.steps += self.training
            return self.gru(x[None] * (1 + np.random.rand() / self.steps))[0][0]

    config = small(tmp_path, model="unruly", checkpoint_seconds=0, scheduler="one_cycle_lr", optimizer="nadam")
    crash(config, tmp_path / "run", at("checkpoint", epoch=2, batch=4), monkeypatch)
    assert_same_run(train(config, tmp_path / "straight"), resume(tmp_path / "run"))


def test_what_prepare_and_fit_set_outside_the_state_dict_is_kept(tmp_path, monkeypatch):
    @mlgym.register("preprocess", "loose")
    class Loose(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("shift", torch.zeros(()), persistent=False)

        def fit(self, batches):
            self.shift += 3

        def forward(self, x):
            return x + self.shift

    @mlgym.register("model", "prepared")
    class Prepared(nn.Sequential):
        def __init__(self):
            super().__init__(nn.Linear(6, 4), nn.Linear(4, 2))

        def prepare(self, train):
            self[0].requires_grad_(False)

    config = small(tmp_path, preprocess="loose", model="prepared", checkpoint_seconds=0)
    crash(config, tmp_path / "run", at("epoch", epoch=3), monkeypatch)
    straight = train(config, tmp_path / "straight")
    assert_same_run(straight, resume(tmp_path / "run"))
    assert straight.model().preprocess(torch.zeros(1)) == 3


def test_other_workers_give_the_same_within_rounding(tmp_path, config, monkeypatch):
    config |= {"precision": "float64", "model": {"use": "mlp", "dropout": 0.3}}
    crash(config, tmp_path / "run", at("epoch", epoch=3), monkeypatch)
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    straight = train(config, tmp_path / "straight")
    assert_same_run(straight, resume(tmp_path / "run", workers=2), 1e-8)
    assert_same_run(straight, train(config, tmp_path / "copy", stack=False), 1e-8)
    assert events(tmp_path / "copy", "start")[-1]["epoch"] == 2


@pytest.mark.gpu
def test_on_a_gpu_and_from_it_to_the_cpu(tmp_path, config, monkeypatch):
    config |= {"precision": "float64", "model": {"use": "mlp", "dropout": 0.3}}
    straight = train(config, tmp_path / "straight", device="cuda")
    crash(config, tmp_path / "run", at("checkpoint", epoch=3, batch=2), monkeypatch, device="cuda")
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    assert_same_run(straight, resume(tmp_path / "run"))
    assert_same_run(straight, resume(tmp_path / "copy", device="cpu"), 1e-8)


def test_a_schedule_over_all_epochs_cannot_be_extended(tmp_path):
    train(small(tmp_path, scheduler="cosine_annealing_lr"), tmp_path / "run")
    with pytest.raises(mlgym.InputError, match="cannot be extended"):
        resume(tmp_path / "run", epochs=9)
    train(small(tmp_path, scheduler={"use": "cosine_annealing_lr", "T_max": 4}), tmp_path / "fixed")
    assert len(resume(tmp_path / "fixed", epochs=9).epochs()) == 9


def test_with_only_the_best_weights_kept_extending_starts_again(tmp_path):
    config = small(tmp_path, checkpointing="best")
    train(config, tmp_path / "run").model()
    assert not list((tmp_path / "run").glob("checkpoints/*"))
    assert_same_run(train(config | {"epochs": 6}, tmp_path / "straight"), resume(tmp_path / "run", epochs=6))
