"""A stacked job does the arithmetic of a lone one. Whole runs are compared in float64, where rounding stays small."""

import random

import pytest
import torch
from torch import nn

import mlgym
from support.gpu import DEVICES
from support.runs import assert_same_run, blobs, small, stack_sizes, sweep, train, weights

GRID = {"seed": sweep(0, 1), "optimizer": {"use": "adam", "lr": sweep(0.1, 0.003), "weight_decay": sweep(0, 0.01)}}
STOPPING = {"epochs": 10, "early_stopping": {"use": "patience", "epochs": 2}}


def both_ways(tmp_path, device="cpu", **changes):
    config = small(tmp_path, precision="float64", **GRID | changes)
    stacked = train(config, tmp_path / "stacked", device=device)
    alone = train(config, tmp_path / "alone", stack=False)
    assert set(stack_sizes(alone)) == {1}
    assert_same_run(stacked, alone, 1e-8)
    return stacked


def reasons(results):
    return {stack["reason"] for stack in results.state.stacks.values()}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "model",
    [
        {"use": "mlp", "hidden": [8, 4]},
        {"use": "mlp", "hidden": [8, 4], "dropout": 0.3},
        {"use": "mlp", "hidden": [8], "batch_norm": True},
        {"use": "conv_net", "channels": [2, 3], "hidden": [5], "dropout": 0.1},
        {"use": "dae", "hidden": [5, 3], "boundary": 1.0},
    ],
    ids=["mlp", "dropout", "batch_norm", "convolution", "dae"],
)
def test_built_in_models(tmp_path, model, device):
    data = blobs(tmp_path, shape=(1, 6, 6) if model["use"] == "conv_net" else None)
    # A bias before BatchNorm has a gradient of pure rounding, which Adam blows up unless `eps` is well above it.
    optimizer = GRID["optimizer"] | {"eps": 1e-5}
    loss = {"loss": {"use": "dae", "rest_weight": sweep(0.01, 0.5)}} if model["use"] == "dae" else {}
    stacked = both_ways(
        tmp_path, device, data=data, model=model, optimizer=optimizer, select="val/auroc", **STOPPING | loss
    )
    assert stack_sizes(stacked) == [len(stacked.state.jobs)]
    assert len({job.result.trained for job in stacked.state.jobs.values()}) > 1


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "changes",
    [
        {"optimizer": {"use": "adamw", "lr": sweep(0.1, 0.01), "betas": [sweep(0.5, 0.9), 0.99]}},
        {"optimizer": {"use": "sgd", "lr": 0.1, "momentum": sweep(0, 0.9), "weight_decay": sweep(0, 0.1)}},
        {"optimizer": {"use": "sgd", "lr": sweep(0.1, 0.01), "momentum": 0.9, "nesterov": True}},
        {"optimizer": {"use": "adadelta", "rho": sweep(0.5, 0.9), "weight_decay": 0.1}},
        {"optimizer": {"use": "rmsprop", "lr": sweep(0.1, 0.01)}},
        {"optimizer": {"use": "nadam", "lr": sweep(0.1, 0.01)}},
        {"optimizer": [{"use": "sgd", "lr": sweep(0.1, 0.5), "parameters": ["layers.0"]}, {"use": "adam"}]},
        {"clip_norm": sweep(None, 0.05, 1.0)},
        {"accumulate": 4, "clip_norm": 0.2},
        {"scheduler": {"use": "step_lr", "step_size": sweep(1, 2), "gamma": 0.5}},
        {"scheduler": {"use": "one_cycle_lr"}, "accumulate": 2},
        {"scheduler": {"use": "reduce_lr_on_plateau", "patience": 0}},
        {"sampler": "balanced", "batches_per_epoch": 4},
        {"preprocess": ["standardize", {"use": "noise"}]},
        {"loss": {"use": "cross_entropy", "label_smoothing": sweep(0, 0.2)}, "select": "val/auroc"},
    ],
    ids=lambda changes: str(changes)[:60],
)
def test_settings_that_are_held_for_each_member(tmp_path, changes, device):
    stacked = both_ways(tmp_path, device, **STOPPING | {"epochs": 5} | changes)
    assert stack_sizes(stacked) == [len(stacked.state.jobs)]


def test_the_last_member_left_goes_on_alone(tmp_path):
    @mlgym.register("early_stopping", "after")
    def after(values, higher_is_better, epochs: int):
        return len(values) == epochs

    both_ways(tmp_path, seed=0, optimizer="adam", early_stopping={"use": "after", "epochs": sweep(1, 2, 4)})


