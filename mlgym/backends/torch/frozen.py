"""Stores frozen weights once. Checkpoints and results then refer to them, by their content."""

from collections.abc import Callable

import safetensors.torch
import torch
import xxhash
from torch import Tensor

from mlgym.backends.torch.member import Member
from mlgym.backends.torch.module_state import State
from mlgym.backends.torch.tensor_files import Stored, load_tensors, save_members, store
from mlgym.backends.work_item import WorkItem
from mlgym.core.events import TrainingEvent

SMALLEST_FILE = 1 << 14  # bytes; less is not worth a file


class FrozenWeights:
    def __init__(self, item: WorkItem, emit: Callable[[TrainingEvent], None]) -> None:
        self.item, self.emit = item, emit
        self._places: dict[str, Stored] = {}  # by a tensor's digest
        self._unread = {key: content for job in item.jobs for key, content in job.initial_weights.items()}
        # These files are never deleted, and a frozen weight may still change, as a moving average does.
        self._stored_once: set[tuple[Member, str]] = set()

    def open(self, key: str) -> dict[str, Tensor]:
        """For a warm start, which so learns what is stored already."""
        return self._learn(key, load_tensors(self.item.storage, key))

    def _learn(self, key: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        self._places |= {_digest(tensor): Stored(key, name) for name, tensor in tensors.items()}
        return tensors

    def save(self, folder: str, states: dict[Member, State]) -> str:
        """Stores the states, and gives the file's key. A checkpoint has weights under `network` and under `best`."""
        copies = {member: _with_new_tables(state) for member, state in states.items()}
        found = [
            (member, name, table, _digest(table[name]))
            for member, (_, tables) in copies.items()
            for name, parameter in member.network.named_parameters(remove_duplicate=False)
            if not parameter.requires_grad and parameter.layout == torch.strided
            for table in tables
            if name in table
        ]
        while found and self._unread:
            key, content = self._unread.popitem()
            self._learn(key, safetensors.torch.load(content))
        self._store_new(found)
        for _, name, table, digest in found:
            table[name] = self._places.get(digest, table[name])
        return save_members(self.item.storage, folder, {member.job.id: state for member, (state, _) in copies.items()})

    def _store_new(self, found: list[tuple[Member, str, State, str]]) -> None:
        new = [entry for entry in found if entry[3] not in self._places and entry[:2] not in self._stored_once]
        tensors = {digest: table[name] for _, name, table, digest in new}
        if sum(tensor.nbytes for tensor in tensors.values()) < SMALLEST_FILE:
            return
        on_host = {digest: tensor.detach().to("cpu", copy=True).contiguous() for digest, tensor in tensors.items()}
        key = store(self.item.storage, "frozen", safetensors.torch.save(on_host))
        self._places |= {digest: Stored(key, digest) for digest in tensors}
        self._stored_once |= {entry[:2] for entry in new}
        self.emit({"type": "frozen", "stack": self.item.stack, "jobs": [job.id for job in self.item.jobs], "key": key})


def _with_new_tables(state: State) -> tuple[State, list[State]]:
    """A copy of a state, and its tables of weights, which can be changed without harm to the original."""
    copy = dict(state)
    if "weights" in state:
        copy["weights"] = dict(state["weights"])
        return copy, [copy["weights"]]
    tables = []
    for key in filter(state.get, ("network", "best")):
        copy[key], inner = _with_new_tables(state[key])
        tables += inner
    return copy, tables


def _digest(tensor: Tensor) -> str:
    hasher = xxhash.xxh3_128(f"{tensor.dtype} {tuple(tensor.shape)}".encode())
    hasher.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()
