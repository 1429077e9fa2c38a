"""When two jobs are the same job."""

from typing import Any

from mlgym.config.schema import deciding_scores, metric_name
from mlgym.core.job_config import ENSEMBLE, JobConfig, Node, component_of, dereferenced, digest
from mlgym.planning.code import Code


def job_id(config: str, fold: int, seed: int) -> str:
    return digest([config, fold, seed])


def depends_on_epochs(job_config: JobConfig) -> bool:
    """Whether a schedule is stretched over the number of epochs, so that training for longer starts differently."""
    if not (node := job_config["scheduler"]):
        return False
    component = component_of(node)
    has_fixed_length = dereferenced(node).get(component.trait("length_setting"))
    return "total_steps" in component.signature.injected and not has_fixed_length


def spare_metrics(job_config: JobConfig, code: Code) -> list[Node]:
    """Those that have no influence on training, and so are no part of a job's identity."""
    if not job_config["metrics"]:
        return []
    # Callbacks are given every score, and an ensemble is made again from stored predictions anyway.
    if job_config.get("callbacks") or component_of(job_config["model"]).kind == ENSEMBLE:
        return []
    deciding = {score.rpartition("/")[2] for score in deciding_scores(job_config).values()}
    spare = [node for node in job_config["metrics"] if metric_name(node) not in deciding and not _has_references(node)]
    if not code.values:
        return spare
    others = list(without_metrics(job_config, spare).values())
    return [node for node in spare if code.is_separate(node, others)]


def without_metrics(job_config: JobConfig, metrics: list[Node]) -> JobConfig:
    left_out = set(map(id, metrics))
    return job_config | {"metrics": [node for node in job_config["metrics"] if id(node) not in left_out]}


def _has_references(value: Any) -> bool:
    """Through one, a metric holds the model, or an object that the model may hold too."""
    if isinstance(value, dict):
        return "ref" in value or any(map(_has_references, value.values()))
    return isinstance(value, list) and any(map(_has_references, value))


class Digests:
    """The configs of a sweep have most of their entries in common, so each entry is digested once."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Any, str]] = {}

    def of(self, entry: Any) -> str:
        if (known := self._entries.get(id(entry))) is None:
            known = self._entries[id(entry)] = entry, digest(entry)
        return known[1]

    def config_id(self, job_config: JobConfig, experiment: str, code: str, with_epochs: bool) -> str:
        # What is not set has no part in it, so a setting that a later release adds changes no identity.
        entries = {key: self.of(entry) for key, entry in job_config.items() if entry and key != "epochs"}
        epochs = job_config["epochs"] if with_epochs or depends_on_epochs(job_config) else False
        return digest([entries, experiment, code, epochs])
