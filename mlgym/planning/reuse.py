"""Decides whether the jobs that a run folder has under a config's id are still that config's jobs."""

from collections import defaultdict
from pathlib import Path

from mlgym.config.user_code.reads import Reads, describe_change, outdated
from mlgym.core.job_config import digest
from mlgym.runs.state import RunState


class Reuse:
    """What code reads is known only once it has run, so it cannot be in the first id. It leads on to further ones."""

    def __init__(self, past: RunState, base: Path) -> None:
        self._reads, self._base = past.reads, base
        self._outdated: dict[tuple[int, ...], Reads] = {}
        self._reasons: dict[str, None] = {}
        self._furthest: dict[str, int] = defaultdict(int)
        for job in past.all_jobs.values():
            self._furthest[job.config] = max(self._furthest[job.config], len(job.history))

    def usable_id(self, config: str, epochs: int) -> str:
        """An id that has no jobs yet, or jobs that training again would give too. The same inputs lead to the same."""
        reasons: Reads = {}
        while True:
            if changed := self._changed(config):
                config, reasons = digest([config, changed]), changed
            elif self._furthest.get(config, 0) > epochs:  # what is stored may come from an epoch that is now too late
                config = digest([config, epochs])
            else:
                break
        if config not in self._furthest:
            self._reasons |= dict.fromkeys(map(describe_change, reasons))
        return config

    def notes(self) -> list[str]:
        return [f"Earlier jobs are not reused: {reason}." for reason in list(self._reasons)[:5]]

    def _changed(self, config: str) -> Reads:
        records = tuple(index for index, (configs, _) in enumerate(self._reads) if config in configs)
        if records not in self._outdated:
            self._outdated[records] = outdated((self._reads[index][1] for index in records), self._base)
        return self._outdated[records]
