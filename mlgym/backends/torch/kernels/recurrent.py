"""torch's recurrent layers and cells for a stack, which `vmap` cannot run as they are."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from mlgym.backends.torch.internals import on_all_members
from mlgym.backends.torch.kernels.products import add_product, product
from mlgym.backends.torch.kernels.recurrent_cells import GRU, LSTM, Cell, Simple, TimeStep

LAYERS: dict[Any, Cell] = {
    torch.gru: GRU(),
    torch.lstm: LSTM(),
    torch.rnn_tanh: Simple(relu=False),
    torch.rnn_relu: Simple(relu=True),
}
CELLS = dict(
    zip((torch.gru_cell, torch.lstm_cell, torch.rnn_tanh_cell, torch.rnn_relu_cell), LAYERS.values(), strict=True)
)


class _Sequence(torch.autograd.Function):
    """Each time step takes one product, of `weights` with the hidden state, a 1 for the bias, and the input.

    A GRU also needs the input's share of its last gate alone, from the weights `apart`.
    """

    @staticmethod
    def forward(
        ctx: Any, cell: Cell, x: Tensor, first: Tensor, memory: Tensor, weights: Tensor, apart: Tensor | None
    ) -> Any:
        """`x` is [members, time, rows, inputs]. The buffers are [time, members, units, rows]."""
        (members, units, sources), (length, rows), width = weights.shape, x.shape[1:3], first.shape[-1]
        operands = x.new_empty(length + 1, members, sources, rows)
        kept = length if any(ctx.needs_input_grad) else 1  # only a backward pass needs the gates of earlier steps
        gates = x.new_empty(kept, members, cell.blocks * width, rows).expand(length, -1, -1, -1)
        states = operands[:, :, :width]
        memories = x.new_empty(states.shape) if isinstance(cell, LSTM) else states
        memories[0], states[0] = memory.mT, first.mT
        operands[:, :, width].fill_(1)
        # A common input is transposed once for all members, since that is slower than a plain copy.
        operands[:-1, :, width + 1 :] = x.permute(1, 0, 3, 2).contiguous() if len(x) == 1 else x.permute(1, 0, 3, 2)
        for step, operand, sums in zip(_steps(gates, states, memories), operands, gates, strict=False):
            product(weights, operand, sums[:, :units])
            if apart is not None:
                product(apart, operand[:, width:], sums[:, units:])
            cell.forward(step)
        ctx.cell, ctx.buffers, ctx.input_shape = cell, (operands, gates, states, memories), x.shape
        ctx.save_for_backward(weights, apart)
        return states[1:].permute(1, 0, 3, 2).clone(), memories[-1].mT.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_states: Tensor, grad_memory: Tensor) -> Any:
        (operands, gates, states, memories), (weights, apart) = ctx.buffers, ctx.saved_tensors
        (members, units, sources), (length, rows, width) = weights.shape, grad_states.shape[1:]
        _, to_input, _, to_memory, *_ = ctx.needs_input_grad
        grads = gates.new_empty(length + 1, members, sources if to_input else width, rows)  # of the operands
        grads[-1].zero_()
        grad_memory = grad_memory.mT.clone(memory_format=torch.contiguous_format)
        # Transposed, their rows are multiples of the width, which MKL likes better than the odd number of sources.
        grad_weights, grad_apart = (gates.new_zeros(members, *s) for s in ((sources, units), (sources - width, width)))
        grad_sums = gates.new_empty(members, units + (0 if apart is None else width), rows)
        blocks, of_weights, of_apart = grad_sums.unflatten(1, (-1, width)), grad_sums[:, :units], grad_sums[:, units:]
        backwards = weights.mT[:, : grads.shape[2]]
        for time, step in reversed(list(enumerate(_steps(gates, states, memories)))):
            grad = grads[time + 1, :, :width].add_(grad_states[:, time].mT)
            passed = ctx.cell.backward(step, grad, grad_memory, blocks)
            earlier = product(backwards, of_weights, grads[time])
            add_product(operands[time], of_weights.mT, grad_weights)
            if apart is not None:
                earlier[:, :width].add_(passed)
                add_product(operands[time, :, width:], of_apart.mT, grad_apart)
                if to_input:
                    add_product(apart.mT[:, 1:], of_apart, earlier[:, width + 1 :])
        grad_x = grads[:-1, :, width + 1 :].permute(1, 0, 3, 2).sum_to_size(ctx.input_shape) if to_input else None
        of_states = grads[0, :, :width].mT, grad_memory.mT if to_memory else None
        return None, grad_x, *of_states, grad_weights.mT, None if apart is None else grad_apart.mT


def _steps(gates: Tensor, states: Tensor, memories: Tensor) -> list[TimeStep]:
    state, memory, blocks = states.unbind(), memories.unbind(), gates.unflatten(2, (-1, states.shape[2])).unbind()
    return [TimeStep(blocks[time], *state[time : time + 2], *memory[time : time + 2]) for time in range(len(gates))]


def _one_direction(
    cell: Cell, x: Tensor, first: Tensor, memory: Tensor | None, *weights: Tensor
) -> tuple[Tensor, Tensor]:
    """With the members along each tensor's first axis. `weights` are torch's two, and then its two biases, if any."""
    members, width = max(len(t) for t in (x, first, *weights)), first.shape[-1]
    w_x, w_h, *biases = (weight.expand(members, *weight.shape[1:]) for weight in weights)
    b_x, b_h = (bias[..., None] for bias in biases or [w_h.new_zeros(w_h.shape[:2])] * 2)
    apart = None
    if isinstance(cell, GRU):
        apart = torch.cat([b_x[:, -width:], w_x[:, -width:]], -1)
        b_x, w_x = (pad(weight[:, :-width], (0, 0, 0, width)) for weight in (b_x, w_x))
    first = first.expand(members, -1, -1)
    memory = first.detach() if memory is None else memory.expand(members, -1, -1)
    return _Sequence.apply(cell, x, first, memory, torch.cat([w_h, b_x + b_h, w_x], -1), apart)


def one_layer(func: Any, x: Tensor, hidden: Any, weights: Sequence[Tensor], bidirectional: bool) -> tuple[Tensor, ...]:
    """As torch's `func` for one layer, on `[time, rows, inputs]`."""
    run, directions = partial(_one_direction, LAYERS[func]), 1 + bidirectional
    first, memory = hidden if func is torch.lstm else (hidden, [None] * directions)
    each = len(weights) // directions
    outputs, last, last_memory = [], [], []
    for way in range(directions):
        states, cell_state = on_all_members(
            run, x.flip(0) if way else x, first[way], memory[way], *weights[way * each : (way + 1) * each]
        )
        outputs.append(states.flip(0) if way else states)
        last.append(states[-1])
        last_memory.append(cell_state)
    results = torch.cat(outputs, -1) if bidirectional else outputs[0], torch.stack(last), torch.stack(last_memory)
    return results if func is torch.lstm else results[:2]


