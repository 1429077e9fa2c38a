"""The `mlgym` command. Each subcommand imports what it needs, so that help and results come up at once."""

import gc
import sys
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option
from typer.core import TyperGroup

from mlgym.core.errors import InputError, MLgymError

if TYPE_CHECKING:
    from mlgym.results import Results


class _Commands(TyperGroup):
    """Turns the errors that are meant for the user into a message and an exit status."""

    def invoke(self, context: Any) -> Any:
        try:
            return super().invoke(context)
        except KeyboardInterrupt as interrupt:
            status, message = 130, str(interrupt) or "Stopped."
        except Exception as error:
            from datastack import DatastackError

            if not isinstance(error, MLgymError | DatastackError):
                raise
            status, message = 1 if type(error) is MLgymError else 2, str(error)
        print(message, file=sys.stderr)
        raise typer.Exit(status)


app = typer.Typer(
    cls=_Commands,
    help="Reproducible deep-learning sweeps from one short YAML file.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Folder = Annotated[Path, Argument(metavar="DIR", help="The run folder.")]
Workers = Annotated[
    int | None, Option(min=0, help="Worker processes; by default one per core or GPU. 0 trains in this process.")
]
Device = Annotated[str | None, Option(help="cpu, cuda, or GPUs such as cuda:0,cuda:1. By default all GPUs, if any.")]
Cluster = Annotated[str | None, Option(metavar="ADDR", help="Train on the workers of this Dask scheduler.")]
LogTo = Annotated[list[str] | None, Option(metavar="URL", help="Also send the run to this MLboard. May be repeated.")]
Board = Annotated[bool, Option("--board", help="Start MLboard for the run, and print its link.")]
Plain = Annotated[bool, Option("--plain", help="Train with no stack, replay or replaced kernel.")]
TrustCode = Annotated[bool, Option("--trust-code", help="Import the run folder's copy of the plugin files.")]


@app.command()
def run(
    config: Annotated[Path, Option("--config", "--config_path", "-c", metavar="FILE", help="The YAML config.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="The run folder; by default runs/<config name>.")] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Set a value, such as optimizer.lr=1e-3.")
    ] = None,
    workers: Workers = None,
    device: Device = None,
    cluster: Cluster = None,
    no_stack: Annotated[bool, Option("--no-stack", help="Train every job alone.")] = False,
    plain: Plain = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the jobs, splits and stacks, and train nothing.")] = False,
    board: Board = False,
    log_to: LogTo = None,
) -> None:
    """Train a config's sweep. Jobs that the run folder has finished are reused."""
    from mlgym.api import prepare
    from mlgym.config.document import parse_overrides
    from mlgym.execution.options import Options
    from mlgym.results import load

    options = Options(workers, device, not no_stack, log_to or (), cluster=cluster, plain=plain)
    with ExitStack() as stack:
        launch = stack.enter_context(prepare(config, out, parse_overrides(overrides or []), options, dry_run))
        if dry_run:
            for note in launch.notes:
                print(note, file=sys.stderr)
            print(launch.overview(detailed=True))
            return
        if board:
            _start_board(stack, launch.folder)
        launch.run()
        _close(load(launch.folder), board)


@app.command()
def resume(
    run: Annotated[str, Argument(metavar="DIR", help="The run folder, or the run's link on an MLboard.")],
    epochs: Annotated[int | None, Option(min=1, help="A new total, to which finished jobs are extended.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where to put a run that comes from a link.")] = None,
    workers: Workers = None,
    device: Device = None,
    cluster: Cluster = None,
    plain: Plain = False,
    force: Annotated[bool, Option("--force", help="Go on even if the code or the data has changed.")] = False,
    trust_code: TrustCode = False,
    board: Board = False,
    log_to: LogTo = None,
) -> None:
    """Go on with a run exactly where it stopped."""
    from mlgym import api
    from mlgym.execution.torchrun import gym as torchrun

    torchrun.join()  # only rank 0 fetches the run and starts a board
    folder, boards = Path(run), list(log_to or ())
    if run.startswith(("http://", "https://")):
        from mlgym.remote.links import board_url
        from mlgym.remote.pull import pull

        folder, boards = pull(run, out), [*boards, board_url(run)]
    elif out:
        raise InputError("--out is for a run that comes from a link. A run folder is resumed where it is.")
    with ExitStack() as stack:
        if board:
            _start_board(stack, folder)
        results = api.resume(
            folder,
            epochs=epochs,
            workers=workers,
            device=device,
            cluster=cluster,
            plain=plain,
            force=force,
            trust_code=trust_code,
            log_to=boards,
        )
        _close(results, board)


def _start_board(stack: ExitStack, folder: Path) -> None:
    from mlgym.remote.launch import start_board

    link = stack.enter_context(start_board(folder, stays_for_pages=not sys.stdin.isatty()))
    print(f"MLboard: {link}", file=sys.stderr)


def _close(results: "Results", board: bool) -> None:
    from mlgym.reports.summary import lacks_winner

    print(results, flush=True)
    print(f"\nThe run is in {results.folder}.", file=sys.stderr)
    if board and sys.stdin.isatty():
        print("MLboard is still up. Press Enter to close it.", file=sys.stderr)
        sys.stdin.readline()
    if results.failed or lacks_winner(results.state):
        raise typer.Exit(1)


@app.command()
def results(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="A run folder, several, or a folder of them.")],
    by: Annotated[
        Literal["summary", "job", "config", "epoch", "effect", "comparison"] | None,
        Option(help="What a row stands for."),
    ] = None,
    format: Literal["table", "csv", "json", "markdown", "latex"] = "table",
    top: Annotated[int | None, Option(min=1, help="Only this many of the best jobs or configs.")] = None,
    metric: Annotated[str | None, Option(help="What to compare on; by default the metric of `select`.")] = None,
) -> None:
    """Show a run's results, or compare runs. For one run, CSV and JSON are by job unless --by says otherwise."""
    from mlgym.comparing import compare
    from mlgym.reports.formats import closing_report, render, render_runs
    from mlgym.runs.log import LOG_NAME
    from mlgym.runs.state import RunState

    is_one_run = len(folders) == 1 and (folders[0] / LOG_NAME).is_file()
    is_for_programs = format in ("csv", "json")
    if metric and by is None and (is_one_run or is_for_programs):
        by = "comparison"
    if not is_one_run:
        runs = compare(*folders)
        for problem in runs.unreadable.values():
            print(problem, file=sys.stderr)
        print(render_runs(runs.states, by or ("config" if top else "summary"), format, top, metric))
    elif by is None and format == "table" and top is None:
        print(closing_report(RunState.read(folders[0])))
    else:
        by = by or ("job" if is_for_programs else "config" if top else "summary")
        print(render(RunState.read(folders[0]), by, format, top, metric=metric))


