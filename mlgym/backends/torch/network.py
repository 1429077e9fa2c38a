"""One job's modules as one: its fitted preprocessing, its model and its loss."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from mlgym.backends.torch.batch_source import float_type
from mlgym.backends.torch.module_state import State, attributes, locate, mark_as_built, restore
from mlgym.backends.torch.randomness import KeyedDraws, seed_globally
from mlgym.components.loss_terms import FunctionModule
from mlgym.core.batch import Batch, Predictions
from mlgym.core.errors import InputError, MissingPrediction
from mlgym.core.job_config import Builder, JobConfig, PerMemberNumber, dereferenced
from mlgym.data.source import DataSpec


@dataclass(frozen=True, eq=False)
class Fitted:
    """Preprocessing as fitted on one fold's training rows."""

    nodes: list[dict[str, Any]]
    shapes: list[tuple[int, ...]]  # of one sample, before each step and after the last
    state: State | None = None

    def spec(self, data: DataSpec, step: int = -1) -> DataSpec:
        shape = tuple(self.shapes[step])
        earlier = self.nodes[: step % len(self.shapes)]
        recoded = shape != tuple(self.shapes[0]) or any(
            dereferenced(node)["use"] == "preprocess/one_hot" for node in earlier
        )
        return replace(data, shape=shape, columns=() if recoded else data.columns)


class Predictor(nn.Module):
    """Raw inputs to named predictions."""

    def __init__(
        self,
        preprocess: nn.Sequential,
        model: nn.Module,
        post_processors: Sequence[Callable[[Predictions], Predictions]],
        data: DataSpec,
        bfloat16: bool,
    ) -> None:
        super().__init__()
        self.preprocess, self.model = preprocess, model
        self.post_processors, self.data, self.autocasts = tuple(post_processors), data, bfloat16

    def forward(self, x: Any) -> Predictions:
        return self.predict(self.preprocess(x))

    def predict(self, x: Any) -> Predictions:
        if self.autocasts:
            with torch.autocast(next(self.parameters()).device.type, torch.bfloat16, cache_enabled=False):
                narrow = named(self.model(x))
            predictions = {
                key: value.float() if value.dtype == torch.bfloat16 else value for key, value in narrow.items()
            }
        else:
            predictions = named(self.model(x))
        for post_processor in self.post_processors:
            try:
                predictions |= post_processor(predictions)
            except MissingPrediction:
                if not self.training:  # a model may give its scores in evaluation only
                    raise
        return predictions


def named(output: Any) -> Predictions:
    if isinstance(output, Tensor):
        return {"logits": output}
    if isinstance(output, Mapping):
        return {key: value for key, value in output.items() if isinstance(value, Tensor)}
    raise InputError(f"A model returns logits or a dict of named predictions, not a {type(output).__name__}.")


class Network(nn.Module):
    draws: Callable[[Tensor], KeyedDraws] = KeyedDraws  # replaced where processes share a batch

    def __init__(self, predictor: Predictor, loss: nn.Module) -> None:
        super().__init__()
        self.predictor, self.loss = predictor, loss
        hook = getattr(predictor.model, "after_step", None)
        self.after_step_arguments = None if hook is None else len(inspect.signature(hook).parameters)

    @property
    def model(self) -> nn.Module:
        return self.predictor.model

    def forward(self, x: Any, y: Tensor, key: Tensor) -> tuple[Predictions, Tensor]:
        """The predictions and each row's loss."""
        with self.draws(key):
            batch = self.batch(x, y)
            predictions = self.predictor.predict(batch.x)
            return predictions, self.row_losses(predictions, batch)

    @torch.no_grad()
    def after_step(self, x: Any, y: Tensor, key: Tensor) -> tuple[()]:
        with self.draws(key):
            self.model.after_step(*[self.batch(x, y)] if self.after_step_arguments else [])  # type: ignore[operator]
        return ()  # `vmap` takes no None

    def batch(self, x: Any, y: Tensor) -> Batch:
        return Batch(self.predictor.preprocess(x), y, self.predictor.data)

    def row_losses(self, predictions: Predictions | Tensor, batch: Batch) -> Tensor:
        losses = self.loss(named(predictions), batch)
        rows = len(batch.y)
        if not isinstance(losses, Tensor) or losses.shape not in ((rows,), (rows, 1)):
            found = f"shape {tuple(losses.shape)}" if isinstance(losses, Tensor) else f"a {type(losses).__name__}"
            raise InputError(f"A loss returns one value for each of the {rows} rows, not {found}. Do not average them.")
        return losses.flatten()

    def trainable(self) -> dict[str, nn.Parameter]:
        """By the names that an optimizer's `parameters` match: the model's own, and `loss.…`."""
        return {
            name.removeprefix("predictor.").removeprefix("model."): parameter
            for name, parameter in self.named_parameters()
            if parameter.requires_grad
        }


def build_steps(fitted: Fitted, data: DataSpec, builder: Builder, dtype: torch.dtype) -> nn.Sequential:
    steps = nn.Sequential(*[builder.build(node, data=fitted.spec(data, i)) for i, node in enumerate(fitted.nodes)])
    mark_as_built(steps.to(dtype))
    return steps


def build_network(job_config: JobConfig, seed: int, data: DataSpec, fitted: Fitted, builder: Builder) -> Network:
    dtype = float_type(job_config["precision"])
    spec = builder.injected["data"] = fitted.spec(data)
    seed_globally(seed)  # the model comes first, so it starts as it would after `torch.manual_seed(seed)`
    model = builder.root(job_config, "model")
    if not isinstance(model, nn.Module):
        raise InputError(f"A model is a torch.nn.Module, not a {type(model).__name__}.")
    if any(map(nn.parameter.is_lazy, model.parameters())):
        raise InputError("A lazy layer has no weights to seed or store yet. Give it its size, from `data.shape`.")
    loss = builder.root(job_config, "loss")
    post_processors = [builder.build(node) for node in job_config["post_processors"]]
    steps = build_steps(fitted, data, builder, dtype)
    predictor = Predictor(steps, model, post_processors, spec, job_config["precision"] == "bfloat16")
    network = Network(predictor, loss if isinstance(loss, nn.Module) else FunctionModule(loss)).to(dtype)
    for name, value in attributes(network).items():
        if isinstance(value, PerMemberNumber):
            owner, attribute = locate(network, name)
            delattr(owner, attribute)
            owner.register_buffer(attribute, torch.tensor(value, dtype=dtype), persistent=False)
    mark_as_built(network)
    if fitted.state:
        restore(steps, fitted.state)
    return network
