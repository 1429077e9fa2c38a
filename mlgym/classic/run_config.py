"""Reads `run_config.yml`: which experiment to run or resume, where, and which boards follow it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson
from pydantic import NonNegativeInt, PositiveInt

from mlgym.classic.detect import RUN_SECTION
from mlgym.classic.fields import Fields
from mlgym.classic.sweeps import is_sweep, walk
from mlgym.config.document import override, read_file
from mlgym.config.tree import Map, located
from mlgym.core.errors import InputError, suggest
from mlgym.core.problems import ConfigError, Location, Problem, refuse
from mlgym.execution.options import Options
from mlgym.remote.links import Board
from mlgym.runs.log import LOG_NAME

SECTIONS = (RUN_SECTION, "environment", "logging")
ENVIRONMENTS = {
    "multiprocessing": ("process_count", "computation_device_ids"),
    "main_process": ("computation_device_id",),
    "accelerate": (),
}
_EXPERIMENT_KEYS = {
    "num_epochs": "epochs",
    "num_batches_per_epoch": "batches_per_epoch",
    "validation_config_path": "validation_config_path",
}
_START_TIME = "%Y-%m-%d--%H-%M-%S"


def find_file(name: Any, at: Location, base: Path) -> Path:
    """From the working folder, as in the original, or else from the folder of the file that names it."""
    folder = at.source.parent if isinstance(at.source, Path) else base
    for path in (Path(os.path.expanduser(str(name))), folder / str(name)):  # noqa: PTH111 (pathlib's can raise)
        if path.is_file():
            return path
    raise refuse(at, f"There is no file {name}, seen from the working folder or from {folder.resolve()}.")


class RunConfig:
    """Overrides that name one of its sections apply to it, and all others to the experiment."""

    def __init__(self, written: Map, overrides: Mapping[str, Any]) -> None:
        sections = {path: value for path, value in overrides.items() if path.split(".")[0] in SECTIONS}
        self.overrides = {path: value for path, value in overrides.items() if path not in sections}
        root = override(written, sections)
        for sweep in filter(is_sweep, walk(root)):
            raise refuse(sweep.at, "Sweeps belong in the experiment file.")
        self.top = Fields(root, root.at, "A run config").only(*SECTIONS, "global_config")
        run = self.top.section(RUN_SECTION).only("type", "config")
        self.resumes = run.choice("type", ("train", "warmstart")) == "warmstart"
        keys = ["gridsearch_id"] if self.resumes else ["gs_config_path", "validation_config_path"]
        self.config = run.section("config", required=True).only(*keys, "num_epochs", "num_batches_per_epoch")

    def experiment(self, base: Path, problems: list[Problem]) -> tuple[Map, str, Path]:
        """The experiment file's tree, name and folder."""
        config = self.config
        path = find_file(config.get("gs_config_path", str), config.where("gs_config_path"), base)
        root = read_file(path, problems)
        for key, name in _EXPERIMENT_KEYS.items():
            if key in config:
                root.put(name, config.written[key], config.where(key))
        return override(root, self.overrides), path.stem, path.parent.resolve()

    def options(self, given: Options) -> Options:
        """The file's options, unless the command gives its own."""
        workers, gpus = self._environment()
        if given.cluster is not None:  # the environment describes this machine
            workers = gpus = None
        device = given.device
        if device is None and gpus is not None:
            import torch

            device = ",".join(f"cuda:{gpu}" for gpu in gpus) if gpus and torch.cuda.is_available() else "cpu"
        logging = self.top.section("logging").only("websocket_logging_servers", "gs_rest_api_endpoint")
        boards = logging.get("websocket_logging_servers", list[str], [])
        for board in boards:
            try:
                Board.parse(board)
            except InputError as error:
                raise refuse(logging.where("websocket_logging_servers"), str(error)) from None
        workers = workers if given.workers is None else given.workers
        return replace(given, workers=workers, device=device, log_to=[*given.log_to, *boards])

    def notes(self) -> list[str]:
        logging, key = self.top.section("logging"), "gs_rest_api_endpoint"
        return [f"{logging.where(key)}: `{key}` is ignored: the run folder keeps the checkpoints."] * (key in logging)

    def _environment(self) -> tuple[int | None, list[int] | None]:
        if "environment" not in self.top:
            return None, None
        environment = self.top.section("environment").only("type", "config")
        kind = environment.choice("type", ENVIRONMENTS)
        config = environment.section("config").only(*ENVIRONMENTS[kind])
        if kind == "multiprocessing":
            gpus = config.get("computation_device_ids", list[NonNegativeInt], [])
            return config.get("process_count", PositiveInt, None), gpus
        if kind == "main_process":
            gpu = config.get("computation_device_id", NonNegativeInt, None)
            return 0, [] if gpu is None else [gpu]
        return None, None

    def warm_start(self, out: str | Path | None) -> tuple[Path, int | None]:
        """The run folder, and the new total of epochs."""
        from mlgym.runs.state import RunState

        config = self.config
        name, at = str(config.get("gridsearch_id", str | int)), config.where("gridsearch_id")
        if unused := [path for path in self.overrides if path != "epochs"]:
            raise InputError(f"A warm start keeps its config, so it cannot set {unused[0]}. Only `epochs` can change.")
        folder = Path(out) if out else _find_run(name, at)
        batches = config.get("num_batches_per_epoch", PositiveInt, None)
        before = {stored.job_config["batches_per_epoch"] for stored in RunState.read(folder).configs.values()}
        if batches and before - {batches}:
            message = f"This run began with {before.pop() or 'all'} batches an epoch, which a warm start keeps."
            raise refuse(config.where("num_batches_per_epoch"), message)
        written = override(config.written, {"num_epochs": self.overrides["epochs"]} if self.overrides else {})
        return folder, Fields(written, config.at, config.owner).get("num_epochs", PositiveInt, None)


def read_run_config(config: str | Path | Mapping[str, Any], overrides: Mapping[str, Any]) -> RunConfig | None:
    problems: list[Problem] = []
    root = located(config) if isinstance(config, Mapping) else read_file(Path(config), problems)
    if RUN_SECTION in root and problems:
        raise ConfigError(problems)
    return RunConfig(root, overrides) if RUN_SECTION in root else None


def _find_run(name: str, at: Location) -> Path:
    """By its folder or, under `runs`, by its name, its id or the time at which it began."""
    for folder in (Path(name), Path("runs", name)):
        if (folder / LOG_NAME).is_file():
            return folder
    logs = sorted(Path("runs").glob(f"*/{LOG_NAME}"))
    found = []
    for log in logs:
        with log.open("rb") as file, suppress(orjson.JSONDecodeError, KeyError):
            launch = orjson.loads(file.readline())
            times = [datetime.fromtimestamp(launch["time"], zone).strftime(_START_TIME) for zone in (None, UTC)]
            found += [log.parent] if name in (launch["run"], *times) else []
    if len(found) != 1:
        what = "Several runs began at" if found else "There is no run"
        hint = suggest(name, [log.parent.name for log in logs])
        raise refuse(at, f"{what} '{name}' under {Path('runs').resolve()}. Name its folder here or in --out. {hint}")
    return found[0]
