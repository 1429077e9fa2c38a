"""A config that trains one job again."""

import copy
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import yaml

from mlgym.config.given import GIVEN
from mlgym.config.user_code.sources import file_hash
from mlgym.config.without_epochs import ESTIMATOR_KEYS
from mlgym.core.errors import InputError
from mlgym.core.job_config import dereferenced, has_epochs, nodes_in
from mlgym.core.registry import Component
from mlgym.runs.code_copy import find_base
from mlgym.runs.records import Job
from mlgym.runs.selection import require_no_ensemble
from mlgym.runs.state import RunState


def job_yaml(
    folder: Path | None, state: RunState, job: Job, beside: Path | None, known: Mapping[str, Component]
) -> str:
    """Its paths start from the folder `beside` or, without one, are absolute.

    The signatures of `known` components tell which settings are paths. Without the run's `folder`, nothing is looked
    up on this machine, and paths stay as the run's config had them.
    """
    config = state.configs[job.config]
    require_no_ensemble(job)
    experiment = state.experiments[config.experiment]
    entries = cast(dict[str, Any], copy.deepcopy(config.job_config))
    if given := _given_objects(state, entries, known):
        raise InputError(f"A YAML file cannot name {given[0]}, which the config held as a Python object.")
    if not entries["scheduler"]:  # a schedule may be stretched over epochs that a dropped trial did not reach
        entries["epochs"] = job.epochs
    if not has_epochs(config.job_config):  # its other entries are not the user's to set
        entries = {key: value if key in ESTIMATOR_KEYS else None for key, value in entries.items()}
    if len(experiment.folds) > 1:
        entries["validation"] = {"use": "validator/one_fold", "of": entries["validation"], "fold": job.fold}
        data = cast(dict[str, Any], dereferenced(entries["data"]))
        if data.get("positive", "") is None and not experiment.data["open_set"]:  # it was chosen over all folds
            data["positive"] = experiment.data["positive"]
    writer = _Writer(state, entries, folder and find_base(folder, state), beside, known)
    written = {key: writer.value(value, key) for key, value in entries.items() if value is not None}
    if sources := entries.get("init_from"):
        written["init_from"] = [_weight_source(source, folder, writer) for source in sources]
    plugins = list(map(writer.path, _plugins(folder, state))) if folder else state.plan["study"]["plugins"]
    head = {"plugins": plugins, "components": writer.components}
    document = {key: value for key, value in head.items() if value} | {"seed": job.seed} | written
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
    return f"# Trains the job {job.id} again.\n{text}"


def _weight_source(source: dict[str, Any], folder: Path | None, writer: "_Writer") -> dict[str, Any]:
    """The run's own copy, where that is in its folder, since the original may have changed."""
    settings = {name: value for name, value in source.items() if name != "key"}
    if not (folder and writer.base):
        return settings
    copy = folder.resolve() / source["key"]
    if copy.is_file():
        return settings | {"path": writer.path(copy), "job": None, "rename": {}}
    return settings | {"path": writer.path(writer.base / source["path"])}


def _given_objects(state: RunState, entries: dict[str, Any], known: Mapping[str, Component]) -> list[str]:
    given = {*state.plan["study"].get("given", ()), *(key for key, found in known.items() if GIVEN in found.traits)}
    return sorted({node["use"] for node in nodes_in(entries)} & given)


def _plugins(folder: Path, state: RunState) -> list[Path]:
    """The user's files or, once any of the code has changed, the run's copy."""
    code, base = state.launches[-1]["code"], find_base(folder, state)
    sources = {base / name: found for name, found in code["files"].items() if name.endswith(".py")}
    if not all(file.is_file() and file_hash(file) == found for file, found in sources.items()):
        base = folder.resolve() / "code" / code["digest"] / code["base"]
    return [base / name for name in state.plan["study"]["plugins"]]


class _Writer:
    """Turns stored nodes back into what a config holds."""

    def __init__(
        self,
        state: RunState,
        entries: dict[str, Any],
        base: Path | None,
        beside: Path | None,
        known: Mapping[str, Component],
    ) -> None:
        self.entries, self.base, self.beside, self.known = entries, base, beside, known
        self.inputs = state.plan["study"]["inputs"]
        self.keys_written = set(_keys_in(state.launches[-1]["config"]))
        self.components: dict[str, Any] = {}

    def value(self, value: Any, top_key: str | None = None) -> Any:
        if isinstance(value, list):
            return [self.value(item, top_key) for item in value]
        if not isinstance(value, dict):
            return value
        if "ref" in value:
            return self._reference(value)
        if "use" in value:
            return self._node(value, short=top_key is not None)
        if "@float" in value:
            return float(value["@float"])
        return {key: self.value(item) for key, item in value.get("@pairs", value.items())}

    def path(self, path: Path) -> str:
        normal = os.path.normpath(path)
        return os.path.relpath(normal, self.beside.resolve()) if self.beside else normal

    def _reference(self, reference: dict[str, Any]) -> dict[str, str]:
        name = reference["ref"]
        if name not in ("data", "model", "loss", "sampler", "collator", "validation") or not self.entries[name]:
            name = re.sub(r"\W", "_", name)
            name = f"shared_{name}" if name in self.entries else name
            self.components[name] = self.value(reference["node"])
        return {"ref": ".".join([name, *reference["part"]])}

    def _node(self, node: dict[str, Any], short: bool) -> dict[str, Any]:
        component = self.known.get(node["use"])
        settings = (component.trait("earlier_defaults", {}) if component else {}) | node
        written = {"use": node["use"].partition("/")[2] if short else node["use"]}
        for name, value in settings.items():
            setting = component.signature.settings.get(name) if component else None
            # A default of None may not fit its annotation, as in `width: int = None`.
            is_unset = value is None and (setting.default is None if setting else name not in self.keys_written)
            if name == "use" or is_unset:
                continue
            is_path = "'path'" in str(setting.json_schema) if setting else self._looks_like_path(node, value)
            written[name] = self._moved(value) if is_path else self.value(value)
        return written

    def _looks_like_path(self, node: dict[str, Any], value: Any) -> bool:
        """For a component of the user's, whose code is not imported."""
        names = value if isinstance(value, list) else [value]
        if not self.base or not names or not all(isinstance(name, str) and name for name in names):
            return False
        reads_data = node["use"].startswith(("data/", "embedding/"))
        return all(os.path.exists(self.base / name) if reads_data else name in self.inputs for name in names)  # noqa: PTH110

    def _moved(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._moved, value))
        if self.base and isinstance(value, str) and not Path(value).is_absolute():
            return self.path(self.base / value)
        return self.value(value)


def _keys_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _keys_in(item)


class _Dumper(yaml.SafeDumper):
    """Configs are YAML 1.2, in which a text such as 1e3 or 09 needs quotes."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[.0-9][-+.\w]*$"), list("-+.0123456789"))
