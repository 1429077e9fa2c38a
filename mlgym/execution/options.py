"""How and where to run. None of it changes what a job is."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlgym.execution.gym import Gym


@dataclass(frozen=True)
class Options:
    workers: int | None = None
    device: str | None = None
    stack: bool = True
    log_to: Sequence[str] = ()
    quiet: bool = False

    def open_gym(self, dry_run: bool = False) -> Gym:
        if self.workers == 0:
            from mlgym.execution.runner import InlineGym

            return InlineGym(self.device)
        from mlgym.execution.local import LocalGym

        return LocalGym(self.device, self.workers, warm=not dry_run)
