"""Trains one job on all processes of torch's default group. Each takes a share of every batch's rows."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from mlgym.backends.torch.backend import Backend
from mlgym.backends.torch.draws import KeyedDraws
from mlgym.backends.torch.engines import LoneEngine, Setup
from mlgym.backends.torch.evaluation import Evaluation, Predicted
from mlgym.backends.torch.internals import is_recomputed
from mlgym.backends.torch.loop import Loop
from mlgym.backends.torch.member import Member
from mlgym.backends.torch.members import Members
from mlgym.backends.torch.module_state import copied
from mlgym.backends.torch.network import Network
from mlgym.backends.torch.randomness import seed_globally
from mlgym.backends.torch.step_inputs import Inputs
from mlgym.backends.torch.steps import RowTable, Step
from mlgym.components.loss_terms import Terms
from mlgym.core.batch import Predictions
from mlgym.scoring.evaluation import Scored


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


@dataclass
class SharedInputs(Inputs):
    share: Share
    fetch_whole: Callable[[], Inputs]


class SharedRows(RowTable):
    offset = 0

    def fetch(self, members: slice, batch: int, start: int, count: int) -> SharedInputs:
        share = Share.of(count)
        part = self._fetch_from(share.first, members, batch, start, share.rows)
        return SharedInputs(
            **vars(part), share=share, fetch_whole=partial(self._fetch_from, 0, members, batch, start, count)
        )

    def _fetch_from(self, offset: int, members: slice, batch: int, start: int, count: int) -> Inputs:
        self.offset = offset
        return super().fetch(members, batch, start + offset, count)

    def dataset_seed(self, key: int) -> int:
        return key + self.offset  # a dataset's draws differ by share


class SharedDraws(KeyedDraws):
    """Gives each row the random numbers, and BatchNorm the statistics, that they have in the whole batch."""

    def __init__(self, share: Share, key: Tensor) -> None:
        super().__init__(key)
        self.share = share

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.batch_norm and kwargs["training"] and not is_recomputed():
            return _batch_norm(*args, **kwargs)
        return super().__torch_function__(func, types, args, kwargs)

    def positions(self, shape: tuple[int, ...], last_axis_outermost: bool = False) -> Tensor:
        if shape[:1] != (self.share.rows,):
            return super().positions(shape, last_axis_outermost)
        whole = super().positions((self.share.total, *shape[1:]), last_axis_outermost)
        return whole.narrow(0, self.share.first, self.share.rows)


class _Sum(torch.autograd.Function):
    """Over all processes. Every process's loss depends on each term, so the gradients are summed too."""

    @staticmethod
    def forward(_: Any, term: Tensor) -> Tensor:
        dist.all_reduce(total := term.clone(memory_format=torch.contiguous_format))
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
        self.means: Terms = {}  # of the loss's named terms, in the last call

    def forward(self, x: Any, y: Tensor, draws: KeyedDraws) -> Tensor:
        self.means = {name: values.mean() for name, values in self.network.terms(x, y, draws).items()}
        return self.means.pop("loss")


class SharedEngine(LoneEngine):
    def __init__(self, member: Member, setup: Setup) -> None:
        super().__init__(member, replace(setup, why_no_replay="several processes share each batch"))
        self.parallel: DistributedDataParallel | None = None
        self._trainable: list[int] = []

    def _use(self, share: Share) -> None:
        self.draws = KeyedDraws if share.whole else partial(SharedDraws, share)

    def _wrapped(self) -> DistributedDataParallel:
        """It exchanges the gradients of the parameters that were trainable when it was made."""
        trainable = [id(parameter) for parameter in self.network.parameters() if parameter.requires_grad]
        if self.parallel is None or trainable != self._trainable:
            if self.parallel:
                self.parallel._remove_autograd_hooks()
            self._trainable = trainable
            self.parallel = DistributedDataParallel(_MeanLoss(self.network), find_unused_parameters=True)
        return self.parallel

    def _backward(self, step: Step, inputs: Inputs) -> Terms:
        assert isinstance(inputs, SharedInputs)
        share, parallel = inputs.share, self._wrapped()
        self._use(share)
        seed_globally(int(inputs.seeds[0]) + share.first)  # for what `KeyedDraws` does not replace
        self.refresh()  # each step has new gradients, which an update that was prepared earlier would not read
        self.clear_gradients(step)
        with nullcontext() if step.update else parallel.no_sync():
            loss = parallel(inputs.x, inputs.y, self.draws(inputs.keys[0])) * share.weight
            (loss * (step.share * dist.get_world_size())).backward()  # the gradients are averaged, not summed
        shares = {"loss": loss.detach()} | {name: mean * share.weight for name, mean in parallel.module.means.items()}
        return {name: _Sum.apply(value) for name, value in shares.items()}

    def after_step(self, inputs: Inputs) -> None:
        """The hook may change weights, so it must do the same in every process."""
        assert isinstance(inputs, SharedInputs)
        self.draws = KeyedDraws
        super().after_step(inputs.fetch_whole() if any(self.network.step_hook_arguments) else inputs)

    def predict(self, members: slice, inputs: Inputs) -> tuple[Predictions, Tensor]:
        assert isinstance(inputs, SharedInputs)
        self._use(inputs.share)
        return super().predict(members, inputs)


class SharedEvaluation(Evaluation):
    """Metrics are computed once from the predictions of all rows, in their order."""

    table_type = SharedRows

    def score(self, split: str) -> dict[Member, Scored]:
        for buffer in self.engine.members[0].network.buffers():  # score the state that is stored: rank 0's
            dist.broadcast(buffer, 0)
        return super().score(split)

    def _predict(self, table: RowTable, run: slice, length: int) -> Iterator[Predicted]:
        by_rank: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(by_rank, copied(list(super()._predict(table, run, length)), torch.device("cpu")))
        for start, batch in zip(range(0, length, self.size), zip(*by_rank, strict=True), strict=True):
            is_whole = Share.of(min(self.size, length - start)).whole
            yield from copied(batch[:1] if is_whole else batch, table.source.device)


class SharedMembers(Members):
    lone_engine, evaluation_type = SharedEngine, SharedEvaluation

    def add_evaluators_scores(self, split: str, scored: dict[Member, Scored]) -> None:
        super().add_evaluators_scores(split, scored)
        for found in scored.values():  # stopping and schedules follow these, so no process may have other digits
            found.metrics.update(from_first(found.metrics))


class SharedLoop(Loop):
    members_type, table_type = SharedMembers, SharedRows


class SharedBackend(Backend):
    loop_type = SharedLoop


def from_first(value: Any) -> Any:
    """Rank 0's value, in every process."""
    holder = [value]
    dist.broadcast_object_list(holder, 0, device=torch.device("cpu"))
    return holder[0]


def in_any(flag: bool) -> bool:
    dist.all_reduce(count := torch.tensor(int(flag)))
    return bool(count)
