"""One-dimensional convolutions and BatchNorm for a stack, with the channels last in memory.

`vmap` makes one grouped convolution of them, which on a CPU is hardly quicker than one for each member.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from mlgym.backends.torch.internals import is_batched, on_all_members
from mlgym.backends.torch.kernels.products import are_ordinary, matmul

SMALL_WINDOWS = 1 << 18  # values; up to here a lone job gains too, since oneDNN's set-up is most of its time


class _Windows(torch.autograd.Function):
    """From [members, rows, time, channels] to [members, rows, windows, positions, channels]."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, size: int, stride: int, dilation: int, padding: tuple[int, int]) -> Tensor:
        padded = x.new_zeros(*x.shape[:2], x.shape[2] + sum(padding), x.shape[3])
        padded.narrow(2, padding[0], x.shape[2]).copy_(x)
        ctx.shape, ctx.settings = padded.shape, (size, stride, dilation, padding)
        return _window_view(padded, size, stride, dilation).contiguous()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        size, stride, dilation, (before, after) = ctx.settings
        padded = grad.new_zeros(ctx.shape)
        for position in range(size):
            padded[:, :, position * dilation :: stride][:, :, : grad.shape[2]] += grad[:, :, :, position]
        return padded.narrow(2, before, padded.shape[2] - before - after), None, None, None, None


def _window_view(padded: Tensor, size: int, stride: int, dilation: int) -> Tensor:
    return padded.unfold(2, (size - 1) * dilation + 1, stride)[..., ::dilation].mT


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
    size = weight.shape[-1]
    total = {"valid": 0, "same": (size - 1) * dilation}[padding] if isinstance(padding, str) else 2 * padding

    def convolve(x: Tensor, weights: Tensor, biases: Tensor | None) -> Tensor:
        windows = _Windows.apply(x.mT, size, stride, dilation, (total // 2, total - total // 2))
        columns = weights.permute(0, 3, 2, 1).flatten(1, 2)
        result = matmul(windows.flatten(3).flatten(1, 2), columns, None if biases is None else biases[:, None])
        return result.unflatten(1, windows.shape[1:3]).mT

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
        return (centred * (weight * inverse)).add_(bias), mean, variance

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
        result = ((values - running_mean) * (weight * (running_var + eps).rsqrt())) + bias
    return result.view(channels_last.shape).movedim(-1, 2)
