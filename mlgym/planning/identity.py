"""When two jobs are the same job."""

from typing import Any

from mlgym.core.job_config import JobConfig, component_of, dereferenced, digest


def job_id(config: str, fold: int, seed: int) -> str:
    return digest([config, fold, seed])


def depends_on_epochs(job_config: JobConfig) -> bool:
    """Whether a schedule is stretched over the number of epochs, so that training for longer starts differently."""
    if not (node := job_config["scheduler"]):
        return False
    component = component_of(node)
    has_fixed_length = dereferenced(node).get(component.trait("length_setting"))
    return "total_steps" in component.signature.injected and not has_fixed_length


class Digests:
    """The configs of a sweep have most of their entries in common, so each entry is digested once."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Any, str]] = {}

    def of(self, entry: Any) -> str:
        if id(entry) not in self._entries:
            self._entries[id(entry)] = entry, digest(entry)
        return self._entries[id(entry)][1]

    def config_id(self, job_config: JobConfig, experiment: str, code: str, with_epochs: bool) -> str:
        # What is not set has no part in it, so a setting that a later release adds changes no identity.
        entries = {key: self.of(entry) for key, entry in job_config.items() if entry and key != "epochs"}
        epochs = job_config["epochs"] if with_epochs or depends_on_epochs(job_config) else False
        return digest([entries, experiment, code, epochs])
