"""The plan in words, for `--dry-run` and for the start of a run."""

from collections import Counter

from mlgym.planning.packing import PlannedStack
from mlgym.planning.plan import Plan
from mlgym.planning.stages import rungs
from mlgym.runs.state import Job

LISTED = 40


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def headline(plan: Plan, jobs: list[Job], stacks: list[PlannedStack], device: str, slots: int) -> str:
    reused = sum(job.result is not None for job in jobs)
    alone = sum(len(stack.jobs) == 1 for stack in stacks)
    parts = [f"{_count(len(jobs), 'job')} of {_count(len(plan.configs), 'config')}"]
    stopped = sum(job.result.stopped_early for job in jobs if job.result)
    parts += [f"{reused:,} already done{f' ({stopped:,} stopped early)' if stopped else ''}"] if reused else []
    if len(stacks) > alone:
        parts.append(f"{sum(len(s.jobs) for s in stacks) - alone:,} in {_count(len(stacks) - alone, 'stack')}")
    parts += [f"{alone:,} alone"] if alone else []
    parts += [f"on {_count(min(slots, len(stacks)), f'{device} worker')}"] if stacks else []
    later = ["the best train on"] if len(rungs(plan)) > 1 else []
    if any(fold["role"] != "trial" for experiment in plan.experiments.values() for fold in experiment.folds):
        later.append("the winners train anew on more rows")
    return ", ".join(parts) + "." + (f" Then {', and '.join(later)}." if later else "")


def reasons(stacks: list[PlannedStack]) -> list[str]:
    counts = Counter(stack.reason for stack in stacks if stack.reason)
    return [f"{_count(n, 'job')} train{'s' if n == 1 else ''} alone: {reason}." for reason, n in counts.items()]


def details(plan: Plan, stacks: list[PlannedStack], failed: dict[str, list[Job]]) -> list[str]:
    lines = []
    for experiment in plan.experiments.values():
        data, settings = experiment.data, ", ".join(f"{name}={value}" for name, value in experiment.params.items())
        if not data:
            continue
        targets = _count(len(data["classes"]), "classe") if data["classes"] else "regression"
        positive = "" if data["positive"] is None else f", positive '{data['positive']}' ({data['base_rate']:.1%})"
        lines += ["", f"Data{f' ({settings})' if settings else ''}: {_count(data['rows'], 'row')}, {targets}{positive}"]
        for number, fold in enumerate(experiment.folds):
            outer = "" if fold["outer"] is None else f" in outer fold {fold['outer']}"
            who = "every config" if fold["role"] == "trial" else "the winner"
            sizes = ", ".join(f"{name} {size:,}" for name, size in fold["sizes"].items())
            lines.append(f"  {experiment.validator} fold {number} ({fold['role']}{outer}, {who}): {sizes}")
    if len(steps := rungs(plan)) > 1:
        lines += ["", f"One config in {plan.search.factor} goes on after each of the epochs {str(steps[:-1])[1:-1]}."]
    room = LISTED
    for number, stack in enumerate(stacks[:LISTED]):
        why = f", alone because {stack.reason}" if stack.reason else ""
        why = ", likewise alone" if why and number and stack.reason == stacks[number - 1].reason else why
        lines += ["", f"Stack {number}: {_count(len(stack.jobs), 'job')} to epoch {stack.jobs[0].epochs}{why}"]
        shown = stack.jobs[: max(2, room)]
        room -= len(shown)
        for job in shown:
            params = [f"{name}={value}" for name, value in plan.configs[job.config].params.items()]
            lines.append("  " + "  ".join([job.id, f"fold {job.fold}", f"seed {job.seed}", *params]))
        lines += [f"  … and {len(stack.jobs) - len(shown):,} more"] if len(shown) < len(stack.jobs) else []
    lines += ["", f"… and {_count(len(stacks) - LISTED, 'more stack')}"] if len(stacks) > LISTED else []
    for error, jobs in failed.items():
        lines += ["", f"{_count(len(jobs), 'job')} would fail:", error]
    return lines
