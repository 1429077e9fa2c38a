"""Trains jobs of a run again, in a scratch folder, and compares."""

import tempfile
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mlgym.core.errors import InputError, suggest
from mlgym.execution.options import Options
from mlgym.execution.torchrun import gym as torchrun
from mlgym.runs.folder import run_storage
from mlgym.runs.selection import jobs_by_algorithm, selected_job
from mlgym.runs.state import Job, RunState

ROUNDING = 1e-5


@dataclass(frozen=True)
class Verification:
    verdicts: dict[str, str]  # by job
    changes: list[str]  # in code, data and packages
    matches: bool

    def __str__(self) -> str:
        changes = [f"Changed: {change}." for change in self.changes] or ["Code, data and packages are unchanged."]
        return "\n".join([*(f"{job}  {verdict}" for job, verdict in self.verdicts.items()), *changes])


def verify(
    folder: str | Path,
    jobs: list[str] | None = None,
    *,
    everything: bool = False,
    workers: int | None = None,
    device: str | None = None,
    cluster: Any = None,
    trust_code: bool = False,
    quiet: bool = False,
) -> Verification:
    """Rerun some jobs, by default the selected ones, each in the stack that it trained in."""
    torchrun.join()  # only rank 0 need see the folder
    folder = Path(folder)
    past = RunState.read(folder)
    chosen = _choose(past, jobs, everything)
    settings = past.launches[-1]["settings"]
    options = Options(workers, device or settings["device"], settings["stack"], quiet=quiet, cluster=cluster)
    with closing(options.open_gym()) as gym, tempfile.TemporaryDirectory() as scratch:
        from mlgym.execution.launch import Launch
        from mlgym.execution.resume import changes, package_changes, recorded_study

        study = recorded_study(folder, past, trust_code)
        launch = Launch(study, Path(scratch), gym, options, past, resumed=True)
        changed = changes(launch.plan, past) + package_changes(past)
        if (before := settings.get("processes", 1)) != (now := launch.packer.capacity.processes):
            changed.append(f"the number of processes for each job was {before} and is {now}")
        launch.rerun(chosen)
        again = RunState.read(Path(scratch))
        verdicts = {job.id: _compare(folder, past, job, Path(scratch), again) for job in chosen}
        storage = run_storage(Path(scratch), again)
        for key in storage.list():  # on a cluster, the rerun's files are not in the scratch folder
            storage.delete(key)
    return Verification(verdicts, changed, all(verdict.startswith("matches") for verdict in verdicts.values()))


def _choose(state: RunState, ids: list[str] | None, everything: bool) -> list[Job]:
    finished = {job.id: job for job in state.jobs.values() if job.result}
    if unknown := [name for name in ids or () if name not in finished]:
        raise InputError(f"This run has no finished job '{unknown[0]}'. {suggest(unknown[0], finished)}")
    if ids or everything:
        chosen = [finished[job] for job in ids or finished]
    else:
        chosen = [job for jobs in jobs_by_algorithm(state).values() if (job := selected_job(state, jobs))]
    if not chosen:
        raise InputError("This run has no selected job to verify. Name a finished one.")
    return chosen


def _compare(folder: Path, past: RunState, job: Job, scratch: Path, again: RunState) -> str:
    import torch

    from mlgym.backends.torch.module_state import same
    from mlgym.backends.torch.tensor_files import load_members

    twin = again.jobs.get(job.id)
    if twin is None or twin.result is None or job.result is None:
        return f"DIFFERS: it now fails ({twin.error.splitlines()[-1] if twin and twin.error else 'it did not run'})"
    old, new = (replace(result, weights="", predictions="", metrics={}) for result in (job.result, twin.result))
    if old != new:
        return f"DIFFERS: the best epoch was {old.epoch} of {old.trained}, and is {new.epoch} of {new.trained}"
    pairs = {name: (value, twin.result.metrics.get(name, np.nan)) for name, value in job.result.metrics.items()}
    for name in job.history.metrics:
        curves = zip(job.history.curve(name), twin.history.curve(name), strict=False)
        pairs |= {f"{name} in epoch {epoch}": pair for epoch, pair in enumerate(curves, 1)}
    for name, (was, now) in pairs.items():
        if not np.isclose(was, now, rtol=ROUNDING, atol=ROUNDING / 100, equal_nan=True):
            return f"DIFFERS: {name} was {was:.6g}, and is {now:.6g}"
    weights = [
        load_members(run_storage(where, state), result.weights, {job.id})[job.id]["weights"]
        for where, state, result in ((folder, past, job.result), (scratch, again, twin.result))
    ]
    tensors = [
        [torch.nan_to_num(value) for value in state.values() if isinstance(value, torch.Tensor)] for state in weights
    ]
    return "matches bit for bit" if same(*tensors) else "matches within rounding"
