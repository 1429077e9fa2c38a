"""Tries whether a job trains the same when several processes each see a share of its batches."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from mlgym.backends.torch.batch_source import BatchSource, float_type
from mlgym.backends.torch.draws import KeyedDraws
from mlgym.backends.torch.member import Member
from mlgym.backends.torch.module_state import copied, restore, snapshot
from mlgym.backends.torch.network import Network
from mlgym.backends.torch.probe import on_one_batch
from mlgym.backends.torch.randomness import seed_globally
from mlgym.backends.torch.settings import cpu_settings
from mlgym.core.job_config import digest, entry, has_epochs
from mlgym.execution.gym import Assignment

ROWS = 8  # few, since a whole batch may not fit into one process
TOLERANCES = {"float64": 1e-9, "float32": 1e-4}

_IN_A_PASS = ("precision", "collator", "preprocess", "model", "post_processors", "loss")


def why_unshared(assignment: Assignment, mixing: dict[str, bool], note: Callable[[str], None]) -> str | None:
    """Why an order trains in one process. `mixing` keeps the trials' results, which a sweep's jobs mostly share."""
    if len(assignment.item.jobs) > 1:
        return "it was recorded as a stack"
    job_config = assignment.item.jobs[0].job_config
    if not has_epochs(job_config):
        return "it has no gradients to share"
    if job_config["trainer"]:
        return "its trainer takes steps that cannot be shared"
    key = digest([assignment.data.fingerprint, *(entry(job_config, name) for name in _IN_A_PASS)])
    if key not in mixing:
        mixing[key] = False
        try:
            with cpu_settings(assignment.item.threads), warnings.catch_warnings(action="ignore"):
                mixing[key] = _mixes_rows(assignment)
        except (Exception, SystemExit) as error:  # it may need a GPU, or inputs without an axis of rows
            note(
                f"Stack {assignment.item.stack} could not be tried on a part of a batch ({type(error).__name__}). "
                "If its model or loss compares rows with each other, it sees only those of one process."
            )
    return "its model or loss needs the whole batch" if mixing[key] else None


def _mixes_rows(assignment: Assignment) -> bool:
    """Whether a row's loss or gradient, or a buffer, depends on the rest of the batch other than by BatchNorm."""
    job, base = assignment.item.jobs[0], assignment.item.base
    precision = "float64" if job.job_config["precision"] == "float64" else "float32"
    changes: Any = {"precision": precision}
    batch_source = BatchSource(assignment.data.open(base), torch.device("cpu"), float_type(precision))
    member = Member(on_one_batch(replace(job, job_config=job.job_config | changes)), batch_source, base)
    member.prepare()
    train, network = member.job.fold.train, member.network
    rows = torch.from_numpy(train[:: max(1, len(train) // ROWS)][:ROWS].copy())
    batch, start = batch_source.fetch(rows, member.parts["collator"]), copied(snapshot(network))
    everything = torch.arange(len(rows))
    half = everything[: len(rows) // 2]

    def differ(other: Tensor, training: bool) -> bool:
        outcomes = []
        for chosen in (everything, other):
            restore(network, start)
            x, y = _picked(batch, chosen, len(rows))
            outcomes.append(_outcome(network, x, y, len(half), training))
        return any((a - b).norm() > TOLERANCES[precision] * a.norm() for a, b in zip(*outcomes, strict=True))

    # Among other rows, the shapes and so the random draws stay. In a shorter batch they do not, so there are none.
    return bool(len(half)) and (differ(half[everything % len(half)], training=True) or differ(half, training=False))


def _outcome(network: Network, x: Any, y: Tensor, counted: int, training: bool) -> list[Tensor]:
    """The losses of the first rows, their gradient, and each buffer."""
    network.train(training).zero_grad()
    for module in network.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):  # the processes share its statistics
            module.eval()
    seed_globally(0)
    losses = network(x, y, KeyedDraws(torch.zeros((), dtype=torch.int32)))[1][:counted]
    losses.sum().backward()
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in network.parameters()]
    buffers = [buffer.double().clone() for buffer in network.buffers()]
    return [losses.detach(), torch.cat([gradient.flatten() for gradient in gradients]), *buffers]


def _picked(value: Any, chosen: Tensor, rows: int) -> Any:
    if isinstance(value, Tensor):
        return value[chosen] if value.shape[:1] == (rows,) else value
    if isinstance(value, Mapping):
        return {key: _picked(item, chosen, rows) for key, item in value.items()}
    if type(value) not in (list, tuple):
        return value
    by_row = len(value) == rows and not isinstance(value[0], Tensor)
    return type(value)([value[row] for row in chosen] if by_row else [_picked(item, chosen, rows) for item in value])
