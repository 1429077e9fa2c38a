"""The members of a work item, and the one way in which the user's code is run on them outside a step."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from mlgym.backends.torch.batch_source import BatchSource
from mlgym.backends.torch.callbacks import Callbacks
from mlgym.backends.torch.compatibility import why_no_fast_paths
from mlgym.backends.torch.engines import Engine, LoneEngine, Setup
from mlgym.backends.torch.evaluation import Evaluation, prefixed
from mlgym.backends.torch.groups import Groups
from mlgym.backends.torch.member import Member, is_users
from mlgym.backends.torch.member_state import MemberState
from mlgym.backends.torch.randomness import TRAINING, seed_globally, step_keys
from mlgym.backends.torch.state.shared import AROUND_NETWORK, SharedState, users_factories
from mlgym.backends.work_item import WorkItem
from mlgym.core.garbage import collector_paused
from mlgym.scoring.evaluation import Scored, Scorer

PLAIN = "--plain was given"
_SEED_OFFSETS = {"on_epoch_end": -1, "on_epoch_start": -2, "on_train_start": -3, "on_train_end": -4}


class Members:
    lone_engine: Callable[[Member, Setup], Engine] = LoneEngine
    evaluation_type = Evaluation

    def __init__(self, item: WorkItem, source: BatchSource, why_no_replay: str | None = None) -> None:
        with collector_paused():
            first = Member(item.jobs[0], source, item.base)
            objects = [*first.network.modules(), *first.network.parameters(), *first.optimizers]
            self.scorer = Scorer(first.config["metrics"], first.builder, first.network.predictor.data)
            built = [first.network, first.parts, first.optimizers, first.schedulers, self.scorer.metrics]
            self.shared = SharedState(first.config, objects, len(item.jobs), built=built if len(item.jobs) > 1 else ())
            self.all = [first, *(Member(job, source, item.base) for job in item.jobs[1:])]
            self.shared.require_unchanged("each job sets as it is built")
            self.setup = self._setup(first, item.plain, why_no_replay)
            self.callbacks = {member: Callbacks(member) for member in self.all}
            self.hooks = self.callbacks[first].hooks
            self.states = [MemberState(member, self.setup.has_users_parts) for member in self.all]
        self.groups = Groups(self.setup, type(self).lone_engine)
        self.between_batches: Callable[[], None] = lambda: None
        self._evaluations: dict[Engine, Evaluation] = {}

    def _setup(self, member: Member, plain: bool, why_no_replay: str | None) -> Setup:
        config = member.config
        overrides_train = any(type(module).train is not nn.Module.train for module in member.network.modules())
        in_step = [config["collator"], config["trainer"], *config["optimizer"]]
        in_step += [config["scheduler"]] if member.schedule_every == "step" else []
        has_dataset = member.source.x is None
        parts = users_factories(config, [key for key in AROUND_NETWORK if key != "metrics"])
        why_plain = PLAIN if plain else why_no_fast_paths()
        return Setup(
            self.shared,
            has_users_parts=bool(parts) or overrides_train or has_dataset,
            users_code_in_step=has_dataset
            or any(map(is_users, in_step))
            or bool(parts and is_users(config["scheduler"])),
            overrides_train=overrides_train,
            why_no_replay=why_plain or why_no_replay,
            why_no_kernels=why_plain,
        )

    def prepare(self) -> None:
        """Also before a warm start, since not all that it sets up can be stored."""
        self.shared.for_each(self.all, Member.prepare)
        if self.shared.network_code or self.setup.has_users_parts:  # the built-in ones make only tensors
            for state in self.states:
                state.prepared()

    def train_together(self, members: list[Member]) -> bool:
        """Have engines for just these members, as they are now. True if the engines are new."""
        self.shared.jobs = len(members)
        if is_new := self.groups.update(members):
            self._evaluations = {}
        return is_new

    def for_each(self, members: Sequence[Member], call: Callable[[Member], Any]) -> None:
        """Run code that may do anything to a member. The engines find out afterwards what it did."""
        if not self.setup.has_users_parts:
            for member in members:
                call(member)
            return
        for engine in self.groups.engines:
            engine.before_users_code()
        self.shared.for_each(members, call)
        for engine in self.groups.engines:
            engine.after_users_code()

    def start_training(self) -> None:
        def start(member: Member) -> None:
            member.network.train()
            self._call_back("on_train_start", member, seeds[member])

        if "on_train_start" in self.hooks:
            seeds = self._seeds("on_train_start", self.all)
            self.for_each(self.all, start)

    def start_epoch(self) -> None:
        """A callback may leave some modules in evaluation mode. Members that differ in those do not share a stack."""
        self.set_training(True)
        if "on_epoch_start" not in self.hooks:
            return
        members = self.groups.members
        seeds, before = self._seeds("on_epoch_start", members), [m.progress.in_eval_mode for m in members]
        self.for_each(members, lambda member: self._call_back("on_epoch_start", member, seeds[member]))
        after = [member.progress.in_eval_mode for member in members]
        if before != after and any(modes.count(modes[0]) < len(modes) for modes in (before, after)):
            self.groups.release(staying=members)
        if self.train_together(members):  # the old stacks have given their first member's modes to all
            for member in members:
                for position, module in enumerate(member.network.modules()):
                    module.training = position not in member.progress.in_eval_mode

    def end_epoch(self, metrics: dict[Member, dict[str, float]]) -> None:
        """Schedulers and early stopping, and then callbacks, which so have the last word."""

        def end(member: Member) -> None:
            if seeds:
                seed_globally(seeds[member])
            member.end_epoch(metrics[member])
            if "on_epoch_end" in self.hooks:
                self.callbacks[member].call("on_epoch_end")
            member.progress.stopped |= member.progress.stop_asked

        seeds = self._seeds("on_epoch_end", list(metrics)) if self.setup.has_users_parts else {}
        self.for_each(list(metrics), end)

    def end_training(self, member: Member) -> None:
        """For a member that is in no engine, and has the weights of its selected epoch."""
        if "on_train_end" in self.hooks:
            member.network.eval()
            self._call_back("on_train_end", member, self._seeds("on_train_end", [member])[member])

    def _call_back(self, hook: str, member: Member, seed: int) -> None:
        seed_globally(seed)
        self.callbacks[member].call(hook)

    def _seeds(self, hook: str, members: list[Member]) -> dict[Member, int]:
        epoch = members[0].progress.trained + (hook == "on_epoch_start")
        keys = step_keys([member.job.seed for member in members], TRAINING, epoch, 1)[0].tolist()
        return {member: key + _SEED_OFFSETS[hook] for member, key in zip(members, keys, strict=True)}

    def set_training(self, training: bool) -> None:
        members = self.groups.members
        if self.setup.overrides_train:
            self.for_each(members, lambda member: member.network.train(training))
        self.train_together(members)
        for engine in () if self.setup.overrides_train else self.groups.engines:
            engine.set_training(training)

    def score(self, split: str) -> dict[Member, Scored]:
        """The loss and the metrics of the members in training, for those that have such a split."""
        self.set_training(False)
        scored: dict[Member, Scored] = {}
        for engine in self.groups.engines:
            if engine not in self._evaluations:
                self._evaluations[engine] = self.evaluation_type(engine, self.scorer, self.shared, self.between_batches)
            scored |= self._evaluations[engine].score(split)
            if self.setup.audit_is_due:
                engine.scoring.audit()
            engine.write_back()
        self.shared.require_unchanged()
        return scored

    def add_evaluators_scores(self, split: str, scored: dict[Member, Scored]) -> None:
        def evaluate(member: Member) -> None:
            seed_globally(member.job.seed)
            if not self.setup.overrides_train:  # then all members have been told already
                member.network.eval()
            with torch.no_grad():
                scores = member.parts["evaluator"](member.network.model, member.batches(split))
            scored[member].metrics.update(prefixed(split, scores))

        if self.all[0].parts["evaluator"]:
            self.for_each([member for member in self.groups.members if member in scored], evaluate)
