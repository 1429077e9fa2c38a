"""Trains one job on all processes of torch's default group. Each takes a share of every batch's rows."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from mlgym.backends.torch.engines import Engine, LoneEngine
from mlgym.backends.torch.evaluation import Evaluator, Predicted
from mlgym.backends.torch.loop import Loop
from mlgym.backends.torch.member import Member
from mlgym.backends.torch.module_state import copied
from mlgym.backends.torch.network import Network
from mlgym.backends.torch.randomness import KeyedDraws, seed_globally
from mlgym.backends.torch.steps import EpochPlan, Inputs, RowTable, Step
from mlgym.core.batch import Predictions


@dataclass(frozen=True)
class Share:
    """This process's rows of a batch. Nothing is padded: with fewer rows than processes, each takes them all."""

    first: int
    rows: int
    total: int

    @classmethod
    def of(cls, total: int) -> "Share":
        rank, size = dist.get_rank(), dist.get_world_size()
        first, stop = (0, total) if total < size else (total * rank // size, total * (rank + 1) // size)
        return cls(first, stop - first, total)

    @property
    def whole(self) -> bool:
        return self.rows == self.total

    @property
    def weight(self) -> float:
        """The weights of all processes add up to one."""
        return 1 / dist.get_world_size() if self.whole else self.rows / self.total


@dataclass(frozen=True)
class SharedInputs(Inputs):
    share: Share
    fetch_whole: Callable[[], Inputs]


class SharedRows(RowTable):
    def fetch(self, members: slice, start: int, count: int, keys: Tensor) -> SharedInputs:
        share, fetch = Share.of(count), super().fetch
        own = fetch(members, start + share.first, share.rows, keys + share.first)  # a dataset's draws differ by share
        return SharedInputs(own.x, own.y, keys[members], own.shared, share, partial(fetch, members, start, count, keys))


class SharedDraws(KeyedDraws):
    """Gives each row the random numbers, and BatchNorm the statistics, that they have in the whole batch."""

    def __init__(self, share: Share, key: Tensor) -> None:
        super().__init__(key)
        self.share = share

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.batch_norm and kwargs["training"] and not _is_recomputed():
            return _batch_norm(*args, **kwargs)
        return super().__torch_function__(func, types, args, kwargs)

    def positions(self, shape: tuple[int, ...]) -> Tensor:
        if shape[:1] != (self.share.rows,):
            return super().positions(shape)
        return super().positions((self.share.total, *shape[1:])).narrow(0, self.share.first, self.share.rows)


def _is_recomputed() -> bool:
    """Gradient checkpointing, of either kind, runs this part again during the backward pass, with own rows alone."""
    return bool(torch._C._autograd._top_saved_tensors_default_hooks(True)) or not torch._C._is_fwd_grad_enabled()


class _Sum(torch.autograd.Function):
    """Over all processes. Every process's loss depends on each term, so the gradients are summed too."""

    @staticmethod
    def forward(_: Any, own: Tensor) -> Tensor:
        dist.all_reduce(total := own.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(_: Any, gradient: Tensor) -> Tensor:
        return _Sum.apply(gradient)


def _batch_norm(
    x: Tensor, running_mean: Tensor | None, running_var: Tensor | None, *, momentum: float, eps: float, **affine: Any
) -> Tensor:
    """Torch's SyncBatchNorm works on GPUs only."""
    axes = [0, *range(2, x.ndim)]
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    sums = _Sum.apply(torch.cat([wide.sum(axes), wide.new_tensor([x.numel() // x.shape[1]])]))
    count, by_channel = sums[-1].detach(), (-1, *[1] * (x.ndim - 2))
    mean = sums[:-1] / count
    centred = wide - mean.view(by_channel)
    squares = _Sum.apply(centred.square().sum(axes))
    if running_mean is not None and running_var is not None:
        running_mean.lerp_(mean.detach().to(running_mean.dtype), momentum)
        running_var.lerp_((squares.detach() / (count - 1)).to(running_var.dtype), momentum)
    normal = centred * (squares / count + eps).rsqrt().view(by_channel)
    normal = normal if affine["weight"] is None else normal * affine["weight"].view(by_channel)
    return (normal if affine["bias"] is None else normal + affine["bias"].view(by_channel)).to(x.dtype)


class _MeanLoss(nn.Module):
    """DistributedDataParallel waits for the gradient of every output, so predictions must not be among them."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        # A model may leave parameters unused. Where none is, torch warns of looking for them, which no user can mend.
        self.unused = nn.Parameter(next(network.parameters()).new_zeros(1))

    def forward(self, x: Any, y: Tensor, key: Tensor) -> Tensor:
        return self.network(x, y, key)[1].mean()


class SharedEngine(LoneEngine):
    def __init__(self, member: Member) -> None:
        super().__init__(member)
        self.replays.enabled = False  # a tape would leave out the exchanges between processes
        self.parallel: DistributedDataParallel | None = None

    def set_training(self, training: bool) -> None:
        super().set_training(training)
        if training and self.parallel is None:
            self.parallel = DistributedDataParallel(_MeanLoss(self.network), find_unused_parameters=True)
        for buffer in () if training else self.network.buffers():  # score the state that is stored: rank 0's
            dist.broadcast(buffer, 0)

    def _use(self, share: Share) -> None:
        self.network.draws = KeyedDraws if share.whole else partial(SharedDraws, share)

    def _backward(self, step: Step, inputs: Inputs) -> Tensor:
        assert isinstance(inputs, SharedInputs) and self.parallel
        share = inputs.share
        self._use(share)
        seed_globally(int(inputs.keys[0]) + share.first)  # for what `KeyedDraws` does not replace
        for parameter in self.parameters if step.fresh else ():
            parameter.grad = None
        with nullcontext() if step.update else self.parallel.no_sync():
            loss = self.parallel(inputs.x, inputs.y, inputs.keys[0]) * share.weight
            (loss * (step.share * dist.get_world_size())).backward()  # the gradients are averaged, not summed
        return _Sum.apply(loss.detach())

    def after_step(self, inputs: Inputs) -> None:
        """The hook may change weights, so it must do the same in every process."""
        assert isinstance(inputs, SharedInputs)
        if self.network.after_step_arguments is not None:
            self.network.draws = KeyedDraws
            seed_globally(int(inputs.keys[0]))
            super().after_step(inputs.fetch_whole() if self.network.after_step_arguments else inputs)

    def predict(self, members: slice, inputs: Inputs) -> tuple[Predictions, Tensor]:
        assert isinstance(inputs, SharedInputs)
        self._use(inputs.share)
        return super().predict(members, inputs)


class SharedEvaluator(Evaluator):
    """Metrics are computed once from the predictions of all rows, in their order."""

    table_type = SharedRows

    def _predict(self, table: RowTable, run: slice, length: int, keys: Tensor) -> Iterator[Predicted]:
        by_rank: list[Any] = [None] * dist.get_world_size()
        own = list(super()._predict(table, run, length, keys))
        dist.all_gather_object(by_rank, copied(own, torch.device("cpu")))
        for start, batch in zip(range(0, length, self.size), zip(*by_rank, strict=True), strict=True):
            yield from copied(
                batch[:1] if Share.of(min(self.size, length - start)).whole else batch, table.batch_source.device
            )

    def _named(self, member: Member, split: str, values: dict[str, float]) -> dict[str, float]:
        # Stopping and schedules follow these, so no process may have other digits.
        return from_first(super()._named(member, split, values))


class SharedLoop(Loop):
    def engine(self, members: list[Member]) -> Engine:
        (member,) = members
        return SharedEngine(member)

    def evaluator(self, engine: Engine, pulse: Callable[[], None]) -> Evaluator:
        return SharedEvaluator(self.engine(engine.members), pulse)

    def epoch_plan(self, members: list[Member]) -> EpochPlan:
        return EpochPlan(members, self.epoch + 1, SharedRows)


def from_first(value: Any) -> Any:
    """Rank 0's value, in every process."""
    holder = [value]
    dist.broadcast_object_list(holder, 0, device=torch.device("cpu"))
    return holder[0]


def in_any(flag: bool) -> bool:
    dist.all_reduce(count := torch.tensor(int(flag)))
    return bool(count)
