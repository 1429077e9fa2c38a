"""Things that research code does to a model while it trains, who does them, and a plain loop over the same objects."""

import os
from collections import deque
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrize, prune

import mlgym

TRAIN, VAL, TEST = np.arange(90), np.arange(90, 120), np.arange(120, 150)
BATCH, BATCHES, EPOCHS = 8, 12, 6

SETTINGS = {"gain": 1.0}
SHIFT = 0.0


@dataclass
class Ramp:
    steps: int = 0


class Options(dict):
    weight = 1.0


class Symmetric(nn.Module):
    def forward(self, weight):
        return (weight + weight.T) / 2


def reset_globals():
    global SHIFT
    SETTINGS["gain"], SHIFT, Net.scale, os.environ["IDIOM_GAIN"] = 1.0, 0.0, 1.0, "1"


class Net(nn.Module):
    """`habits` are what its forward pass does all along."""

    scale = 1.0

    def __init__(self, habits: list[str] = (), changes: list[str] = (), at: int = 0, by: str = ""):
        super().__init__()
        reset_globals()
        self.first, self.middle, self.last = nn.Linear(6, 5), nn.Linear(5, 5), nn.Linear(5, 2)
        self.norm = nn.BatchNorm1d(5) if "batch_norm" in habits else nn.Identity()
        self.soft, self.hard = nn.Tanh(), nn.Softsign()
        self.act, self.extra = self.soft, None
        self.middle.requires_grad_(False)
        self.first.weight.mask = torch.ones(5, 6, dtype=torch.float64)
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("steps", torch.zeros(()))
        self.number, self.ramp, self.options, self.recent = 1.0, Ramp(), Options(), deque([1.0], maxlen=3)
        self.table, self.detaches, self.function = np.ones(2), False, torch.tanh
        self.rng, self.habits = np.random.default_rng(5), list(habits)
        self.generator = torch.Generator().manual_seed(3)
        self.trigger, self.by = Trigger(changes, at), by

    def forward(self, x):
        if self.training and self.by == "forward":
            self.trigger(self)
        if self.training and "own_generator" in self.habits:
            x = x + 0.1 * torch.randn(x.shape, generator=self.generator, dtype=x.dtype)
        if self.training and "numpy_generator" in self.habits:
            x = x * self.rng.uniform(0.9, 1.1)
        hidden = self.act(self.norm(functional.linear(x, self.first.weight * self.first.weight.mask, self.first.bias)))
        if "reversal" in self.habits and hidden.requires_grad:
            strength = 1 - (self.steps / 40).clamp(max=1) * 1.5
            hidden.register_hook(lambda grad: grad * strength)
        hidden = self.function(self.middle(hidden.detach() if self.detaches else hidden))
        hidden = hidden if self.extra is None else hidden + self.extra(hidden)
        gain = self.number * self.scale * SETTINGS["gain"] * self.options.weight * float(os.environ["IDIOM_GAIN"])
        gain *= (1 + self.ramp.steps / 50) * sum(self.recent) / len(self.recent) * self.table[0]
        penalty = x.new_zeros(())
        if "l1" in self.habits:
            sizes = [p.abs().sum() for p in self.parameters() if p.requires_grad]
            penalty = 1e-3 * (self.steps / 40).clamp(max=1) * sum(sizes)
        return {"logits": self.last(hidden + SHIFT) * float(gain) / self.temperature, "penalty": penalty}

    def after_step(self):
        self.steps += 1
        if "counter" in self.habits:
            self.ramp.steps += 1
        if self.by == "model":
            self.trigger(self)


def larger_half(weight):
    return (weight.abs() > weight.abs().median()).to(weight.dtype).detach()


def hook_gradient(net, _):
    keep = larger_half(net.last.weight)
    net.last.weight.register_hook(lambda grad: grad * keep)


def set_shift(*_):
    global SHIFT
    SHIFT = 0.2


def grow(net, optimizer):
    with torch.random.fork_rng():
        torch.manual_seed(9)
        net.extra = nn.Linear(5, 5).double()
    if optimizer:
        optimizer.add_param_group({"params": list(net.extra.parameters()), "lr": 0.02})


def shrink_in_place(net, _):
    with torch.no_grad():
        net.last.weight.mul_(0.5)


