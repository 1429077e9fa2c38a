"""One job in training: its objects, its history and its decisions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from datastack import default_storage
from mlgym.backends.torch.batch_source import BatchSource
from mlgym.backends.torch.hooks import takes
from mlgym.backends.torch.initial_weights import load_initial_weights
from mlgym.backends.torch.module_state import State, copied, restore, snapshot
from mlgym.backends.torch.network import build_network, named
from mlgym.backends.torch.randomness import ORDER, seed_globally
from mlgym.backends.work_item import JobSpec
from mlgym.components.loss_terms import FunctionModule
from mlgym.components.optimizers import share_out
from mlgym.components.strategies import oriented
from mlgym.config.schema import directions, first_selectable, monitored
from mlgym.core.batch import Batch, Predictions
from mlgym.core.builder import Builder, BuildError
from mlgym.core.errors import InputError
from mlgym.core.job_config import JobConfig, Node, component_of, dereferenced

_PARTS = ("sampler", "collator", "trainer", "evaluator", "early_stopping", "checkpointing")


def evaluation_size(job_config: JobConfig) -> int:
    """Rows for each pass without gradients. It ignores the stack's size, so that random draws do too."""
    size = job_config["batch_size"]
    return max(size, min(4 * size, 256))


def is_users(node: Node | None) -> bool:
    """Whether a component may do anything at all. The built-in ones are known to keep to their task."""
    return node is not None and not component_of(node).is_built_in


@dataclass
class Progress:
    trained: int = 0
    stopped: bool = False
    best_epoch: int = 0
    best_metrics: dict[str, float] = field(default_factory=dict)
    scores: list[float] = field(default_factory=list)  # of `select`, with higher better
    watched: list[float] = field(default_factory=list)  # what early stopping follows
    kept: list[int] = field(default_factory=list)
    latest_metrics: dict[str, float] = field(default_factory=dict)  # only for callbacks
    stop_asked: bool = False  # by a callback, for the end of this epoch
    in_eval_mode: list[int] = field(default_factory=list)  # positions of the modules that a callback trains so
    terms: dict[str, tuple[float, int]] = field(default_factory=dict)  # this epoch's sums and rows, by a term's name
    logged: dict[str, Any] = field(default_factory=dict)  # by callbacks in this epoch; see `logbook`
    logged_bytes: int = 0  # in earlier epochs


