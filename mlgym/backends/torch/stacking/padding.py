"""Follows padding through a step, and refuses any operation in which it could reach a member's real values.

A padded unit has zeros for all of its weights, and they stay zero. So whatever it computes, the next layer ignores it.
A mean, a softmax or a LayerNorm over that axis would not.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mlgym.core.errors import Unstackable

_ELEMENTWISE_NAMES = """
    relu relu_ relu6 gelu silu mish elu selu celu leaky_relu hardtanh hardswish softplus tanh sigmoid
    add add_ sub mul neg abs __add__ __radd__ __iadd__ __sub__ __rsub__ __mul__ __rmul__ contiguous clone detach
""".split()  # noqa: SIM905
_ELEMENTWISE = {getattr(home, name, None) for home in (torch, Tensor, functional) for name in _ELEMENTWISE_NAMES} - {
    None
}
_PROPERTIES = ("dtype", "device", "ndim", "requires_grad", "is_nested", "is_cuda", "is_cpu", "layout")
_HARMLESS = {Tensor.dim, Tensor.is_floating_point, *(getattr(Tensor, name).__get__ for name in _PROPERTIES)}

Axes = frozenset[int]  # counted from the end
_LAST, _NONE = frozenset([-1]), frozenset[int]()


class Padding:
    def __init__(self, tensors: list[tuple[Tensor, Axes]]) -> None:
        self._padded = {id(tensor): (tensor, axes) for tensor, axes in tensors}  # held, so that no id comes twice

    def axes(self, value: Any) -> Axes:
        if isinstance(value, list | tuple):
            return _NONE.union(*map(self.axes, value))
        return self._padded.get(id(value), (None, _NONE))[1]

    def call(self, func: Callable[..., Any], args: Any, kwargs: dict[str, Any], run: Callable[[], Any]) -> Any:
        given = [*args, *kwargs.values()]
        if func in _HARMLESS or not self.axes(given):
            return run()
        axes = self._axes_of_result(func, given)
        if axes is None:
            raise Unstackable(
                f"it calls `{getattr(func, '__name__', func)}` on a tensor whose size differs between jobs"
            )
        result = run()
        if axes:
            self._padded[id(result)] = result, axes
        return result

    def _axes_of_result(self, func: Callable[..., Any], given: list[Any]) -> Axes | None:
        """None where the padding is not known to stay apart."""
        first, axes = given[0], self.axes(given[0])
        if func in _ELEMENTWISE:
            return self.axes(given)
        if func in (Tensor.div, Tensor.__truediv__, torch.div) and not self.axes(given[1:]):
            return axes
        if func is functional.linear and given[1].ndim == 2 and axes == self.axes(given[1]) & _LAST:
            return _LAST if -2 in self.axes(given[1]) else _NONE
        if func is functional.embedding and self.axes(given) == _LAST and not axes:
            return _LAST
        if func in (functional.dropout, functional.batch_norm) and first.ndim == 2 and axes == _LAST:
            return axes
        if func is Tensor.__len__ or (func is Tensor.size and len(given) == 2):
            axis = given[1] if len(given) == 2 else 0
            return None if axis % first.ndim - first.ndim in axes else _NONE
        return None
