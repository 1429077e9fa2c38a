"""Stands between a member's code and `vmap`, which would answer some questions wrongly and say nothing."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from mlgym.backends.torch.internals import is_batched, memory_of, unwrapped, users_of_memory
from mlgym.backends.torch.kernels.embedding import embedding
from mlgym.backends.torch.quick_kernels import QuickKernels
from mlgym.backends.torch.stacking.padding import Padding
from mlgym.core.errors import Unstackable


def _reading(attribute: str) -> Any:
    return getattr(Tensor, attribute).__get__


def _setting(attribute: str) -> Any:
    return getattr(Tensor, attribute).__set__


_COMPARISONS = {
    getattr(Tensor, spelling): getattr(operator, name)
    for name in ("lt", "le", "gt", "ge", "eq", "ne")
    for spelling in (name, f"__{name}__")
}
_REFUSED = {
    _reading("grad"): "reads `.grad`",
    _setting("grad"): "sets `.grad`",
    _reading("_version"): "reads a tensor's version",
    Tensor.register_hook: "registers a hook on a tensor as it trains",
    Tensor.register_post_accumulate_grad_hook: "registers a hook on a tensor as it trains",
    torch.embedding: "calls torch.embedding, and not torch.nn.functional.embedding",
    Tensor.retain_grad: "retains a gradient",
    Tensor.backward: "takes gradients itself",
    torch.autograd.backward: "takes gradients itself",
    torch.autograd.grad: "takes gradients itself",
}


class StackedCalls(QuickKernels):
    """`originals` gives the template's tensor for the id of each that is held, and `floats` the members' numbers."""

    def __init__(
        self,
        key: Tensor,
        held: dict[int, Tensor],
        originals: dict[int, Tensor],
        floats: dict[int, list[float]],
        padding: Padding | None,
    ) -> None:
        super().__init__(key)
        self.held, self.originals, self.floats, self.padding = held, originals, floats, padding
        self.error: Exception | None = None  # kept, since the user's code may catch it and go another way
        self._learning = torch.is_grad_enabled()
        self._unfilled: dict[int, Tensor] = {}
        self._users = {} if self._learning else {memory_of(tensor): users_of_memory(tensor) for tensor in held.values()}
        self._given_as_data: list[tuple[Tensor, int]] = []  # each with its version at that time

    def finish(self, assigned: dict[int, Tensor]) -> None:
        """A stack copies the values that are assigned, so two names for one tensor would come apart."""
        if self.error:
            raise self.error
        given = [*assigned.values(), *(values for values, _ in self._given_as_data)]
        kept = {memory_of(tensor) for index, tensor in self.held.items() if index not in assigned} if given else set()
        is_repeated = len({unwrapped(tensor).data_ptr() for tensor in given}) < len(given)
        is_changed_later = any(unwrapped(values)._version != version for values, version in self._given_as_data)
        if is_repeated or is_changed_later or not kept.isdisjoint(map(memory_of, given)):
            raise Unstackable("it makes two tensors share their memory as it trains")

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        try:
            if self.padding:
                return self.padding.call(func, args, kwargs, lambda: self._call(func, types, args, kwargs))
            return self._call(func, types, args, kwargs)
        except Exception as error:
            self.error = self.error or error
            raise

    def _call(self, func: Callable[..., Any], types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if func in _REFUSED:
            raise Unstackable(f"it {_REFUSED[func]}")
        if self._unfilled and any(id(value) in self._unfilled for value in tree_leaves([args, kwargs])):
            raise Unstackable("it draws in place into a tensor that all jobs have in common")
        if func is torch._is_all_true:
            return _require_all(args[0])
        if func is Tensor.view and not isinstance(args[-1], torch.dtype) and not kwargs:
            return args[0].reshape(*args[1:])  # a stack may keep it in another layout, of which there is no such view
        if func is functional.embedding:
            return embedding(*args, **kwargs)
        if func in _ANSWERS and is_batched(args[0]):
            return _ANSWERS[func](self, *args, **kwargs)
        if func in _COMPARISONS and id(args[0]) in self.floats and isinstance(args[1], int | float):
            outcomes = {_COMPARISONS[func](value, args[1]) for value in self.floats[id(args[0])]}
            if len(outcomes) == 1:  # as in `if self.dropout > 0`
                return outcomes.pop()
        return super().__torch_function__(func, types, args, kwargs)

    def fill(self, tensor: Tensor, values: Tensor) -> Tensor:
        """`torch.empty(…).normal_()` has no room for each member's values, so only the call's result may be used."""
        if is_batched(tensor) or not is_batched(values):
            return tensor.copy_(values)
        self._unfilled[id(tensor)] = tensor
        return values

    def _real(self, tensor: Tensor) -> Tensor:
        """The tensor whose place in autograd is that of a lone job's."""
        original = self.originals.get(id(tensor))
        return original if isinstance(original, nn.Parameter) else unwrapped(tensor)

    def _set_requires_grad(self, tensor: Tensor, requires_grad: bool = True) -> Tensor:
        real = self._real(tensor)
        if real.requires_grad != requires_grad:
            if torch.is_grad_enabled() or self._learning or not isinstance(real, nn.Parameter):
                raise Unstackable("it changes `requires_grad` within a step")
            real.requires_grad_(requires_grad)  # the engine notices, and derives the stack again
        return tensor

    def _set_data(self, tensor: Tensor, values: Tensor) -> None:
        if self._learning or (tensor.shape, tensor.dtype) != (values.shape, values.dtype):
            raise Unstackable("it assigns `.data` within a step")
        if users_of_memory(tensor) > self._users.get(memory_of(tensor), 0):  # which would see the new values
            raise Unstackable("it assigns `.data` while it keeps a view of the old values")
        self._given_as_data.append((values, unwrapped(values)._version))
        tensor.detach().copy_(values)


def _require_all(valid: Tensor) -> bool:
    """`torch.distributions` checks its arguments so. As a kernel that raises, the check is part of a recording."""
    all_valid = unwrapped(valid).all()
    if all_valid.is_cuda:  # where a failed kernel would end the process
        if not all_valid:
            raise Unstackable("a distribution's argument is not valid")
    else:
        torch._assert_async(all_valid, "A distribution's argument is not valid")
    return True


_ANSWERS: dict[Any, Callable[..., Any]] = {
    _reading("requires_grad"): lambda calls, tensor: calls._real(tensor).requires_grad,
    _reading("grad_fn"): lambda calls, tensor: calls._real(tensor).grad_fn,
    _reading("is_leaf"): lambda calls, tensor: calls._real(tensor).is_leaf,
    _reading("data"): lambda _, tensor: tensor.detach(),
    _setting("data"): StackedCalls._set_data,
    _setting("requires_grad"): StackedCalls._set_requires_grad,
    Tensor.requires_grad_: StackedCalls._set_requires_grad,
}
