"""Which preprocessing steps a job gets: those that its columns need, and then those of its config."""

from mlgym.core.data_spec import DataSpec
from mlgym.core.job_config import JobConfig, Node, component_of

_FIRST = ("impute", "default", "one_hot")  # gaps and categories are no numbers, so other steps must not see them


def steps_for(job_config: JobConfig, data: DataSpec) -> list[Node]:
    listed = {component_of(node).variant: node for node in job_config["preprocess"]}
    if not data.is_table:
        listed.pop("default", None)
    # New rows of a table may have gaps where the training rows had none.
    if data.is_table or any(column.has_missing and column.categories is None for column in data.columns):
        listed.setdefault("impute", {"use": "preprocess/impute"})
    if any(column.categories is not None for column in data.columns):
        listed.setdefault("one_hot", {"use": "preprocess/one_hot"})
    others = [node for node in job_config["preprocess"] if component_of(node).variant not in _FIRST]
    return [listed[name] for name in _FIRST if name in listed] + others
