"""The cores and GPUs that a run may use."""

import math
import os
import re
from dataclasses import dataclass

from mlgym.core.errors import InputError

MOST_STACK_BYTES = 4 << 30


@dataclass(frozen=True)
class Capacity:
    devices: list[str]  # one for each stack that can train at the same time
    cores: int
    processes: int = 1  # that train each job together
    stack_bytes: int = MOST_STACK_BYTES  # of a GPU, that one stack may take
    note: str | None = None  # why a GPU is left idle
    most_threads: int | None = None  # of one process, if the user has set a limit

    @property
    def slots(self) -> int:
        return len(self.devices)

    @property
    def device(self) -> str:
        return self.devices[0].partition(":")[0]

    def threads(self, processes: int) -> int:
        """For each of those that train at the same time."""
        return max(1, min(self.cores // max(1, processes), self.most_threads or self.cores))


def local_capacity(device: str | None, workers: int | None) -> Capacity:
    """By default one worker for each GPU or, without any, for each core."""
    from joblib import cpu_count  # it heeds affinity and a container's quota

    from mlgym.planning.gpus import Gpus, find_gpus, least_free_bytes

    if workers is not None and workers < 0:
        raise InputError(f"The number of workers cannot be {workers}.")
    cores, gpus = cpu_count(only_physical_cores=True), Gpus() if device == "cpu" else find_gpus()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    most_threads = int(limit) if limit.isdecimal() else None
    is_automatic = device in (None, "auto")
    if device == "cpu" or (is_automatic and not gpus.usable):
        note = gpus.problem and f"Training on the CPU, because {gpus.problem}."
        return Capacity(
            ["cpu"] * max(1, cores if workers is None else workers), cores, note=note, most_threads=most_threads
        )
    takes_all = is_automatic or device == "cuda"
    asked = gpus.usable if takes_all else str(device).split(",")
    if not all(re.fullmatch(r"cuda:\d+", name) for name in asked):
        raise InputError(f"There is no device '{device}'. Use cpu, cuda, or GPUs such as cuda:0,cuda:1.")
    if not asked or not set(asked) <= set(gpus.usable):
        why = gpus.problem or f"torch sees {len(gpus.usable)} GPUs"
        raise InputError(f"The device '{device}' is not here: {why}. `--device cpu` trains without a GPU.")
    devices = [asked[slot % len(asked)] for slot in range(max(1, len(asked) if workers is None else workers))]
    free_for_each = least_free_bytes(devices) // math.ceil(len(devices) / len(set(devices)))
    note = f"Training on {', '.join(asked)} only, because {gpus.problem}." if takes_all and gpus.problem else None
    return Capacity(devices, cores, stack_bytes=_stack_bytes(free_for_each), note=note, most_threads=most_threads)


def _stack_bytes(free: int) -> int:
    """The data, graphs and audits need the rest. As a power of two, it seldom differs between runs."""
    quarter = max(1, free // 4)
    return min(MOST_STACK_BYTES, 1 << (quarter.bit_length() - 1))
