"""Running from Python. The command line is a thin layer over this."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlgym.classic.detect import RUN_SECTION, has_components, may_be_run_config
from mlgym.config.user_code.observer import observing
from mlgym.core.errors import InputError
from mlgym.core.garbage import loading
from mlgym.core.problems import ConfigError, Problem
from mlgym.execution.options import Options
from mlgym.execution.torchrun import gym as torchrun
from mlgym.results import Results, load
from mlgym.runs.state import RunState

if TYPE_CHECKING:
    from mlgym.classic.blueprint import Blueprint
    from mlgym.config.study import ConfigSource, Study
    from mlgym.execution.launch import Launch, Publisher


def run(
    config: "ConfigSource",
    out: str | Path | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    blueprint: "Blueprint | None" = None,
    workers: int | None = None,
    device: str | None = None,
    stack: bool = True,
    plain: bool = False,
    cluster: Any = None,
    log_to: Sequence[str] = (),
    quiet: bool = False,
) -> Results:
    """Train a config, given as a YAML file or a dict, and return its results. Jobs that `out` has finished are reused.

    A dict may hold classes, functions, objects and data where a file has names.
    `overrides` sets values by dotted path, as `--set` does. With `workers=0`, training runs in this process.
    `cluster` is a Dask scheduler's address, or a client. A failed job raises nothing: see `Results.failed`.
    A `blueprint` brings components of your own. With `plain`, there is no stack, replay or replaced kernel, and jobs
    that had them are trained again.
    """
    if blueprint:
        blueprint.register()
    options = Options(workers, device, stack, log_to=log_to, quiet=quiet, cluster=cluster, plain=plain)
    with prepare(config, out, overrides, options) as launch:
        launch.run()
    return load(launch.folder)


@contextmanager
def prepare(
    config: "ConfigSource",
    out: str | Path | None,
    overrides: Mapping[str, Any] | None,
    options: Options,
    dry_run: bool = False,
) -> Iterator["Launch"]:
    notes = []
    if may_be_run_config(config):
        from mlgym.classic.run_config import read_run_config

        if classic := read_run_config(config, overrides or {}):
            options, notes = classic.options(options), classic.notes()
            if classic.resumes:
                torchrun.join()
                folder, epochs = classic.warm_start(out)
                with _resuming(folder, epochs, options, dry_run=dry_run) as launch:
                    launch.notes += notes
                    yield launch
                return
    # The gym opens first, so that the workers' imports run beside the planning.
    with closing(options.open_gym(dry_run)) as gym, observing():
        with loading():
            study = read_study(config, overrides)
            from mlgym.execution.launch import Launch, read_past

        folder = Path(out or Path("runs", study.name))
        launch = Launch(study, folder, gym, options, read_past(folder), resumed=False, publish=_publisher(options))
        launch.notes += notes + study.notes + launch.plan.reuse.notes()
        if study.initial_weights:
            from mlgym.pretrained import source_notes

            launch.notes += source_notes(launch.plan)
        yield launch


def read_study(config: "ConfigSource", overrides: Mapping[str, Any] | None = None) -> "Study":
    """A config in either spelling, checked and expanded. The error lists all of its mistakes."""
    from mlgym.config.document import override
    from mlgym.config.nodes import Checker
    from mlgym.config.objects import without_objects
    from mlgym.config.study import expand, read_tree

    problems: list[Problem] = []
    config, overrides = without_objects(config, overrides or {})
    try:
        root, name, base = read_tree(config, problems)
        if RUN_SECTION in root:
            from mlgym.classic.run_config import RunConfig

            root, name, base = RunConfig(root, overrides).experiment(base, problems)
        else:
            root = override(root, overrides)
        if has_components(root):
            from mlgym.classic.translate import expand_classic

            study = expand_classic(root, name, Checker(base, problems))
        else:
            study = expand(root, name, Checker(base, problems))
    except ConfigError as error:
        problems += error.problems
    if problems:
        raise ConfigError(problems)
    if any(swept.job_config.get("init_from") for swept in study.configs):
        from mlgym.pretrained import with_initial_weights

        return with_initial_weights(study)
    return study


def resume(
    folder: str | Path,
    *,
    epochs: int | None = None,
    workers: int | None = None,
    device: str | None = None,
    cluster: Any = None,
    plain: bool = False,
    force: bool = False,
    trust_code: bool = False,
    log_to: Sequence[str] = (),
    quiet: bool = False,
) -> Results:
    """Go on with every unfinished job of a run. `epochs` is a new total, to which finished jobs are extended.

    If the code or the data has changed it refuses, unless `force` is set. With `plain`, the remaining epochs train
    with no stack, replay or replaced kernel. A plain run stays plain.
    """
    torchrun.join()  # only rank 0 need see the folder
    options = Options(workers, device, log_to=log_to, quiet=quiet, cluster=cluster, plain=plain)
    with _resuming(Path(folder), epochs, options, force, trust_code) as launch:
        launch.run()
    return load(folder)


@contextmanager
def _resuming(
    folder: Path,
    epochs: int | None,
    options: Options,
    force: bool = False,
    trust_code: bool = False,
    dry_run: bool = False,
) -> Iterator["Launch"]:
    past = RunState.read(folder)
    before = past.launches[-1]["settings"] if past.launches else {}
    workers = before.get("workers") if options.workers is None and options.cluster is None else options.workers
    device = options.device or before.get("device")
    plain = options.plain or before.get("plain", False)
    options = replace(options, workers=workers, device=device, stack=before.get("stack", True), plain=plain)
    with closing(options.open_gym(dry_run)) as gym, observing() as observer:
        with loading():
            from mlgym.execution.changes import changes, package_changes, signal_changes
            from mlgym.execution.launch import Launch
            from mlgym.execution.resume import extended, stored_study

        study = stored_study(folder, past, trust_code)
        if epochs is not None:
            study = extended(study, epochs)
        launch = Launch(study, folder, gym, options, past, resumed=True, publish=_publisher(options))
        if (changed := changes(launch.plan, past)) and not force:
            raise InputError(
                f"Since this run began, {'; '.join(changed)}. Going on would mix the old with the new. "
                "`mlgym run` trains the changed jobs afresh, and --force goes on all the same."
            )
        changed += signal_changes(launch.plan, past)
        if changed:
            observer.forbid_reuse("the run went on after a change")
        launch.notes += [f"Going on, although {change}." for change in changed + package_changes(past)]
        yield launch


def _publisher(options: Options) -> "Publisher | None":
    if not options.log_to:
        return None
    from mlgym.remote.push import to_boards

    return to_boards(options.log_to)
