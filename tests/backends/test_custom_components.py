"""Every kind of component can be replaced from outside."""

import numpy as np
import pytest
import torch
from torch import nn

import mlgym
from support.runs import assert_same_run, blobs, small, stack_sizes, sweep, train


def test_one_run_made_only_of_the_users_components(tmp_path):
    arrays = np.load(blobs(tmp_path)["path"])
    x, y = arrays["x"], arrays["y"]

    @mlgym.register("data", "mine")
    def data(rows: int):
        return x[:rows], y[:rows]

    @mlgym.register("validator", "mine")
    def validator(data, cut: int = 80):
        return [mlgym.Fold(np.arange(cut), np.arange(cut, len(data.rows)))]

    @mlgym.register("preprocess", "mine")
    class Shrink(nn.Module):
        def fit(self, batches):
            self.largest = torch.cat(list(batches)).abs().amax(0)

        def forward(self, x):
            return (x / self.largest)[:, :4]

    @mlgym.register("model", "mine", default_loss="mine")
    def model(data):
        return nn.Linear(data.n_features, data.n_classes)

    @mlgym.register("post_processor", "mine")
    def post_processor(predictions):
        return {"margin": predictions["logits"][:, 1] - predictions["logits"][:, 0]}

    @mlgym.register("loss", "mine")
    def loss(predictions, batch, margin: mlgym.PerMember = 1.0):
        return (margin - predictions["margin"] * (2 * batch.y - 1)).relu()

    @mlgym.register("metric", "mine", higher_is_better=False)
    def metric(predictions, targets, factor: float = 1.0):
        return factor * ((predictions["margin"] > 0) != targets).double().mean()

    @mlgym.register("optimizer", "mine")
    class Signs(torch.optim.Optimizer):
        def __init__(self, params, lr: float):
            super().__init__(params, {"lr": lr})

        def step(self):
            for parameter in self.param_groups[0]["params"]:
                parameter.data -= self.param_groups[0]["lr"] * parameter.grad.round(decimals=6).sign()

    @mlgym.register("scheduler", "mine")
    def scheduler(optimizer):
        return torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 1 / (1 + epoch))

    @mlgym.register("sampler", "mine")
    def sampler(targets, rng):
        return rng.permutation(len(targets))[:50]

    @mlgym.register("collator", "mine")
    def collator(rows):
        return torch.tensor(np.stack([sample for sample, _ in rows])) * 2, torch.tensor([target for _, target in rows])

    @mlgym.register("evaluator", "mine", higher_is_better={"rows": True})
    def evaluator(model, batches):
        return {"rows": sum(len(model(batch.x)) for batch in batches)}

    @mlgym.register("early_stopping", "mine")
    def early_stopping(values, higher_is_better):
        return len(values) == 4

    @mlgym.register("checkpointing", "mine")
    def checkpointing(scores):
        return [1, len(scores)]

    keys = (
        "validation preprocess model post_processors scheduler sampler collator evaluator early_stopping checkpointing"
    )
    config = dict.fromkeys(keys.split(), "mine") | {
        "data": {"use": "mine", "rows": 140},
        "loss": {"use": "mine", "margin": sweep(0.5, 1)},
        "optimizer": {"use": "mine", "lr": sweep(0.1, 0.05)},
        "metrics": [{"use": "mine", "factor": 100, "name": "error"}],
        "select": "val/error",
        "epochs": 9,
        "batch_size": 16,
        "precision": "float64",
    }
    results = train(config, tmp_path / "run")
    assert stack_sizes(results) == [4]
    assert_same_run(results, train(config, tmp_path / "alone", stack=False), 1e-8)
    job = results.state.jobs[results.best_job]
    assert (job.result.trained, sorted(job.kept), job.result.metrics["val/rows"]) == (4, [1, 4], 60)
    assert job.history.curve("train/lr")[1:] / job.history.curve("train/lr")[0] == pytest.approx([1 / 2, 1 / 3, 1 / 4])
    wrong = (results.predict(x[80:140])["prediction"] != y[80:140]).mean()
    assert job.result.metrics["val/error"] == pytest.approx(100 * wrong)
    assert wrong < 0.35
    assert len(list((tmp_path / "run" / "checkpoints").iterdir())) == 3  # epochs 1 and 4, and the last state


