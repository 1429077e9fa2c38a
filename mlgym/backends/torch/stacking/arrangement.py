"""How the tensors and numbers of some members go into one stack."""

from collections.abc import Sequence
from typing import NoReturn

import torch
from torch import Tensor
from torch.nn import functional

from mlgym.backends.torch.stacking.layout import Layout
from mlgym.core.errors import Unstackable


class Differing:
    """Takes the place of a whole number that differs between members, such as a width. No code may read it."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _refuse(self, *_: object) -> NoReturn:
        raise Unstackable(f"it reads `{self.name}`, which differs between jobs")

    __bool__ = __eq__ = __ne__ = __hash__ = __index__ = __float__ = __format__ = __str__ = _refuse


class Arrangement:
    """The first member is the template: its modules run for all.

    A tensor whose size differs between members is padded with zeros. A float that differs becomes a tensor.
    """

    def __init__(self, layouts: list[Layout]) -> None:
        self.layouts, self.template = layouts, layouts[0]
        self.floats: dict[int, list[float]] = {}  # by position among the number places
        self.integers: dict[int, Differing] = {}
        for position, places in enumerate(zip(*(layout.number_places for layout in layouts), strict=True)):
            values = [place.value for place in places]
            if values.count(values[0]) < len(values):
                if isinstance(values[0], float):
                    self.floats[position] = values
                else:
                    self.integers[position] = Differing(places[0].name)
        self.shapes: dict[int, torch.Size] = {}  # of the tensors that are stacked, by their index in a layout
        self.padded_axes: dict[int, frozenset[int]] = {}  # counted from the end
        preprocessing = set(map(id, self.template.member.network.predictor.preprocess.buffers()))
        for index, tensors in enumerate(zip(*(layout.tensors for layout in layouts), strict=True)):
            distinct = len(set(map(id, tensors)))
            if distinct < len(tensors) and (distinct > 1 or tensors[0].requires_grad):
                raise Unstackable(f"jobs share the tensor `{self.template.name_of(index)}`")
            # With one fold, the preprocessing is the same for all, and a common batch goes through it only once.
            is_common = distinct < len(tensors) or (id(tensors[0]) in preprocessing and _are_equal(tensors))
            if not is_common:
                sizes = [set(sizes) for sizes in zip(*{tensor.shape for tensor in tensors}, strict=True)]
                self.shapes[index] = torch.Size(map(max, sizes))
                if axes := frozenset(axis - len(sizes) for axis, found in enumerate(sizes) if len(found) > 1):
                    self.padded_axes[index] = axes

    @property
    def is_exact(self) -> bool:
        """Whether the members differ in nothing but their tensors' values."""
        return not (self.floats or self.integers or self.padded_axes)

    def stacked(self, index: int, rows: Sequence[int] | None = None) -> Tensor:
        """A copy of one tensor of all members, or of those in `rows`."""
        layouts = self.layouts if rows is None else [self.layouts[row] for row in rows]
        return torch.stack(
            [padded(layout.tensors[index].detach(), self.shapes[index]) for layout in layouts]
        ).contiguous()

    def rows(self, index: int, stacked: Tensor) -> Sequence[Tensor]:
        """Each member's part of a stacked tensor, as a view."""
        if index not in self.padded_axes:
            return stacked.unbind()
        return [cropped(row, layout.shapes[index]) for row, layout in zip(stacked, self.layouts, strict=True)]

    def adopt(self, index: int, stacked: Tensor) -> None:
        """Make the members' tensors views of the stack's, so that their modules stay whole and current."""
        for layout, row in zip(self.layouts, self.rows(index, stacked), strict=True):
            layout.tensors[index].data = row


def padded(tensor: Tensor, shape: torch.Size) -> Tensor:
    if tensor.shape == shape:
        return tensor
    return functional.pad(
        tensor, [end for axis in range(1, len(shape) + 1) for end in (0, shape[-axis] - tensor.shape[-axis])]
    )


def cropped(tensor: Tensor, shape: torch.Size) -> Tensor:
    return tensor.as_strided(shape, tensor.stride()) if tensor.ndim == len(shape) else tensor


def _are_equal(tensors: Sequence[Tensor]) -> bool:
    if any(tensor.shape != tensors[0].shape for tensor in tensors):
        return False
    values = torch.stack(list(tensors)).nan_to_num(12345.0)
    return values.is_meta or bool((values == values[0]).all())
