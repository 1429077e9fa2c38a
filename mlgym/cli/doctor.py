"""Checks that training on this machine is right and quick, in words that a bug report can quote."""

import platform
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch
from packaging.requirements import Requirement

from mlgym import api
from mlgym.backends.torch.compatibility import why_no_fast_paths
from mlgym.execution.outcomes import difference, read_outcome
from mlgym.planning.capacity import local_capacity
from mlgym.planning.gpus import find_gpus
from mlgym.results import Results
from mlgym.runs.provenance import ALWAYS_LISTED, hardware, nvidia_smi, packages
from mlgym.verification import FLOAT64_ROUNDING

EPOCHS = 6
TIMED_JOBS, TIMED_EPOCHS, PLAIN_JOBS = 32, 20, 4  # plain training is timed on a share of the jobs


class Failed(Exception):
    """A check has found a fault."""


def examine(device: str | None, say: Callable[[str], None]) -> bool:
    """By default the CPU and each GPU. True if every check has passed."""
    asked = local_capacity(device, None).devices if device else ["cpu", *find_gpus().usable]
    for line in (*_versions(), *_machine()):
        say(line)
    passed = True
    for name in dict.fromkeys(asked):
        say(f"\n{name}")
        with tempfile.TemporaryDirectory(prefix="mlgym-doctor-") as folder:
            sweeps = _Sweeps(Path(folder), name)
            for title, check in CHECKS.items():
                try:
                    verdict = check(sweeps)
                except Exception as error:  # the other checks still say something
                    passed = False
                    verdict = f"FAILED: {error if isinstance(error, Failed) else repr(error)}"
                say(f"  {title:<16}{verdict}")
    say("\nAll checks have passed." if passed else "\nA check has failed. `--plain` trains without the fast paths.")
    return passed


def _versions() -> Iterator[str]:
    versions = packages() | {"torch": torch.__version__}
    yield ", ".join(f"{name} {versions[name]}" for name in ("python", *ALWAYS_LISTED) if name in versions)
    with suppress(metadata.PackageNotFoundError):
        for needed in map(Requirement, metadata.requires("mlgym") or []):
            found = versions.get(needed.name)
            if found and not needed.marker and not needed.specifier.contains(found, prereleases=True):
                yield f"{needed.name} {found} is not a version that MLgym is tested with: {needed.specifier}."
    if unsupported := why_no_fast_paths():
        yield f"Stacks, replays and quicker kernels are off: {unsupported}."


def _machine() -> Iterator[str]:
    machine, gpus = hardware(local_capacity("cpu", None).cores), find_gpus()
    yield platform.platform()
    yield f"{machine['cpu']}, {machine['cores']} cores, {machine['memory_gb']} GB"
    for line in nvidia_smi("name,memory.free,memory.total,driver_version"):
        yield "{}, {} free of {}, driver {}".format(*line.rsplit(", ", 3))
    if gpus.usable:
        yield f"CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}"
    if gpus.problem or not gpus.usable:
        yield f"A GPU cannot be used: {gpus.problem}." if gpus.problem else "No GPU."


class _Sweeps:
    """Small sweeps of a perceptron with dropout, on made-up rows."""

    def __init__(self, folder: Path, device: str) -> None:
        self.folder, self.device = folder, device
        x = np.random.default_rng(0).normal(size=(1000, 16))
        np.savez(folder / "rows.npz", x=x, y=(x[:, 0] * x[:, 1] > 0).astype(int))

    def train(self, name: str, jobs: int, plain: bool = False, workers: int = 0, **settings: Any) -> Results:
        config = {
            "data": {"use": "arrays", "path": str(self.folder / "rows.npz")},
            "model": {"use": "mlp", "hidden": [32, 16], "dropout": 0.1},
            "optimizer": {"use": "adam", "lr": {"sweep": [0.02 / (1 + job) for job in range(jobs)]}},
            "batch_size": 64,
            "epochs": EPOCHS,
        }
        out = self.folder / name
        return _whole(api.run(config | settings, out, device=self.device, workers=workers, plain=plain, quiet=True))


def _whole(results: Results) -> Results:
    if results.failed:
        raise Failed(next(iter(results.failed.values())).strip())
    return results


def _require_fast_path(results: Results, name: str) -> None:
    for job in results.state.jobs.values():
        if job.result and job.result.fast_paths[name] != "yes":
            raise Failed(f"it was not used ({job.result.fast_paths[name]})")


def _require_equal(first: Results, second: Results, tolerance: float) -> None:
    for job in first.state.jobs:
        one, other = (read_outcome(results.folder, results.state, job) for results in (first, second))
        if isinstance(one, str) or isinstance(other, str):
            raise Failed(f"job {job} has no result")
        if found := difference(one, other, tolerance):
            raise Failed(found)


def _stack_equals_plain(sweeps: _Sweeps) -> str:
    stacked = sweeps.train("stacked", 3, precision="float64")
    _require_fast_path(stacked, "stack")
    _require_equal(stacked, sweeps.train("plain", 3, plain=True, precision="float64"), FLOAT64_ROUNDING)
    return f"ok, within {FLOAT64_ROUNDING:g} in float64"


def _replay_equals_eager(sweeps: _Sweeps) -> str:
    """A replay counts as used only if it has equalled an eager step at first, and in each audit."""
    for jobs in (1, 3):
        _require_fast_path(sweeps.train(f"replayed-{jobs}", jobs), "replay")
    return f"ok, bit for bit, with {'tapes' if sweeps.device == 'cpu' else 'CUDA graphs'}"


def _exact_resume(sweeps: _Sweeps) -> str:
    first_half = sweeps.train("resumed", 3, workers=1, epochs=EPOCHS // 2)
    resumed = _whole(api.resume(first_half.folder, epochs=EPOCHS, workers=0, quiet=True))
    _require_equal(resumed, sweeps.train("unbroken", 3), tolerance=0)
    return "ok, bit for bit, from a worker process to this one"


def _speed_up(sweeps: _Sweeps) -> str:
    def seconds_per_job(jobs: int, plain: bool) -> float:
        began = time.perf_counter()
        sweeps.train(f"timed-{plain}", jobs, plain, epochs=TIMED_EPOCHS)
        return (time.perf_counter() - began) / jobs

    ratio = seconds_per_job(PLAIN_JOBS, plain=True) / seconds_per_job(TIMED_JOBS, plain=False)
    return f"{ratio:.1f}× as quick as plain training, for {TIMED_JOBS} small jobs"


CHECKS: dict[str, Callable[[_Sweeps], str]] = {
    "exact resume": _exact_resume,  # first, since a GPU in exclusive mode takes no worker once this process has used it
    "stack = plain": _stack_equals_plain,
    "replay = eager": _replay_equals_eager,
    "speed-up": _speed_up,
}