CHANGES = {
    "freeze": lambda net, _: net.first.requires_grad_(False),
    "freeze_some": lambda net, _: net.first.requires_grad_(bool(net.last.bias.sum() > 0)),
    "unfreeze": lambda net, _: net.middle.requires_grad_(True),
    "swap_module": lambda net, _: setattr(net, "act", net.hard),
    "new_module": lambda net, _: setattr(net, "act", nn.ELU(0.5)),
    "swap_function": lambda net, _: setattr(net, "function", functional.softplus),
    "new_lambda": lambda net, _: setattr(net, "function", lambda h: h.sin()),
    "mask": lambda net, _: setattr(net.first.weight, "mask", larger_half(net.first.weight)),
    "data": lambda net, _: setattr(net.last.weight, "data", net.last.weight.data * larger_half(net.last.weight)),
    "in_place": shrink_in_place,
    "prune": lambda net, _: prune.l1_unstructured(net.last, "bias", 1),
    "parametrize": lambda net, _: parametrize.register_parametrization(net.middle, "weight", Symmetric()),
    "gradient_hook": hook_gradient,
    "forward_hook": lambda net, _: net.last.register_forward_hook(lambda _, __, output: output * 0.8),
    "buffer": lambda net, _: setattr(net, "temperature", net.temperature * 1.3),
    "number": lambda net, _: setattr(net, "number", 0.7),
    "number_of_its_own": lambda net, _: setattr(net, "number", 1 + float(net.last.bias.detach().abs().sum())),
    "helper": lambda net, _: setattr(net.ramp, "steps", 20),
    "dict_attribute": lambda net, _: setattr(net.options, "weight", 1.2),
    "deque": lambda net, _: net.recent.append(2.0),
    "array": lambda net, _: net.table.fill(0.6),
    "detach": lambda net, _: setattr(net, "detaches", True),
    "global": set_shift,
    "global_dict": lambda *_: SETTINGS.update(gain=SETTINGS["gain"] * 1.4),
    "global_of_its_own": lambda net, _: SETTINGS.update(gain=1 + float(net.last.bias.detach().abs().sum())),
    "class_attribute": lambda *_: setattr(Net, "scale", 1.5),
    "environment": lambda *_: os.environ.update(IDIOM_GAIN="1.3"),
    "norm_to_eval": lambda net, _: net.norm.eval(),
    "grow": grow,
    "forget_moments": lambda _, optimizer: optimizer and optimizer.state.clear(),
    "decay": lambda _, optimizer: optimizer and optimizer.param_groups[0].update(weight_decay=0.1),
}
HABITS = ["batch_norm", "l1", "reversal", "counter", "own_generator", "numpy_generator"]
EACH_EPOCH = ["evaluator", "scheduler", "early_stopping", "sampler"]
EACH_STEP = ["step_scheduler", "optimizer", "collator", "model", "loss", "forward"]


class Trigger:
    """Makes its changes when it is called for the `at`-th time."""

    def __init__(self, changes, at):
        self.changes, self.at, self.calls = list(changes), at, 0

    def __call__(self, net, optimizer=None):
        self.calls += 1
        for name in self.changes if self.calls == self.at else ():
            CHANGES[name](net, optimizer)


class Actor:
    """Whichever part it is used as, it calls the model's trigger."""

    def __init__(self, model, changes: list[str], at: int):
        self.held, self.trigger = [model], Trigger(changes, at)

    def act(self, optimizer=None):
        self.trigger(self.held[0], optimizer)


class Evaluator(Actor):
    def __call__(self, model, batches):
        self.act()
        return {}


class Stopper(Actor):
    def __call__(self, values, higher_is_better):
        self.act()
        return False


class Sampler(Actor):
    def __call__(self, targets, rng):
        self.act()
        return rng.permutation(len(targets))


class Collator(Actor):
    def __call__(self, rows):
        if torch.is_grad_enabled():
            self.act()
        return torch.tensor(np.array([x for x, _ in rows])), torch.tensor([y for _, y in rows])


class Scheduler(Actor):
    def __init__(self, optimizer, model, changes: list[str], at: int):
        super().__init__(model, changes, at)
        self.optimizer = optimizer

    def step(self):
        self.act(self.optimizer)


class Optimizer(torch.optim.Adam):
    def __init__(self, params, model, changes: list[str], at: int, lr: float, eps: float):
        super().__init__(params, lr, eps=eps)
        self.actor = Actor(model, changes, at)

    def step(self):
        super().step()
        self.actor.act(self)


class Loss(nn.Module):
    def __init__(self, model=None, changes: list[str] = (), at: int = 0):
        super().__init__()
        self.actor = model and Actor(model, changes, at)

    def forward(self, predictions, batch):
        return functional.cross_entropy(predictions["logits"], batch.y, reduction="none") + predictions["penalty"]

    def after_step(self):
        if self.actor:
            self.actor.act()


