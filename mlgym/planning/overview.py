"""The plan in words, for `--dry-run` and for the start of a run."""

from collections import Counter
from collections.abc import Hashable

from mlgym.planning.packing import Packer, PlannedStack
from mlgym.planning.plan import Plan
from mlgym.planning.stages import search_description
from mlgym.runs.data_notes import data_notes
from mlgym.runs.records import Experiment, Job

LISTED = 40


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def headline(plan: Plan, jobs: list[Job], stacks: list[PlannedStack], device: str, slots: int) -> str:
    reused = sum(job.result is not None for job in jobs)
    in_turn, workers = sum(len(stack.jobs) for stack in stacks if stack.in_turn), min(slots, len(stacks))
    stacks = [stack for stack in stacks if not stack.in_turn]
    alone = sum(len(stack.jobs) == 1 for stack in stacks)
    parts = [f"{_count(len(jobs), 'job')} of {_count(len({job.config for job in jobs}), 'config')}"]
    stopped = sum(job.result.stopped_early for job in jobs if job.result)
    parts += [f"{reused:,} already done{f' ({stopped:,} stopped early)' if stopped else ''}"] if reused else []
    if len(stacks) > alone:
        parts.append(f"{sum(len(s.jobs) for s in stacks) - alone:,} in {_count(len(stacks) - alone, 'stack')}")
    parts += [f"{alone:,} alone"] if alone else []
    parts += [f"{_count(in_turn, 'estimator')} to fit"] if in_turn else []
    parts += [f"on {_count(workers, f'{device} worker')}"] if workers else []
    goes_on = "the search proposes more" if plan.search.proposes else "the best train on"
    later = [goes_on] if search_description(plan) else []
    if any(fold["role"] != "trial" for experiment in plan.experiments.values() for fold in experiment.folds):
        later.append("the winners train anew on more rows")
    later += ["an ensemble is chosen"] if plan.study.ensemble else []
    return ", ".join(parts) + "." + (f" Then {', and '.join(later)}." if later else "")


def reasons(stacks: list[PlannedStack]) -> list[str]:
    counts = Counter(stack.reason for stack in stacks if stack.reason)
    return [f"{_count(n, 'job')} train{'s' if n == 1 else ''} alone: {reason}." for reason, n in counts.items()]


def details(packer: Packer, stacks: list[PlannedStack], failed: dict[str, list[Job]]) -> list[str]:
    plan = packer.plan
    lines = [line for experiment in plan.experiments.values() if experiment.data for line in _data(experiment)]
    lines += ["", search] if (search := search_description(plan)) else []
    lines += _stacks(packer, stacks)
    for error, jobs in failed.items():
        lines += ["", f"{_count(len(jobs), 'job')} would fail:", error]
    for error, jobs in packer.trial_errors.items():
        lines += ["", f"{_count(len(jobs), 'job')} may fail, since a trial step raised this:", error]
    return lines


def _data(experiment: Experiment) -> list[str]:
    data, settings = experiment.data, ", ".join(f"{name}={value}" for name, value in experiment.params.items())
    noun = "labels" if data["task"] == "multilabel" else "classes"
    targets = f"{len(data['classes'])} {noun}" if data["classes"] else data["task"]
    positive = "" if data["positive"] is None else f", positive '{data['positive']}' ({data['base_rate']:.1%})"
    lines = ["", f"Data{f' ({settings})' if settings else ''}: {_count(data['rows'], 'row')}, {targets}{positive}"]
    lines += [f"  {note}" for note in data_notes(data)]
    for number, fold in enumerate(experiment.folds):
        outer = "" if fold["outer"] is None else f" in outer fold {fold['outer']}"
        who = "every config" if fold["role"] == "trial" else "the winner"
        sizes = ", ".join(f"{name} {size:,}" for name, size in fold["sizes"].items())
        lines.append(f"  {experiment.validator} fold {number} ({fold['role']}{outer}, {who}): {sizes}")
    return lines


def _stacks(packer: Packer, stacks: list[PlannedStack]) -> list[str]:
    lines, room, plan = [], LISTED, packer.plan
    failing = {job.id for jobs in packer.trial_errors.values() for job in jobs}
    paths: dict[Hashable, dict[str, str]] = {}
    for number, stack in enumerate(stacks[:LISTED]):
        why = f", alone because {stack.reason}" if stack.reason else ""
        why = ", likewise alone" if why and number and stack.reason == stacks[number - 1].reason else why
        epochs = max(job.epochs for job in stack.jobs)
        how = "fitted in turn" if stack.in_turn else f"to epoch {epochs}{why}"
        lines += ["", f"Stack {number}: {_count(len(stack.jobs), 'job')} {how}"]
        if stack.jobs[0].id not in failing and not stack.in_turn:
            kind = packer.policy.key(stack.jobs[0].config), stack.reason
            paths[kind] = paths.get(kind) or packer.fast_paths(stack)
            lines.append("  Fast paths: " + "; ".join(f"{name} {verdict}" for name, verdict in paths[kind].items()))
        shown = stack.jobs[: max(2, room)]
        room -= len(shown)
        for job in shown:
            params = [f"{name}={value}" for name, value in plan.configs[job.config].params.items()]
            lines.append("  " + "  ".join([job.id, f"fold {job.fold}", f"seed {job.seed}", *params]))
        lines += [f"  … and {len(stack.jobs) - len(shown):,} more"] if len(shown) < len(stack.jobs) else []
    return lines + (["", f"… and {_count(len(stacks) - LISTED, 'more stack')}"] if len(stacks) > LISTED else [])
