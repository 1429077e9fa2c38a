"""Finds the optional methods of a model, a loss and callbacks. One that would never run is refused."""

import difflib
import inspect
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from torch import nn

from mlgym.backends.torch.state.graph import Graph, is_users_code, names_in
from mlgym.components.loss_terms import Composed, FunctionModule
from mlgym.core.errors import Misfit

HOOKS = ("prepare", "after_step", "finalize")
CALLBACK_HOOKS = ("on_train_start", "on_epoch_start", "on_epoch_end", "on_train_end")
_LIKE_HOOKS = ("on_", "after_", "before_")


def loss_owners(loss: Any) -> Iterator[Any]:
    """The loss itself, and each of its terms."""
    yield loss.function if isinstance(loss, FunctionModule) else loss
    for term in loss.terms if isinstance(loss, Composed) else ():
        yield from loss_owners(term)


def hooks_of(model: nn.Module, loss: nn.Module, name: str) -> list[Callable[..., Any]]:
    """The model's first. An object turns a hook of its class off by setting it to None."""
    owners = [owner for owner in (model, *loss_owners(loss)) if callable(getattr(type(owner), name, None))]
    return [hook for owner in owners if (hook := getattr(owner, name)) is not None]


def takes(hook: Callable[..., Any]) -> int:
    """How many arguments."""
    return len(inspect.signature(hook).parameters)


def check_hooks(network: nn.Module, owners: list[Any], callbacks: list[Any], factories: dict[str, Any]) -> list[str]:
    """Refuses a method that is meant as a hook and that nothing calls. Gives notes on those that may be meant so."""
    code = Graph(factories | {"network": network, "callbacks": callbacks}, follow_code=True)
    called = {name for f in code.of_type(FunctionType) if is_users_code(f.__module__) for name in names_in(f.__code__)}
    for callback in callbacks:
        _check_callback(callback, called)
    notes = []
    for part in {id(part): part for part in (*owners, *network.modules())}.values():
        is_owner, kind = any(part is owner for owner in owners), type(part).__name__
        for name in _users_methods(type(part)) - called - (set(HOOKS) if is_owner else set()):
            if name in HOOKS:
                raise Misfit(
                    f"Nothing calls {kind}.{name}. MLgym calls it on the model and the loss; call it from theirs."
                )
            if name in CALLBACK_HOOKS:
                raise Misfit(f"Nothing calls {kind}.{name}. Move it to a class that is listed under `callbacks`.")
            if is_owner and (near := difflib.get_close_matches(name.lower(), HOOKS, n=1, cutoff=0.85)):
                raise Misfit(f"Nothing calls {kind}.{name}. Did you mean '{near[0]}'?")
            if is_owner and name.startswith(_LIKE_HOOKS):
                notes.append(f"Nothing calls {kind}.{name}. The hooks are {', '.join(HOOKS)}.")
    return sorted(notes)


def _check_callback(callback: Any, called: set[str]) -> None:
    kind, listed = type(callback).__name__, f"A callback's hooks are {', '.join(CALLBACK_HOOKS)}."
    for name in sorted(_users_methods(type(callback)) - called - set(CALLBACK_HOOKS)):
        near = difflib.get_close_matches(name.lower(), CALLBACK_HOOKS, n=1, cutoff=0.8)
        if near or name.startswith(_LIKE_HOOKS) or name in HOOKS:
            hint = f"Did you mean '{near[0]}'?" if near else listed
            if "step" in name or "batch" in name:
                hint = f"{listed} For each step, give the model or the loss an `after_step`."
            raise Misfit(f"Nothing calls {kind}.{name}. {hint}")
    hooks = [name for name in CALLBACK_HOOKS if hasattr(callback, name)]
    if not hooks:
        raise Misfit(f"The callback {kind} has no hook, so it would do nothing. {listed}")
    for name in hooks:
        try:
            inspect.signature(getattr(callback, name)).bind("job")
        except TypeError:
            raise Misfit(f"{kind}.{name} is called with the job alone: write `def {name}(self, job)`.") from None


def _users_methods(kind: type) -> set[str]:
    classes = [base for base in kind.__mro__ if is_users_code(base.__module__)]
    return {name for base in classes for name, value in vars(base).items() if isinstance(value, FunctionType)}
