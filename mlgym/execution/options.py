"""How and where to run. None of it changes what a job is."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from mlgym.core.errors import InputError
from mlgym.execution.gym import Gym
from mlgym.execution.torchrun import gym as torchrun


@dataclass(frozen=True)
class Options:
    workers: int | None = None
    device: str | None = None
    stack: bool = True
    log_to: Sequence[str] = ()
    quiet: bool = False
    cluster: Any = None  # a Dask scheduler's address, or a client
    plain: bool = False  # no stack, replay or replaced kernel

    def open_gym(self, dry_run: bool = False) -> Gym:
        if self.cluster is not None:
            return self._open_cluster()
        if torchrun.join():
            return torchrun.TorchrunGym(self.device)
        if self.workers == 0:
            from mlgym.execution.runner import InlineGym

            return InlineGym(self.device)
        from mlgym.execution.local.gym import LocalGym

        return LocalGym(self.device, self.workers, warm=not dry_run)

    def _open_cluster(self) -> Gym:
        if torchrun.join():
            raise InputError("A run goes either to a cluster or to the processes of torchrun, not to both.")
        if self.workers is not None and self.workers < 1:
            raise InputError(f"On a cluster, `workers` is the most stacks at a time, and cannot be {self.workers}.")
        if not find_spec("distributed"):
            raise InputError("A cluster needs Dask: pip install distributed")
        from mlgym.execution.dask.gym import ClusterGym

        return ClusterGym(self.cluster, self.device, self.workers, self.quiet)
