"""One job in training: its objects, its history and its decisions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from datastack import default_storage
from mlgym.backends.torch.batch_source import BatchSource
from mlgym.backends.torch.linear import patch_linear
from mlgym.backends.torch.module_state import State, copied, restore, snapshot
from mlgym.backends.torch.network import Network, build_network
from mlgym.backends.torch.randomness import ORDER, seed_globally
from mlgym.backends.work_item import JobSpec
from mlgym.components.optimizers import share_out
from mlgym.components.strategies import oriented
from mlgym.config.schema import directions, monitored
from mlgym.core.batch import Batch
from mlgym.core.errors import InputError
from mlgym.core.job_config import Builder, BuildError, JobConfig, component_of, dereferenced

_PARTS = ("sampler", "collator", "trainer", "evaluator", "early_stopping", "checkpointing")


def evaluation_size(job_config: JobConfig) -> int:
    """Rows for each pass without gradients. It ignores the stack's size, so that random draws do too."""
    size = job_config["batch_size"]
    return max(size, min(4 * size, 256))


@dataclass
class Progress:
    trained: int
    stopped: bool
    best_epoch: int
    best_metrics: dict[str, float]
    scores: list[float]  # of `select`, with higher better
    watched: list[float]  # what early stopping follows
    kept: list[int]