@app.command()
def predict(
    folder: Folder,
    input: Annotated[Path, Option(metavar="FILE", help="New rows, in the form of the training data.")],
    output: Annotated[Path | None, Option(metavar="FILE", help="A .csv, .json or .parquet file; else stdout.")] = None,
    job: Annotated[str | None, Option(help="Use this job's model, in place of the selected one.")] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy this input column to the output. May be repeated.")
    ] = None,
    device: Annotated[str, Option(help="cpu, cuda, or one GPU such as cuda:1.")] = "cpu",
    trust_code: TrustCode = False,
) -> None:
    """Apply the selected model, with its fitted preprocessing, to new rows."""
    from mlgym.cli.output import write_predictions
    from mlgym.results import load

    if output and output.exists() and input.exists() and output.samefile(input):
        raise InputError("--output would overwrite the input. Choose another file.")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: print(message, file=sys.stderr)
        predictor = load(folder, trust_code=trust_code).predictor(job, device)
        write_predictions(predictor.stream(input, keep or ()), output)


@app.command()
def export(
    folder: Folder,
    output: Annotated[Path, Option(metavar="FILE", help="A .onnx, .pt, .safetensors or .yaml file.")],
    job: Annotated[str | None, Option(help="Export this job, in place of the selected one.")] = None,
    trust_code: TrustCode = False,
) -> None:
    """Write the selected model as ONNX, or a job's state_dict, or a config that trains it again."""
    from mlgym.results import load

    print(load(folder, trust_code=trust_code).export(output, job))


