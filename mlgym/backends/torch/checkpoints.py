"""Stores a stack's whole state from time to time, and takes it up again."""

import time
from collections import defaultdict
from collections.abc import Callable

from mlgym.backends.torch.member import Member
from mlgym.backends.torch.module_state import State, snapshot
from mlgym.backends.torch.tensor_files import DamagedFile, load_members, save_members
from mlgym.backends.work_item import Position, WorkItem

SHORTEST_INTERVAL = 15.0  # seconds
COST_SHARE = 0.04


class Checkpoints:
    def __init__(self, item: WorkItem, members: list[Member], emit: Callable[..., None]) -> None:
        self.item, self.members, self.emit = item, members, emit
        self.saved: Position | None = None
        self._wait(cost=0.0)

    def _wait(self, cost: float) -> None:
        interval = self.item.checkpoint_seconds
        self.due_at = time.monotonic() + (max(SHORTEST_INTERVAL, cost / COST_SHARE) if interval is None else interval)

    def due(self) -> bool:
        return time.monotonic() >= self.due_at

    def save(self, position: Position) -> None:
        if position != self.saved:
            began = time.monotonic()
            states = {member.job.id: member.state() for member in self.members}
            key = save_members(self.item.storage, "checkpoints", states)
            self.emit("checkpoint", jobs=list(states), key=key, epoch=position[0], batch=position[1])
            self.saved = position
            self._wait(time.monotonic() - began)

    def restore(self) -> Position:
        """Load the newest state that is whole."""
        for position, keys in sorted(self.item.checkpoints.items(), reverse=True):
            jobs_by_key = defaultdict(set)
            for job, key in keys.items():
                jobs_by_key[key].add(job)
            states: dict[str, State] = {}
            try:
                for key, jobs in jobs_by_key.items():
                    states |= load_members(self.item.storage, key, jobs)
            except DamagedFile as error:
                self.emit("note", text=f"{error} Going back to the checkpoint before it, or else to the start.")
                continue
            for member in self.members:
                member.load(states.pop(member.job.id))
            self.saved = position
            return position
        return 0, 0

    def keep_epoch(self, members: list[Member], epoch: int) -> None:
        """Store this epoch's weights for the members whose strategy wants them, and let go of those it drops."""
        keeping, released = {}, []
        for member in members:
            wanted = set(member.parts["checkpointing"](member.progress.scores))
            released += [[member.job.id, old] for old in member.progress.kept if old not in wanted]
            member.progress.kept = [old for old in [*member.progress.kept, epoch] if old in wanted]
            if epoch in wanted:
                keeping[member.job.id] = snapshot(member.network) | {"epoch": epoch}  # equal weights, another file
        if keeping or released:
            key = save_members(self.item.storage, "checkpoints", keeping) if keeping else None
            self.emit("keep", jobs=list(keeping), epoch=epoch, key=key, released=released)
