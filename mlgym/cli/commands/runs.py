"""Commands that read or look after a run folder."""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mlgym.cli.commands.options import Folder, TrustCode
from mlgym.core.errors import InputError
from mlgym.core.garbage import loading


@loading()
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
        with loading():
            predictor = load(folder, trust_code=trust_code).predictor(job, device)
        write_predictions(predictor.stream(input, keep or ()), output)


@loading()
def export(
    folder: Folder,
    output: Annotated[Path, Option(metavar="FILE", help="A .onnx, .pt, .safetensors or .yaml file.")],
    job: Annotated[str | None, Option(help="Export this job, in place of the selected one.")] = None,
    trust_code: TrustCode = False,
) -> None:
    """Write the selected model as ONNX, or a job's state_dict, or a config that trains it again."""
    from mlgym.results import load

    print(load(folder, trust_code=trust_code).export(output, job))


@loading()
def clean(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="A run folder, several, or a folder of them.")],
    losers: Annotated[bool, Option("--losers", help="Also delete the weights of the jobs that did not win.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what it would free.")] = False,
) -> None:
    """Free the files of superseded jobs, and the checkpoints of finished ones. It shows them, and asks first."""
    from mlgym.cli.cleaning import clean_runs

    clean_runs(folders, losers, yes, dry_run)


def repair(folder: Folder) -> None:
    """Mend a run's damaged event log. The original is kept beside it."""
    from mlgym.runs.repair import repair

    print(repair(folder))


def push(folder: Folder, url: Annotated[str, Argument(help="The address of an MLboard.")]) -> None:
    """Send a run to an MLboard, and print its link."""
    from mlgym.remote.push import push

    print(push(folder, url))
