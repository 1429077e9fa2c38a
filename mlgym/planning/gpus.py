"""The GPUs of this machine that torch can train on.

Nothing here opens a CUDA context. It would take memory from the workers or, on a GPU in exclusive mode, lock them out.
"""

import os
import re
import warnings
from dataclasses import dataclass, field

import torch

from mlgym.runs.provenance import nvidia_smi


@dataclass(frozen=True)
class Gpus:
    usable: list[str] = field(default_factory=list)  # as in cuda:0
    problem: str | None = None  # why others are not


def find_gpus() -> Gpus:
    # torch explains a driver that is too old in a warning, and warns at length of a GPU that it has no kernels for.
    with warnings.catch_warnings(record=True, action="always") as caught:
        if not torch.cuda.is_available():  # `device_count` may only ask NVML, which knows nothing of CUDA's version
            return Gpus(problem=_why_unavailable([str(warning.message) for warning in caught]))
        try:
            problems = [_lacks_kernels(index) for index in range(torch.cuda.device_count())]
        except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
            return Gpus(problem=f"CUDA does not start ({_first_sentence(str(error))})")
    usable = [f"cuda:{index}" for index, problem in enumerate(problems) if not problem]
    return Gpus(usable, next(filter(None, problems), None))


def _why_unavailable(warned: list[str]) -> str | None:
    """None if there is no GPU, or the user has hidden it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not nvidia_smi("name"):
        return None
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA"
    return f"CUDA does not start ({_first_sentence(warned[0])})" if warned else "CUDA finds no device"


def _first_sentence(text: str) -> str:
    return re.split(r"\. |\n", text.removeprefix("CUDA initialization: "))[0].rstrip(".")


def _lacks_kernels(index: int) -> str | None:
    """`sm_86` runs on capabilities from 8.6 up to 8.9. `compute_86` is compiled on the spot, for 8.6 and all later."""
    capability = torch.cuda.get_device_capability(index)
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    for kind, major, minor in targets:
        if (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0]):
            return None
    if not targets:  # a build for AMD's GPUs names them otherwise
        return None
    name = torch.cuda.get_device_name(index)
    return f"torch {torch.__version__} has no kernels for cuda:{index} ({name}, sm_{capability[0]}{capability[1]})"


def least_free_bytes(devices: list[str]) -> int:
    """Where the driver does not say how much of a GPU is in use, none is assumed to be."""
    reported = dict(re.findall(r"GPU-(\S+), (\d+) MiB", "\n".join(nvidia_smi("uuid,memory.free"))))
    free = []
    for properties in map(torch.cuda.get_device_properties, devices):
        mebibytes = reported.get(str(properties.uuid))
        free.append(properties.total_memory if mebibytes is None else int(mebibytes) << 20)
    return min(free)
