"""Runs a function's recorded kernels again, on fixed buffers.

It is to a CPU what a CUDA graph is to a GPU. Modules, `vmap`, autograd, views and allocation fall away, which in a
small step take most of the time.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlgym.backends.torch.replay.binding import bound, copied_bytes
from mlgym.backends.torch.replay.passes import simplify
from mlgym.backends.torch.replay.recording import Recorder, Recording, Unrecordable, View, found_in, replaced_in

BYTES_PER_KERNEL = 100_000  # copying these takes as long as the Python around one kernel


class Tape(Recording):
    def __init__(self, function: Callable[[], Sequence[Any]]) -> None:
        recorder = Recorder()
        outputs = replaced_in(list(self.run_and_undo(recorder, function)), Tensor, recorder.view)
        memories = simplify(recorder, {view.memory for view in found_in(outputs, View)})

        @cache  # so that a step can give later ones other memory
        def tensor(view: View) -> Tensor:
            return torch.empty(0, dtype=view.dtype).set_(memories[view.memory], view.offset, view.shape, view.stride)

        self.outputs = replaced_in(outputs, View, tensor)
        self._steps = [
            step
            for call in recorder.calls
            for step in bound(call.kernel, *replaced_in((call.args, call.kwargs, call.results), View, tensor))
        ]
        if sum(map(copied_bytes, self._steps)) > BYTES_PER_KERNEL * len(self._steps):
            raise Unrecordable("a replay would be no quicker")

    def replay(self) -> Sequence[Any]:
        with torch.inference_mode(), np.errstate(all="ignore"):
            for step in self._steps:
                step()
        return self.outputs
