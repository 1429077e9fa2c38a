"""A dict config with classes, functions, objects and data in it."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn
from torch.utils.data import TensorDataset

import mlgym
from mlgym.api import read_study
from mlgym.core.registry import components
from support.methods import rows
from support.runs import stack_sizes, sweep, train

X, Y = rows()


class Small(nn.Module):
    def __init__(self, data, width: int = 4, activation=nn.Tanh, gains=None):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(data.n_features, width), activation(), nn.Linear(width, data.n_classes))
        self.register_buffer("gains", torch.ones(()) if gains is None else gains)

    def forward(self, x):
        return self.layers(x) * self.gains


def entropy(outputs, batch, factor: float = 1.0):
    return factor * nn.functional.cross_entropy(outputs["logits"], batch.y, reduction="none")


def accuracy(outputs, targets):
    return (outputs["label"] == targets).double().mean()


class Count:
    def __init__(self, start: int = 0):
        self.count = start

    def on_epoch_end(self, job):
        self.count += 1
        job.log("count", self.count)


def base(**changes):
    return {"epochs": 2, "data": (X, Y), "model": Small} | changes


def test_classes_and_functions_train_as_their_registered_twins(tmp_path):
    given = base(
        model={"use": Small, "activation": sweep(nn.Tanh, nn.ReLU), "gains": torch.tensor([1.0, 2.0])},
        loss={"use": "sum", "terms": [partial(entropy, factor=0.25), {"use": entropy, "factor": 0.75}]},
        optimizer={"use": torch.optim.SGD, "lr": 0.1},
        scheduler={"use": torch.optim.lr_scheduler.StepLR, "step_size": 1},
        metrics=[{"use": accuracy, "higher_is_better": True}],
        components={"count": Count(10)},
        callbacks=[{"ref": "count"}],
        seed=sweep(0, 1),
    )
    results = train(given, tmp_path / "given")
    assert stack_sizes(results) == [2, 2]
    assert results.epochs()["count"].tolist() == [11, 12] * 4 and given["components"]["count"].count == 10
    jobs = results.jobs()
    assert jobs["model.activation"].tolist() == ["Tanh", "Tanh", "ReLU", "ReLU"]

    mlgym.register("model", "twin")(lambda data: Small(data, activation=nn.ReLU, gains=torch.tensor([1.0, 2.0])))
    named = {"optimizer": {"use": "sgd", "lr": 0.1}, "scheduler": {"use": "step_lr", "step_size": 1}}
    twin = train(base(model="twin", metrics=["accuracy"], seed=sweep(0, 1), **named), tmp_path / "twin").jobs()
    np.testing.assert_allclose(jobs[["test/loss", "test/accuracy"]][2:], twin[["test/loss", "test/accuracy"]], 1e-5)
    assert components()["metric/accuracy"].factory is not accuracy


def test_data_is_identified_by_its_content(tmp_path):
    def job(data):
        results = train(base(data=data, epochs=1), tmp_path)
        return results.best_job, results.jobs()["test/loss"][0]

    def frame(x):
        return {"use": "table", "frame": pd.DataFrame(x, columns=list("abcdef")).assign(y=Y), "target": "y"}

    changed = X.copy()
    changed[7, 3] += 1
    first = job((X, Y))
    assert job((X.copy(order="F"), Y.tolist())) == first
    assert job(TensorDataset(torch.tensor(X), torch.tensor(Y))) == first
    assert job((changed, Y))[0] != first[0]
    assert job({"use": "arrays", "x": torch.tensor(X), "y": Y, "task": "classification"})[1] == first[1]
    assert job(frame(X)) == job(frame(X.copy(order="F"))) != job(frame(changed))


def test_splits_views_and_functions_take_data_too(tmp_path):
    def head(frame, rows: int):
        return frame.to_numpy()[:rows], Y[:rows]

    table = pd.DataFrame(X).assign(y=np.array(["no", "yes"])[Y])
    sources = [
        {"train": (X[:100], Y[:100]), "test": (X[100:], Y[100:])},
        {"use": "table", "frame": table[:110], "test": table[110:], "target": "y"},
        {"use": "shuffle", "source": (X[:50], Y[:50])},
        {"use": head, "frame": pd.DataFrame(X), "rows": 100},
    ]
    results = train(base(data=sweep(*sources), epochs=1), tmp_path)
    assert [found.folds[0]["sizes"]["test"] for found in results.state.experiments.values()] == [50, 40, 10, 20]


def test_each_job_gets_a_copy_of_an_object_and_its_content_counts(tmp_path):
    model = nn.Linear(6, 2)
    before = model.weight.detach().clone()
    models = sweep(model, LogisticRegression(C=0.5))
    first = train(base(model=models), tmp_path)
    assert torch.equal(model.weight, before) and len(first.summary()) == 2
    assert train(base(model=models), tmp_path).state.jobs.keys() == first.state.jobs.keys()
    nn.init.zeros_(model.weight)
    assert next(iter(train(base(model=models), tmp_path).state.jobs)) not in first.state.jobs


def test_each_run_of_a_session_keeps_its_objects(tmp_path):
    first = train(base(model=nn.Sequential(nn.Linear(6, 2)), epochs=1), tmp_path / "first")
    predictor, expected = first.predictor(), first.predict(X)
    train(base(model=nn.Sequential(nn.Linear(3, 2)), data=(X[:, :3], Y), epochs=1), tmp_path / "second")
    pd.testing.assert_frame_equal(first.predict(X), expected)
    mlgym.load(tmp_path / "second").predict(X[:, :3])
    pd.testing.assert_frame_equal(predictor.predict(X), expected)
    assert first.batches()["val"].x.shape == (30, 6)
    assert mlgym.resume(tmp_path / "second", epochs=2, quiet=True).jobs()["trained"].tolist() == [2]


def test_another_process_finds_what_is_defined_as_it_was(tmp_path, monkeypatch):
    config = base(data="digits", model={"use": Small, "activation": nn.ReLU}, loss=entropy)
    expected = train(config | {"callbacks": [Count], "epochs": 1}, tmp_path).predict(np.ones((3, 64)))

    def forget():
        monkeypatch.setattr("mlgym.config.given._by_run", {})
        for key in [key for key, component in components().items() if "given" in component.traits]:
            del components()[key]

    forget()
    pd.testing.assert_frame_equal(mlgym.load(tmp_path).predict(np.ones((3, 64))), expected)
    assert mlgym.resume(tmp_path, epochs=2, quiet=True).epochs()["count"].tolist() == [1, 2]
    forget()
    monkeypatch.setattr(Small, "forward", lambda self, x: self.layers(x))
    with pytest.raises(mlgym.InputError, match="`Small`, or a function that it uses, is not as it was"):
        mlgym.load(tmp_path).predict(np.ones((3, 64)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": pd.DataFrame(X)}, "'use': 'table', 'frame': frame"),
        ({"loss": nn.MSELoss()}, "such as 'mse'"),
        ({"optimizer": torch.optim.SGD(nn.Linear(1, 1).parameters())}, "Give the class"),
        ({"model": {"use": Small, "widht": 3}}, "Did you mean 'width'"),
        ({"metrics": [accuracy]}, "higher_is_better"),
        ({"callbacks": [lambda job: None]}, "A callback is a class"),
        ({"callbacks": [Count(number for number in [1])]}, "cannot be copied"),
    ],
)
def test_mistakes(changes, message):
    with pytest.raises(mlgym.InputError, match=message):
        read_study(base(**changes))
