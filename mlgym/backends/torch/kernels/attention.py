"""Attention, written out so that its dropout can be keyed, and so that a stack runs it as a few large operations."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from mlgym.backends.torch.internals import on_all_members
from mlgym.backends.torch.kernels.products import matmul

MOST_PAIRS = 256 * 256  # of queries and keys; beyond this, torch's kernels that never hold all weights are needed


def is_small(query: Tensor, key: Tensor) -> bool:
    return not query.is_nested and query.ndim >= 3 and query.shape[-2] * key.shape[-2] <= MOST_PAIRS


def attention(
    drop: Callable[[Tensor], Tensor],
    quick: bool,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    is_causal: bool,
    scale: float | None,
) -> Tensor:
    """As `scaled_dot_product_attention`. With `quick`, the keys are outermost in memory, where softmax is quick."""
    query = query * (1 / math.sqrt(query.shape[-1]) if scale is None else scale)
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.zeros_like(mask, dtype=query.dtype).masked_fill(~mask, -math.inf)
    if is_causal:
        later = torch.full((query.shape[-2], key.shape[-2]), -math.inf, dtype=query.dtype, device=query.device).triu(1)
        mask = later if mask is None else mask + later
    keys_first = (0, query.ndim, *range(1, query.ndim))
    scores = on_all_members(partial(matmul, order=keys_first), query, key.mT) if quick else query @ key.mT
    if mask is None:
        weights = scores.movedim(-1, 0).softmax(0).movedim(0, -1) if quick else scores.softmax(-1)
    else:  # as in torch, a query that may see no key gives zeros
        sees_a_key = (mask != -math.inf).any(-1, keepdim=True)
        scores = scores + mask.masked_fill(~sees_a_key, 0)
        weights = (scores.movedim(-1, 0).softmax(0).movedim(0, -1) if quick else scores.softmax(-1)) * sees_a_key
    return on_all_members(matmul, drop(weights), value) if quick else drop(weights) @ value
