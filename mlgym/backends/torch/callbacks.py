"""What a callback is given, and how its hooks are called on one member."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn
from torch.optim import Optimizer

from mlgym.backends.torch import logbook
from mlgym.backends.torch.hooks import CALLBACK_HOOKS
from mlgym.backends.torch.member import Batches, Member
from mlgym.backends.torch.module_state import locate
from mlgym.components.loss_terms import FunctionModule
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError, suggest

_VISIBLE_SPLITS = ("train", "val")


class Job:
    """One job in training. Its model, loss, optimizers and schedulers are the real ones, and may be changed."""

    __slots__ = ("_epoch", "_member", "_metrics")

    def __init__(self, member: Member) -> None:
        self._member, self._epoch = member, 0
        self._metrics: dict[str, float] = {}

    @property
    def id(self) -> str:
        return self._member.job.id

    @property
    def seed(self) -> int:
        return self._member.job.seed

    @property
    def data(self) -> DataSpec:
        return self._member.network.predictor.data

    @property
    def model(self) -> Any:
        return self._member.network.model

    @property
    def loss(self) -> Any:
        """For a function, an object that has its settings as attributes."""
        loss = self._member.network.loss
        return loss.function if isinstance(loss, FunctionModule) and not loss.is_function else loss

    @property
    def optimizers(self) -> tuple[Optimizer, ...]:
        return tuple(self._member.optimizers)

    @property
    def schedulers(self) -> tuple[Any, ...]:
        return tuple(self._member.schedulers)

    @property
    def epoch(self) -> int:
        """The epoch that starts or ends, counted from 1. It is 0 before training, and the last one after it."""
        return self._epoch

    @property
    def best_epoch(self) -> int:
        return self._member.progress.best_epoch

    @property
    def metrics(self) -> dict[str, float]:
        """The `train/…` and `val/…` scores of the latest epoch or, after training, of the selected one."""
        return {name: value for name, value in self._metrics.items() if name.partition("/")[0] in _VISIBLE_SPLITS}

    def batches(self, split: str) -> Batches:
        """The preprocessed rows of `train` or `val`, in order."""
        if split not in _VISIBLE_SPLITS:
            raise InputError(f"A callback sees the rows of 'train' and 'val', and never those of '{split}'.")
        return self._member.batches(split)

    def stop(self) -> None:
        """Make this epoch the job's last."""
        self._member.progress.stop_asked = True

    def log(self, name: str, value: Any) -> None:
        """One number, which joins the epoch's scores."""
        logbook.add_number(self._member.progress, name, value)

    def log_image(self, name: str, image: Any) -> None:
        """A matplotlib figure, a PIL image, or a tensor or an array with one image or a batch of them."""
        logbook.add_image(self._member.progress, name, image)

    def log_text(self, name: str, text: str) -> None:
        logbook.add_text(self._member.progress, name, text)

    def log_file(self, name: str | Path, source: str | Path | bytes | None = None) -> None:
        """A copy of the file at `source`, or these bytes. A path alone is logged under the file's name."""
        logbook.add_file(self._member.progress, name, source)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            hint = suggest(name, [known for known in vars(Job) if not known.startswith("_")])
            if name in ("epochs", "max_epochs"):  # a job that read it could not be extended, and nothing would tell
                hint = "Make it a setting of the callback, which the config can give as {ref: epochs}."
            raise AttributeError(f"A job has no '{name}'. {hint}")


class Callbacks:
    """Those of one member."""

    def __init__(self, member: Member) -> None:
        self.member, self.job = member, Job(member)
        self.hooks = {hook for hook in CALLBACK_HOOKS if any(hasattr(callback, hook) for callback in member.callbacks)}
        member.parts |= {"job": self.job} if member.callbacks else {}  # so that a callback that keeps it can be stored

    @torch.no_grad()
    def call(self, hook: str) -> None:
        member, progress = self.member, self.member.progress
        self.job._epoch = progress.trained + (hook == "on_epoch_start")
        self.job._metrics = progress.best_metrics if hook == "on_train_end" else progress.latest_metrics
        if hook != "on_epoch_end" and not member.parts["trainer"]:  # after a warm start, there would be none
            member.network.zero_grad()
        with _assignable([locate(member.network, name) for name in member.network.per_member]):
            for callback in member.callbacks:
                if hasattr(callback, hook):
                    getattr(callback, hook)(self.job)
        if hook == "on_epoch_start":
            progress.in_eval_mode = [i for i, module in enumerate(member.network.modules()) if not module.training]


@contextmanager
def _assignable(numbers: list[tuple[nn.Module, str]]) -> Iterator[None]:
    """A `PerMember` number is a buffer, to which torch lets no float be assigned. Here, one is written into it."""
    orders = {module: list(module._buffers) for module, _ in numbers}
    tensors = [module._buffers.pop(name) for module, name in numbers]
    for (module, name), tensor in zip(numbers, tensors, strict=True):
        vars(module)[name] = tensor
    try:
        yield
    finally:
        for (module, name), tensor in zip(numbers, tensors, strict=True):
            assert tensor is not None
            module._buffers[name] = tensor.fill_(vars(module).pop(name))
        for module, order in orders.items():
            for name in [*filter(module._buffers.__contains__, order), *(n for n in module._buffers if n not in order)]:
                module._buffers[name] = module._buffers.pop(name)
