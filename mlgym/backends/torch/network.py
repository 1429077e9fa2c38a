"""One job's modules as one: its fitted preprocessing, its model and its loss."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mlgym.backends.torch.batch_source import float_type, with_float_type, without_extra
from mlgym.backends.torch.draws import KeyedDraws
from mlgym.backends.torch.hooks import hooks_of, takes
from mlgym.backends.torch.module_state import Baseline, mark_as_built, restore, restore_weights
from mlgym.backends.torch.randomness import seed_globally
from mlgym.backends.torch.target_units import TargetUnits, has_known_units
from mlgym.backends.work_item import Fitted
from mlgym.components.loss_terms import FunctionModule, Terms, row_terms
from mlgym.core.batch import Batch, Predictions
from mlgym.core.builder import Builder, PerMemberNumber
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError, MissingPrediction
from mlgym.core.job_config import JobConfig

CPU = torch.device("cpu")
TERM = "loss/"  # starts the name of a loss's term among the predictions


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
        if modules := [step for step in post_processors if isinstance(step, nn.Module)]:
            self.post_processor_modules = nn.ModuleList(modules)  # so that their tensors are moved and stored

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


def take_terms(predictions: dict[Any, Tensor]) -> Terms:
    """Removes the loss's named terms from what `Network` has given, and returns them."""
    names = [name for name in predictions if isinstance(name, str) and name.startswith(TERM)]
    return {name.removeprefix(TERM): predictions.pop(name) for name in names}


class Network(nn.Module):
    def __init__(self, predictor: Predictor, loss: nn.Module, units: TargetUnits | None) -> None:
        super().__init__()
        self.predictor, self.loss, self.units = predictor, loss, units
        self.per_member: tuple[str, ...] = ()  # the buffers that hold `PerMember` numbers
        self.step_hook_arguments = tuple(map(takes, self.hooks("after_step")))

    @property
    def model(self) -> nn.Module:
        return self.predictor.model

    def hooks(self, name: str) -> list[Callable[..., Any]]:
        return hooks_of(self.model, self.loss, name)

    def forward(self, x: Any, y: Tensor, draws: KeyedDraws) -> tuple[Predictions, Tensor]:
        """The predictions, with the loss's named terms among them, and each row's loss."""
        with draws:
            batch = self.batch(x, y)
            predictions = self.predictor.predict(batch.x)
            terms = self.row_terms(predictions, batch)
        losses = terms.pop("loss")
        return predictions | {TERM + name: values for name, values in terms.items()}, losses

    def terms(self, x: Any, y: Tensor, draws: KeyedDraws) -> Terms:
        """All that a training step needs."""
        predictions, losses = self(x, y, draws)
        return {"loss": losses} | take_terms(predictions)

    @torch.no_grad()
    def after_step(self, x: Any, y: Tensor, draws: KeyedDraws) -> tuple[()]:
        with draws:
            for hook, arguments in zip(self.hooks("after_step"), self.step_hook_arguments, strict=True):
                hook(self.batch(x, y)) if arguments else hook()
        return ()  # `vmap` takes no None

    def batch(self, x: Any, y: Tensor) -> Batch:
        x, extra = without_extra(x)
        return Batch(self.predictor.preprocess(x), y, self.predictor.data, extra)

    def row_terms(self, predictions: Predictions | Tensor, batch: Batch) -> Terms:
        predictions = named(predictions)
        return row_terms(
            self.loss(self.units.for_loss(predictions) if self.units else predictions, batch), len(batch.y)
        )

    def row_losses(self, predictions: Predictions | Tensor, batch: Batch) -> Tensor:
        return self.row_terms(predictions, batch)["loss"]

    def optimizable(self) -> dict[str, nn.Parameter]:
        """By the names that an optimizer's `parameters` match: the model's own, and `loss.…`. Frozen ones count too."""
        return {
            name.removeprefix("predictor.").removeprefix("model."): parameter
            for name, parameter in self.named_parameters()
            if parameter.is_floating_point() or parameter.is_complex()
        }


def build_network(
    job_config: JobConfig, seed: int, data: DataSpec, fitted: Fitted, builder: Builder, device: torch.device = CPU
) -> Network:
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
    steps = nn.Sequential(*[builder.build(node, data=fitted.spec(data, i)) for i, node in enumerate(fitted.nodes)])
    units = TargetUnits(spec.n_targets) if spec.task == "regression" and has_known_units(job_config["loss"]) else None
    if units and not getattr(model, "in_target_units", False):
        model.register_forward_hook(units.rescale)
    predictor = Predictor(steps, model, post_processors, spec, job_config["precision"] == "bfloat16")
    network = Network(predictor, loss if isinstance(loss, nn.Module) else FunctionModule(loss), units)
    _per_member_numbers_to_buffers(with_float_type(network, dtype).to(device), device, dtype)
    mark_as_built(network)
    for step, state in zip(steps, fitted.states, strict=False):  # a finished job has them in its own state
        if state["changes"] or state["tensors"] or state["state_dicts"]:
            restore(step, state, device, Baseline({"network": step}))
        else:
            restore_weights(step, state["weights"], device)
    return network


def _per_member_numbers_to_buffers(network: Network, device: torch.device, dtype: torch.dtype) -> None:
    for path, module in network.named_modules():
        for name in [name for name, value in vars(module).items() if type(value) is PerMemberNumber]:
            value = torch.tensor(vars(module).pop(name), dtype=dtype, device=device)
            module.register_buffer(name, value, persistent=False)
            network.per_member += (f"{path}.{name}",)
