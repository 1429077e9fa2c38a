"""Makes a regression train the same whatever its targets' units. Predictions, losses and metrics stay in those units.

It acts only under a built-in regression loss. A user's own may read the outputs as anything, such as log-rates.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from mlgym.core.batch import Predictions
from mlgym.core.job_config import Node, dereferenced

_OUTPUTS = ("value", "logits")
_RESHAPING = ("View", "Squeeze", "Unsqueeze", "Reshape", "Select", "Slice", "Clone", "ToCopy")
_POSITIVE = ("Softplus", "Exp", "Relu", "Abs")
_BOUNDED = ("Sigmoid", "Tanh", "Softmax", "Clamp", "Hardtanh")


def has_known_units(loss: Node) -> bool:
    return dereferenced(loss)["use"] in ("loss/default", "loss/mse", "loss/mae", "loss/huber")


class TargetUnits(nn.Module):
    """Until it is fitted, it changes nothing."""

    offset: Tensor
    scale: Tensor
    gradient_scale: Tensor

    def __init__(self, targets: int) -> None:
        super().__init__()
        self.register_buffer("offset", torch.zeros(targets))
        self.register_buffer("scale", torch.ones(targets))
        self.register_buffer("gradient_scale", torch.ones(targets))

    def rescale(self, _model: nn.Module, _inputs: Any, output: Any) -> Any:
        """A forward hook, so that whoever calls the model gets the targets' units."""
        if isinstance(output, Mapping):
            name = next((name for name in _OUTPUTS if name in output), None)
            return {**output, name: self.rescale(_model, _inputs, output[name])} if name else output
        if not isinstance(output, Tensor) or not output.ndim or output[0].numel() != len(self.scale):
            return output  # the loss will say what is wrong with it
        return torch.addcmul(self.offset, output.reshape(len(output), -1), self.scale).view(output.shape)

    def for_loss(self, predictions: Predictions) -> Predictions:
        """The same values, through which the loss sends the gradient that it would have on standardised targets."""
        name = next((name for name in _OUTPUTS if name in predictions), None)
        if name is None or not predictions[name].requires_grad or predictions[name][0].numel() != len(self.scale):
            return predictions
        values = predictions[name].reshape(len(predictions[name]), -1)
        scaled = torch.addcmul(values.detach(), values - values.detach(), self.gradient_scale)
        return predictions | {name: scaled.view(predictions[name].shape)}

    def fit_gradient(self, targets: Tensor, loss: Node) -> None:
        deviation, settings = _spread(targets, len(self.scale))[0], dereferenced(loss)
        # The slope of the loss at an error of one deviation, apart from a constant factor.
        slope = {"loss/mae": torch.ones_like(deviation), "loss/huber": deviation.clamp(max=settings.get("delta", 1.0))}
        self.gradient_scale.copy_(1 / (deviation * slope.get(settings["use"], deviation)))

    def fit_outputs(self, targets: Tensor, untrained: Predictions, y: Tensor, prepared: bool) -> None:
        """`untrained` is what the model gives for a batch with the targets `y`. It shows what the model needs."""
        output = next((untrained[name] for name in _OUTPUTS if name in untrained), None)
        if output is None or output.numel() != y.numel():
            return
        (deviation, mean), head = _spread(targets, len(self.scale)), _last_operation(output)
        raw, y = (values.detach().double().reshape(len(y), -1) for values in (output, y))
        predicts = _size((raw - y) / deviation) < 0.7  # as a forecast that starts from the last value does
        is_near = _size((raw - mean) / deviation) < 3 and _size(raw) > 0.02 * _size(y)
        scales_itself = is_near and (prepared or _size(raw) > 10)
        if predicts or scales_itself or head.startswith(_BOUNDED):
            return
        if head.startswith(_POSITIVE):  # an offset would keep it from ever predicting less than the mean
            self.scale.copy_(mean.hypot(deviation))
        else:
            self.offset.copy_(mean)
            self.scale.copy_(deviation)


def _spread(targets: Tensor, width: int) -> tuple[Tensor, Tensor]:
    deviation, mean = torch.std_mean(targets.reshape(-1, width).double(), 0, correction=0)
    return torch.where(deviation > 0, deviation, 1), mean


def _size(values: Tensor) -> float:
    return float(values.square().mean().sqrt())


def _last_operation(output: Tensor) -> str:
    step = output.grad_fn
    while step and step.name().startswith(_RESHAPING):
        step = step.next_functions[0][0]
    return step.name() if step else ""
