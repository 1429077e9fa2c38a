"""A replayed step gives the bits of one that runs in Python, and Python that does more than compute always runs."""

import itertools
import random
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import mlgym
from mlgym.backends.torch.kernels.products import product
from mlgym.backends.torch.replay.tape import Tape
from support.runs import assert_same_run, blobs, small, stack_sizes, sweep, train


@pytest.fixture
def both_ways(tmp_path, monkeypatch):
    """Trains with replays and without, requires the same bits, and gives the number of replays."""
    monkeypatch.setattr("sys.gettrace", lambda: None)  # a coverage tool would turn replays off
    replays, replay = [], Tape.replay
    monkeypatch.setattr(Tape, "replay", lambda tape: replays.append(tape) or replay(tape))

    def compare(reset=lambda: None, **changes):
        config = small(tmp_path, **{"epochs": 6} | changes)
        reset()
        replayed = train(config, tmp_path / "replayed")
        monkeypatch.setattr("mlgym.backends.torch.replay.executor.FEWEST_CALLS", 10**9)
        count = len(replays)
        reset()
        assert_same_run(replayed, train(config, tmp_path / "plain"))
        assert len(replays) == count
        assert stack_sizes(replayed) == [len(replayed.state.jobs)]
        return count

    return compare


@pytest.mark.parametrize("seed", [0, sweep(0, 1, 2)], ids=["alone", "stacked"])
@pytest.mark.parametrize(
    "changes",
    [
        {"model": {"use": "mlp", "dropout": 0.3, "batch_norm": True}, "clip_norm": 0.5},
        {"model": {"use": "conv_net", "channels": [2, 3], "hidden": [5], "dropout": 0.1}},
        {"model": {"use": "dae", "hidden": [5, 3]}, "scheduler": "one_cycle_lr"},
        {"preprocess": ["impute", "standardize", "noise"], "optimizer": "nadam"},
        {"precision": "bfloat16"},
    ],
    ids=["batch_norm", "convolution", "dae", "noise", "bfloat16"],
)
def test_built_in_parts_are_replayed(tmp_path, both_ways, changes, seed):
    assert both_ways(data=blobs(tmp_path, shape=(1, 6, 6)), seed=seed, **changes) > 15


def model(change, **attributes):
    """A linear model whose logits pass through `change(self, logits)`."""

    @mlgym.register("model", "changed")
    class Changed(nn.Module):
        def __init__(self, data):
            super().__init__()
            self.linear, self.spare = nn.Linear(data.n_features, 2), nn.Linear(2, 2)
            for name, make in attributes.items():
                setattr(self, name, make())

        def forward(self, x):
            return change(self, self.linear(x)) if self.training else self.linear(x)

    return "changed"


@pytest.mark.parametrize("seed", [0, sweep(0, 1)], ids=["alone", "stacked"])
def test_a_users_model_with_lists_of_its_own_is_replayed(both_ways, seed):
    def heads(self, logits):
        parts = []
        for factor in self.factors:
            parts.append(logits * factor)
        return sum(parts) + torch.randn_like(logits)

    optimizer = {"use": "adam", "weight_decay": 0.1}
    assert both_ways(model=model(heads, factors=lambda: [1, 0.5]), seed=seed, optimizer=optimizer) > 15


CALLS = [0]
LATE = 25  # of 36 steps, long after a tape would have been tried


def counts_in_an_attribute(self, logits):
    self.calls += 1
    return logits * (1 + (self.calls > LATE))


def counts_in_a_global(self, logits):
    CALLS[0] += 1
    return logits * (1 + (CALLS[0] > LATE))


def counts_in_a_list(self, logits):
    self.seen.append(None)
    return logits * (1 + (len(self.seen) > LATE))


def counts_in_an_iterator(self, logits):
    (calls,) = itertools.islice(self.counter, 1)
    return logits * (1 + (calls > LATE))


@pytest.mark.parametrize(
    "change",
    [
        counts_in_an_attribute,
        counts_in_a_global,
        counts_in_a_list,
        counts_in_an_iterator,
        lambda self, logits: logits * (1 + (random.random() < 0.1)),
        lambda self, logits: logits * (1 + (np.random.rand() < 0.1)),
        lambda self, logits: logits * (1 + (self.rng.random() < 0.1)),
        lambda self, logits: logits * (1 + (torch.poisson(torch.ones(())) == 0)),
        lambda self, logits: logits * (1 + (time.time() < 0)),
        lambda self, logits: logits * 2 if logits.mean() > 0.1 else logits,
        lambda self, logits: logits * (1 + (logits.mean() > 0.1).tolist()),
        lambda self, logits: logits * torch.tensor([1 + (logits.mean() > 0.1)]),
        lambda self, logits: logits + logits[logits > 0].sum(),
        lambda self, logits: print(end="") or logits,
    ],
    ids=itertools.count(),
)
def test_python_that_does_more_than_compute_always_runs(both_ways, change):
    made = {"calls": int, "seen": list, "rng": lambda: np.random.default_rng(0)}
    made |= {"counter": itertools.count} if change is counts_in_an_iterator else {}
    assert both_ways(lambda: CALLS.__setitem__(0, 0), model=model(change, **made)) == 0


@pytest.mark.parametrize("recordable", [True, False])
def test_a_trial_changes_no_tensor(both_ways, recordable):
    def counts(self, logits):
        logits = logits if recordable else logits + logits[logits > 0].sum()
        return logits * (1 + (self.total.add_(1) > LATE)) * self.ones.mean()

    counting = model(counts, total=lambda: torch.zeros(()), ones=lambda: nn.Buffer(torch.ones(1).expand(3)))
    assert bool(both_ways(model=counting)) == recordable


