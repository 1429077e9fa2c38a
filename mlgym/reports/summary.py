"""The table for the paper: what was selected, how it scores, and what those scores do and do not mean."""

from mlgym.core.data_record import DataRecord
from mlgym.core.fold import split_sizes
from mlgym.core.job_config import dereferenced, needs_val, nodes_in
from mlgym.reports.scores import Row, counted_trials, grouped, standings, statistics, tally
from mlgym.runs.records import Config, Experiment, Job
from mlgym.runs.selection import jobs_by_algorithm, winner
from mlgym.runs.state import RunState

SCHEMES = {"holdout": "holdout", "cv": "cross-validation", "nested_cv": "nested cross-validation"}


def summary(state: RunState) -> list[Row]:
    """One row for each experiment and algorithm. `docs/results.md` lists the keys.

    Scores stand in three places that never mix: `selection` (validation scores, which chose the config), `test` (rows
    that chose nothing: held out, or the outer folds) and `refit` (the refitted model on the data's own test split).
    Each is empty until every job behind it is done.
    """
    return [_row(state, jobs) for jobs in jobs_by_algorithm(state).values()]


def scheme(experiment: Experiment) -> str:
    """`holdout`, `cv` or `nested_cv`, told from the folds, so that a user's validator is reported rightly too."""
    roles = [fold["role"] for fold in experiment.folds]
    return "nested_cv" if "outer" in roles else "cv" if roles.count("trial") > 1 else "holdout"


def is_scored(metric: str) -> bool:
    """Whether a metric comes from rows that decide nothing."""
    return not metric.startswith(("train/", "val/"))


def tested_jobs(state: RunState, jobs: list[Job]) -> list[Job]:
    """The jobs that an algorithm's estimate averages: those of all outer folds, or else the winner's trials."""
    if scheme(state.experiments[state.configs[jobs[0].config].experiment]) == "nested_cv":
        return [job for job in jobs if job.role == "outer"]
    best = winner(state, jobs)
    return [job for job in jobs if job.role == "trial" and job.config == best]


def selected_jobs(state: RunState) -> list[list[Job]]:
    """For each row of the summary, the jobs whose models were selected. It is empty until all of them are done."""
    selected = []
    for jobs in jobs_by_algorithm(state).values():
        if scheme(state.experiments[state.configs[jobs[0].config].experiment]) == "cv":
            best = winner(state, jobs)
            chosen = [job for job in jobs if job.role == "refit" and job.config == best]
        else:
            chosen = tested_jobs(state, jobs)
        provisional = any(unfinished(state, job) for job in jobs if job.role == "trial")
        selected.append(chosen if not provisional and all(job.result for job in chosen) else [])
    return selected


def _row(state: RunState, jobs: list[Job]) -> Row:
    first = state.configs[jobs[0].config]
    experiment = state.experiments[first.experiment]
    configs = standings(state, jobs, metrics=[state.select])
    best = next((config for config in configs if config["selected"]), None)
    provisional = any(unfinished(state, job) for job in jobs if job.role == "trial")
    outer_folds = [_outer_fold(state, jobs, fold["outer"]) for fold in experiment.folds if fold["role"] == "outer"]
    trials = counted_trials([job for job in jobs if job.role == "trial" and best and job.config == best["config"]])
    complete = all(fold["status"] == "done" for fold in outer_folds)
    refits = [job for job in jobs if job.role == "refit" and best and job.config == best["config"]]
    awaits_refit = not refits and any(fold["role"] == "refit" for fold in experiment.folds)
    progress = tally(state, jobs)
    if progress["status"] == "done" and (best is None or any(fold["status"] == "no winner" for fold in outer_folds)):
        progress["status"] = "no winner"
    elif progress["status"] == "done" and (provisional or awaits_refit or not complete):
        progress["status"] = "running" if state.live and not state.ended else "interrupted"
    data = experiment.data
    return {
        "experiment": experiment.id,
        "experiment_params": experiment.params,
        "algorithm": first.algorithm,
        "validation": scheme(experiment),
        "validator": experiment.validator,
        **_division(experiment, first),
        **progress,
        "provisional": provisional,
        "select": state.select,
        "configs": len(configs),
        "ruled_out": sum(config["rank"] is None and config["status"] in ("done", "failed") for config in configs),
        "tied": _tied_with(best, configs, state.select) if best else 0,
        "config": best["config"] if best else None,
        "params": best["params"] if best else {},
        "selection": {name: spread for name, spread in statistics(trials).items() if name.startswith("val/")},
        "test": _scored(tested_jobs(state, jobs)) if complete else {},
        "refit": _scored(refits),
        "outer_folds": outer_folds,
        "seeds": 1 if jobs[0].members else len(state.plan["seeds"]),
        "positive": data.get("positive"),
        "base_rate": data.get("base_rate"),
        "averages": _averages(first, data),
        "sizes": _sizes(experiment, needs_val(first.job_config, data)),
        "device_seconds": sum(job.history.seconds for job in jobs),
        "run_seconds": state.seconds,
    }


