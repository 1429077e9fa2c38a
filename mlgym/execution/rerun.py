"""Trains finished jobs again from the start, for `mlgym verify`."""

from collections import defaultdict
from dataclasses import replace

from mlgym.core.events import StackEvent
from mlgym.core.job_config import has_epochs
from mlgym.execution.coordinator import Coordinator
from mlgym.planning.packing import PlannedStack
from mlgym.runs.records import Job
from mlgym.runs.state import RunState


def in_their_stacks(past: RunState, chosen: list[Job], coordinator: Coordinator) -> bool:
    coordinator.plain_jobs = {job.id for job in past.jobs.values() if job.plain}
    for until, stacks in sorted(_stacks_behind(past, chosen).items()):
        members = [past.jobs[job] for stack in stacks for job in stack["jobs"]]
        coordinator.announce([replace(job, epochs=_reach(past, job.id, until)) for job in members])
        jobs = coordinator.state.jobs
        planned = [coordinator.packer.as_recorded(stack, [jobs[job] for job in stack["jobs"]]) for stack in stacks]
        if not coordinator.train(planned):
            return False
    return True


def alone(past: RunState, chosen: list[Job], coordinator: Coordinator) -> bool:
    coordinator.announce([replace(job, epochs=max(job.epochs, len(job.history))) for job in chosen])
    stacks = []
    for job in chosen:
        threads = 1 if job.stack is None else past.stacks[job.stack]["threads"]
        stacks.append(PlannedStack([coordinator.state.jobs[job.id]], min(threads, coordinator.packer.capacity.cores)))
    return coordinator.train(stacks)


def _reach(state: RunState, job: str, until: int) -> int:
    """The epoch at which a job ends in a stack that trains to `until`."""
    return min(until, state.configs[state.jobs[job].config].job_config["epochs"])


def _has_stack_mates(state: RunState, job: str) -> bool:
    """Jobs that train in turn have no effect on each other."""
    return has_epochs(state.configs[state.jobs[job].config].job_config)


def _stacks_behind(state: RunState, jobs: list[Job]) -> dict[int, list[StackEvent]]:
    """The stacks that brought these jobs and their stack-mates to where they are, by the epoch they trained to."""
    # Each job is needed up to some epoch. A later stack replaces an earlier one that aimed at the same epoch.
    needed = {job.id: max(job.epochs, len(job.history)) for job in jobs}
    covered: set[tuple[str, int]] = set()
    found = defaultdict(list)
    for stack in reversed(state.stacks.values()):
        if stack.get("unstacked"):  # the stack before it is run again, and parts at the same epoch
            continue
        reaches = {job: _reach(state, job, stack["until"]) for job in stack["jobs"] if job in state.jobs}
        members = {job: epoch for job, epoch in reaches.items() if (job, epoch) not in covered}
        members = {job: epoch for job, epoch in members.items() if job in needed or _has_stack_mates(state, job)}
        if any(needed.get(job, 0) >= epoch for job, epoch in members.items()):
            found[stack["until"]].append(stack | {"jobs": list(members)})
            covered.update(members.items())
            needed |= {job: max(epoch, needed.get(job, 0)) for job, epoch in members.items()}
    return found