def test_a_refused_recording_lets_the_model_tidy_up(both_ways):
    def pseudo_labels(self, logits):
        self.eval()
        sure = logits[logits > 0].sum()
        self.train()
        return logits + sure

    assert both_ways(model=model(pseudo_labels)) == 0


@pytest.mark.parametrize("seed", range(3))
def test_code_that_only_the_short_batch_reaches(both_ways, seed):
    def pad(logits):
        return logits * random.choice([1, 1, 1, 2])

    both_ways(model=model(lambda self, logits: logits if len(logits) == 16 else pad(logits)), epochs=12, seed=seed)


@pytest.mark.parametrize("seed", range(3))
def test_labels_that_are_soft_in_some_batches(both_ways, seed):
    @mlgym.register("collator", "softens")
    def softens(rows):
        x, y = torch.tensor(np.array([x for x, _ in rows])), torch.tensor([y for _, y in rows])
        return x, y * 0.9 if torch.is_grad_enabled() and random.random() < 0.3 else y

    @mlgym.register("loss", "soft")
    def soft(predictions, batch):
        return (predictions["logits"][:, 1] - batch.y) ** 2

    assert both_ways(collator="softens", loss="soft", seed=seed) > 5


def test_a_hook_that_changes_a_number_at_each_step(both_ways):
    @mlgym.register("model", "annealed")
    class Annealed(nn.Linear):
        def __init__(self, data):
            super().__init__(data.n_features, 2)
            self.steps = 0

        def forward(self, x):
            return super().forward(x) * (1 + (self.steps > LATE))

        def after_step(self):
            self.steps += 1

    assert both_ways(model="annealed") == 0


def test_a_hook_that_freezes_a_layer_within_an_epoch(both_ways):
    @mlgym.register("model", "freezing")
    class Freezing(nn.Sequential):
        def __init__(self, data):
            super().__init__(nn.Linear(data.n_features, 2), nn.BatchNorm1d(2))

        def after_step(self):
            if self[1].num_batches_tracked > LATE:
                self[1].eval()

    both_ways(model="freezing")


class Schedule:
    scale = 1.0


@pytest.mark.parametrize("owner", [Schedule, Schedule(), SimpleNamespace()], ids=["class", "object", "namespace"])
def test_a_number_that_changes_between_epochs_is_heeded(both_ways, owner):
    @mlgym.register("early_stopping", "anneals")
    def anneals(values, higher_is_better):
        owner.scale = 1.0 + (len(values) >= 4)
        return False

    scaled = model(lambda self, logits: logits * owner.scale)
    replays = both_ways(lambda: setattr(owner, "scale", 1.0), model=scaled, early_stopping="anneals")
    assert replays > 10


@pytest.mark.parametrize("seed", [0, sweep(0, 1)], ids=["alone", "stacked"])
def test_a_number_that_a_scheduler_changes_within_an_epoch_is_heeded(both_ways, seed):
    @mlgym.register("scheduler", "anneals", every="step")
    class Anneals(torch.optim.lr_scheduler.LRScheduler):
        def __init__(self, optimizer):
            super().__init__(optimizer)

        def get_lr(self):
            Schedule.scale = 1.0 + (self.last_epoch > LATE)
            return self.base_lrs

    assert both_ways(model=model(lambda self, logits: logits * Schedule.scale), scheduler="anneals", seed=seed) > 5


def test_a_tape_that_gives_other_bits_is_dropped(both_ways, monkeypatch):
    monkeypatch.setattr("mlgym.backends.torch.replay.binding._writing_form", lambda kernel: None)
    monkeypatch.setattr("mlgym.backends.torch.replay.binding._run_and_copy", lambda kernel, results: results[0].zero_())
    assert both_ways() == 1  # its trial


def assert_tape_equals_python(function, *tensors):
    """On other values than those that were recorded. Gives the tape's number of steps."""
    with torch.no_grad():
        tape = Tape(function)
        for tensor in tensors:
            tensor.normal_()
        assert tape.agrees(tape.rehearse(), function())
    return len(tape._steps)


def test_a_tape_leaves_out_what_nothing_uses_but_keeps_what_changes_in_place():
    x, total = torch.randn(4, 3), torch.zeros(3)

    def function():
        torch.stack([x.exp(), x.sin()]).sum(0)
        total.add_((x * 0.1).sum(0))
        return [x > 0.3]

    assert assert_tape_equals_python(function, x, total) == 4


@pytest.mark.parametrize("use", ["none", "reads_product", "reads_old_values", "returns_product", "overwrites"])
def test_a_product_is_written_where_it_would_be_copied_only_if_nothing_can_tell(use):
    a, b, flat = torch.randn(2, 3, 4), torch.randn(2, 4, 5), torch.randn(2, 20)
    place = flat[:, 2:17].view(2, 3, 5)

    def function():
        result = product(a, b)
        seen = {"reads_product": result.sum, "reads_old_values": place.sum, "returns_product": lambda: result}
        output = seen.get(use, lambda: None)()
        if use == "overwrites":
            place.copy_(a[:, :, :1])
        place.copy_(result)
        return [output]

    steps = assert_tape_equals_python(function, a, b, flat)
    assert (steps == 1) == (use == "none")
