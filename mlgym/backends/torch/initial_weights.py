"""Gives a new model the weights of `init_from`. One that is asked for is never left out in silence."""

import safetensors.torch
import torch
from torch import Tensor, nn

from mlgym.backends.work_item import JobSpec
from mlgym.components.optimizers import matches
from mlgym.core.errors import Misfit
from mlgym.core.job_config import WeightSource

_ADVICE = "Choose with `parameters` or `exclude`, or match the names with `rename`."


def is_chosen(name: str, source: WeightSource) -> bool:
    is_listed = source["parameters"] is None or any(matches(name, pattern) for pattern in source["parameters"])
    return is_listed and not any(matches(name, pattern) for pattern in source["exclude"])


@torch.no_grad()
def load_initial_weights(model: nn.Module, job: JobSpec) -> None:
    for source in job.job_config.get("init_from") or ():
        given = safetensors.torch.load(job.initial_weights[source["key"]])
        for place, values in _pairs(model, given, source):
            place.copy_(values)


def _pairs(model: nn.Module, given: dict[str, Tensor], source: WeightSource) -> list[tuple[Tensor, Tensor]]:
    places = {name: value for name, value in model.state_dict(keep_vars=True).items() if isinstance(value, Tensor)}
    # A run also stores the buffers that `state_dict` leaves out. They hold settings, such as a dropout rate.
    buffers, what = dict(model.named_buffers(remove_duplicate=False)), f"`init_from` ({source['path']})"
    if unknown := [name for name in given if name not in places and name not in buffers]:
        raise Misfit(f"{what} has {_listed(unknown)}, and the model does not. {_ADVICE}")
    filled = {id(places[name]) for name in given if name in places}  # a file has tied weights once
    if missing := [name for name, place in places.items() if is_chosen(name, source) and id(place) not in filled]:
        raise Misfit(f"The model has {_listed(missing)}, and {what} does not. {_ADVICE}")
    for name in sorted(given.keys() & places.keys()):
        if given[name].shape != places[name].shape:
            shapes = f"{tuple(given[name].shape)} in {what} and {tuple(places[name].shape)} in the model"
            raise Misfit(f"'{name}' has the shape {shapes}. To train it anew, list it under `exclude`.")
    return [(places[name], values) for name, values in given.items() if name in places]


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 4:,} more" if len(names) > 4 else ""
    return ", ".join(f"'{name}'" for name in sorted(names)[:4]) + more
