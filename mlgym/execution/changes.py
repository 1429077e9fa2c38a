"""Says what has changed since a run began: in the code, in what it reads, in the data and in the packages."""

import inspect
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from mlgym.config.user_code.reads import describe_change, is_signal
from mlgym.core.job_config import digest
from mlgym.planning.code import Code
from mlgym.planning.plan import Plan
from mlgym.runs.provenance import packages
from mlgym.runs.state import RunState


def changes(plan: Plan, state: RunState) -> list[str]:
    """For a plan that has kept the identities of `state`."""
    recorded = state.launches[-1]["code"]
    found = [*_file_changes(recorded, plan.code, plan.study.inputs), *_value_changes(recorded, plan.code)]
    found += [describe_change(name) for name in _changed_reads(plan, state) if not is_signal(name, plan.study.base)]
    return list(dict.fromkeys([*found, *_data_changes(plan, state)]))


def signal_changes(plan: Plan, state: RunState) -> list[str]:
    """An empty file is often what stopped the run, so its coming or going is no reason to refuse a resume."""
    return [describe_change(name) for name in _changed_reads(plan, state) if is_signal(name, plan.study.base)]


def _changed_reads(plan: Plan, state: RunState) -> list[str]:
    accepted = state.launches[-1]["code"].get("accepted", {})
    checked = {name: now for name, now in plan.accepted_reads.items() if not name.startswith("untraceable:")}
    return [name for name, now in checked.items() if accepted.get(name) != now]


def package_changes(state: RunState) -> list[str]:
    before, now = state.launches[-1]["provenance"]["packages"], packages()
    changed = [name for name in before if name in now and now[name] != before[name]]
    return [f"{name} was {before[name]} and is {now[name]}" for name in changed]


def _file_changes(recorded: dict[str, Any], code: Code, inputs: list[str]) -> Iterator[str]:
    """Files are matched by content, since they may have moved."""
    before, now = recorded["files"], code.hashes
    if "used" in recorded and recorded["used"] == code.used_digest:  # comments, or components that it does not use
        before, now = (
            {name: found for name, found in files.items() if not name.endswith(".py") or name in inputs}
            for files in (before, now)
        )
    for name, content in before.items():
        is_value = name.startswith("<") and not name.startswith("<the folder ")  # format 1 lists those here
        if content not in now.values() and not is_value:
            yield f"{name} has changed or is gone"
    # Format 1 does not list the files that a notebook's components import.
    if "values" in recorded or all(component.written_at for component in code.components):
        for name, content in now.items():
            if name not in before and content not in before.values():
                yield f"{name} is newly imported"


def _value_changes(recorded: dict[str, Any], code: Code) -> Iterator[str]:
    for component in code.components:
        key = component.key
        if before := recorded.get("values", {}).get(key):
            yield from (f"`{name}` has changed, in {key}" for name in code.values[key].differing(before))
        before = recorded["files"].get(f"<the values that {key} reads>")
        if before and before != _format_1_digest(component.factory):
            yield f"the values that {key} reads have changed"


def _format_1_digest(factory: Any) -> str:
    """Format 1 knows only the plain globals and closure values that a component reads itself."""
    values: dict[str, Any] = {}
    for function in filter(inspect.isfunction, vars(factory).values() if inspect.isclass(factory) else [factory]):
        with suppress(ValueError):  # a closure variable that is not set yet
            found = inspect.getclosurevars(inspect.unwrap(function))
            values |= {**found.globals, **found.nonlocals}
    values |= {name: vars(value) for name, value in values.items() if isinstance(value, Namespace | SimpleNamespace)}
    return digest(repr(sorted((name, value) for name, value in values.items() if _is_plain(value))))


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_plain([*value, *value.values()])
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return value is None or isinstance(value, str | int | float) or type(value) is torch.Tensor


def _data_changes(plan: Plan, state: RunState) -> Iterator[str]:
    for experiment in plan.experiments.values():
        old, new = state.experiments[experiment.id].data, experiment.data
        if old and old["fingerprint"] != new.get("fingerprint"):
            rows = f" from {old['rows']:,} to {new['rows']:,} rows" if new and old["rows"] != new["rows"] else ""
            yield f"the data has changed{rows}"
        elif old and old["folds_fingerprint"] != new["folds_fingerprint"]:
            yield "the validator now gives other folds"
