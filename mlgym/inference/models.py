"""What a predictor applies, whichever backend trained it."""

from collections import defaultdict
from pathlib import Path
from typing import Any, Protocol

import torch

from mlgym.backends.ensemble.pooling import pools_scores
from mlgym.backends.torch.module_state import State
from mlgym.backends.torch.network import CPU
from mlgym.backends.torch.tensor_files import load_members
from mlgym.core.batch import Predictions
from mlgym.core.data_record import DataRecord
from mlgym.core.errors import InputError, suggest
from mlgym.inference.ensemble import EnsembleModel
from mlgym.inference.torch_model import TorchModel
from mlgym.planning.gpus import find_gpus
from mlgym.runs.damage import require_whole
from mlgym.runs.folder import storage_with, weights_key
from mlgym.runs.records import Job
from mlgym.runs.selection import require_no_ensemble
from mlgym.runs.state import RunState


class Model(Protocol):
    data: DataRecord
    fills_gaps: bool  # whether a missing number is allowed in any column

    @property
    def members(self) -> list[TorchModel]:
        """The networks that it applies."""

    def forward(self, x: Any) -> Predictions:
        """For one batch of raw inputs, in torch's operations alone."""

    def predict(self, samples: Any, chunk: int = 0) -> Predictions:
        """From raw samples to labels, values, scores and probabilities, on the CPU. `chunk` seeds random draws."""


def load_model(folder: Path, state: RunState, job: Job, trust_code: bool, device: torch.device = CPU) -> Model:
    jobs = [state.jobs[member["job"]] for member in job.members] or [job]
    by_file = defaultdict(list)
    for member in jobs:
        by_file[weights_key(folder, member)].append(member)
    saved = {name: found for key, group in by_file.items() for name, found in _read(folder, state, key, group).items()}
    members = [TorchModel(folder, state, member, saved[member.id], trust_code, device) for member in jobs]
    if not job.members:
        return members[0]
    pooling = None
    if pools_scores(state.configs[job.config].job_config, members[0].spec):
        pooling = _read(folder, state, weights_key(folder, job), [job])[job.id].get("pooling")
    return EnsembleModel(members, [member["weight"] for member in job.members], pooling)


def load_torch_model(folder: Path, state: RunState, job: Job, trust_code: bool, epoch: int | None = None) -> TorchModel:
    """One job's network, on the CPU. `epoch` is one that the checkpointing strategy has kept."""
    require_no_ensemble(job)
    saved = _read(folder, state, weights_key(folder, job), [job])[job.id]
    if epoch is not None:
        if epoch not in job.kept:
            raise InputError(f"The weights of epoch {epoch} were not kept. {suggest(epoch, job.kept)}")
        fitted = {"steps": saved["steps"], "shapes": saved["shapes"]}
        saved = _read(folder, state, job.kept[epoch], [job])[job.id] | fitted
    return TorchModel(folder, state, job, saved, trust_code)


def _read(folder: Path, state: RunState, key: str, jobs: list[Job]) -> dict[str, State]:
    storage = storage_with(folder, state, key)
    try:
        return load_members(storage, key, {job.id for job in jobs})
    except InputError:
        require_whole(folder, storage, key)  # which says how to mend it
        raise


def checked_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"A predictor runs on cpu, cuda or one GPU such as cuda:1, not on '{name}'.")
    if device.type == "cuda" and f"cuda:{device.index or 0}" not in (gpus := find_gpus()).usable:
        why = gpus.problem or f"torch sees {len(gpus.usable)} GPUs"
        raise InputError(f"There is no {name}: {why}. Use cpu.")
    return device if device.type == "cuda" else CPU
