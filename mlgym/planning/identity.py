"""When two jobs are the same job, and when they may share a stack."""

from typing import Any

from mlgym.core.job_config import JobConfig, component_of, dereferenced, digest

# These may differ between the members of a stack.
_HELD_PER_MEMBER = {"epochs", "clip_norm", "early_stopping", "checkpointing", "select"}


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
        self._shapes: dict[tuple[str, str], str] = {}

    def of(self, entry: Any) -> str:
        if id(entry) not in self._entries:
            self._entries[id(entry)] = entry, digest(entry)
        return self._entries[id(entry)][1]

    def config_id(self, job_config: JobConfig, experiment: str, code: str, with_epochs: bool) -> str:
        # What is not set has no part in it, so a setting that a later release adds changes no identity.
        entries = {key: self.of(entry) for key, entry in job_config.items() if entry and key != "epochs"}
        epochs = job_config["epochs"] if with_epochs or depends_on_epochs(job_config) else False
        return digest([entries, experiment, code, epochs])

    def stack_key(self, job_config: JobConfig) -> tuple[str, ...]:
        """Equal for configs that differ only in what a stack holds for each member."""
        return tuple(self._shape(key, entry) for key, entry in job_config.items() if key not in _HELD_PER_MEMBER)

    def _shape(self, key: str, entry: Any) -> str:
        known = key, self.of(entry)
        if known not in self._shapes:
            if key in ("optimizer", "scheduler"):
                entry = _without_numbers(entry)
            elif key in ("model", "loss"):
                entry = _without_per_member(entry)
            self._shapes[known] = digest(entry)
        return self._shapes[known]


def _without_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_numbers(item) for item in value]
    return 0 if type(value) in (int, float) else value


def _without_per_member(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_per_member(item) for item in value]
    if not isinstance(value, dict):
        return value
    settings = component_of(value).signature.settings if "use" in value else {}
    return {
        key: _without_numbers(item) if key in settings and settings[key].per_member else _without_per_member(item)
        for key, item in value.items()
    }
