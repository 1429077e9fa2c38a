"""The cores and GPUs that a run may use."""

import re
from dataclasses import dataclass

from mlgym.core.errors import InputError


@dataclass(frozen=True)
class Capacity:
    devices: list[str]  # one for each stack that can train at the same time
    cores: int
    processes: int = 1  # that train each job together
    stack_bytes: int = 4 << 30  # of a GPU, that one stack may take

    @property
    def slots(self) -> int:
        return len(self.devices)

    @property
    def device(self) -> str:
        return self.devices[0].partition(":")[0]


def local_capacity(device: str | None, workers: int | None) -> Capacity:
    """By default one worker for each GPU or, without any, for each core."""
    import torch
    from joblib import cpu_count  # it heeds affinity and a container's quota

    cores, gpus = cpu_count(only_physical_cores=True), torch.cuda.device_count()
    if workers is not None and workers < 0:
        raise InputError(f"The number of workers cannot be {workers}.")
    if device == "cpu" or (device in (None, "auto") and not gpus):
        return Capacity(["cpu"] * max(1, cores if workers is None else workers), cores)
    names = [f"cuda:{index}" for index in range(gpus)]
    asked = names if device in (None, "auto", "cuda") else str(device).split(",")
    if not all(re.fullmatch(r"cuda:\d+", name) for name in asked):
        raise InputError(f"There is no device '{device}'. Use cpu, cuda, or GPUs such as cuda:0,cuda:1.")
    if not asked or not set(asked) <= set(names):
        raise InputError(f"The device '{device}' is not here: torch sees {gpus} GPUs.")
    return Capacity(
        [asked[slot % len(asked)] for slot in range(max(1, len(asked) if workers is None else workers))], cores
    )
