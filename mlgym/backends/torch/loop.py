"""The one training loop. A lone job is a stack of one."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import safetensors.numpy
import torch
from torch import Tensor

from mlgym.backends.torch.batch_source import BatchSource
from mlgym.backends.torch.checkpoints import Checkpoints
from mlgym.backends.torch.engines import Engine, LoneEngine
from mlgym.backends.torch.evaluation import Evaluator
from mlgym.backends.torch.member import Member
from mlgym.backends.torch.module_state import snapshot
from mlgym.backends.torch.randomness import TRAINING, step_keys
from mlgym.backends.torch.stacking.engine import StackEngine
from mlgym.backends.torch.steps import EpochPlan
from mlgym.backends.torch.tensor_files import save_members, store
from mlgym.backends.work_item import WorkItem
from mlgym.core.garbage import collector_paused
from mlgym.runs.log import Event, number
from mlgym.scoring.evaluation import Scored


class Paused(Exception):
    """Training was asked to stop, and its state is stored."""


class Loop:
    def __init__(
        self, item: WorkItem, batch_source: BatchSource, emit: Callable[[Event], None], stop_asked: Callable[[], bool]
    ) -> None:
        self.item, self.batch_source, self.stop_asked = item, batch_source, stop_asked
        self.emit = lambda kind, **fields: emit({"type": kind, "stack": item.stack, **fields})
        with collector_paused():
            self.members = [Member(job, batch_source, item.base) for job in item.jobs]
        for member in self.members:  # also for a warm start, since not all that it sets up can be stored
            member.prepare()
        self.checkpoints = Checkpoints(item, self.members, self.emit)
        self.epoch, self.batch = self.checkpoints.restore()  # how many are complete
        self.loss_sums = torch.zeros(0)
        self.last_val: dict[Member, Scored] = {}  # of the last epoch, which may well be the best

    def run(self) -> None:
        trained = [member.progress.trained for member in self.members]
        jobs = [member.job.id for member in self.members]
        self.emit(
            "start", jobs=jobs, device=str(self.batch_source.device), epoch=self.epoch, batch=self.batch, epochs=trained
        )
        while self.epoch < self.item.until and (active := [m for m in self.members if not m.progress.stopped]):
            self._train(active)
            going_on = sum(not member.progress.stopped for member in active)
            for member in active:
                if member.progress.stopped or going_on == 1:
                    member.leave_stack()
        self.checkpoints.save((self.epoch, self.batch))
        self._finish()

    def engine(self, members: list[Member]) -> Engine:
        # On a GPU, even one job is quicker as a stack, because a stack's step can be a CUDA graph.
        if len(members) > 1 or (self.item.stackable and self.batch_source.device.type == "cuda"):
            return StackEngine(members)
        return LoneEngine(members[0])

    def evaluator(self, engine: Engine, pulse: Callable[[], None]) -> Evaluator:
        return Evaluator(engine, pulse)

    def epoch_plan(self, members: list[Member]) -> EpochPlan:
        return EpochPlan(members, self.epoch + 1)

    def _train(self, members: list[Member]) -> None:
        """Whole epochs, until the last one or until a member stops."""
        engine = self.engine(members)
        evaluator = self.evaluator(engine, lambda: self._pulse(members))
        while self.epoch < self.item.until and not any(member.progress.stopped for member in members):
            began = time.perf_counter()
            metrics = self._train_epoch(engine)
            for split in dict.fromkeys(["val", *members[0].job_config["track"]]):
                for member, own, scored in zip(members, metrics, evaluator.score(split), strict=True):
                    own |= scored.metrics if scored else {}
                    if scored and split == "val" and self.epoch + 1 == self.item.until:
                        self.last_val[member] = scored
            engine.keep_best([member.end_epoch(own) for member, own in zip(members, metrics, strict=True)])
            if members[0].schedulers:
                engine.refresh()
            self.epoch, self.batch = self.epoch + 1, 0
            self.loss_sums.zero_()
            seconds = round(time.perf_counter() - began, 4)
            jobs = [member.job.id for member in members]
            self.emit("epoch", jobs=jobs, epoch=self.epoch, seconds=seconds, metrics=_columns(metrics))
            self.checkpoints.keep_epoch(members, self.epoch)
            if self.epoch < self.item.until:
                self._pulse(members)

    def _train_epoch(self, engine: Engine) -> list[dict[str, float]]:
        members, device = engine.members, self.batch_source.device
        for member in members:
            member.begin_epoch()
        plan = self.epoch_plan(members)
        keys = step_keys([member.job.seed for member in members], TRAINING, self.epoch + 1, plan.batches).to(device)
        self.loss_sums = torch.tensor([member.loss_sum for member in members], dtype=torch.float64, device=device)
        engine.set_training(True)
        report_at = time.monotonic() + 1
        while self.batch < plan.batches:
            for step in plan.steps(self.batch):
                inputs = plan.rows.fetch(step.members, self.batch * plan.size, step.rows, keys[self.batch])
                losses: Tensor = engine.step(step, inputs)
                self.loss_sums[step.members].add_(losses, alpha=step.rows)
                if step.update and members[0].schedule_every == "step":
                    for scheduler in (own for member in members[step.members] for own in member.schedulers):
                        scheduler.step()
                    engine.refresh()
            self.batch += 1
            if time.monotonic() > report_at:
                self.emit("progress", epoch=self.epoch + 1, batch=self.batch, batches=plan.batches)
                report_at = time.monotonic() + 1
            if self.batch % plan.accumulate == 0:  # no gradient is waiting
                self._pulse(members)
        metrics = [
            {"train/loss": total / n} for total, n in zip(self.loss_sums.tolist(), plan.rows.lengths, strict=True)
        ]
        for own, member in zip(metrics, members, strict=True):
            if member.schedulers:
                own["train/lr"] = float(member.optimizers[0].param_groups[0]["lr"])
        return metrics

    def _pulse(self, members: list[Member]) -> None:
        """Called wherever training could go on from: checkpoints when one is due, and pauses when asked."""
        pause = self.stop_asked()
        if pause or self.checkpoints.due():
            for member, loss_sum in zip(members, self.loss_sums.tolist(), strict=True):
                member.loss_sum = loss_sum
            self.checkpoints.save((self.epoch, self.batch))
        if pause:
            raise Paused

    def _final_scores(self) -> Iterator[tuple[Member, str, Scored]]:
        """Go back to each member's best epoch. Only now are the scored splits looked at."""
        members = self.members
        finalizes = hasattr(members[0].network.model, "finalize")
        splits = list(dict.fromkeys(name for member in members for name in ("val", *member.job.fold.scored)))
        if not finalizes and all(m in self.last_val and m.progress.best_epoch == self.epoch for m in members):
            yield from ((member, "val", self.last_val[member]) for member in members)
            splits.remove("val")
        for member in members:
            member.return_to_best()
        # `finalize` may leave the members with different attributes, which a stack cannot hold.
        for engine in map(LoneEngine, members) if finalizes else [self.engine(members)] if splits else []:
            evaluator = self.evaluator(engine, self._pause_if_asked)
            for split in splits:
                pairs = zip(engine.members, evaluator.score(split), strict=True)
                yield from ((member, split, scored) for member, scored in pairs if scored)

    def _finish(self) -> None:
        members = self.members
        metrics = {member: dict(member.progress.best_metrics) for member in members}
        arrays: dict[str, Any] = {}
        for member, split, scored in self._final_scores():
            own = scored.arrays(member.job.fold.splits[split], member.job.data)
            arrays |= {f"{member.job.id}/{split}/{name}": array for name, array in own.items()}
            # Unless the model has changed, the scores that chose the epoch stand to the last digit.
            if split != "val" or hasattr(member.network.model, "finalize"):
                metrics[member] |= scored.metrics
        weights = {
            m.job.id: snapshot(m.network) | {"steps": m.job.fitted.nodes, "shapes": m.job.fitted.shapes}
            for m in members
        }
        self.emit(
            "done",
            jobs=list(weights),
            epoch=[member.progress.best_epoch for member in members],
            trained=[member.progress.trained for member in members],
            stopped_early=[member.progress.stopped for member in members],
            metrics=_columns(list(metrics.values())),
            weights=save_members(self.item.storage, "weights", weights),
            predictions=store(self.item.storage, "predictions", safetensors.numpy.save(arrays)),
        )

    def _pause_if_asked(self) -> None:
        if self.stop_asked():
            raise Paused


def _columns(metrics: list[dict[str, float]]) -> dict[str, list[float | str | None]]:
    """None stands where a member's fold has no such split."""
    names = dict.fromkeys(name for own in metrics for name in own)
    return {name: [number(own[name]) if name in own else None for own in metrics] for name in names}