def layer_by_layer(
    layer: Callable[..., tuple[Tensor, ...]], drop: Callable[[Tensor], Tensor], x: Tensor, hidden: Any, *arguments: Any
) -> tuple[Tensor, ...]:
    """Takes the arguments of torch's recurrent functions. `layer` runs one, and `drop` follows all but the last."""
    weights, _, layers, _, _, bidirectional, batch_first = arguments
    each, directions = len(weights) // layers, 1 + bidirectional
    x, lasts = x.transpose(0, 1) if batch_first else x, []
    for number in range(layers):
        part = slice(number * directions, (number + 1) * directions)
        first = hidden[part] if isinstance(hidden, Tensor) else [state[part] for state in hidden]
        x, *last = layer(drop(x) if number else x, first, weights[number * each : (number + 1) * each], bidirectional)
        lasts.append(last)
    return x.transpose(0, 1) if batch_first else x, *(torch.cat(states) for states in zip(*lasts, strict=True))


def one_step(func: Any, x: Tensor, hidden: Any, *weights: Tensor | None) -> Any:
    """As one of torch's cells."""
    first, memory = hidden if func is torch.lstm_cell else (hidden, None)
    given = [weight for weight in weights if weight is not None]
    states, cell_state = on_all_members(partial(_one_direction, CELLS[func]), x[None], first, memory, *given)
    return (states[0], cell_state) if func is torch.lstm_cell else states[0]


def is_plain_call(args: Sequence[Any]) -> bool:
    """Not on a packed sequence, nor with an LSTM's projection."""
    is_packed = not isinstance(args[3], bool)
    return not is_packed and (isinstance(args[1], Tensor) or args[1][0].shape == args[1][1].shape)