def _tied_with(best: Row, configs: list[Row], select: str) -> int:
    """How many configs lost to the winner only by coming later in the sweep."""
    rivals = [row for row in configs if row["rank"] and row is not best and row["expected"] == best["expected"]]
    return sum(row["metrics"][select]["mean"] == best["metrics"][select]["mean"] for row in rivals)


def lacks_winner(state: RunState) -> bool:
    """Whether there is an experiment in which no algorithm has a winner."""
    rows = summary(state)
    won = {row["experiment"] for row in rows if row["config"] and row["status"] != "no winner"}
    return any(row["experiment"] not in won for row in rows)


def unfinished(state: RunState, job: Job) -> bool:
    """Whether the job's score is yet to come."""
    return not (job.dropped or job.error) and (state.may_add_configs or trains_on(state, job))


def trains_on(state: RunState, job: Job) -> bool:
    """Whether the job has epochs left to train."""
    if job.dropped or job.error:
        return False
    # Between two rounds of successive halving a survivor has a result, though not its last.
    result = job.result
    return not result or (
        not result.stopped_early and job.epochs < state.configs[job.config].job_config.get("epochs", 0)
    )


def _outer_fold(state: RunState, jobs: list[Job], outer: int | None) -> Row:
    by_role = grouped((job for job in jobs if job.outer == outer), "role")
    outer_jobs = by_role.get("outer", [])
    progress = tally(state, outer_jobs)
    if not outer_jobs:
        waiting = any(unfinished(state, job) for job in by_role.get("trial", [])) or winner(state, jobs, outer)
        progress |= {"status": "queued" if waiting else "no winner", "expected": len(state.plan["seeds"])}
    config = outer_jobs[0].config if outer_jobs else None
    params = state.configs[config].params if config else {}
    return {"outer": outer, "config": config, "params": params, **progress, "test": _scored(outer_jobs)}


def _scored(jobs: list[Job]) -> dict[str, Row]:
    """A mean over the jobs that happened to finish would pass for the whole, so it is all of them or nothing."""
    if not all(job.result for job in jobs):
        return {}
    return {name: spread for name, spread in statistics(jobs).items() if is_scored(name)}


def _division(experiment: Experiment, config: Config) -> Row:
    """The rule by which a built-in validator divided the rows, and the column that it followed."""
    rule, columns = None, {}
    if experiment.validator in SCHEMES and "validation" in config.job_config:
        tables = [node for node in nodes_in(config.job_config["data"]) if node["use"] == "data/table"]
        columns = {key: node[key] for node in reversed(tables) for key in ("group", "time") if node.get(key)}
        rule = dereferenced(config.job_config["validation"]).get("by") or experiment.data.get("default_rule")
    return {"divided_by": rule, "divided_on": columns.get(rule or "")}


def _averages(config: Config, data: DataRecord) -> dict[str, str]:
    """How precision, recall and F1 average over classes, by the metric's name."""
    default = "binary" if len(data.get("classes") or ()) == 2 and data.get("positive") is not None else "macro"
    found = {}
    for entry in config.job_config.get("metrics") or ():
        node = dereferenced(entry)
        variant = node["use"].rpartition("/")[2]
        if variant in ("precision", "recall", "f1"):
            found[node.get("name") or variant] = node.get("average") or default
    return found


def _sizes(experiment: Experiment, keeps_val: bool) -> dict[str, dict[str, list[int]]]:
    """The fewest and the most rows of each split, by the role of the fold."""
    sizes: dict[str, dict[str, list[int]]] = {}
    for fold in experiment.folds:
        for split, size in split_sizes(fold, keeps_val).items():
            low, high = sizes.setdefault(fold["role"], {}).get(split, (size, size))
            sizes[fold["role"]][split] = [min(low, size), max(high, size)]
    return sizes
