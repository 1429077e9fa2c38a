"""Stores a work item's whole state from time to time, and takes it up again."""

import time
from collections import defaultdict
from collections.abc import Callable

from mlgym.backends.torch.frozen import FrozenWeights
from mlgym.backends.torch.member import Member
from mlgym.backends.torch.member_state import MemberState
from mlgym.backends.torch.module_state import HOW_TO_STORE, State, require_storable
from mlgym.backends.torch.tensor_files import DamagedFile, load_members
from mlgym.backends.work_item import Position, WorkItem
from mlgym.core.events import TrainingEvent

SHORTEST_INTERVAL = 15.0  # seconds
COST_SHARE = 0.04


class Checkpoints:
    def __init__(self, item: WorkItem, states: list[MemberState], emit: Callable[[TrainingEvent], None]) -> None:
        self.item, self.states, self.emit = item, states, emit
        self.stored = dict(item.checkpoints)
        self.frozen = FrozenWeights(item, emit)
        self._noted = False
        self._wait(cost=0.0)

    def _wait(self, cost: float) -> None:
        interval = self.item.checkpoint_seconds
        self.due_at = time.monotonic() + (max(SHORTEST_INTERVAL, cost / COST_SHARE) if interval is None else interval)

    def due(self) -> bool:
        return time.monotonic() >= self.due_at

    def save(self, position: Position, common: State) -> None:
        """`common` is the state that is not one member's. While it holds an iterator, nothing is written."""
        if position in self.stored:
            return
        began, states = time.monotonic(), {state.member: state.read() | common for state in self.states}
        lost = [found for state in self.states for found in state.unstorable(states[state.member])]
        require_storable(lost)
        if not lost:
            key, (epoch, batch) = self.frozen.save("checkpoints", states), position
            jobs = [member.job.id for member in states]
            self.emit(
                {
                    "type": "checkpoint",
                    "stack": self.item.stack,
                    "jobs": jobs,
                    "key": key,
                    "epoch": epoch,
                    "batch": batch,
                }
            )
            self.stored = dict(sorted(self.stored.items())[-1:]) | {
                position: dict.fromkeys(jobs, key)
            }  # as the log keeps
        elif not self._noted:
            self._noted = True
            self._note(f"No checkpoint is written while {lost[0]}, so a warm start begins before that. {HOW_TO_STORE}")
        self._wait(time.monotonic() - began)

    def restore(self) -> tuple[Position, State]:
        """Load the newest state that is whole. Also gives what was stored as `common`."""
        for position, keys in sorted(self.stored.items(), reverse=True):
            jobs_by_key = defaultdict(set)
            for job, key in keys.items():
                jobs_by_key[key].add(job)
            found: dict[str, State] = {}
            try:
                for key, jobs in jobs_by_key.items():
                    found |= load_members(self.item.storage, key, jobs, self.frozen.open)
            except DamagedFile as error:
                self._note(f"{error} Going back to the checkpoint before it, or else to the start.")
                del self.stored[position]
                continue
            for state in self.states:
                state.load(found[state.member.job.id])
            return position, next(iter(found.values()))
        return (0, 0), {}

    def choose_epochs(self, members: list[Member], epoch: int) -> tuple[list[Member], list[tuple[str, int]]]:
        """The members whose strategy wants this epoch's weights, and the jobs and epochs that it now drops."""
        released = []
        for member in members:
            wanted = set(member.parts["checkpointing"](member.progress.scores))
            released += [(member.job.id, old) for old in member.progress.kept if old not in wanted]
            member.progress.kept = [old for old in [*member.progress.kept, epoch] if old in wanted]
        return [member for member in members if member.progress.kept[-1:] == [epoch]], released

    def keep_epoch(self, epoch: int, states: dict[Member, State], released: list[tuple[str, int]]) -> None:
        keeping = {member: state | {"epoch": epoch} for member, state in states.items()}  # so no two files are equal
        if keeping or released:
            key = self.frozen.save("checkpoints", keeping) if keeping else None
            stack, jobs = self.item.stack, [member.job.id for member in keeping]
            self.emit({"type": "keep", "stack": stack, "jobs": jobs, "epoch": epoch, "key": key, "released": released})

    def _note(self, text: str) -> None:
        self.emit({"type": "note", "stack": self.item.stack, "text": text})
