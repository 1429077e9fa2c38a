"""What a launch puts in the run folder before it trains: a copy of the user's code, and its first two events."""

import os
import shutil
import uuid
from pathlib import Path
from typing import cast

from mlgym.config.given import describe_given
from mlgym.config.schema import directions
from mlgym.config.stored_tree import stored_tree
from mlgym.core.errors import InputError
from mlgym.core.events import (
    ExperimentRecord,
    LaunchEvent,
    PlanEvent,
    Settings,
)
from mlgym.planning.plan import Plan
from mlgym.planning.stages import total_epochs
from mlgym.runs import provenance
from mlgym.runs.log import FORMAT
from mlgym.runs.state import RunState


def _code_root(plan: Plan) -> Path:
    return Path(os.path.commonpath([plan.study.base, *plan.code.sources]))


def copy_code(plan: Plan, folder: Path) -> None:
    try:
        for file in plan.code.sources:
            copy = folder / "code" / plan.code.digest / file.relative_to(_code_root(plan))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    except OSError as error:
        raise InputError(f"Cannot write to the run folder {folder}: {error.strerror}.") from None


def launch_event(
    plan: Plan, folder: Path, state: RunState, storage: str | None, settings: Settings, cores: int
) -> LaunchEvent:
    study, code = plan.study, plan.code
    return {
        "type": "launch",
        "format": FORMAT,
        "run": state.launches[0]["run"] if state.launches else uuid.uuid4().hex[:16],
        "name": study.name,
        "config": study.written,
        "base": str(study.base),
        "base_from_here": os.path.relpath(study.base, folder.resolve()),
        "storage": storage,
        "settings": settings,
        "code": {
            "digest": code.digest,
            "used": code.used_digest,
            "files": code.hashes,
            "base": str(study.base.relative_to(_code_root(plan))),
            "values": code.recorded_values(),
            "accepted": plan.accepted_reads,
        },
        "provenance": {
            "git": provenance.git(study.base, code.sources),
            "packages": provenance.packages(),
            "hardware": provenance.hardware(cores),
        },
    }


def plan_event(plan: Plan) -> PlanEvent:
    study = plan.study
    job_configs = {plan.digests.of(config.job_config["evaluator"]): config.job_config for config in study.reachable}
    return {
        "type": "plan",
        "select": study.configs[0].job_config["select"],
        "higher_is_better": {
            name: up for job_config in job_configs.values() for name, up in directions(job_config).items()
        },
        "seeds": study.seeds,
        "total_epochs": total_epochs(plan),
        "study": {
            "plugins": [os.path.relpath(study.base / name, study.base) for name in study.plugins],
            "inputs": study.inputs,
            "search": study.search,
            "ensemble": study.ensemble,
            "space": stored_tree(study.tree, study.base) if study.tree else None,
            "checkpoint_seconds": study.checkpoint_seconds,
            "given": describe_given(plan.code.components),
        },
        "experiments": [cast(ExperimentRecord, vars(experiment)) for experiment in plan.experiments.values()],
        "configs": [config.record() for config in plan.configs.values() if not config.added],
    }
