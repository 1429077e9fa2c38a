"""What a reader needs to know to trust the summary, and to describe it in a paper."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from mlgym.core.job_config import has_epochs
from mlgym.reports.cells import counted, duration, settings
from mlgym.reports.scores import Row
from mlgym.runs.data_notes import data_notes, guess_notes
from mlgym.runs.records import Job
from mlgym.runs.state import RunState

ROLES = {"trial": "a trial", "outer": "an outer job", "refit": "the refit"}
RULES = {
    "stratified": "at random within each class",
    "random": "at random",
    "group": "by group",
    "time": "in time order",
}


def summary_notes(state: RunState, rows: list[Row]) -> list[str]:
    """Each note once. One that holds for only some rows names them."""
    about: dict[str, list[Row]] = {}
    for row in rows:
        described = (*guess_notes(state, row), *_method(state, row), *_data(state, row)) if row["sizes"] else ()
        for note in (*_warnings(row), *described):
            about.setdefault(note, []).append(row)
    notes = [note if len(some) == len(rows) else f"{_names(some, rows)}: {note}" for note, some in about.items()]
    device_seconds = sum(job.history.seconds for job in state.jobs.values())
    time = f"{counted(len(state.jobs), 'job')} took {duration(state.seconds)} and {device_seconds:,.1f} device-seconds."
    return [*notes, time]


def repeats(state: RunState, row: Row, role: str) -> str:
    """What a mean is taken over, such as `5 folds × 3 seeds`. Empty for a single job."""
    folds = sum(fold["role"] == role for fold in state.experiments[row["experiment"]].folds)
    noun = "outer fold" if role == "outer" else "inner fold" if row["validation"] == "nested_cv" else "fold"
    return " × ".join(counted(count, name) for count, name in ((folds, noun), (row["seeds"], "seed")) if count > 1)


def _names(some: list[Row], rows: list[Row]) -> str:
    named, total = (Counter(row["experiment"] for row in group) for group in (some, rows))
    names = []
    for row in some:
        algorithm = row["algorithm"] if named[row["experiment"]] < total[row["experiment"]] else ""
        names.append(", ".join(filter(None, [settings(row["experiment_params"]), algorithm])))
    return "; ".join(dict.fromkeys(names))


def _warnings(row: Row) -> Iterator[str]:
    if row["status"] not in ("done", "no winner"):
        failed = f"{row['failed']:,} failed" if row["failed"] else f"the rest is {row['status']}"
        yield f"Incomplete: {row['done']:,} of {counted(row['expected'], 'job')} done, and {failed}."
    if row["provisional"]:
        yield "The choice is provisional until all trials finish." if row["config"] else "No config is chosen yet."
    elif row["config"] is None:
        yield f"There is no winner: no config has a finite {row['select']} in all of its jobs."
        if not row["failed"]:
            yield "If training diverged, lower the learning rate, or scale the inputs and targets."
    if row["tied"]:
        yield f"The chosen config is tied with {counted(row['tied'], 'other')}, and won by coming first in the sweep."
    if row["config"] and row["ruled_out"]:
        lost = f"{row['ruled_out']:,} of {counted(row['configs'], 'config')}"
        yield f"{lost} could not be chosen: a job failed or has no finite {row['select']}."
    if (loss := row["selection"].get("val/loss")) and not math.isfinite(loss["mean"]):
        yield "The chosen config has no finite val/loss: its training probably diverged."
    if missing := sum(fold["status"] != "done" for fold in row["outer_folds"]):
        yield f"There is no estimate, since {missing} of {len(row['outer_folds'])} outer folds did not give a score."


def _method(state: RunState, row: Row) -> Iterator[str]:
    nested = row["validation"] == "nested_cv"
    if nested:
        yield "The estimate is of the whole search: each outer fold tests the config that its inner folds chose."
    chosen = f"{row['select']} chose each job's epoch{' and the config' if row['configs'] > 1 else ''}"
    jobs = [job for job in state.jobs.values() if job.config == row["config"]]
    if jobs and jobs[0].members:
        chosen = f"{row['select']} chose the members"
        yield _members(state, jobs[-1])
    elif jobs and not has_epochs(state.configs[row["config"]].job_config):
        chosen = (
            f"{row['select']} chose the config" if row["configs"] > 1 else f"{row['select']} compares the algorithms"
        )
    if nested or any("test" in sizes for role, sizes in row["sizes"].items() if role == "trial"):
        yield f"{chosen}. Test rows decided nothing."
    else:
        yield f"{chosen}, so it is a selection score, not a test score."
    if over := repeats(state, row, "outer" if nested else "trial"):
        yield f"Scores are the mean ± standard deviation over {over}."
    if row["refit"]:
        seeds = f", over {counted(row['seeds'], 'seed')}" if row["seeds"] > 1 else ""
        yield f"The refit is the chosen config trained anew, and scored on the data's own splits{seeds}."


def _members(state: RunState, ensemble: Job) -> str:
    shares: dict[str | None, float] = defaultdict(float)
    for member in ensemble.members:
        shares[state.configs[state.all_jobs[member["job"]].config].algorithm] += member["weight"]
    listed = ", ".join(f"{name} {share:.0%}" for name, share in sorted(shares.items(), key=lambda item: -item[1]))
    return f"The final ensemble averages {counted(len(ensemble.members), 'job')}: {listed}."


def _data(state: RunState, row: Row) -> Iterator[str]:
    data, facts = state.experiments[row["experiment"]].data, []
    rate = "" if row["base_rate"] in (None, 1) else f", base rate {100 * row['base_rate']:.3g}%"
    if rate and data.get("open_set"):
        rate += " without outliers and shifts"
    if data.get("open_set") and row["positive"] is None:
        yield "Where a split has unknown rows, AUROC and AUPR rank known against unknown. Others skip them."
    if row["positive"] is not None:
        facts.append(f"The positive class is '{row['positive']}'{rate}.")
    elif data.get("task") == "multilabel":
        facts.append(f"{len(data['classes'])} labels, of which a row may have any number.")
    elif data.get("classes"):
        facts.append(f"{len(data['classes'])} {'known ' if data.get('open_set') else ''}classes{rate}.")
    for average in dict.fromkeys(row["averages"].values()):
        names = [name for name, used in row["averages"].items() if used == average]
        how = "binary" if average == "binary" else f"{average}-averaged"
        facts.append(f"{', '.join(names)} {'is' if len(names) == 1 else 'are'} {how}.")
    if facts:
        yield " ".join(facts)
    if rule := RULES.get(row["divided_by"]):
        yield f"The validator divided rows {rule}" + (f" ({row['divided_on']})." if row["divided_on"] else ".")
    for role, sizes in row["sizes"].items():
        parts = (f"{split} {low:,}{'' if low == high else f'–{high:,}'}" for split, (low, high) in sizes.items())
        yield f"Rows{f' of {ROLES[role]}' if len(row['sizes']) > 1 else ''}: {', '.join(parts)}."
    yield from data_notes(data)
