"""On a GPU, members that stop early stay in their stack until half of it has stopped.

A few more members cost a GPU next to nothing, whereas a new stack has to be built, watched and captured. What they
compute meanwhile is never read: a job that has stopped keeps its best weights, and is never trained further.
"""

from collections import Counter

from mlgym.backends.torch.member import Member


def with_recently_stopped(members: list[Member]) -> list[Member]:
    """Of all members, those to stack now. It follows from their histories, so a warm start has the same stack."""
    completed = {m for m in members if not m.progress.stopped and m.progress.trained >= m.config["epochs"]}
    ended = completed | {member for member in members if member.progress.stopped}
    ends_by_epoch = Counter(member.progress.trained for member in ended)
    completions = {member.progress.trained for member in completed}  # these may be extended, so they leave at once
    size = running = len(members)
    rebuilt_after = 0
    for epoch in sorted(ends_by_epoch):
        running -= ends_by_epoch[epoch]
        if epoch in completions or running <= size // 2:
            size, rebuilt_after = running, epoch
    return [member for member in members if member not in ended or member.progress.trained > rebuilt_after]