def test_a_trainer_replaces_the_step(tmp_path):
    @mlgym.register("trainer", "by_hand")
    def by_hand(model, loss, batch, optimizers, steps: int = 1):
        for _ in range(steps):
            value = loss(model(batch.x), batch).mean()
            optimizers[0].zero_grad()
            value.backward()
            optimizers[0].step()
        return value

    config = small(tmp_path, seed=sweep(0, 1), model={"use": "mlp", "dropout": 0.2})
    usual = train(config, tmp_path / "usual", stack=False).jobs()
    stepped = train(config | {"trainer": {"use": "by_hand", "steps": sweep(1, 2)}}, tmp_path / "own")
    assert {stack["reason"] for stack in stepped.state.stacks.values()} >= {"it has its own trainer"}
    losses = stepped.jobs().groupby("trainer.steps")["val/loss"].apply(list)
    assert losses[1] == usual["val/loss"].tolist() != losses[2]


def test_a_map_style_dataset_with_dict_inputs_of_any_length(tmp_path):
    @mlgym.register("data", "sequences")
    class Sequences(torch.utils.data.Dataset):
        def __len__(self):
            return 120

        def __getitem__(self, index):
            return [1 + index % 2] * (1 + index % 5), ["even", "odd"][index % 2]

    @mlgym.register("collator", "pad")
    def pad(rows):
        tokens = nn.utils.rnn.pad_sequence([torch.as_tensor(sample) for sample, _ in rows], batch_first=True)
        return {"tokens": tokens, "mask": tokens > 0}, [target for _, target in rows]

    @mlgym.register("model", "bag")
    class Bag(nn.Module):
        def __init__(self, data):
            super().__init__()
            self.embedding = nn.Embedding(3, data.n_classes)

        def forward(self, x):
            return (self.embedding(x["tokens"]) * x["mask"][..., None]).sum(1)

    config = {
        "data": "sequences",
        "collator": "pad",
        "model": "bag",
        "epochs": 8,
        "batch_size": 8,
        "metrics": "accuracy",
    }
    results = train(
        config | {"seed": sweep(0, 1), "optimizer": {"use": "adam", "lr": 0.1}}, tmp_path / "run", workers=1
    )
    assert results.jobs()["test/accuracy"].tolist() == [1, 1]


def test_a_built_in_is_replaced_only_on_purpose(tmp_path):
    def linear(data):
        return nn.Linear(data.n_features, data.n_classes)

    with pytest.raises(mlgym.InputError, match="replace=True"):
        mlgym.register("model", "mlp")(linear)
    mlgym.register("model", "mlp", replace=True)(linear)
    assert isinstance(train(small(tmp_path, model="mlp"), tmp_path / "run").model().model, nn.Linear)


def test_a_step_whose_fit_cannot_be_stored_is_refused(tmp_path):
    @mlgym.register("preprocess", "estimator")
    class Estimator(nn.Module):
        def fit(self, batches):
            self.learned = object()

    results = mlgym.run(small(tmp_path, preprocess="estimator"), tmp_path / "run", workers=0, quiet=True)
    assert "`learned` holds an object of type object" in next(iter(results.failed.values()))


def test_a_loss_that_averages_is_told_so(tmp_path):
    mlgym.register("loss", "mean")(lambda predictions, batch: predictions["logits"].mean())
    results = mlgym.run(small(tmp_path, loss="mean"), tmp_path / "run", workers=0, quiet=True)
    assert "one value for each of the 16 rows" in next(iter(results.failed.values()))


def test_a_loss_that_belongs_to_no_module(tmp_path):
    scope = {}
    exec("def squared(predictions, batch):\n    return predictions['logits'].square().sum(1)", scope)
    mlgym.register("loss", "squared")(scope["squared"])
    (job,) = train(small(tmp_path, loss="squared", epochs=1), tmp_path / "run").state.jobs.values()
    assert job.result.metrics["val/loss"] > 0
