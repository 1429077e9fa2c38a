"""What a predictor applies, whichever backend trained it."""

from pathlib import Path
from typing import Any, Protocol

import torch

from mlgym.backends.torch.network import CPU
from mlgym.core.batch import Predictions
from mlgym.core.data_record import DataRecord
from mlgym.core.errors import InputError
from mlgym.inference.ensemble import EnsembleModel
from mlgym.inference.torch_model import TorchModel
from mlgym.planning.gpus import find_gpus
from mlgym.runs.damage import require_whole
from mlgym.runs.folder import storage_of
from mlgym.runs.state import Job, RunState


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
    if not job.members:
        return load_torch_model(folder, state, job, trust_code, device)
    members = [load_torch_model(folder, state, state.jobs[member["job"]], trust_code, device) for member in job.members]
    return EnsembleModel(members, [member["weight"] for member in job.members])


def load_torch_model(
    folder: Path, state: RunState, job: Job, trust_code: bool, device: torch.device = CPU, epoch: int | None = None
) -> TorchModel:
    assert job.result
    if job.members:
        raise InputError(f"The job {job.id} is an ensemble, and no one module. `members()` lists the jobs in it.")
    try:
        return TorchModel(folder, state, job, trust_code, device, epoch)
    except InputError:
        for key in filter(None, [job.result.weights, job.kept.get(epoch or 0)]):
            require_whole(folder, storage_of(folder, state, job), key)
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