ACTORS = {
    "evaluator": ("evaluator", Evaluator),
    "early_stopping": ("early_stopping", Stopper),
    "sampler": ("sampler", Sampler),
    "collator": ("collator", Collator),
    "scheduler": ("scheduler", Scheduler),
    "step_scheduler": ("scheduler", Scheduler),
    "optimizer": ("optimizer", Optimizer),
    "loss": ("loss", Loss),
}


def rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 6)).astype(np.float32).astype(np.float64)
    return x, (x[:, 0] * x[:, 1] + x[:, 2] > 0).astype(np.int64)


def fixed(data):
    return [mlgym.Fold(TRAIN, VAL, {"test": TEST})]


def register():
    for kind, factory in [*ACTORS.values(), ("data", rows), ("validator", fixed)]:
        mlgym.register(kind, "idiom")(factory)
    mlgym.register("model", "idiom_net")(Net)


@dataclass(frozen=True)
class Case:
    habits: tuple[str, ...]
    changes: tuple[str, ...]
    by: str
    at: int
    optimizer: str = "adam"
    clip_norm: float | None = None

    @classmethod
    def drawn(cls, rng):
        by = rng.choice([*EACH_EPOCH * 2, *EACH_STEP])
        at = rng.randint(1, EPOCHS - 1) if by in EACH_EPOCH else rng.randint(2, BATCHES * (EPOCHS - 1))
        habits, changes = rng.sample(HABITS, rng.choice([0, 0, 1, 1, 2])), rng.sample(list(CHANGES), rng.randint(1, 3))
        optimizer = "adam" if by == "optimizer" else rng.choice(["adam", "adam", "sgd", "nadam"])
        return cls(tuple(habits), tuple(changes), by, at, optimizer, rng.choice([None, None, 0.5]))

    @property
    def settings(self):
        # A bias before BatchNorm has a gradient of pure rounding, which Adam blows up unless `eps` is well above it.
        return {"lr": 0.02} | ({"momentum": 0.9} if self.optimizer == "sgd" else {"eps": 1e-5})

    def config(self, seeds):
        action = {"changes": list(self.changes), "at": self.at}
        config = {
            "seed": {"sweep": list(seeds)},
            "epochs": EPOCHS,
            "batch_size": BATCH,
            "precision": "float64",
            "clip_norm": self.clip_norm,
            "data": "idiom",
            "validation": "idiom",
            "model": {"use": "idiom_net", "habits": list(self.habits), "by": self.by} | action,
            "loss": "idiom",
            "optimizer": {"use": self.optimizer} | self.settings,
        }
        if self.by in ACTORS:
            extra = {"optimizer": self.settings, "step_scheduler": {"every": "step"}}.get(self.by, {})
            config[ACTORS[self.by][0]] = {"use": "idiom", "model": {"ref": "model"}} | action | extra
        return config


@dataclass
class Batch:
    y: torch.Tensor


def plain_loop(case, seed):
    """Each epoch's training, validation and test loss. It shares no code with MLgym."""
    x, y = map(torch.from_numpy, rows())
    torch.manual_seed(seed)
    net = Net(case.habits, case.changes, case.at, case.by).double()
    kinds = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD, "nadam": torch.optim.NAdam}
    optimizer, trigger = kinds[case.optimizer](net.parameters(), **case.settings), Trigger(case.changes, case.at)

    def turn_of(*actors, with_optimizer=False):
        if case.by in actors:
            trigger(net, optimizer if with_optimizer else None)

    history = []
    for epoch in range(1, EPOCHS + 1):
        net.train()
        turn_of("sampler")
        total = 0.0
        for batch in torch.from_numpy(np.random.default_rng([seed, 2, epoch]).permutation(TRAIN)).split(BATCH):
            turn_of("collator")
            net.zero_grad()
            loss = Loss()(net(x[batch]), Batch(y[batch])).mean()
            loss.backward()
            if case.clip_norm:
                nn.utils.clip_grad_norm_(net.parameters(), case.clip_norm)
            optimizer.step()
            turn_of("optimizer", with_optimizer=True)
            with torch.no_grad():
                net.after_step()
                turn_of("loss")
            turn_of("step_scheduler", with_optimizer=True)
            total += loss.item() * len(batch)
        with torch.no_grad():
            scores = [Loss()(net.eval()(x[split]), Batch(y[split])).mean().item() for split in (VAL, TEST)]
            turn_of("evaluator")
        history.append([total / len(TRAIN), *scores])
        turn_of("scheduler", with_optimizer=True)
        turn_of("early_stopping")
    return np.array(history)
