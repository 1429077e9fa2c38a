"""Takes a study up again from its run folder."""

from dataclasses import replace
from pathlib import Path

from mlgym.backends.torch.tensor_files import DamagedFile, read_whole
from mlgym.config.given import find_given, put_back_given
from mlgym.config.plugins import load_plugins
from mlgym.config.space import SweptConfig
from mlgym.config.stored_tree import restored_tree
from mlgym.config.study import Study
from mlgym.config.tree import Map
from mlgym.core.errors import InputError
from mlgym.core.job_config import has_epochs
from mlgym.core.problems import Location
from mlgym.planning.identity import depends_on_epochs
from mlgym.runs.code_copy import copied_base, find_base
from mlgym.runs.folder import storage_with
from mlgym.runs.state import RunState


def stored_study(folder: Path, state: RunState, trust_code: bool) -> Study:
    if not state.plan:
        raise InputError(f"{folder} has no plan yet. Start it with `mlgym run`.")
    launch, recorded, base = state.launches[-1], state.plan["study"], find_base(folder, state)
    originals = [(base / name).resolve() for name in recorded["plugins"]]
    at_hand = all(file.is_file() and not file.is_relative_to(folder.resolve()) for file in originals)
    code_base = base if at_hand else copied_base(folder, state, trust_code)
    load_plugins(code_base, recorded["plugins"], Location(folder))
    put_back_given(launch["run"])
    find_given(recorded.get("given", {}))
    configs = [
        SweptConfig(
            config.params,
            state.experiments[config.experiment].params,
            config.algorithm,
            config.job_config,
            added=config.added,
        )
        for config in state.configs.values()
    ]
    return Study(
        name=launch["name"],
        base=base,
        written=launch["config"],
        plugins=[str((code_base / name).resolve()) for name in recorded["plugins"]],
        inputs=recorded["inputs"],
        seeds=state.plan["seeds"],
        search=recorded["search"],
        storage=launch["storage"],
        checkpoint_seconds=recorded["checkpoint_seconds"],
        configs=configs,
        ensemble=recorded.get("ensemble"),
        tree=restored_tree(recorded.get("space"), base),
        initial_weights=_initial_weights(folder, state),
    )


def _initial_weights(folder: Path, state: RunState) -> dict[str, bytes]:
    keys = {source["key"] for config in state.configs.values() for source in config.job_config.get("init_from") or ()}
    try:
        return {key: read_whole(storage_with(folder, state, key), key) for key in sorted(keys)}
    except DamagedFile as error:
        raise InputError(
            f"{error} It has the weights of `init_from`. Run the config again to copy them anew."
        ) from None


def extended(study: Study, epochs: int) -> Study:
    before = {config.job_config["epochs"] for config in study.reachable if has_epochs(config.job_config)}
    if not before:
        raise InputError("This run has only estimators, which have no epochs to extend.")
    if before == {epochs}:
        return study
    if len(before) > 1:
        raise InputError("This run sweeps `epochs`, so it cannot be extended. Add a value to the sweep and run it.")
    if epochs < min(before):
        raise InputError(f"--epochs is the new total, and this run already has {min(before)}.")
    if any(depends_on_epochs(config.job_config) for config in study.configs):
        raise InputError(
            f"This run cannot be extended: its schedule is stretched over {min(before)} epochs, so a longer run "
            f"differs from the start. Train that with `mlgym run --set epochs={epochs}`."
        )
    configs = [
        replace(config, job_config=config.job_config | {"epochs": epochs}) if has_epochs(config.job_config) else config
        for config in study.configs
    ]
    tree = study.tree and Map(study.tree.at, [*study.tree.entries(), ("epochs", epochs, study.tree.at)])
    return replace(study, configs=configs, tree=tree, written=study.written | {"epochs": epochs})
