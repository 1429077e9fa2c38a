"""Which preprocessing steps a job gets: those that its columns need, and then those of its config."""

from mlgym.core.data_spec import DataSpec
from mlgym.core.job_config import JobConfig, Node, component_of

_FIRST = ("impute", "default", "one_hot")  # gaps and categories are no numbers, so other steps must not see them


def scales_by_default(job_config: JobConfig, data: DataSpec) -> bool:
    """Arrays are scaled only for a model that says so, since another may read their values as ids or in their units."""
    if data.is_unscaled and not job_config["collator"]:
        return bool(component_of(job_config["model"]).trait("needs_scaled_inputs"))
    return data.is_table


def steps_for(nodes: list[Node], data: DataSpec, scales: bool) -> list[Node]:
    """`scales` says whether the step `default` acts."""
    listed = {component_of(node).variant: node for node in nodes}
    if not scales:
        listed.pop("default", None)
    # New rows of a table may have gaps where the training rows had none.
    if data.is_table or any(column.has_missing and column.categories is None for column in data.columns):
        listed.setdefault("impute", {"use": "preprocess/impute"})
    if any(column.categories is not None for column in data.columns):
        listed.setdefault("one_hot", {"use": "preprocess/one_hot"})
    others = [node for node in nodes if component_of(node).variant not in _FIRST]
    return [listed[name] for name in _FIRST if name in listed] + others
