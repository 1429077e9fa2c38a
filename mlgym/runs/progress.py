"""How far a run has come and how long it has left, for the terminal and the board alike."""

from mlgym.runs.state import RunState


def share_done(state: RunState) -> float:
    """Of all epochs of all stages, between 0 and 1."""
    done, total = _epochs(state)
    return min(1.0, done / total) if total else 0.0


def seconds_left(state: RunState) -> float | None:
    """At the pace since this launch began to train. None until there is a pace."""
    trained = state.launch_epochs + _epochs_under_way(state)
    if state.training_since is None or not trained or state.time <= state.training_since:
        return None
    done, total = _epochs(state)
    return max(0.0, total - done) * (state.time - state.training_since) / trained


def _epochs(state: RunState) -> tuple[float, int]:
    """How many are done, and how many there are. A job that stopped early or failed counts in full."""
    jobs = state.jobs.values()
    done = sum(job.epochs if job.result or job.error else len(job.history) for job in jobs)
    total = max(state.plan.get("total_epochs", 0), sum(job.epochs for job in jobs))
    return done + _epochs_under_way(state), total


def _epochs_under_way(state: RunState) -> float:
    return sum(
        len(state.stacks[stack]["jobs"]) * event["batch"] / event["batches"] for stack, event in state.progress.items()
    )
