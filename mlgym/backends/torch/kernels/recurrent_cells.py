"""One time step of a recurrent layer for all members, forward and backward.

Each gate is a block of its own, `[members, rows, width]`, so every operation runs over long stretches of memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from mlgym.backends.torch.kernels.products import tanh_into

aten = torch.ops.aten


@dataclass
class TimeStep:
    gates: Tensor  # [members, blocks, rows, width]; the first blocks come with what the input adds to them
    before: Tensor  # the hidden state
    after: Tensor
    memory_before: Tensor  # an LSTM's cell state
    memory_after: Tensor


class Cell(Protocol):
    input_order: Sequence[int]  # torch's gates, as the blocks have them
    hidden_order: Sequence[int]
    hidden_blocks: slice  # whose gradients are those of the product with the hidden state
    blocks: int

    def forward(self, step: TimeStep, hidden: Tensor, bias: Tensor) -> None:
        """`hidden` is the product with the hidden state. Only a GRU keeps the `bias` of its last gate apart."""

    def backward(self, step: TimeStep, grad: Tensor, grad_memory: Tensor, out: Tensor) -> Tensor | None:
        """Writes the blocks' gradients into `out`, and may change `grad`. Gives what passes straight to `before`."""


class Simple:
    input_order: Sequence[int] = (0,)
    hidden_order = input_order
    hidden_blocks, blocks = slice(0, 1), 1

    def __init__(self, relu: bool) -> None:
        self.relu = relu

    def forward(self, step: TimeStep, hidden: Tensor, bias: Tensor) -> None:
        total = step.gates.add_(hidden)[:, 0]
        torch.clamp_min(total, 0, out=step.after) if self.relu else tanh_into(total, step.after)

    def backward(self, step: TimeStep, grad: Tensor, grad_memory: Tensor, out: Tensor) -> None:
        if self.relu:
            aten.threshold_backward(grad, step.after, 0, grad_input=out[:, 0])
        else:
            aten.tanh_backward(grad, step.after, grad_input=out[:, 0])


class GRU:
    """The blocks are the new state, the reset gate, the update gate, and the hidden state's share of the new one."""

    input_order: Sequence[int] = (2, 0, 1)
    hidden_order: Sequence[int] = (0, 1, 2)
    hidden_blocks, blocks = slice(1, 4), 4

    def forward(self, step: TimeStep, hidden: Tensor, bias: Tensor) -> None:
        new, reset, update, share = step.gates.unbind(1)
        step.gates[:, 1:3].add_(hidden[:, :2]).sigmoid_()
        torch.add(hidden[:, 2], bias, out=share)
        tanh_into(new.addcmul_(reset, share), new)
        torch.lerp(new, step.before, update, out=step.after)

    def backward(self, step: TimeStep, grad: Tensor, grad_memory: Tensor, out: Tensor) -> Tensor:
        new, reset, update, share = step.gates.unbind(1)
        passed = grad * update
        aten.tanh_backward(grad.sub_(passed), new, grad_input=out[:, 0])
        torch.mul(grad, step.after - new, out=out[:, 2])  # since after - new = update * (before - new)
        torch.mul(out[:, 0], reset, out=out[:, 3])
        aten.sigmoid_backward(out[:, 0] * share, reset, grad_input=out[:, 1])
        return passed


class LSTM:
    """The blocks are the input, forget and output gates, the candidate, and the tanh of the new cell state."""

    input_order: Sequence[int] = (0, 1, 3, 2)
    hidden_order = input_order
    hidden_blocks, blocks = slice(0, 4), 5

    def forward(self, step: TimeStep, hidden: Tensor, bias: Tensor) -> None:
        entering, forget, leaving, candidate, squashed = step.gates.unbind(1)
        step.gates[:, :4].add_(hidden)[:, :3].sigmoid_()
        tanh_into(candidate, candidate)
        torch.mul(forget, step.memory_before, out=step.memory_after).addcmul_(entering, candidate)
        torch.mul(leaving, tanh_into(step.memory_after, squashed), out=step.after)

    def backward(self, step: TimeStep, grad: Tensor, grad_memory: Tensor, out: Tensor) -> None:
        entering, forget, leaving, candidate, squashed = step.gates.unbind(1)
        torch.mul(grad, squashed, out=out[:, 2])
        grad_memory.addcmul_(aten.tanh_backward(grad, squashed, grad_input=grad), leaving)
        torch.mul(grad_memory, candidate, out=out[:, 0])
        torch.mul(grad_memory, step.memory_before, out=out[:, 1])
        aten.tanh_backward(torch.mul(grad_memory, entering, out=grad), candidate, grad_input=out[:, 3])
        aten.sigmoid_backward(out[:, :3], step.gates[:, :3], grad_input=out[:, :3])
        grad_memory.mul_(forget)
