"""torch's recurrent layers and cells for a stack, which `vmap` cannot run as they are."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from mlgym.backends.torch.internals import on_all_members
from mlgym.backends.torch.kernels.products import product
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
    """The backward pass is written out: it takes each weight's gradient in one product over all time steps."""

    @staticmethod
    def forward(
        ctx: Any, cell: Cell, x: Tensor, first: Tensor, memory: Tensor, w_x: Tensor, w_h: Tensor, bias: Tensor
    ) -> Any:
        """`x` is [members, time, rows, inputs], and a weight [members, gates, width, inputs]."""
        (members, count, width, _), (length, rows) = w_x.shape, x.shape[1:3]
        gates = x.new_empty(members, cell.blocks, length, rows, width)
        states = x.new_empty(members, length + 1, rows, width)
        memories = torch.empty_like(states) if isinstance(cell, LSTM) else states
        memories[:, 0], states[:, 0] = memory, first
        product(x.flatten(1, 2)[:, None], w_x.mT.contiguous(), gates[:, :count].flatten(2, 3))
        hidden, transposed = x.new_empty(members, count, rows, width), w_h.mT.contiguous()
        for step in _steps(gates, states, memories):
            cell.forward(step, product(step.before[:, None], transposed, hidden), bias)
        ctx.cell, ctx.buffers = cell, (gates, states, memories)
        ctx.save_for_backward(x, w_x, w_h)
        return states[:, 1:].clone(), memories[:, -1].clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_states: Tensor, grad_memory: Tensor) -> Any:
        cell, (gates, states, memories), (x, w_x, w_h) = ctx.cell, ctx.buffers, ctx.saved_tensors
        blocks, count = torch.empty_like(gates[:, : max(w_x.shape[1], cell.hidden_blocks.stop)]), w_x.shape[1]
        grad, grad_memory = torch.zeros_like(states[:, 0]), grad_memory.clone(memory_format=torch.contiguous_format)
        by_gate = torch.empty_like(gates[:, :count, 0])
        for time, step in reversed(list(enumerate(_steps(gates, states, memories)))):
            passed = cell.backward(step, grad.add_(grad_states[:, time]), grad_memory, blocks[:, :, time])
            terms = [*product(blocks[:, cell.hidden_blocks, time], w_h, by_gate).unbind(1)]
            _add_up(terms if passed is None else [*terms, passed], grad)
        of_input, of_hidden = blocks[:, :count].flatten(2, 3), blocks[:, cell.hidden_blocks].flatten(2, 3)
        grad_x = (
            product(of_input, w_x).sum(1).unflatten(1, x.shape[1:3]).sum_to_size(x.shape)
            if ctx.needs_input_grad[1]
            else None
        )
        grad_w_x = product(of_input.mT, x.flatten(1, 2)[:, None])
        grad_w_h = product(of_hidden.mT, states[:, :-1].flatten(1, 2)[:, None])
        grad_bias = of_hidden[:, -1].sum(1, keepdim=True) if ctx.needs_input_grad[6] else None
        return None, grad_x, grad, grad_memory if ctx.needs_input_grad[3] else None, grad_w_x, grad_w_h, grad_bias


def _steps(gates: Tensor, states: Tensor, memories: Tensor) -> list[TimeStep]:
    state, memory = states.unbind(1), memories.unbind(1)
    return [TimeStep(blocks, *state[t : t + 2], *memory[t : t + 2]) for t, blocks in enumerate(gates.unbind(2))]


def _add_up(terms: list[Tensor], out: Tensor) -> None:
    torch.add(terms[0], terms[1], out=out) if len(terms) > 1 else out.copy_(terms[0])
    for term in terms[2:]:
        out.add_(term)


def _one_direction(
    cell: Cell, x: Tensor, first: Tensor, memory: Tensor | None, *weights: Tensor
) -> tuple[Tensor, Tensor]:
    """With the members along each tensor's first axis. `weights` are torch's two, and then its two biases, if any."""
    members, gates = max(len(t) for t in (x, first, *weights)), len(cell.input_order)

    def in_order(tensor: Tensor, order: Sequence[int]) -> Tensor:
        blocks = tensor.expand(members, *tensor.shape[1:]).unflatten(1, (gates, -1)).unbind(1)
        return torch.stack([blocks[gate] for gate in order], 1)

    w_x, w_h, *biases = weights
    apart = first.new_zeros(1, 1, 1)
    if biases:  # as the weight of an input that is always 1, a bias takes no pass of its own
        b_x, b_h = biases
        if isinstance(cell, GRU):
            width = first.shape[-1]
            apart = b_h[:, None, -width:].expand(members, -1, -1)
            b_h = torch.nn.functional.pad(b_h[:, :-width], (0, width))
        w_x = torch.cat([w_x, (b_x + b_h)[..., None]], -1)
        x = torch.nn.functional.pad(x, (0, 1), value=1.0)
    first = first.expand(members, -1, -1)
    memory = first.detach() if memory is None else memory.expand(members, -1, -1)
    ordered = in_order(w_x, cell.input_order), in_order(w_h, cell.hidden_order)
    return _Sequence.apply(cell, x.contiguous(), first, memory, *ordered, apart)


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
