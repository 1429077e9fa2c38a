"""One time step of a recurrent layer for all members, forward and backward.

Each gate is a block of its own, `[members, width, rows]`, so every operation runs over long stretches of memory.
"""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from mlgym.backends.torch.kernels.products import tanh_into

aten = torch.ops.aten


@dataclass
class TimeStep:
    gates: Tensor  # [members, blocks, width, rows]; the first blocks come filled with the products, in torch's order
    before: Tensor  # the hidden state
    after: Tensor
    memory_before: Tensor  # an LSTM's cell state
    memory_after: Tensor


class Cell(Protocol):
    blocks: int

    def forward(self, step: TimeStep) -> None: ...

    def backward(self, step: TimeStep, grad: Tensor, grad_memory: Tensor, out: Tensor) -> Tensor | None:
        """Writes the products' gradients into `out`, and may change `grad`. Gives what passes straight to `before`."""


class Simple:
    blocks = 1

    def __init__(self, relu: bool) -> None:
        self.relu = relu

    def forward(self, step: TimeStep) -> None:
        total = step.gates[:, 0]
        torch.clamp_min(total, 0, out=step.after) if self.relu else tanh_into(total, step.after)

    def backward(self, step: TimeStep, grad: Tensor, grad_memory: Tensor, out: Tensor) -> None:
        if self.relu:
            aten.threshold_backward(grad, step.after, 0, grad_input=out[:, 0])
        else:
            aten.tanh_backward(grad, step.after, grad_input=out[:, 0])


class GRU:
    """The blocks are the reset and update gates, and the hidden state's and the input's shares of the new state."""

    blocks = 4

    def forward(self, step: TimeStep) -> None:
        reset, update, share, new = step.gates.unbind(1)
        step.gates[:, :2].sigmoid_()
        tanh_into(new.addcmul_(reset, share), new)
        torch.lerp(new, step.before, update, out=step.after)

    def backward(self, step: TimeStep, grad: Tensor, grad_memory: Tensor, out: Tensor) -> Tensor:
        reset, update, share, new = step.gates.unbind(1)
        passed = grad * update
        aten.tanh_backward(grad.sub_(passed), new, grad_input=out[:, 3])
        torch.mul(grad, step.after - new, out=out[:, 1])  # since after - new = update * (before - new)
        torch.mul(out[:, 3], reset, out=out[:, 2])
        aten.sigmoid_backward(out[:, 3] * share, reset, grad_input=out[:, 0])
        return passed


class LSTM:
    """The blocks are the input and forget gates, the candidate, the output gate, and the tanh of the new cell state."""

    blocks = 5

    def forward(self, step: TimeStep) -> None:
        entering, forget, candidate, leaving, squashed = step.gates.unbind(1)
        step.gates[:, :2].sigmoid_()
        tanh_into(candidate, candidate)
        torch.mul(forget, step.memory_before, out=step.memory_after).addcmul_(entering, candidate)
        torch.mul(leaving.sigmoid_(), tanh_into(step.memory_after, squashed), out=step.after)

    def backward(self, step: TimeStep, grad: Tensor, grad_memory: Tensor, out: Tensor) -> None:
        entering, forget, candidate, leaving, squashed = step.gates.unbind(1)
        aten.sigmoid_backward(grad * squashed, leaving, grad_input=out[:, 3])
        grad_memory.addcmul_(aten.tanh_backward(grad, squashed, grad_input=grad), leaving)
        torch.mul(grad_memory, candidate, out=out[:, 0])
        torch.mul(grad_memory, step.memory_before, out=out[:, 1])
        aten.sigmoid_backward(out[:, :2], step.gates[:, :2], grad_input=out[:, :2])
        aten.tanh_backward(torch.mul(grad_memory, entering, out=grad), candidate, grad_input=out[:, 2])
        grad_memory.mul_(forget)
