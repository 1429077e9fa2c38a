"""Trains a work item. When a fast path turns out to be wrong, it returns to the last state that is known to be right.

That state is the one after the last audited epoch. It is not kept, but reached again from the checkpoint before it.
"""

import gc
from collections.abc import Callable
from dataclasses import replace

from mlgym.backends.torch.batch_source import BatchSource
from mlgym.backends.torch.fallbacks import Fallbacks
from mlgym.backends.torch.finish import finish
from mlgym.backends.torch.loop import Loop
from mlgym.backends.torch.replay.executor import ReplayMismatch
from mlgym.backends.work_item import WorkItem
from mlgym.core.errors import Unstackable
from mlgym.core.events import TrainingEvent


def train(
    item: WorkItem,
    source: BatchSource,
    emit: Callable[[TrainingEvent], None],
    stop_asked: Callable[[], bool],
    loop_type: type[Loop] = Loop,
) -> None:
    """Raises Unstackable when the jobs are to go on alone, from the checkpoints that the log then has."""
    why_no_replay, unstackable, until = None, None, item.until
    fallbacks = Fallbacks(source, len(item.jobs))

    def note(how: str) -> None:
        emit({"type": "note", "stack": item.stack, "text": f"Stack {item.stack} goes on {how}"})

    while True:
        how = None  # training goes on after a fall-back, which casts no doubt on any checkpoint
        try:
            loop = loop_type(item, source, emit, stop_asked, why_no_replay or fallbacks.why_no_replay)
        except Exception as error:
            if not (how := fallbacks.take(error)):
                raise
            note(how)
            continue
        try:
            loop.announce()
            loop.train(until)
            if until:
                loop.save()
            if not unstackable:
                paths = fast_paths(loop)
                done = finish(loop) | {"fast_paths": paths}
                emit(done | {"inexact": fallbacks.inexact} if fallbacks.inexact else done)
                return
            if not until or (loop.epoch, 0) in loop.checkpoints.stored:
                break
            until = 0  # its state cannot be stored
        except ReplayMismatch as mismatch:
            why_no_replay = f"{mismatch} in epoch {loop.epoch + 1}"
            note(f"from epoch {loop.audited} without replays: {why_no_replay}.")
        except Exception as error:
            if how := fallbacks.take(error):
                note(how)
            elif isinstance(error, Unstackable):
                until, unstackable = 0 if unstackable else loop.audited, str(error)
            else:
                raise
        loop.members.shared.reset()
        known_right = (min(loop.audited, until), 0)
        checkpoints = {at: keys for at, keys in loop.checkpoints.stored.items() if how or at <= known_right}
        item = replace(item, checkpoints=checkpoints)
        del loop
        if how:
            gc.collect()  # the next loop needs this one's memory
    loop.members.shared.reset()
    raise Unstackable(unstackable)


def fast_paths(loop: Loop) -> dict[str, str]:
    """Which ones the jobs have had, and why not the others."""
    groups, setup = loop.members.groups, loop.members.setup
    usage = groups.usage()
    stacked, replayed = ([entry[column] for entry in usage] for column in (0, 1))
    obstacle = next((obstacle for *_, obstacle in usage if obstacle), None)
    apart = groups.difference and f"`{groups.difference}` differs between jobs"
    return {
        "stack": _verdict(
            any(stacked), apart, setup.why_no_kernels or loop.item.why_alone or "it is the only job left"
        ),
        "replay": _verdict(any(replayed), obstacle, "it takes too few steps to repay a recording"),
        "kernels": _verdict(not setup.why_no_kernels, None, setup.why_no_kernels or ""),
    }


def _verdict(used: bool, obstacle: str | None, otherwise: str) -> str:
    if used:
        return f"in part: {obstacle}" if obstacle else "yes"
    return f"no: {obstacle or otherwise}"
