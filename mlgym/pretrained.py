"""Reads the weights that `init_from` names. The new run keeps a copy of those it uses, and so stands alone."""

import pickle
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from mlgym.backends.torch.initial_weights import is_chosen
from mlgym.backends.torch.tensor_files import key_of, load_members
from mlgym.components.optimizers import unmatched
from mlgym.config.study import Study
from mlgym.core.errors import InputError, suggest
from mlgym.core.job_config import JobConfig, WeightSource, dereferenced, digest, has_epochs
from mlgym.core.problems import NOWHERE, refuse
from mlgym.planning.earlier_steps import EarlierSteps, has_default_steps
from mlgym.planning.plan import Plan, Prepared
from mlgym.results import load
from mlgym.runs.folder import storage_of, weights_key
from mlgym.runs.log import LOG_NAME
from mlgym.runs.predictions import read_predictions
from mlgym.runs.records import Job
from mlgym.runs.state import RunState

_MODEL = "predictor.model."
_IN_A_FOLDER = ("model.safetensors", "pytorch_model.bin")


def with_initial_weights(study: Study) -> Study:
    """Each source gets the key of its tensors, so jobs are identified by those too."""
    files: dict[str, bytes] = {}
    read: dict[str, tuple[str, EarlierSteps | None]] = {}

    def keyed(source: WeightSource, job_config: JobConfig) -> WeightSource:
        source = _without_units(source, job_config)
        if (known := digest(source)) not in read:
            stored, steps = _read(study.base / source["path"], source["job"], source["preprocess"])
            content = safetensors.torch.save(_chosen(stored, source), steps.metadata() if steps else None)
            read[known] = key_of("frozen", content), steps
            files[read[known][0]] = content
        key, steps = read[known]
        if steps and has_default_steps(job_config) and (unlisted := steps.users_steps()):
            raise InputError(
                f"These weights expect inputs from your step {dereferenced(unlisted[0])['use']}. Give this config the "
                "earlier one's `preprocess`, or set `preprocess: false` under `init_from`."
            )
        return source | {"key": key}

    configs = []
    for config in study.configs:
        try:
            sources = [keyed(source, config.job_config) for source in config.job_config.get("init_from") or ()]
        except InputError as error:
            raise refuse(study.where.get("init_from", NOWHERE), f"init_from: {error}") from None
        configs.append(replace(config, job_config=config.job_config | {"init_from": sources or None}))
    return replace(study, configs=configs, initial_weights=files)


def _without_units(source: WeightSource, job_config: JobConfig) -> WeightSource:
    """A built-in model keeps its targets' mean and deviation. With a new layer, it takes those of the new targets."""
    if source["exclude"] and dereferenced(job_config["model"])["use"] in ("model/mlp", "model/conv_net"):
        return source | {"exclude": list(dict.fromkeys([*source["exclude"], "mean", "deviation"]))}
    return source


def _read(path: Path, job_id: str | None, with_steps: bool) -> tuple[Mapping[str, Any], EarlierSteps | None]:
    if (path / LOG_NAME).is_file():
        state, job = _finished_job(path, job_id)
        saved = load_members(storage_of(path, state, job), weights_key(path, job), {job.id})[job.id]
        weights = {
            name.removeprefix(_MODEL): value for name, value in saved["weights"].items() if name.startswith(_MODEL)
        }
        data = state.experiments[state.configs[job.config].experiment].data
        return weights, EarlierSteps.of_job(saved, data) if with_steps else None
    if job_id:
        raise InputError(f"`job` chooses within a run folder, and {path} is none.")
    if path.is_dir():
        if not (files := [path / name for name in _IN_A_FOLDER if (path / name).is_file()]):
            raise InputError(f"{path} is no run folder, and has neither {' nor '.join(_IN_A_FOLDER)}.")
        path = files[0]
    if (path.parent.parent / LOG_NAME).is_file() and path.parent.name in ("weights", "checkpoints"):
        raise InputError(f"{path.name} holds several jobs. Name the run folder {path.parent.parent}, and a `job`.")
    is_a_runs_copy = with_steps and path.suffix == ".safetensors" and path.parent.name == "frozen"
    return _read_file(path), EarlierSteps.in_file(path.read_bytes()) if is_a_runs_copy else None


