"""Trains jobs of a run again, in a scratch folder, and compares."""

import tempfile
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from mlgym.config.user_code.observer import observing
from mlgym.core.errors import InputError, suggest
from mlgym.execution.options import Options
from mlgym.execution.torchrun import gym as torchrun
from mlgym.runs.folder import run_storage
from mlgym.runs.records import Job
from mlgym.runs.selection import jobs_by_algorithm, selected_job
from mlgym.runs.state import RunState

if TYPE_CHECKING:
    from mlgym.execution.outcomes import Outcome

    Outcomes = dict[str, Outcome | str]

ROUNDING = 1e-5
FLOAT64_ROUNDING = 1e-8
EXACT = "matches bit for bit"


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
    plain: bool = False,
    trust_code: bool = False,
    quiet: bool = False,
) -> Verification:
    """Rerun some jobs, by default the selected ones, each in the stack that it trained in.

    With `plain`, they train alone and plainly instead, which checks the fast paths that they had.
    """
    torchrun.join()  # only rank 0 need see the folder
    folder = Path(folder)
    past = RunState.read(folder)
    chosen = _choose(past, jobs, everything)
    settings = past.launches[-1]["settings"]
    options = Options(workers, device or settings["device"], settings["stack"], quiet=quiet, cluster=cluster)
    reruns = _Reruns(folder, past, options, trust_code)
    stored = reruns.stored(chosen)
    again = reruns.train(chosen, plain)
    verdicts = {job.id: _verdict(stored[job.id], again[job.id]) for job in chosen}
    if plain and (doubtful := [job for job in chosen if verdicts[job.id] != EXACT]):
        verdicts |= _judge_fast_paths(reruns, doubtful, stored, again)
    return Verification(verdicts, reruns.changes, all(verdict.startswith("matches") for verdict in verdicts.values()))


@dataclass
class _Reruns:
    folder: Path
    past: RunState
    options: Options
    trust_code: bool
    changes: list[str] = field(default_factory=list)

    def stored(self, jobs: list[Job]) -> "Outcomes":
        from mlgym.execution.outcomes import read_outcome

        return {job.id: read_outcome(self.folder, self.past, job.id) for job in jobs}

    def train(self, jobs: list[Job], plain: bool, precision: Literal["float64"] | None = None) -> "Outcomes":
        options = replace(self.options, plain=plain)
        with closing(options.open_gym()) as gym, observing(), tempfile.TemporaryDirectory() as name:
            from mlgym.execution.changes import changes, package_changes
            from mlgym.execution.launch import Launch
            from mlgym.execution.outcomes import read_outcome
            from mlgym.execution.resume import stored_study

            scratch, study = Path(name), stored_study(self.folder, self.past, self.trust_code)
            if precision:
                configs = [replace(p, job_config=p.job_config | {"precision": precision}) for p in study.configs]
                study = replace(study, configs=configs)
            launch = Launch(study, scratch, gym, options, self.past, resumed=True, reuses=False)
            self.changes = changes(launch.plan, self.past) + package_changes(self.past)
            before, now = self.past.launches[-1]["settings"].get("processes", 1), launch.packer.capacity.processes
            if before != now:
                self.changes.append(f"the number of processes for each job was {before} and is {now}")
            launch.rerun(jobs)
            state = RunState.read(scratch)
            outcomes = {job.id: read_outcome(scratch, state, job.id) for job in jobs}
            storage = run_storage(scratch, state)
            for key in storage.list():  # on a cluster, the rerun's files are not in the scratch folder
                storage.delete(key)
        return outcomes


def _verdict(stored: "Outcome | str", again: "Outcome | str") -> str:
    from mlgym.execution.outcomes import difference, score_difference

    if isinstance(again, str) or isinstance(stored, str):
        return f"DIFFERS: it now fails ({again})"
    if not difference(stored, again, 0):
        return EXACT
    found = score_difference(stored, again, ROUNDING)
    return f"DIFFERS: {found} now" if found else "matches within rounding"


def _judge_fast_paths(reruns: _Reruns, jobs: list[Job], stored: "Outcomes", plain: "Outcomes") -> dict[str, str]:
    """In float32, rounding alone can drift as far as a fault does. So both ways train again in float64.

    That speaks for the stored job only if today's fast paths give the stored job again, which is checked too.
    """
    from mlgym.execution.outcomes import difference

    jobs = [job for job in jobs if not isinstance(plain[job.id], str)]
    if all(reruns.past.configs[job.config].job_config["precision"] == "float64" for job in jobs):
        fast, fast64, plain64 = stored, stored, plain
    else:
        fast = reruns.train(jobs, plain=False)
        fast64, plain64 = (reruns.train(jobs, plain=way, precision="float64") for way in (False, True))
    verdicts = {}
    for job in jobs:
        then, now, first, second = stored[job.id], fast[job.id], fast64[job.id], plain64[job.id]
        plainly = _verdict(then, plain[job.id])
        if isinstance(first, str) or isinstance(second, str):
            error = second if isinstance(second, str) else first
            seen = plainly if plainly.startswith("DIFFERS") else "UNCLEAR: the scores are close"
            verdicts[job.id] = f"{seen}. Only float64 could show whether that is rounding, and it fails ({error})"
        elif found := difference(first, second, FLOAT64_ROUNDING):
            verdicts[job.id] = f"DIFFERS: with the fast paths and in float64, {found} in plain training"
        elif _verdict(then, now) != EXACT and not _is_close(then, plain[job.id]):
            seen = plainly if plainly.startswith("DIFFERS") else "DIFFERS: its weights are not those of plain training"
            verdicts[job.id] = f"{seen}. The fast paths no longer give the stored job either"
        else:
            verdicts[job.id] = "matches within rounding: in float64, the fast paths equal plain training"
    return verdicts


def _is_close(stored: "Outcome | str", again: "Outcome | str") -> bool:
    from mlgym.execution.outcomes import difference

    return not (isinstance(stored, str) or isinstance(again, str) or difference(stored, again, ROUNDING))


def _choose(state: RunState, ids: list[str] | None, everything: bool) -> list[Job]:
    finished = {job.id: job for job in state.jobs.values() if job.result}
    if unknown := [name for name in ids or () if name not in finished]:
        raise InputError(f"This run has no finished job '{unknown[0]}'. {suggest(unknown[0], finished)}")
    if ids or everything:
        chosen = [finished[job] for job in ids or finished]
    else:
        chosen = [job for jobs in jobs_by_algorithm(state).values() if (job := selected_job(state, jobs))]
    # An ensemble is not trained. If it is named, its members are verified.
    members = [finished[member["job"]] for job in chosen if ids for member in job.members]
    chosen = list(dict.fromkeys([*(job for job in chosen if not job.members), *members]))
    if not chosen:
        raise InputError("This run has no selected job to verify. Name a finished one.")
    return chosen
