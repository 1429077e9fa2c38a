"""One-dimensional convolutions and BatchNorm for a stack, with the channels last in memory.

`vmap` makes one grouped convolution of them, which on a CPU is hardly quicker than one for each member.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from mlgym.backends.torch.internals import is_batched, on_all_members
from mlgym.backends.torch.kernels.products import are_ordinary, product, suits_blocks

SMALL_WINDOWS = 1 << 18  # values; up to here a lone job gains too, since oneDNN's set-up is most of its time


def _windows(x: Tensor, size: int, stride: int, dilation: int, padding: tuple[int, int]) -> Tensor:
    """From [members, rows, time, channels] to [members, rows, windows, positions and channels]. They may overlap."""
    padded = functional.pad(x, (0, 0, *padding))
    return padded.unfold(2, (size - 1) * dilation + 1, stride)[..., ::dilation].mT.flatten(3)


def _in_blocks(windows: Tensor, channels: int) -> Tensor:
    """As [members, blocks, windows, values]. Those of one time step do not overlap, and so need no copy as a block."""
    rows, values = windows.shape[1], windows.shape[3]
    # With more channels, the blocks' parts of the weights' gradient would be larger than the copy.
    if channels <= rows and suits_blocks(windows, rows, values * channels):
        return windows.transpose(1, 2)
    return windows.contiguous().flatten(1, 2)[:, None]


def _as_blocks(outputs: Tensor, blocks: Tensor) -> Tensor:
    """A view of [members, rows and time, channels]."""
    return outputs.unflatten(1, (-1, blocks.shape[1])).transpose(1, 2)


def _convolve(blocks: Tensor, weights: Tensor) -> Tensor:
    """With weights of [members, positions, channels, outputs]."""
    members, weights = max(len(blocks), len(weights)), weights.flatten(1, 2)[:, None]
    result = blocks.new_empty(members, blocks.shape[1] * blocks.shape[2], weights.shape[-1])
    product(blocks, weights, _as_blocks(result, blocks))
    return result


class _Convolution(torch.autograd.Function):
    """Of [members, rows, time, channels], with weights as torch has them. It gives [members, rows and time, channels].

    The inputs' gradient is a convolution too. That takes fewer passes than adding up the windows' gradients.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor, stride: int, dilation: int, padding: tuple[int, int]) -> Tensor:
        ctx.save_for_backward(x, weights)
        ctx.blocks = _in_blocks(_windows(x, weights.shape[-1], stride, dilation, padding), weights.shape[1])
        ctx.settings = stride, dilation, padding
        return _convolve(ctx.blocks, weights.permute(0, 3, 2, 1))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (x, weights), (stride, dilation, padding) = ctx.saved_tensors, ctx.settings
        size, grad_x, grad_weights = weights.shape[-1], None, None
        if ctx.needs_input_grad[0]:
            by_time = _spread_out(grad.unflatten(1, (x.shape[1], -1)), stride)
            before = (size - 1) * dilation - padding[0]
            after = x.shape[2] + padding[0] - by_time.shape[2]
            blocks = _in_blocks(_windows(by_time, size, 1, dilation, (before, after)), weights.shape[2])
            grad_x = _convolve(blocks, weights.flip(-1).permute(0, 3, 1, 2))
            grad_x = grad_x.unflatten(1, x.shape[1:3]).sum_to_size(x.shape)
        if ctx.needs_input_grad[1]:
            # A backward pass that is itself differentiated must reach `x`.
            blocks = _windows(x, size, *ctx.settings).flatten(1, 2)[:, None] if torch.is_grad_enabled() else ctx.blocks
            parts = product(_as_blocks(grad, blocks).mT, blocks)
            total = parts.sum(1) if blocks.shape[1] > 1 else parts[:, 0]
            grad_weights = total.unflatten(2, (size, -1)).mT.sum_to_size(weights.shape)
        return grad_x, grad_weights, None, None, None


def _spread_out(grad: Tensor, stride: int) -> Tensor:
    """With zeros for the time steps that the stride has skipped."""
    return grad if stride == 1 else functional.pad(grad[:, :, :, None], (0, 0, 0, stride - 1)).flatten(2, 3)


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    is_quicker = is_batched(weight) or input.numel() * weight.shape[-1] <= SMALL_WINDOWS
    if groups != 1 or input.ndim != 3 or not is_quicker or not are_ordinary(input, weight, bias):
        return NotImplemented
    stride, padding, dilation = (
        value[0] if isinstance(value, tuple | list) else value for value in (stride, padding, dilation)
    )
    if padding == "same" and stride != 1:
        return NotImplemented  # for torch's error
    size = weight.shape[-1]
    total = {"valid": 0, "same": (size - 1) * dilation}[padding] if isinstance(padding, str) else 2 * padding

    def convolve(x: Tensor, weights: Tensor, biases: Tensor | None) -> Tensor:
        result = _Convolution.apply(x.mT, weights, stride, dilation, (total // 2, total - total // 2))
        return (result if biases is None else result.add_(biases[:, None])).unflatten(1, (x.shape[1], -1)).mT

    result = on_all_members(convolve, input, weight, bias)
    return result if is_batched(result) else result.contiguous()  # no audit would see that a lone job's views differ


class _Normalized(torch.autograd.Function):
    """Over the middle axis of [members, values, channels]. It also gives the mean and the variance."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Any:
        mean = x.sum(1, keepdim=True) / x.shape[1]
        centred = x - mean
        variance = (centred * centred).sum(1, keepdim=True) / x.shape[1]
        inverse = (variance + eps).rsqrt()
        ctx.save_for_backward(centred, weight, inverse)
        ctx.mark_non_differentiable(mean, variance)
        return torch.addcmul(bias, centred, weight * inverse), mean, variance

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, *_: Tensor) -> Any:
        centred, weight, inverse = ctx.saved_tensors
        grad, count = grad.contiguous(), grad.shape[1]
        grad_bias, grad_weight = grad.sum(1, keepdim=True), (grad * centred).sum(1, keepdim=True) * inverse
        grad_x = (grad - grad_bias / count).addcmul_(centred, grad_weight * inverse, value=-1 / count)
        return grad_x.mul_(weight * inverse), grad_weight, grad_bias, None


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    tensors: list[Any] = [input, weight, bias, running_mean, running_var]
    is_stacked = all(tensor is not None and is_batched(tensor) for tensor in tensors)
    if not is_stacked or isinstance(momentum, Tensor):
        return NotImplemented
    if training and input.numel() == input.shape[1]:
        return NotImplemented  # for torch's error
    if not input.is_cpu:  # on the way to cuDNN, torch asks for a memory format, which `vmap` may refuse
        return torch.native_batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps)[0]
    if input.stride(1) != 1 or not are_ordinary(*tensors):
        return NotImplemented
    return on_all_members(partial(_batch_norm, training, momentum, eps), *tensors)


def _batch_norm(training: bool, momentum: float, eps: float, x: Tensor, *by_channel: Tensor) -> Tensor:
    weight, bias, running_mean, running_var = (tensor[:, None] for tensor in by_channel)
    channels_last = x.movedim(2, -1)
    values = channels_last.flatten(1, -2)
    if training:
        result, mean, variance = _Normalized.apply(values, weight, bias, eps)
        with torch.no_grad():
            running_mean.lerp_(mean, momentum)
            running_var.lerp_(variance * (values.shape[1] / (values.shape[1] - 1)), momentum)
    else:
        result = torch.addcmul(bias, values - running_mean, weight * (running_var + eps).rsqrt())
    return result.view(channels_last.shape).movedim(-1, 2)
