"""Matrix products, and the layers that are made of them.

torch multiplies with MKL. For a stack of small matrices numpy's OpenBLAS is several times quicker, and on AMD
processors with AVX-512 oneDNN is twice as quick for one large product. Under `vmap`, torch's own linear layer also
gives each weight's gradient transposed, which is slow to copy.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mlgym.backends.torch.internals import is_batched, on_all_members
from mlgym.backends.torch.replay.recording import with_numpy
from mlgym.runs.provenance import processor

LARGE_PRODUCT = 1 << 21  # multiplications; below this, oneDNN's set-up costs more than it saves
SMALL_PRODUCT = 1 << 15  # below this, MKL's calls cost more than their arithmetic on any processor
UNPACKED_PRODUCT = 100**3  # up to here, OpenBLAS with AVX-512 multiplies matrices where they lie, and copies none
FEWEST_ROWS = 24  # of a block; fewer would not repay reading the other matrix again
HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
WORTH_A_CALL = 4096  # values; with fewer, Python's share undoes what numpy gains


@cache
def mkl_is_slow() -> bool:
    return torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available() and "AMD" in processor()


def is_amd_with_avx512() -> bool:
    """MKL leaves AVX-512 unused there, so oneDNN and OpenBLAS gain most."""
    return HAS_AVX512 and mkl_is_slow()


def suits_numpy(tensor: Tensor) -> bool:
    """It has one thread, and no gradient."""
    is_wide_float = tensor.dtype in (torch.float32, torch.float64)
    return tensor.is_cpu and is_wide_float and torch.get_num_threads() == 1 and not torch.is_grad_enabled()


def suits_blocks(like: Tensor, rows: int, other_size: int) -> bool:
    """Whether a product is quickest in blocks of so many rows. `other_size` counts the values of its second matrix."""
    is_unpacked = is_amd_with_avx512() and suits_numpy(like) and rows * other_size <= UNPACKED_PRODUCT
    return is_unpacked and rows >= FEWEST_ROWS


def product(first: Tensor, second: Tensor, out: Tensor | None = None) -> Tensor:
    """`first @ second`, for stacks of matrices. `out` may have any layout."""
    if not suits_numpy(first) or not (mkl_is_slow() or _is_small(first, second)):
        return first @ second if out is None else out.copy_(first @ second)
    if out is not None and out.stride(-2) == 1 != out.stride(-1):
        return product(second.mT, first.mT, out.mT).mT
    if out is None:
        out = first.new_empty(
            *np.broadcast_shapes(first.shape[:-2], second.shape[:-2]), first.shape[-2], second.shape[-1]
        )
    if 1 not in out.stride()[-2:]:
        return out.copy_(product(first, second))
    first, second, target = _for_blas(first), _for_blas(second), out
    if (blocks := _blocks(first, second)) > 1:
        first, second, target = first.unflatten(-2, (blocks, -1)), second.unsqueeze(-3), out.unflatten(-2, (blocks, -1))
    # With AVX-512, OpenBLAS takes twice as long when both run along the summed axis. Copying the smaller costs less.
    both_along_sum = first.stride(-1) == 1 and second.stride(-2) == 1
    if HAS_AVX512 and both_along_sum and min(first.shape[-2], second.shape[-1]) >= 8:
        if first.numel() <= second.numel():
            first = first.mT.contiguous().mT
        else:
            second = second.contiguous()
    with_numpy(np.matmul, first, second, target)
    return out


def _blocks(first: Tensor, second: Tensor) -> int:
    """The fewest equal blocks of rows that need no packing, or 1 if there are none."""
    rows, size = first.shape[-2], second.shape[-2] * second.shape[-1]
    longest = min(rows, UNPACKED_PRODUCT // max(1, size))
    length = next((length for length in range(longest, 0, -1) if rows % length == 0), rows)
    return rows // length if first.stride(-1) == 1 and suits_blocks(first, length, size) else 1


def add_product(first: Tensor, second: Tensor, total: Tensor) -> None:
    """Adds `first @ second` to `total`. torch does that in one pass, and numpy cannot."""
    if total.is_contiguous() and not (suits_numpy(first) and (is_amd_with_avx512() or _is_small(first, second))):
        total.baddbmm_(first, second)
    else:
        total.add_(product(first, second))


def _is_small(first: Tensor, second: Tensor) -> bool:
    return first.shape[-2] * first.shape[-1] * second.shape[-1] < SMALL_PRODUCT


def _for_blas(matrices: Tensor) -> Tensor:
    strides = matrices.stride()[-2:]
    return matrices if 1 in strides and 0 not in strides else matrices.contiguous()


class _Product(torch.autograd.Function):
    """Each gradient has the layout of its operand, so no later pass has to rearrange it."""

    @staticmethod
    def forward(ctx: Any, first: Tensor, second: Tensor, bias: Tensor | None, order: tuple[int, ...] | None) -> Tensor:
        ctx.save_for_backward(first, second)
        ctx.bias_shape = None if bias is None else bias.shape
        out = None
        if order:
            shape = (*np.broadcast_shapes(first.shape[:-2], second.shape[:-2]), first.shape[-2], second.shape[-1])
            out = torch.empty_permuted(shape, order, dtype=first.dtype, device=first.device)
        result = product(first, second, out)
        result = result if out is None else out  # and not a view of it, which could not be changed in place
        return result if bias is None else result.add_(bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (first, second), needed = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _gradient_for(first, grad, second.mT) if needed[0] else None,
            _gradient_for(second, first.mT, grad) if needed[1] else None,
            grad.sum_to_size(ctx.bias_shape) if needed[2] else None,
            None,
        )


def _gradient_for(operand: Tensor, left: Tensor, right: Tensor) -> Tensor:
    if torch.is_grad_enabled() or operand.shape[:-2] != np.broadcast_shapes(left.shape[:-2], right.shape[:-2]):
        return product(left, right).sum_to_size(operand.shape)
    return product(left, right, torch.empty_like(operand))


def matmul(first: Tensor, second: Tensor, bias: Tensor | None = None, order: tuple[int, ...] | None = None) -> Tensor:
    """With gradients. `order` lists the result's axes from the outermost in memory."""
    return _Product.apply(first, second, bias, order)