class Member:
    def __init__(self, job: JobSpec, source: BatchSource, base: Path) -> None:
        self.job, self.source, self.config = job, source, job.job_config
        self.builder = builder = Builder(base, {"data": source.data}, storage=default_storage())
        self.network = build_network(self.config, job.seed, job.data, job.fitted, builder, source.device)
        self.parts: dict[str, Any] = {key: builder.root(self.config, key) for key in _PARTS}
        self.callbacks = [builder.build(node) for node in self.config.get("callbacks", [])]
        self.parts |= {"callbacks": self.callbacks} if self.callbacks else {}
        self.higher_is_better = {f"val/{name}": higher for name, higher in directions(self.config).items()}
        # BatchNorm cannot train on one row. The order is new each epoch, so no row is always left out.
        self.smallest_batch = 1 + any(isinstance(m, nn.modules.batchnorm._BatchNorm) for m in self.network.modules())
        self.progress = Progress()
        self.best: State | None = None
        self.loss_sum = 0.0  # of the epoch under way
        self.drawn_order: np.ndarray | None = None  # of the epoch under way, where a second draw might differ
        self.build_optimizers(self.config, self.network.optimizable())

    def build_optimizers(self, config: JobConfig, parameters: dict[str, nn.Parameter]) -> None:
        nodes = [dereferenced(node) for node in config["optimizer"]]
        self.optimizers: list[Any] = []
        self.schedulers: list[Any] = []
        self.schedule_every: str | None = None
        if not parameters:  # such a model is only scored
            return
        try:
            shares: list[Any] = share_out(parameters, [node.get("parameters") for node in nodes])
        except InputError as error:
            raise BuildError(nodes[0]) from error
        shares = [share or [{"params": []}] for share in shares]  # torch takes an empty group, but no empty list
        self.optimizers = [self.builder.build(node, params=share) for node, share in zip(nodes, shares, strict=True)]
        for optimizer in self.optimizers:
            if not any(group["params"] for group in optimizer.param_groups):
                vars(optimizer)["_opt_called"] = True  # a stack never steps it, of which its scheduler would warn
        if node := config["scheduler"]:
            self.schedule_every = dereferenced(node).get("every") or component_of(node).trait("every", "epoch")
            steps = config["epochs"]
            if self.schedule_every == "step":
                steps *= math.ceil(math.ceil(len(self.order(1)) / config["batch_size"]) / config["accumulate"])
            higher = self.higher_is_better.get(monitored(config, "scheduler"), False)
            self.schedulers = [
                self.builder.build(dereferenced(node), optimizer=optimizer, total_steps=steps, higher_is_better=higher)
                for optimizer in self.optimizers
            ]
            if self.schedule_every == "step" and isinstance(self.schedulers[0], ReduceLROnPlateau):
                raise InputError("A scheduler that follows a metric steps once each epoch. Remove `every: step`.")

    def optimized(self) -> list[torch.Tensor]:
        return [p for optimizer in self.optimizers for group in optimizer.param_groups for p in group["params"]]

    def overrides_zero_grad(self) -> bool:
        usual = torch.optim.Optimizer.zero_grad
        return any(getattr(optimizer.zero_grad, "__func__", None) is not usual for optimizer in self.optimizers)

    def zero_gradients(self) -> bool:
        """Calls the optimizers' `zero_grad`. True if a weight still has a gradient."""
        for optimizer in self.optimizers:
            optimizer.zero_grad()
        return any(parameter.grad is not None for parameter in self.optimized())

    def batches(self, split: str) -> "Batches":
        return Batches(self, self.job.fold.splits[split])

    @torch.no_grad()
    def prepare(self) -> None:
        """Let the model and the loss measure the training rows before the first step."""
        network = self.network
        loss = network.loss.function if isinstance(network.loss, FunctionModule) else network.loss
        load_initial_weights(network.model, self.job)
        for owner, arguments in ((network.model, ()), (loss, (network.model,))):
            if hasattr(owner, "prepare"):
                seed_globally(self.job.seed)
                network.eval()
                owner.prepare(*arguments, self.batches("train"))  # type: ignore[operator]
                if owner is network.model:  # it may read pretrained weights, but not replace them
                    load_initial_weights(network.model, self.job)
        if network.units and self.optimizers:
            self._fit_units()

    def _fit_units(self) -> None:
        network, train = self.network, self.batches("train")
        assert network.units
        network.units.fit_gradient(train.targets, self.config["loss"])
        if not getattr(network.model, "in_target_units", False):
            spread_out = Batches(self, train.rows[:: max(1, len(train.rows) // evaluation_size(self.config))])
            before, batch = copied(snapshot(network.eval())), next(iter(spread_out))
            with torch.enable_grad():  # the last operation shows whether the output is bounded
                untrained = named(network.model.forward(batch.x))
            restore(network, before, self.source.device)
            network.units.fit_outputs(train.targets, untrained, batch.y, hasattr(network.model, "prepare"))

    @torch.no_grad()
    def finalize(self) -> None:
        """Let the model and the loss fit whatever they fit after training. A loss may ask for the model first."""
        for hook in self.network.hooks("finalize"):
            seed_globally(self.job.seed)
            self.network.eval()
            hook(*[self.network.model] * (takes(hook) == 3), self.batches("train"), self.batches("val"))

    def order(self, epoch: int) -> np.ndarray:
        """The rows of an epoch, in the order of its batches."""
        if self.drawn_order is not None:
            return self.drawn_order
        size, batches = self.config["batch_size"], self.config["batches_per_epoch"]
        if batches:  # epochs are slices of one endless sequence of passes
            start, length = (epoch - 1) * batches * size, len(self._pass(1))
            passes = range(start // length, math.ceil((start + batches * size) / length))
            return np.concatenate([self._pass(index + 1) for index in passes])[start % length :][: batches * size]
        rows = self._pass(epoch)
        last = len(rows) % size
        if self.config["drop_last"] or last < self.smallest_batch:
            rows = rows[: len(rows) - last]
        if not len(rows):
            raise InputError(f"The {last} training rows make no batch. Lower `batch_size`, or turn off `drop_last`.")
        return rows

    def _pass(self, number: int) -> np.ndarray:
        train, rng = self.job.fold.train, np.random.default_rng([self.job.seed, ORDER, number])
        return train[np.asarray(self.parts["sampler"](self.source.data.targets[train], rng))]

    def take_scores(self, metrics: dict[str, float]) -> bool:
        """Count an epoch. True when it is the best so far, or when none that may be selected has had a score yet."""
        progress, select = self.progress, self.config["select"]
        self.loss_sum, self.drawn_order, progress.terms = 0.0, None, {}
        score = oriented(metrics[select], self.higher_is_better.get(select, False))  # a loss's term has no entry
        best = progress.scores[progress.best_epoch - 1] if progress.best_epoch else -math.inf
        progress.trained += 1
        progress.scores.append(score if progress.trained >= first_selectable(self.config) else -math.inf)
        if improved := score > best or best == -math.inf:
            progress.best_epoch, progress.best_metrics = progress.trained, metrics
        return improved

    def end_epoch(self, metrics: dict[str, float]) -> None:
        """Step the schedulers, and decide whether to stop."""
        config, progress = self.config, self.progress
        progress.latest_metrics = metrics if self.callbacks else {}
        if config["scheduler"] and self.schedule_every == "epoch":
            monitors = component_of(config["scheduler"]).trait("monitors")
            for scheduler in self.schedulers:
                if monitors or isinstance(scheduler, ReduceLROnPlateau):
                    scheduler.step(metrics[monitored(config, "scheduler")])
                else:
                    scheduler.step()
        is_too_early = progress.trained < first_selectable(config) < math.inf
        if (should_stop := self.parts["early_stopping"]) and not is_too_early:
            name = monitored(config, "early_stopping")
            progress.watched.append(metrics[name])
            progress.stopped = bool(should_stop(progress.watched, self.higher_is_better.get(name, False)))


@dataclass(frozen=True)
class Batches:
    """A split's preprocessed rows, in order, for hooks and evaluators. It can be iterated more than once."""

    member: Member
    rows: np.ndarray

    @property
    def targets(self) -> torch.Tensor:
        """Of all rows, without loading their inputs."""
        return self.member.source.y[self.rows]

    def predict(self, x: Any) -> Predictions:
        """With the model and its post-processors."""
        return self.member.network.predictor.predict(x)

    def __iter__(self) -> Iterator[Batch]:
        member = self.member
        for rows in torch.from_numpy(self.rows).to(member.source.device).split(evaluation_size(member.config)):
            yield member.network.batch(*member.source.fetch(rows, member.parts["collator"]))
