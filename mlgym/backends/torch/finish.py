"""Takes each member back to its best epoch, and only then looks at the scored splits."""

from collections.abc import Iterator
from typing import Any

import safetensors.numpy

from mlgym.backends.torch.logbook import take_logged
from mlgym.backends.torch.loop import Loop
from mlgym.backends.torch.member import Member
from mlgym.backends.torch.members import Members
from mlgym.backends.torch.module_state import State, baseline_of, copied, restore, snapshot
from mlgym.backends.torch.stored_model import check_stored
from mlgym.backends.torch.tensor_files import store
from mlgym.backends.work_item import Paused, metric_columns
from mlgym.core.events import DoneEvent, LoggedFile
from mlgym.scoring.evaluation import Scored


def finish(loop: Loop) -> DoneEvent:
    members, storage = loop.members, loop.item.storage
    finalizes = bool(members.all[0].network.hooks("finalize")) or "on_train_end" in members.hooks
    metrics = {member: dict(member.progress.best_metrics) for member in members.all}
    arrays: dict[str, Any] = {}

    def pause_if_asked() -> None:
        if loop.stop_asked():
            raise Paused

    members.between_batches, members.setup.audit_is_due = pause_if_asked, False
    for engine in members.groups.engines:
        engine.write_back()
    at_the_end = members.shared.state()
    for member, split, scored in _final_scores(loop, finalizes):
        stored = scored.arrays(member.job.fold.splits[split])
        arrays |= {f"{member.job.id}/{split}/{name}": array for name, array in stored.items()}
        if split != "val" or finalizes:  # else the scores that chose the epoch stand, to the last digit
            metrics[member] |= scored.metrics
    weights = {
        member: _checked(members, member)
        | {"steps": member.job.fitted.nodes, "shapes": member.job.fitted.shapes}
        | _unlisted(member)
        for member in members.all
    }
    members.shared.return_to(at_the_end)
    files: list[LoggedFile] = []
    for member in members.all:
        metrics[member], logged = take_logged(member, metrics[member], storage)
        files += logged
    event: DoneEvent = {
        "type": "done",
        "stack": loop.item.stack,
        "jobs": [member.job.id for member in members.all],
        "epoch": [member.progress.best_epoch for member in members.all],
        "trained": [member.progress.trained for member in members.all],
        "stopped_early": [member.progress.stopped for member in members.all],
        "metrics": metric_columns(list(metrics.values())),
        "weights": loop.checkpoints.frozen.save("weights", weights),
        "predictions": store(storage, "predictions", safetensors.numpy.save(arrays)),
    }
    return event | {"files": files} if files else event


def _final_scores(loop: Loop, finalizes: bool) -> Iterator[tuple[Member, str, Scored]]:
    members = loop.members
    splits = list(dict.fromkeys(name for member in members.all for name in ("val", *member.job.fold.scored)))
    if not finalizes and all(m in loop.last_val and m.progress.best_epoch == loop.epoch for m in members.all):
        yield from ((member, "val", loop.last_val[member]) for member in members.all)
        splits.remove("val")
    for member in members.all if finalizes else ():
        _finalize(members, member)
    # Each member may need other shared values, and `finalize` may have left one unfit for a stack.
    one_by_one = bool(members.shared.state()) or (finalizes and not all(map(_is_as_built, members.all)))
    for together in [[member] for member in members.all] if one_by_one else [members.all]:
        members.shared.jobs = len(together)
        for position, split in enumerate(splits):
            if position == 0 or members.shared.network_code or members.setup.has_users_parts:  # scoring may change it
                _return_all_to_best(members, together)
            scored = members.score(split)
            if split != "val" or finalizes:
                members.add_evaluators_scores(split, scored)
            yield from ((member, split, found) for member, found in scored.items())
    members.groups.release(staying=members.all)


def _is_as_built(member: Member) -> bool:
    """Apart from the values in its tensors."""
    assert member.best
    return not member.best.get("shared") and not any(baseline_of(member.network).graph.differing())


def _return_all_to_best(members: Members, together: list[Member]) -> None:
    """The engines stay, with their recordings, where only the values in tensors have to change."""
    has_changes = any(member.best is None or member.best.get("changes", True) for member in together)
    if has_changes or members.setup.has_users_parts or members.groups.members != together:
        members.groups.release(staying=together)
    for member in together:
        _return_to_best(members, member)
    for engine in members.groups.engines:
        engine.after_users_code()  # a module's `load_state_dict` may do more than load
    members.train_together(together)


def _return_to_best(members: Members, member: Member) -> None:
    assert member.best
    restore(member.network, member.best, member.source.device)
    members.shared.return_to(member.best.get("shared", {}))


def _finalize(members: Members, member: Member) -> None:
    members.shared.jobs = 1
    members.groups.release(staying=[member])
    _return_to_best(members, member)
    members.end_training(member)
    member.finalize()
    member.best = copied(snapshot(member.network)) | {"shared": members.shared.state()}


def _checked(members: Members, member: Member) -> State:
    """Members that are stored alike are restored alike, so the first stands for all but those that lose something."""
    state = member.best
    assert state
    loses = "changes" in state and baseline_of(member.network).unstorable(state)
    if member is members.all[0] or loses or members.shared.state():
        _return_to_best(members, member)
        member.network.eval()
        restore(member.network, state, member.source.device)
        return check_stored(
            members.states[members.all.index(member)], state | {"shared": members.shared.state()}, members.shared
        )
    return state


def _unlisted(member: Member) -> dict[str, list[str]]:
    """The model's buffers that are stored although its `state_dict` leaves them out."""
    model = member.network.model
    names = dict(model.named_buffers(remove_duplicate=False)).keys() - model.state_dict().keys()
    return {"not_in_state_dict": sorted(names)} if names else {}
