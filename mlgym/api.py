"""Running from Python. The command line is a thin layer over this."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlgym.errors import InputError
from mlgym.execution import torchrun
from mlgym.execution.options import Options
from mlgym.results import Results, load
from mlgym.runs.state import RunState

if TYPE_CHECKING:
    from mlgym.config.study import ConfigSource
    from mlgym.execution.launch import Launch


def run(
    config: "ConfigSource",
    out: str | Path | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    device: str | None = None,
    stack: bool = True,
    cluster: Any = None,
    log_to: Sequence[str] = (),
    quiet: bool = False,
) -> Results:
    """Train a config, given as a YAML file or a dict, and return its results. Jobs that `out` has finished are reused.

    `overrides` sets values by dotted path, as `--set` does. With `workers=0`, training runs in this process.
    `cluster` is a Dask scheduler's address, or a client. A failed job raises nothing: see `Results.failed`.
    """
    with prepare(config, out, overrides, Options(workers, device, stack, log_to, quiet, cluster)) as launch:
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
    with closing(options.open_gym(dry_run)) as gym:  # first, so that a worker starts up beside the planning
        from mlgym.config.study import read_study

        study = read_study(config, overrides)
        from mlgym.execution.launch import Launch, read_past

        folder = Path(out or Path("runs", study.name))
        yield Launch(study, folder, gym, options, read_past(folder), resumed=False)


def resume(
    folder: str | Path,
    *,
    epochs: int | None = None,
    workers: int | None = None,
    device: str | None = None,
    cluster: Any = None,
    force: bool = False,
    trust_code: bool = False,
    log_to: Sequence[str] = (),
    quiet: bool = False,
) -> Results:
    """Go on with every unfinished job of a run. `epochs` is a new total, to which finished jobs are extended.

    If the code or the data has changed it refuses, unless `force` is set.
    """
    torchrun.join()  # only rank 0 need see the folder
    folder = Path(folder)
    past = RunState.read(folder)
    before = past.launches[-1]["settings"] if past.launches else {}
    workers = before.get("workers") if workers is None and cluster is None else workers
    options = Options(workers, device or before.get("device"), before.get("stack", True), log_to, quiet, cluster)
    with closing(options.open_gym()) as gym:
        from mlgym.execution.launch import Launch
        from mlgym.execution.recorded import changes, extended, package_changes, recorded_study

        study = recorded_study(folder, past, trust_code)
        launch = Launch(study if epochs is None else extended(study, epochs), folder, gym, options, past, resumed=True)
        if (changed := changes(launch.plan, past)) and not force:
            raise InputError(
                f"Since this run began, {'; '.join(changed)}. Going on would mix the old with the new. "
                "`mlgym run` trains the changed jobs afresh, and --force goes on all the same."
            )
        launch.notes += [f"Going on, although {change}." for change in changed + package_changes(past)]
        launch.run()
    return load(folder)
