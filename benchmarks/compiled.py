"""Times a stack's forward and backward pass on one core: as a tape, and compiled by Inductor, as `torch.compile` does.

python benchmarks/compiled.py small transformer conv1d

It needs a C++ compiler. Inductor caches its work, so the time to compile holds only for a first call.
"""

import sys
import tempfile
import time
import timeit
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import torch
import torch._inductor
from torch.fx.experimental.proxy_tensor import make_fx
from workloads import workload, write_rows

import mlgym
from mlgym.backends.torch.replay.tape import Tape
from mlgym.backends.torch.settings import cpu_settings
from mlgym.backends.torch.stacking.engine import StackEngine


def last_step(name: str, folder: Path) -> tuple:
    """The engine, the step and the inputs with which a stack of one seed ends its first epoch."""
    work = workload(name, gpu=False)
    with patch.object(StackEngine, "step", autospec=True, side_effect=StackEngine.step) as step:
        config = work.config(write_rows(work, folder)) | {"seed": 0, "epochs": 1}
        mlgym.run(config, folder / "run", workers=0, device="cpu", quiet=True)
    return step.call_args.args


def compare(name: str, engine: StackEngine, step, inputs) -> None:
    def microseconds(function) -> str:
        return f"{min(timeit.repeat(function, number=10, repeat=10)) * 1e5 / step.stop:.0f} µs"

    def gradients(x, y, keys, *tensors):
        held = zip(vmapped.stacked, tensors, strict=True)
        vmapped._views[0, step.stop] = {i: tensor.detach().requires_grad_(i in vmapped.trainable) for i, tensor in held}
        means, found = vmapped.gradients(step.members, replace(inputs, x=x, y=y, keys=keys), 1.0)
        return [means["loss"], *found.values()]

    vmapped = engine.vmapped
    engine.set_training(True)
    arguments = [inputs.x, inputs.y, inputs.keys, *(tensor.clone() for tensor in vmapped.stacked.values())]
    taped, began = microseconds(Tape(lambda: gradients(*arguments)).replay), time.perf_counter()
    with patch("mlgym.backends.torch.kernels.products.suits_numpy", return_value=False):  # which no trace would see
        graph = make_fx(gradients)(*arguments)
    with torch.no_grad():
        compiled = torch._inductor.compile(graph, arguments)
        seconds = time.perf_counter() - began
        print(
            f"{name}, a member: tape {taped}, compiled {microseconds(lambda: compiled(*arguments))} in {seconds:.0f} s"
        )


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            found = last_step(name, Path(folder))
            with cpu_settings(threads=1):
                compare(name, *found)