@app.command()
def verify(
    folder: Folder,
    job: Annotated[list[str] | None, Option(help="A job to rerun; by default the selected. May be repeated.")] = None,
    everything: Annotated[bool, Option("--all", help="Rerun every finished job.")] = False,
    workers: Workers = None,
    device: Device = None,
    cluster: Cluster = None,
    plain: Annotated[bool, Option("--plain", help="Compare with plain training, to check the fast paths.")] = False,
    trust_code: TrustCode = False,
) -> None:
    """Train jobs again, and say whether they match and what has changed. Exits with 1 if any differs."""
    from mlgym import verification

    outcome = verification.verify(
        folder,
        job,
        everything=everything,
        workers=workers,
        device=device,
        cluster=cluster,
        plain=plain,
        trust_code=trust_code,
    )
    print(outcome)
    if not outcome.matches:
        raise typer.Exit(1)


@app.command()
def doctor(
    device: Annotated[str | None, Option(help="Check only this; by default the CPU and each GPU.")] = None,
) -> None:
    """Check that training on this machine is right and quick. Quote its output in a bug report."""
    from mlgym.cli.doctor import examine

    if not examine(device, typer.echo):
        raise typer.Exit(1)


@app.command()
def clean(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="A run folder, several, or a folder of them.")],
    losers: Annotated[bool, Option("--losers", help="Also delete the weights of the jobs that did not win.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what it would free.")] = False,
) -> None:
    """Free the files of superseded jobs, and the checkpoints of finished ones. It shows them, and asks first."""
    from mlgym.cli.cleaning import clean_runs

    clean_runs(folders, losers, yes, dry_run)


@app.command()
def repair(folder: Folder) -> None:
    """Mend a run's damaged event log. The original is kept beside it."""
    from mlgym.runs.repair import repair

    print(repair(folder))


@app.command()
def push(folder: Folder, url: Annotated[str, Argument(help="The address of an MLboard.")]) -> None:
    """Send a run to an MLboard, and print its link."""
    from mlgym.remote.push import push

    print(push(folder, url))


@app.command()
def components(
    key: Annotated[str | None, Argument(help="A kind, a variant, or kind/variant.")] = None,
    plugin: Annotated[list[Path] | None, Option(exists=True, help="Import this plugin file first.")] = None,
    markdown: Annotated[bool, Option("--markdown", help="Explain all of them, in Markdown.")] = False,
) -> None:
    """List the components that a config can use, or explain one."""
    from mlgym.cli.catalogue import catalogue, reference
    from mlgym.config.plugins import load_plugins
    from mlgym.core.problems import Location

    load_plugins(Path(), plugin or [], Location("--plugin"))
    print(reference() if markdown else catalogue(key))


@app.command()
def schema(
    plugin: Annotated[list[Path] | None, Option(exists=True, help="Include this plugin file's components.")] = None,
) -> None:
    """Print a JSON Schema of configs, with which an editor completes and checks them."""
    import json

    from mlgym.config.json_schema import config_schema
    from mlgym.config.plugins import load_plugins
    from mlgym.core.problems import Location

    load_plugins(Path(), plugin or [], Location("--plugin"))
    print(json.dumps(config_schema()))


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to write it.")] = Path(),
    data: Annotated[Path | None, Option(metavar="FILE", help="Write a config for this table.")] = None,
    target: Annotated[str | None, Option(metavar="COLUMN", help="The column to predict.")] = None,
) -> None:
    """Write a small project with a config and a model of its own, or a config for your table."""
    from mlgym.cli.scaffold import scaffold

    print(scaffold(folder, data, target))


def main() -> None:
    try:
        app()
    finally:
        gc.freeze()  # else Python goes through all of torch's objects as it exits