class Member:
    def __init__(self, job: JobSpec, batch_source: BatchSource, base: Path) -> None:
        self.job, self.batch_source, self.job_config = job, batch_source, job.job_config
        builder = Builder(base, {"data": batch_source.data}, storage=default_storage())
        self.network = build_network(job.job_config, job.seed, job.data, job.fitted, builder).to(batch_source.device)
        if job.fitted.state and job.fitted.state["attributes"]:  # `to` moves no plain attribute
            restore(self.network.predictor.preprocess, job.fitted.state, batch_source.device)
        patch_linear(self.network)
        self.parts: dict[str, Any] = {key: builder.root(job.job_config, key) for key in _PARTS}
        self.higher_is_better = {f"val/{name}": higher for name, higher in directions(job.job_config).items()}
        # BatchNorm cannot train on one row. The order is new each epoch, so no row is always left out.
        self.smallest_batch = 1 + any(isinstance(m, nn.modules.batchnorm._BatchNorm) for m in self.network.modules())
        self.build_optimizers(job.job_config, builder)
        self.builder = builder
        self.progress = Progress(0, False, 0, {}, [], [], [])
        self.best: State | None = None
        self.loss_sum = 0.0  # of the epoch under way
        self._sampler_before_epoch: Any = None

    def build_optimizers(self, job_config: JobConfig, builder: Builder) -> None:
        nodes = job_config["optimizer"]
        if not (parameters := self.network.trainable()):
            raise InputError("The model has no parameters to train.")
        try:
            shares = share_out(parameters, [dereferenced(node).get("parameters") for node in nodes])
        except InputError as error:
            raise BuildError(dereferenced(nodes[0])) from error
        self.optimizers = [
            builder.build(dereferenced(node), params=own) for node, own in zip(nodes, shares, strict=True)
        ]
        self.schedulers, self.schedule_every = [], None
        if node := job_config["scheduler"]:
            self.schedule_every = dereferenced(node).get("every") or component_of(node).trait("every", "epoch")
            steps = job_config["epochs"]
            if self.schedule_every == "step":
                steps *= math.ceil(math.ceil(len(self.order(1)) / job_config["batch_size"]) / job_config["accumulate"])
            higher = self.higher_is_better[monitored(job_config, "scheduler")]
            self.schedulers = [
                builder.build(dereferenced(node), optimizer=optimizer, total_steps=steps, higher_is_better=higher)
                for optimizer in self.optimizers
            ]
            if self.schedule_every == "step" and isinstance(self.schedulers[0], ReduceLROnPlateau):
                raise InputError("A scheduler that follows a metric steps once each epoch. Remove `every: step`.")

    def batches(self, split: str) -> "Batches":
        return Batches(self, self.job.fold.splits[split])

    def prepare(self) -> None:
        """Let the model and the loss measure the training rows before the first step."""
        network = self.network
        for module, arguments in ((network.model, ()), (network.loss, (network.model,))):
            if hasattr(module, "prepare"):
                seed_globally(self.job.seed)
                network.eval()
                with torch.no_grad():
                    module.prepare(*arguments, self.batches("train"))  # type: ignore[operator]

    def order(self, epoch: int) -> np.ndarray:
        """The rows of an epoch, in the order of its batches."""
        size, batches = self.job_config["batch_size"], self.job_config["batches_per_epoch"]
        if batches:  # epochs are slices of one endless sequence of passes
            start, length = (epoch - 1) * batches * size, len(self._pass(1))
            passes = range(start // length, math.ceil((start + batches * size) / length))
            return np.concatenate([self._pass(index + 1) for index in passes])[start % length :][: batches * size]
        rows = self._pass(epoch)
        last = len(rows) % size
        if self.job_config["drop_last"] or last < self.smallest_batch:
            rows = rows[: len(rows) - last]
        if not len(rows):
            raise InputError(f"The {last} training rows make no batch. Lower `batch_size`, or turn off `drop_last`.")
        return rows

    def _pass(self, number: int) -> np.ndarray:
        train, rng = self.job.fold.train, np.random.default_rng([self.job.seed, ORDER, number])
        return train[np.asarray(self.parts["sampler"](self.batch_source.data.targets[train], rng))]

    def begin_epoch(self) -> None:
        """A warm start within this epoch draws its order again, from the sampler as it is now."""
        if hasattr(self.parts["sampler"], "state_dict"):
            self._sampler_before_epoch = copied(self.parts["sampler"].state_dict())

    def end_epoch(self, metrics: dict[str, float]) -> bool:
        """Take in an epoch's metrics. True when it is the best so far, or when none has had a score yet."""
        progress, job_config = self.progress, self.job_config
        self.loss_sum, self._sampler_before_epoch = 0.0, None
        score = oriented(metrics[job_config["select"]], self.higher_is_better[job_config["select"]])
        best = progress.scores[progress.best_epoch - 1] if progress.best_epoch else -math.inf
        progress.scores.append(score)
        progress.trained += 1
        if improved := score > best or best == -math.inf:
            progress.best_epoch, progress.best_metrics = progress.trained, metrics
        for scheduler in self.schedulers if self.schedule_every == "epoch" else ():
            follows = isinstance(scheduler, ReduceLROnPlateau) or component_of(job_config["scheduler"]).trait(
                "monitors"
            )
            scheduler.step(*[metrics[monitored(job_config, "scheduler")]] if follows else [])
        if should_stop := self.parts["early_stopping"]:
            name = monitored(job_config, "early_stopping")
            progress.watched.append(metrics[name])
            progress.stopped = bool(should_stop(progress.watched, self.higher_is_better[name]))
        return improved

    def return_to_best(self) -> None:
        """Take up the best epoch's weights, and let the model fit whatever it fits after training."""
        assert self.best
        restore(self.network, self.best, self.batch_source.device)
        if finalize := getattr(self.network.model, "finalize", None):
            seed_globally(self.job.seed)
            self.network.eval()
            with torch.no_grad():
                finalize(self.batches("train"), self.batches("val"))

    def state(self) -> State:
        parts = {key: part.state_dict() for key, part in self.parts.items() if hasattr(part, "state_dict")}
        if self._sampler_before_epoch is not None:
            parts["sampler"] = self._sampler_before_epoch
        return {
            "network": snapshot(self.network),
            "frozen": [name for name, parameter in self.network.named_parameters() if not parameter.requires_grad],
            "best": self.best,
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "schedulers": [s.state_dict() if hasattr(s, "state_dict") else None for s in self.schedulers],
            "parts": parts,
            "progress": vars(self.progress),
            "loss_sum": self.loss_sum,
        }

    def load(self, state: State) -> None:
        restore(self.network, state["network"], self.batch_source.device)
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad_(name not in state["frozen"])
        self.best = copied(state["best"], self.batch_source.device)
        self.progress, self.loss_sum = Progress(**state["progress"]), state["loss_sum"]
        owners = [*self.optimizers, *self.schedulers, *(self.parts[key] for key in state["parts"])]
        for owner, own in zip(
            owners, [*state["optimizers"], *state["schedulers"], *state["parts"].values()], strict=True
        ):
            if own is not None:
                owner.load_state_dict(own)

    def leave_stack(self) -> None:
        """Own its tensors again, so that its optimizers can step on their own, and the stack's buffers be freed."""
        for tensor in [*self.network.parameters(), *self.network.buffers()]:
            tensor.data, tensor.grad = tensor.data.clone(), None
        self.best = copied(self.best)
        for optimizer in self.optimizers:
            optimizer.state.update({parameter: copied(own) for parameter, own in optimizer.state.items()})


@dataclass(frozen=True)
class Batches:
    """A split's preprocessed rows, in order, for hooks and evaluators. It can be iterated more than once."""

    member: Member
    rows: np.ndarray

    @property
    def targets(self) -> torch.Tensor:
        """Of all rows, without loading their inputs."""
        return self.member.batch_source.y[self.rows]

    def __iter__(self) -> Iterator[Batch]:
        member = self.member
        network: Network = member.network
        for rows in (
            torch.from_numpy(self.rows).to(member.batch_source.device).split(evaluation_size(member.job_config))
        ):
            yield network.batch(*member.batch_source.fetch(rows, member.parts["collator"]))
