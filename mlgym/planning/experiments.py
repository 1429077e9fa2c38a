"""Loads each experiment's data, and divides it into folds."""

from dataclasses import dataclass, replace

import numpy as np

import datastack
from mlgym.core.builder import Builder, BuildError
from mlgym.core.data_record import DataRecord
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError
from mlgym.core.fold import Fold
from mlgym.core.job_config import JobConfig, Node, dereferenced
from mlgym.data.description import base_rate, describe
from mlgym.data.findings import findings
from mlgym.data.positive import rarer_in_training
from mlgym.data.scale import is_unscaled
from mlgym.data.source import Data
from mlgym.data.splitting import default_rule


@dataclass(frozen=True, eq=False)
class Source:
    """Loaded data, and the node from which a worker can load it again."""

    node: Node
    data: Data
    description: DataRecord
    spec: DataSpec

    def divided(self, folds: list[Fold]) -> "Source":
        """With all that follows from an experiment's folds."""
        spec = replace(self.spec, is_unscaled=is_unscaled(self.data, self.spec, folds))
        if self.data.needs_positive:
            spec = replace(spec, positive=rarer_in_training(self.data.targets, folds))
        facts = findings(self.data, folds)
        facts["folds_fingerprint"], facts["default_rule"] = folds_fingerprint(folds), default_rule(self.data)
        return self._with(spec, facts)

    def as_stored(self, stored: DataRecord) -> "Source":
        """For a warm start: what the run decided about its data stands, whatever the rules now are."""
        if stored.get("classes") != self.description["classes"]:
            return self
        then = DataSpec.from_record(stored)
        spec = replace(self.spec, positive=then.positive, is_table=then.is_table, has_rest=then.has_rest)
        spec = replace(spec, is_unscaled=then.is_unscaled)
        return self._with(spec, {"is_table": spec.is_table, "has_rest": spec.has_rest})

    def _with(self, spec: DataSpec, facts: DataRecord) -> "Source":
        description = self.description | facts
        description["positive"], description["positive_index"] = spec.positive_label, spec.positive
        description["base_rate"], description["is_unscaled"] = base_rate(self.data, spec), spec.is_unscaled
        return replace(self, description=description, spec=spec)


def load_source(job_config: JobConfig, builder: Builder) -> Source:
    data = builder.root(job_config, "data")
    try:
        spec, description = describe(data)
    except Exception as error:
        raise BuildError(dereferenced(job_config["data"])) from error
    return Source(job_config["data"], data, description, spec)


def make_folds(job_config: JobConfig, source: Source, builder: Builder) -> list[Fold]:
    validator = builder.build(job_config["validation"])
    try:
        folds = [_checked(fold, source.data) for fold in validator(source.data)]
        if not any(fold.role == "trial" for fold in folds):
            raise InputError("The validator gave no trial fold to train on.")
    except Exception as error:
        raise BuildError(dereferenced(job_config["validation"])) from error
    return folds


def _checked(fold: Fold, data: Data) -> Fold:
    """Whoever wrote the validator, no row that is scored has been trained or selected on."""
    if not isinstance(fold, Fold):
        raise InputError(f"A validator returns a list of mlgym.Fold, not of {type(fold).__name__}.")
    splits = {name: np.asarray(rows) for name, rows in fold.splits.items()}
    if len(splits) != len(fold.scored) + 2 or any("/" in name for name in splits):
        raise InputError("A scored split cannot be named train or val, or have a slash in its name.")
    users = {name: np.zeros(len(data.rows), dtype=bool) for name in ("train", "val")}
    for name, rows in splits.items():
        if not rows.size:
            raise InputError(f"The split '{name}' has no rows.")
        if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= len(data.rows):
            raise InputError(f"The split '{name}' must be a list of row positions below {len(data.rows):,}.")
        for other, used in users.items():
            if shared := int(used[rows].sum()):
                raise InputError(f"{shared:,} rows are in both '{other}' and '{name}', which would flatter the scores.")
            if data.spans is not None and (shared := int(data.overlapping(rows, np.flatnonzero(used)).sum())):
                raise InputError(
                    f"{shared:,} windows of '{name}' overlap windows of '{other}', which would flatter the scores. "
                    "Split by time or by group."
                )
        if name in users:
            users[name][rows] = True
    for name, rows in data.unseen.items():
        if any(used[rows].any() for used in users.values()):
            raise InputError(f"The rows of '{name}' may only be scored, but are in train or val.")
    splits = {name: rows.astype(np.int64, copy=False) for name, rows in splits.items()}
    return replace(fold, train=splits.pop("train"), val=splits.pop("val"), scored=splits)


def folds_fingerprint(folds: list[Fold]) -> str:
    return datastack.fingerprint(*(part for fold in folds for part in (f"{fold.role} {fold.outer}", fold.splits)))
