"""What a work item gives up on a GPU, when it could not go on otherwise."""

from dataclasses import dataclass

import torch

from mlgym.backends.torch.batch_source import BatchSource
from mlgym.backends.torch.gpu import is_gpu
from mlgym.backends.torch.settings import allow_nondeterministic_kernels, lacks_deterministic_kernel


@dataclass
class Fallbacks:
    source: BatchSource
    jobs: int
    inexact: str | None = None  # why a warm start would not be bit for bit
    why_no_replay: str | None = None

    def take(self, error: Exception) -> str | None:
        """Removes the error's cause, and says how training goes on. None if nothing is left to give up."""
        if not is_gpu(self.source.device):
            return None
        if not self.inexact and (operation := lacks_deterministic_kernel(error)):
            allow_nondeterministic_kernels()
            self.inexact = f"torch has no deterministic kernel for {operation} on a GPU."
            return f"with results that differ by rounding from run to run: {self.inexact}"
        # A stack that is too large is halved instead.
        if not self.why_no_replay and self.jobs == 1 and isinstance(error, torch.OutOfMemoryError):
            self.source.move_to_host()
            self.why_no_replay = "the GPU ran out of memory"
            return f"with its data on the host and without CUDA graphs: {self.why_no_replay}."
        return None
