"""A job's plain `state_dict`, which the model's class loads with no MLgym at hand."""

from pathlib import Path

import safetensors.torch
import torch

from mlgym.backends.estimator.model import EstimatorModel
from mlgym.core.errors import InputError
from mlgym.core.files import replacing
from mlgym.inference.torch_model import TorchModel


def write_state_dict(model: TorchModel, path: Path) -> list[str]:
    """Gives notes on what the model needs besides."""
    network = model.network
    if isinstance(network.model, EstimatorModel):
        raise InputError(
            "This job is an estimator, which has no state_dict. Export it to .onnx, or take the object itself from "
            "mlgym.load(DIR).model().model.estimator."
        )
    state = network.model.state_dict()
    # Copies, since a view would bring its whole storage, and safetensors refuses tied weights.
    state.update({name: value.contiguous().clone() for name, value in state.items() if torch.is_tensor(value)})
    others = [name for name, value in state.items() if not torch.is_tensor(value)]
    with replacing(path) as partial:
        if path.suffix.lower() != ".safetensors":
            torch.save(state, partial)
        elif others:
            raise InputError(f"safetensors holds only tensors, and '{others[0]}' is none. Export to a .pt file.")
        else:
            partial.write_bytes(safetensors.torch.save(state))
    notes = [f"It has the {len(state)} entries of {type(network.model).__name__}.state_dict()."]
    if steps := [type(step).__name__ for step in network.predictor.preprocess]:
        notes.append(f"The model takes inputs after {', '.join(steps)}, which only an .onnx file includes.")
    units = network.units
    if (
        units
        and not getattr(network.model, "in_target_units", False)
        and (units.offset.any() or (units.scale != 1).any())
    ):
        notes.append(
            f"For the target's units, multiply its outputs by {units.scale.tolist()} and add {units.offset.tolist()}."
        )
    return notes