def _finished_job(folder: Path, job_id: str | None) -> tuple[RunState, Job]:
    results = load(folder)
    state, job_id = results.state, job_id or results.best_job
    if job_id not in state.jobs:
        raise InputError(f"{folder} has no job '{job_id}'. {suggest(job_id, state.jobs)}")
    if not state.jobs[job_id].result:
        raise InputError(f"The job {job_id} has no weights: its status is '{state.status(state.jobs[job_id])}'.")
    job = state.jobs[job_id]
    if job.members or not has_epochs(state.configs[job.config].job_config):
        raise InputError(f"The job {job_id} is an ensemble or an estimator. Name one with a torch model under `job`.")
    return state, job


def _read_file(path: Path) -> Mapping[str, Any]:
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path.name} is not a file of tensors alone, and no other is loaded. Save `model.state_dict()`."
        ) from None
    except Exception as error:
        raise InputError(f"{path.name} cannot be read as safetensors or as torch's file: {error}") from None
    if not isinstance(stored, Mapping):
        raise InputError(f"{path.name} holds a {type(stored).__name__}, not tensors by name.")
    nested = (stored[key] for key in ("state_dict", "model_state_dict", "model") if key in stored)
    return next((part for part in nested if isinstance(part, Mapping)), stored)


def _chosen(stored: Mapping[str, Any], source: WeightSource) -> dict[str, Tensor]:
    """By their names in the new model."""
    tensors = {str(name): value for name, value in stored.items() if isinstance(value, Tensor)}
    for pattern, hint in unmatched(tensors, filter(None, source["rename"])).items():
        raise InputError(f"{source['path']} has nothing named '{pattern}' to rename. {hint}")
    renamed = {_renamed(name, source["rename"]): value for name, value in tensors.items()}
    if len(renamed) < len(tensors):
        raise InputError("`rename` gives two tensors the same name.")
    for pattern, hint in unmatched(renamed, source["parameters"] or ()).items():
        raise InputError(f"Nothing in {source['path']} matches '{pattern}'. {hint}")
    chosen = {name: value.detach().contiguous().clone() for name, value in renamed.items() if is_chosen(name, source)}
    if not chosen:
        raise InputError(f"{source['path']} has no weights to take.")
    return chosen


def _renamed(name: str, prefixes: dict[str, str]) -> str:
    """The longest prefix counts. An empty one stands for the whole model."""
    for old in sorted(prefixes, key=len, reverse=True):
        if not old or name == old or name.startswith(f"{old}."):
            return ".".join(filter(None, [prefixes[old], name.removeprefix(old).removeprefix(".")]))
    return name


def source_notes(plan: Plan) -> list[str]:
    """On weights whose preprocessing is not taken over, or whose training has seen rows that this run scores."""
    uses = {
        (source["key"], config.experiment, digest(config.job_config["preprocess"])): (source, config.job_config)
        for config in plan.configs.values()
        for source in config.job_config.get("init_from") or ()
    }
    notes = []
    for (key, experiment, _), (source, job_config) in uses.items():
        folder, prepared = plan.study.base / source["path"], plan.prepared[experiment]
        if isinstance(prepared, Prepared) and (folder / LOG_NAME).is_file():
            doubts = list(_leaks(folder, source["job"], prepared))
            steps = EarlierSteps.in_file(plan.study.initial_weights[key])
            if steps and (reason := steps.why_not_taken(job_config, prepared.source.spec)):
                doubts.append(f"{reason}, so the preprocessing is fitted anew.")
            notes += [f"The weights from {source['path']} {text}" for text in doubts]
    return list(dict.fromkeys(notes))


def _leaks(folder: Path, job_id: str | None, prepared: Prepared) -> Iterator[str]:
    state, job = _finished_job(folder, job_id)
    before, now = state.experiments[state.configs[job.config].experiment].data, prepared.source.description
    if before["rows"] != now["rows"]:  # the same rows may have other targets, and so another fingerprint
        return
    none, predicted = np.empty(0, np.int64), read_predictions(storage_of(folder, state, job), job)
    unseen = np.concatenate([none, *(rows["row"] for split, rows in predicted.items() if split != "val")])
    scored = np.concatenate([none, *(rows for fold in prepared.folds for rows in fold.scored.values())])
    if leaked := len(np.setdiff1d(scored, unseen)):
        doubt = "" if before["fingerprint"] == now["fingerprint"] else ", if both runs have the same rows"
        yield (
            f"were trained or selected on {leaked:,} of this run's test rows{doubt}. Its test scores may then be too "
            "good. Give both runs the same test rows."
        )
