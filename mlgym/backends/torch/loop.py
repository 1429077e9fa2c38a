"""The one training loop. A lone job is a stack of one."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from mlgym.backends.torch.batch_source import BatchSource
from mlgym.backends.torch.checkpoints import Checkpoints
from mlgym.backends.torch.early_stops import with_recently_stopped
from mlgym.backends.torch.engines import SCHEDULER_SEED, Engine
from mlgym.backends.torch.gpu import is_gpu
from mlgym.backends.torch.logbook import take_logged
from mlgym.backends.torch.loss_sums import LossSums
from mlgym.backends.torch.member import Member, is_users
from mlgym.backends.torch.members import Members
from mlgym.backends.torch.module_state import State, copied, snapshot
from mlgym.backends.torch.randomness import TRAINING, seed_globally, step_keys
from mlgym.backends.torch.steps import EpochPlan, RowTable
from mlgym.backends.torch.stored_model import check_early
from mlgym.backends.work_item import Paused, WorkItem, metric_columns
from mlgym.core.errors import Unstackable
from mlgym.core.events import EpochEvent, LoggedFile, TrainingEvent
from mlgym.core.garbage import collector_paused
from mlgym.scoring.evaluation import Scored

STEPS_BETWEEN_AUDITS = 1024
MOST_REGROUPINGS = 8  # within an epoch; past that, training alone is quicker


def is_audit_epoch(epoch: int, batches: int) -> bool:
    """It follows from the epoch alone, so a warm start has the audits of the unbroken run."""
    is_power_of_four = epoch.bit_count() == 1 and epoch.bit_length() % 2 == 1
    return is_power_of_four or epoch % math.ceil(STEPS_BETWEEN_AUDITS / batches) == 0


@dataclass
class _Running:
    """An engine within an epoch."""

    engine: Engine
    plan: EpochPlan
    loss_sums: LossSums


class Loop:
    members_type, table_type = Members, RowTable

    def __init__(
        self,
        item: WorkItem,
        source: BatchSource,
        emit: Callable[[TrainingEvent], None],
        stop_asked: Callable[[], bool],
        why_no_replay: str | None = None,
    ) -> None:
        self.item, self.source, self.emit, self.stop_asked = item, source, emit, stop_asked
        self.members = self.members_type(item, source, why_no_replay)
        self.members.prepare()
        self.checkpoints = Checkpoints(item, self.members.states, emit)
        (self.epoch, self.batch), common = self.checkpoints.restore()  # how many are complete
        self.audited: int = common.get("audited", self.epoch)  # the last epoch that is known to be right
        if common.get("shared"):
            self.members.shared.load(common["shared"])
        self.last_val: dict[Member, Scored] = {}  # of the last epoch, which may well be the best
        self._running: list[_Running] = []
        self._checked: set[str] = set()  # what cannot be stored, and has been found not to matter

    def announce(self) -> None:
        """The log forgets whatever came after this position."""
        self.emit(
            {
                "type": "start",
                "stack": self.item.stack,
                "jobs": [member.job.id for member in self.members.all],
                "device": str(self.source.device),
                "epoch": self.epoch,
                "batch": self.batch,
                "epochs": [member.progress.trained for member in self.members.all],
            }
        )

    def train(self, until: int) -> None:
        """Whole epochs, until each member has stopped or reached its last."""
        # The user's parts may change a member as they score it, which a warm start from there would do twice.
        self.members.between_batches = (
            (lambda: None) if self.members.setup.has_users_parts else self._checkpoint_or_pause
        )
        if until and (self.epoch, self.batch) == (0, 0):
            self.members.start_training()
        while self.epoch < until and (active := [member for member in self.members.all if self._goes_on(member)]):
            began = time.perf_counter()
            self._regroup(active)
            metrics = self._train_epoch(active)
            self._end_epoch(active, metrics)
            self.emit(self._epoch_event(metrics, time.perf_counter() - began))
            self._keep_epoch()
            if self.epoch < until:
                self._checkpoint_or_pause()

    def _epoch_event(self, metrics: dict[Member, dict[str, float]], seconds: float) -> EpochEvent:
        rows, files = [], list[LoggedFile]()
        for member, scores in metrics.items():
            numbers, stored = take_logged(member, scores, self.item.storage)
            rows.append(numbers)
            files += stored
        event: EpochEvent = {
            "type": "epoch",
            "stack": self.item.stack,
            "jobs": [member.job.id for member in metrics],
            "epoch": self.epoch,
            "seconds": round(seconds, 4),
            "metrics": metric_columns(rows),
        }
        return event | {"files": files} if files else event

    def _goes_on(self, member: Member) -> bool:
        return not member.progress.stopped and member.progress.trained < member.config["epochs"]

    def _regroup(self, active: list[Member]) -> None:
        keeps_stopped = is_gpu(self.source.device) and not self.members.setup.has_users_parts
        self.members.train_together(with_recently_stopped(self.members.all) if keeps_stopped else active)

    def _train_epoch(self, active: list[Member]) -> dict[Member, dict[str, float]]:
        members, setup = self.members, self.members.setup
        if not self.batch:
            members.start_epoch()
            if "on_epoch_start" in members.hooks:
                self._refresh()
        if is_users(active[0].config["sampler"]) and active[0].drawn_order is None:
            members.for_each(active, self._draw_order)
        batches = self._plan_epoch(active)
        self._is_audit_epoch = is_audit_epoch(self.epoch + 1, batches)
        setup.audit_is_due = self._is_audit_epoch or self.epoch + 1 == self.item.until
        report_at, regroupings = time.monotonic() + 1, 0
        while self.batch < batches:
            self._train_batch()
            self.batch += 1
            if any(running.engine.stale for running in self._running):
                if (regroupings := regroupings + 1) > MOST_REGROUPINGS or self.batch % active[0].config["accumulate"]:
                    raise Unstackable("its members are changed between most steps")
                self._plan_epoch(active)
            if time.monotonic() > report_at:
                position = {"epoch": self.epoch + 1, "batch": self.batch, "batches": batches}
                self.emit({"type": "progress", "stack": self.item.stack, **position})  # type: ignore[arg-type]
                report_at = time.monotonic() + 1
            no_gradient_waits = self.batch % active[0].config["accumulate"] == 0
            if no_gradient_waits and (self.batch < batches or not setup.has_users_parts):
                self._checkpoint_or_pause()
        if setup.audit_is_due:
            self._audit()
        self._write_loss_sums()
        lengths = {m: n for r in self._running for m, n in zip(r.engine.members, r.plan.rows.lengths, strict=True)}
        self._running = []
        metrics = {member: {"train/loss": member.loss_sum / lengths[member]} for member in active}
        for member in active:
            metrics[member] |= {f"train/{name}": total / rows for name, (total, rows) in member.progress.terms.items()}
        for member in active if active[0].schedulers else ():
            if member.optimizers:
                metrics[member]["train/lr"] = float(member.optimizers[0].param_groups[0]["lr"])
        return metrics

    def _draw_order(self, member: Member) -> None:
        seed_globally(int(step_keys([member.job.seed], TRAINING, self.epoch + 1, 1)))
        member.drawn_order = member.order(self.epoch + 1)

    def _plan_epoch(self, active: list[Member]) -> int:
        """Gives the number of batches."""
        self._write_loss_sums()
        self._regroup(active)
        self._running = []
        for engine in self.members.groups.engines:
            plan = EpochPlan(engine.members, self.members.shared, self.epoch + 1, self.table_type)
            self._running.append(_Running(engine, plan, LossSums(engine.members)))
            for executor in (engine.training, engine.scoring):
                executor.begin_epoch(self.item.until - self.epoch)
        return max(running.plan.batches for running in self._running)

    def _train_batch(self) -> None:
        updated: dict[Member, int] = {}  # with the step's key
        for running in self._running:
            for step in running.plan.steps(self.batch):
                inputs, members = running.plan.fetch(step, self.batch), running.engine.members
                running.loss_sums.add(step, running.engine.step(step, inputs))
                if step.update and members[0].schedule_every == "step":
                    stepped = zip(members[step.members], inputs.seeds, strict=True)
                    updated |= {member: key for member, key in stepped if not member.progress.stopped}

        def step_schedulers(member: Member) -> None:
            if is_users(member.config["scheduler"]):
                seed_globally(int(updated[member]) + SCHEDULER_SEED)
            for scheduler in member.schedulers:
                scheduler.step()

        if updated:
            if is_users(self.members.all[0].config["scheduler"]):
                self.members.for_each(list(updated), step_schedulers)
            else:
                list(map(step_schedulers, updated))
            self._refresh()

    def _refresh(self) -> None:
        for engine in self.members.groups.engines:
            engine.refresh()

    def _audit(self) -> None:
        for engine in self.members.groups.engines:
            if not engine.stale:
                engine.audit(turn=self.epoch)

    def _end_epoch(self, active: list[Member], metrics: dict[Member, dict[str, float]]) -> None:
        """Scores the epoch, keeps the best, and lets the user's parts act on it."""
        members, setup = self.members, self.members.setup
        scored = members.score("val")
        # What is kept is the state that was scored, although an evaluator or a scheduler may now change it.
        shared = members.shared.state()
        as_scored = {m: copied(snapshot(m.network)) for m in active} if active[0].parts["evaluator"] else None
        members.add_evaluators_scores("val", scored)
        for member in active:
            metrics[member] |= scored[member].metrics
        improved = {member: member.take_scores(metrics[member]) for member in active}
        for engine in members.groups.engines if as_scored is None else ():
            engine.keep_best([improved.get(member, False) for member in engine.members])
        for member in filter(improved.get, active) if as_scored or shared else ():
            member.best = (as_scored[member] if as_scored else member.best) | {"shared": shared}  # type: ignore[operator]
        self._keep_epoch = self._keeper(active, as_scored, shared)
        if setup.audit_is_due:
            check_early(members.states[members.all.index(active[0])], members.shared, self._checked)
        for split in [name for name in active[0].config["track"] if name != "val"]:
            tracked = members.score(split)
            members.add_evaluators_scores(split, tracked)
            for member in tracked.keys() & metrics.keys():
                metrics[member] |= tracked[member].metrics
        if self.epoch + 1 == self.item.until:
            self.last_val = scored
        members.end_epoch(metrics)
        if setup.has_users_parts or active[0].schedulers:
            self._refresh()
        if not setup.audit_is_due and not setup.overrides_train and not any(map(self._goes_on, active)):
            for engine in members.groups.engines:
                engine.set_training(True)
            self._audit()
        self.epoch, self.batch = self.epoch + 1, 0
        self.audited = self.epoch if self._is_audit_epoch else self.audited

    def _keeper(self, active: list[Member], as_scored: dict[Member, State] | None, shared: State) -> Callable[[], None]:
        """Chooses the epochs to keep now. The files are stored, and logged, once the epoch itself is."""
        keeping, released = self.checkpoints.choose_epochs(active, self.epoch + 1)
        states = {m: (as_scored[m] if as_scored else copied(snapshot(m.network))) | {"shared": shared} for m in keeping}
        return lambda: self.checkpoints.keep_epoch(self.epoch, states, released)

    def _write_loss_sums(self) -> None:
        for running in self._running:
            running.loss_sums.write_back()

    @collector_paused()
    def save(self) -> None:
        self._write_loss_sums()
        for engine in self.members.groups.engines:
            engine.write_back()
            engine.write_back_modes()
        self.members.shared.require_unchanged()
        self.checkpoints.save(
            (self.epoch, self.batch), {"audited": self.audited, "shared": self.members.shared.state()}
        )

    def _checkpoint_or_pause(self) -> None:
        """Called wherever training could go on from."""
        pause = self.stop_asked()
        if pause or self.checkpoints.due():
            self.save()
            if self._running and any(running.engine.stale for running in self._running):
                self._plan_epoch(self.members.groups.members)
        if pause:
            raise Paused