class _LargeLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _with_onednn(x, weight.T, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (x, weight), needed, grad = ctx.saved_tensors, ctx.needs_input_grad, grad.contiguous()
        return (
            _with_onednn(grad, weight) if needed[0] else None,
            _with_onednn(grad.T, x) if needed[1] else None,
            grad.sum(0) if needed[2] else None,
        )


def _with_onednn(first: Tensor, second: Tensor, bias: Tensor | None = None) -> Tensor:
    if torch.is_grad_enabled():  # this is a backward pass that is itself differentiated
        return functional.linear(first, second.T, bias)
    return torch.ops.mkldnn._linear_pointwise(first, second.T, bias, "none", [], "")


def are_ordinary(*tensors: Tensor | None) -> bool:
    """Dense, of one floating type, on the CPU and not empty."""
    given = [tensor for tensor in tensors if tensor is not None]
    alike = all(t.layout == torch.strided and t.dtype == given[0].dtype and t.is_cpu and t.numel() for t in given)
    return alike and given[0].is_floating_point() and not given[0].is_nested and not torch.is_autocast_enabled("cpu")


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if is_batched(weight):
        if input.ndim >= 2 and weight.ndim == 2 and are_ordinary(input, weight, bias):
            return on_all_members(_stacked_linear, input, weight, bias)
    elif input.numel() * len(weight) >= LARGE_PRODUCT and is_amd_with_avx512() and not is_batched(input):  # noqa: SIM102
        if input.dtype == torch.float32 and input.ndim == weight.ndim == 2 and are_ordinary(input, weight, bias):
            return _LargeLinear.apply(input.contiguous(), weight, bias)
    return functional.linear(input, weight, bias)


def _stacked_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    result = matmul(x.flatten(1, -2), weight.mT, None if bias is None else bias[:, None])
    return result if x.ndim == 3 else result.unflatten(1, x.shape[1:-1])


def batched_product(first: Tensor, second: Tensor) -> Tensor:
    """In place of `matmul` and `bmm`."""
    is_stacked = is_batched(first) or is_batched(second)
    if is_stacked and first.ndim == second.ndim >= 2 and are_ordinary(first, second):
        return on_all_members(matmul, first, second)
    return first @ second


def tanh_into(values: Tensor, out: Tensor) -> Tensor:
    """Without gradients. On AMD processors, MKL's takes ten times as long as numpy's."""
    if suits_numpy(values) and mkl_is_slow():
        with_numpy(np.tanh, values, out)
        return out
    return torch.tanh(values, out=out)


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        result = tanh_into(x, torch.empty_like(x))
        ctx.save_for_backward(result)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(grad, ctx.saved_tensors[0])


def tanh(input: Tensor) -> Tensor:
    if mkl_is_slow() and (is_batched(input) or input.numel() >= WORTH_A_CALL) and are_ordinary(input):
        return on_all_members(_Tanh.apply, input)
    return input.tanh()
