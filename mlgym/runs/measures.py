"""Which of a job's scores still hold. A config's metrics may change after its jobs have trained."""

from dataclasses import dataclass, field
from typing import Any

from mlgym.core.job_config import JobConfig, dereferenced

Measures = dict[str, Any]
"""What each metric's name stands for: a node, and a digest of its code if that is the user's."""


def measures_of(job_config: JobConfig, metric_code: dict[str, str]) -> Measures:
    nodes = map(dereferenced, job_config.get("metrics") or ())
    by_name = {node.get("name") or node["use"].partition("/")[2]: node for node in nodes}
    return {name: (node, metric_code.get(name)) for name, node in by_name.items()}


def changed(before: Measures, now: Measures) -> set[str]:
    """The names in `before` that now mean something else, or nothing."""
    return set() if before is now else {name for name, measure in before.items() if now.get(name) != measure}


def without(scores: dict[str, float], names: set[str]) -> dict[str, float]:
    return {key: score for key, score in scores.items() if key.rpartition("/")[2] not in names} if names else scores


@dataclass
class EpochMeasures:
    """The metrics with which a job's epochs were scored."""

    used: Measures = field(default_factory=dict)  # None for a name that has meant two things
    incomplete: set[str] = field(default_factory=set)  # some epochs lack these, perhaps the selected one

    def go_on_with(self, now: Measures) -> None:
        self.incomplete |= (self.used.keys() ^ now.keys()) | changed(self.used, now)
        self.used = now | self.used | dict.fromkeys(changed(self.used, now) & now.keys())

    @property
    def complete(self) -> Measures:
        return (
            {name: found for name, found in self.used.items() if name not in self.incomplete}
            if self.incomplete
            else self.used
        )