@pytest.mark.parametrize("accumulate", [1, 2])
def test_folds_of_very_different_sizes(tmp_path, accumulate):
    @mlgym.register("validator", "uneven")
    def uneven(data):
        return [mlgym.Fold(list(range(size)), list(range(100, 100 + size // 2))) for size in (64, 33, 48, 50, 99)]

    model = {"use": "mlp", "hidden": [8], "batch_norm": True, "dropout": 0.2}
    optimizer = {"use": "adam", "lr": sweep(0.1, 0.01), "eps": 1e-5}
    stacked = both_ways(tmp_path, validation="uneven", model=model, optimizer=optimizer, accumulate=accumulate)
    assert stack_sizes(stacked) == [20]


@pytest.mark.parametrize(
    "optimizer",
    [
        {"use": sweep("adam", "adamw")},
        {"use": "sgd", "momentum": sweep(0, 0.9)},
        {"use": "sgd", "momentum": 0.9, "nesterov": True},
    ],
    ids=["adam", "sgd", "nesterov"],
)
def test_the_update_formula_of_a_gpu_equals_the_fused_kernel(tmp_path, monkeypatch, optimizer):
    monkeypatch.setattr("mlgym.backends.torch.stacking.flat_optimizers.is_gpu", lambda device: True)
    both_ways(tmp_path, optimizer=optimizer | {"lr": sweep(0.1, 0.01), "weight_decay": 0.1})


def test_hooks_and_unused_weights(tmp_path):
    @mlgym.register("model", "hooked")
    class Hooked(nn.Module):
        def __init__(self, data, limit: mlgym.PerMember = 1.0):
            super().__init__()
            self.linear, self.spare, self.limit = nn.Linear(data.n_features, 2), nn.Linear(2, 2), limit
            self.register_buffer("centre", torch.zeros(data.n_features))
            self.threshold = 0.0

        def forward(self, x):
            logits = self.linear(x - self.centre + 0.1 * torch.randn_like(x))
            return {"logits": logits, "reject": logits[:, 0] < self.threshold}

        def prepare(self, train):
            self.centre.copy_(torch.cat([batch.x for batch in train]).amax(0))

        def after_step(self, batch):
            self.centre.mul_(0.9).add_(0.1 * batch.x.mean(0))
            self.linear.weight.copy_(self.linear.weight.clamp(-self.limit, self.limit))

        def finalize(self, train, val):
            self.threshold = float(torch.cat([self.linear(batch.x)[:, 0] for batch in val]).median())

    stacked = both_ways(tmp_path, model={"use": "hooked", "limit": sweep(0.05, 0.1)})
    assert stack_sizes(stacked) == [16]
    model = stacked.model().model
    assert model.threshold != 0
    assert model.linear.weight.abs().max() <= model.limit


class Recurrent(nn.Module):
    def __init__(self, data):
        super().__init__()
        self.lstm, self.head = nn.LSTM(3, 6, proj_size=4, batch_first=True), nn.Linear(4, 2)

    def forward(self, x):
        return self.head(self.lstm(x.view(-1, 2, 3))[0][:, -1])


class PlainTensor(nn.Module):
    def __init__(self, data):
        super().__init__()
        self.projection, self.head = torch.randn(6, 6, dtype=torch.float64), nn.Linear(6, 2)

    def forward(self, x):
        return self.head(x @ self.projection)


class Closure(nn.Module):
    def __init__(self, data):
        super().__init__()
        projection = torch.randn(6, 6, dtype=torch.float64)
        self.project, self.head = lambda x: x @ projection, nn.Linear(6, 2)

    def forward(self, x):
        return self.head(self.project(x))


class Padded(nn.Module):
    def __init__(self, data):
        super().__init__()
        self.embedding, self.head = nn.Embedding(4, 3, padding_idx=0), nn.Linear(18, 2)

    def forward(self, x):
        return self.head(self.embedding((x + 1.5).clamp(0, 3).long()).flatten(1))


class Counting(nn.Module):
    def __init__(self, data):
        super().__init__()
        self.head, self.steps = nn.Linear(6, 2), 0

    def forward(self, x):
        self.steps += self.training
        return self.head(x) * min(1, self.steps / 10)


class Rebinding(nn.Module):
    def __init__(self, data):
        super().__init__()
        self.head = nn.Linear(6, 2)
        self.register_buffer("mean", torch.zeros(6))

    def forward(self, x):
        if self.training:
            self.mean = 0.5 * self.mean + 0.5 * x.mean(0)
        return self.head(x - self.mean)


class Hooked(nn.Linear):
    def __init__(self, data):
        super().__init__(6, 2)
        self.weight.register_hook(lambda grad: grad.clamp(-5, 5))


class Skipping(nn.Linear):
    def __init__(self, data):
        super().__init__(6, 2)

    def forward(self, x):
        return super().forward(x * (not self.training or random.random() > 0.05))


def test_a_tiny_number_that_is_kept_out_of_sight_is_each_members_own(tmp_path):
    @mlgym.register("loss", "hiding")
    def hiding(extra: mlgym.PerMember):
        return lambda predictions, batch: (predictions["logits"][:, 0] - batch.y - 2 * extra).square()

    results = both_ways(tmp_path, loss={"use": "hiding", "extra": sweep(0, 1e-6)}, select="val/auroc")
    assert stack_sizes(results) == [16]


def test_an_optimizer_that_replaces_the_weights_trains_alone(tmp_path):
    @mlgym.register("optimizer", "replacing")
    class Replacing(torch.optim.Optimizer):
        def __init__(self, params):
            super().__init__(params, {})

        def step(self):
            for parameter in self.param_groups[0]["params"]:
                parameter.data = parameter.data - 0.1 * parameter.grad

    (reason,) = reasons(both_ways(tmp_path, optimizer="replacing"))
    assert "its optimizer changes the model" in reason


def test_a_step_with_empty_buffers_stacks(tmp_path):
    assert stack_sizes(both_ways(tmp_path, preprocess=["one_hot"])) == [8]


@pytest.mark.parametrize("model", [PlainTensor, Closure, Padded, Counting, Rebinding, Hooked])
def test_what_vmap_would_get_wrong_is_followed(tmp_path, model):
    mlgym.register("model", "trap")(model)
    results = both_ways(tmp_path, model="trap", optimizer={"use": "adam", "lr": 0.05})
    assert stack_sizes(results) == [2]
    assert all(job.result.metrics["val/auroc"] > 0.7 for job in results.state.jobs.values())
    if model is Padded:
        assert all(not weights(results, job)["predictor.model.embedding.weight"][0].any() for job in results.state.jobs)


@pytest.mark.parametrize(("model", "why"), [(Recurrent, "stack"), (Skipping, "draws random numbers")])
def test_what_cannot_be_followed_trains_alone(tmp_path, model, why):
    mlgym.register("model", "trap")(model)
    results = both_ways(tmp_path, model="trap", optimizer={"use": "adam", "lr": 0.05})
    assert stack_sizes(results) == [1, 1]
    assert all(why in reason for reason in reasons(results))


def test_a_member_that_diverges_harms_no_other(tmp_path):
    config = small(tmp_path, precision="float64", clip_norm=sweep(None, 1e300))
    mixed = train(config | {"optimizer": {"use": "sgd", "lr": sweep(1e200, 0.1)}}, tmp_path / "mixed")
    healthy = train(config | {"optimizer": {"use": "sgd", "lr": 0.1}}, tmp_path / "healthy")
    assert stack_sizes(mixed) == [4]
    assert mixed.jobs()["val/loss"].isna().sum() == 2
    for name, job in healthy.state.jobs.items():
        assert mixed.state.jobs[name].result.metrics == pytest.approx(job.result.metrics, abs=1e-9)


@pytest.mark.parametrize(
    "model", [{"use": "mlp", "dropout": 0.2, "batch_norm": True}, {"use": "dae", "fit_boundary": False}]
)
def test_one_step_in_float32(tmp_path, model):
    config = small(tmp_path, model=model, epochs=1, batches_per_epoch=1, seed=sweep(0, 1, 2, 3))
    config["optimizer"] = {"use": "sgd", "lr": 1.0}  # so the weights move by exactly the gradient
    stacked, alone = train(config, tmp_path / "stacked"), train(config, tmp_path / "alone", stack=False)
    assert stack_sizes(stacked) == [4]
    for job in stacked.state.jobs:
        torch.testing.assert_close(weights(stacked, job), weights(alone, job), rtol=1e-6, atol=1e-6)


def test_bfloat16_stacks_and_stays_near_float32(tmp_path):
    config = small(tmp_path, seed=sweep(0, 1))
    narrow, full = train(config | {"precision": "bfloat16"}, tmp_path / "a"), train(config, tmp_path / "b")
    assert stack_sizes(narrow) == [2]
    differences = (narrow.jobs()["val/loss"] - full.jobs()["val/loss"]).abs()
    assert 0 < differences.max() < 0.02
