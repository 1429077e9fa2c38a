"""What `mlgym clean` shows and asks."""

import sys
from pathlib import Path

from mlgym.core.errors import InputError
from mlgym.reports.cells import counted
from mlgym.reports.typeset import Column, Table, as_text
from mlgym.runs.cleaning import CHECKPOINTS, LOSERS, SUPERSEDED, Cleaning, clean, plan_cleaning
from mlgym.runs.discovery import runs_in
from mlgym.runs.log import LOG_NAME

_CONSEQUENCES = {
    SUPERSEDED: "An earlier config would train its jobs again.",
    CHECKPOINTS: "More epochs would train from the start.",
    LOSERS: "Their scores, curves and predictions stay.",
}


def clean_runs(folders: list[Path], losers: bool, yes: bool, dry_run: bool) -> None:
    cleanings = [cleaning for cleaning in _plans(folders, losers) if cleaning.deleted]
    if not cleanings:
        print("There is nothing to free.")
        return
    total = _size(sum(size for cleaning in cleanings for size in cleaning.freed.values()))
    print("\n\n".join(map(_described, cleanings)), end="\n\n")
    if dry_run or not (yes or _agrees(f"Delete these, to free {total}? [y/N] ")):
        print(f"Nothing was deleted. `--yes` frees {total} without asking.")
        return
    for cleaning in cleanings:
        clean(cleaning)
    print(f"Freed {total}.")


def _plans(folders: list[Path], losers: bool) -> list[Cleaning]:
    """A run that is only found within a folder is passed over if it cannot be cleaned."""
    plans = {}
    for folder in folders:
        if (folder / LOG_NAME).is_file():
            plans[folder.resolve()] = plan_cleaning(folder, losers)
            continue
        for run in runs_in(folder):
            try:
                plans[run.resolve()] = plan_cleaning(run, losers)
            except InputError as error:
                print(error, file=sys.stderr)
    return list(plans.values())


def _described(cleaning: Cleaning) -> str:
    kinds, counts = list(cleaning.freed), cleaning.job_counts
    columns = [
        Column("what", kinds, key=True),
        Column("of", [counted(counts[kind], "job") if kind in counts else "" for kind in kinds], numeric=True),
        Column("frees", [_size(cleaning.freed[kind]) for kind in kinds], numeric=True),
        Column("afterwards", [_CONSEQUENCES.get(kind, "") for kind in kinds]),
    ]
    is_local = cleaning.storage.url == cleaning.folder.absolute().as_uri()
    return as_text(Table(str(cleaning.folder) + f", in {cleaning.storage.url}" * (not is_local), columns), sys.maxsize)


def _agrees(question: str) -> bool:
    try:
        return input(question).strip().lower() in ("y", "yes")
    except EOFError:
        print()
        return False


def _size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.1f} TB"
