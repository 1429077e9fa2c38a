"""A quicker `nn.Linear` for training on a CPU. It is the same arithmetic, apart from rounding.

torch multiplies with MKL, which on AMD processors reaches half the speed of oneDNN for one large product, and falls
short of numpy's OpenBLAS for a stack of small ones. And under `vmap`, torch's own layer gives each weight's gradient
transposed, which is slow to copy.
"""

from functools import cache
from types import MethodType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mlgym.backends.torch.replay.recording import with_numpy
from mlgym.runs.provenance import processor

LARGE_PRODUCT = 1 << 21  # multiplications; below this, oneDNN's set-up costs more than it saves


@cache
def _mkl_is_slow() -> bool:
    return torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available() and "AMD" in processor()


def _product(first: Tensor, second: Tensor, bias: Tensor | None = None) -> Tensor:
    """`first @ second + bias`, for two matrices or two stacks of them."""
    if _mkl_is_slow() and not torch.is_grad_enabled():  # with it, this is a backward pass that is itself differentiated
        if first.ndim == 2:
            return torch.ops.mkldnn._linear_pointwise(first, second.T, bias, "none", [], "")
        if torch.get_num_threads() == 1:
            result = first.new_empty(len(second), first.shape[1], second.shape[2])
            with_numpy(np.matmul, first, second, result)
            return result if bias is None else result.add_(bias.unsqueeze(-2))
    result = first @ second
    return result if bias is None else result.add_(bias.unsqueeze(-2))


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight.mT, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (x, weight), needed, grad = ctx.saved_tensors, ctx.needs_input_grad, grad.contiguous()
        return (
            _product(grad, weight) if needed[0] else None,
            _product(grad.mT, x) if needed[1] else None,
            grad.sum(-2) if needed[2] else None,
        )


def _is_plain(x: Tensor, weight: Tensor) -> bool:
    return x.dtype == weight.dtype == torch.float32 and x.layout == torch.strided and x.ndim == 2 and x.numel() > 0


def _forward(layer: nn.Linear, input: Tensor) -> Tensor:
    weight, bias, transforms = layer.weight, layer.bias, torch._C._functorch
    if _is_plain(input, weight) and not torch.is_autocast_enabled("cpu"):
        level = transforms.maybe_current_level()
        if level is None and len(input) * weight.numel() >= LARGE_PRODUCT and _mkl_is_slow():
            return _Affine.apply(input.contiguous(), weight, bias)
        if level == 1 and transforms.is_batchedtensor(weight):
            return _stacked(input, weight, bias)
    return functional.linear(input, weight, bias)


def _stacked(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Steps out of the stack's `vmap`. A function's own `vmap` rule would too, at five times the cost of each call."""
    transforms = torch._C._functorch

    def whole(tensor: Tensor) -> Tensor:
        plain, axis = transforms._unwrap_batched(tensor, 1)
        return plain[None] if axis is None else plain.movedim(axis, 0) if axis else plain

    with torch._functorch.pyfunctorch.temporarily_pop_interpreter_stack(), torch._C.DisableTorchFunction():
        weights = whole(weight)
        x = whole(input).contiguous().expand(len(weights), -1, -1)
        result = _Affine.apply(x, weights, None if bias is None else whole(bias).expand(len(weights), -1))
    return transforms._add_batch_dim(result, 0, 1)


def patch_linear(network: nn.Module) -> None:
    for module in network.modules():
        if type(module) is nn.Linear and module.weight.device.type == "cpu" and "forward" not in vars(module):
            vars(module)["forward"] = MethodType(_forward, module)  # its class stays, since users' code asks for it
