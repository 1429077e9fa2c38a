"""The tensors of one step, which a recorded step reads from fixed places."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_map_only


@dataclass
class Inputs:
    x: Any
    y: Tensor
    keys: Tensor  # one for each member, from which its random draws follow
    seeds: np.ndarray  # the same, on the host
    one_batch: bool  # it serves all members, so `x` and `y` have no leading axis of members

    def shape(self) -> Hashable:
        """Equal for inputs that can take each other's place. None if there is more in them than tensors."""
        if isinstance(self.x, Tensor):
            return self.x.shape, self.x.stride(), self.x.dtype, self.y.shape, self.y.dtype, self.one_batch
        leaves, structure = tree_flatten([self.x, self.y])
        if not all(isinstance(leaf, Tensor) for leaf in leaves):
            return None
        return str(structure), *((leaf.shape, leaf.stride(), leaf.dtype) for leaf in leaves), self.one_batch

    def cloned(self) -> "Inputs":
        return replace(self, x=tree_map_only(Tensor, Tensor.clone, self.x), y=self.y.clone(), keys=self.keys.clone())

    def take(self, other: "Inputs") -> None:
        """In place, where a recorded step will read them."""
        if isinstance(self.x, Tensor):
            self.x.copy_(other.x)
        else:
            torch._foreach_copy_(tree_leaves(self.x), tree_leaves(other.x))
        self.y.copy_(other.y)
        self.keys.copy_(other.keys)
        self.seeds = other.seeds

    def of_members(self, rows: list[int]) -> "Inputs":
        x, y = (self.x, self.y) if self.one_batch else tree_map(lambda batches: batches[rows], (self.x, self.y))
        return Inputs(x, y, self.keys[rows], self.seeds[rows], self.one_batch).cloned()
