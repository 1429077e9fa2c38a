"""Commands that train."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from mlgym.cli.commands.options import Board, Cluster, Device, Folder, LogTo, Plain, TrustCode, Workers
from mlgym.core.errors import InputError

if TYPE_CHECKING:
    from mlgym.results import Results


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
