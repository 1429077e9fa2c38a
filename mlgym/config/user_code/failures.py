"""An exception as the user needs to see it."""

import inspect
import traceback
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from mlgym.config.user_code.sources import is_users
from mlgym.core.errors import InputError


def describe_failure(error: BaseException, model: Callable[..., Any] | None = None) -> str:
    """The error after those that led to it, as Python prints them, but without the frames of libraries.

    `model` is the class or function that made the model, which is named if one of its layers raised.
    """
    parts, seen = [_describe(error, model)], [error]
    while (cause := _cause(seen[-1])) and cause not in seen:
        link = "That caused this:" if seen[-1].__cause__ else "While that was handled, this happened:"
        parts = [_describe(cause), link, *parts]
        seen.append(cause)
    return "\n".join(parts)


def _cause(error: BaseException) -> BaseException | None:
    """An error that was only being handled counts if the user's code met it, and not MLgym or a library alone."""
    if error.__cause__ or error.__suppress_context__ or not error.__context__:
        return error.__cause__
    return error.__context__ if _users_frames(error.__context__) else None


def _users_frames(error: BaseException) -> list[traceback.FrameSummary]:
    return [frame for frame in traceback.extract_tb(error.__traceback__) if is_users(frame.filename)]


def _describe(error: BaseException, model: Callable[..., Any] | None = None) -> str:
    layer = _layer(error)
    frames = _users_frames(error) or (_definition(model) if layer and model else [])
    if not frames and not isinstance(error, InputError):
        frames = traceback.extract_tb(error.__traceback__)[-3:]
    return "".join([*traceback.format_list(frames), *layer, *traceback.format_exception_only(error)]).rstrip()


def _definition(factory: Callable[..., Any]) -> list[traceback.FrameSummary]:
    try:
        file, line = inspect.getfile(factory), inspect.getsourcelines(factory)[1]
    except (OSError, TypeError):
        return []
    return [traceback.FrameSummary(file, line, factory.__name__, line="")] if is_users(file) else []


def _layer(error: BaseException) -> list[str]:
    """The layer that raised, if a container such as `nn.Sequential` called it: no line of the user's then names it."""
    modules: list[Any] = []
    for frame, _ in traceback.walk_tb(error.__traceback__):
        module = frame.f_locals.get("self") if frame.f_code.co_name == "_call_impl" else None
        modules += [] if module is None else [module]
    names = [_name_within(parent, child) for parent, child in pairwise(modules)]
    if not names or not type(modules[-2]).forward.__module__.startswith("torch."):
        return []
    path = ".".join(names).removeprefix("predictor.")
    return [f"  In the layer {path}, {type(modules[-1]).__name__}({modules[-1].extra_repr()})\n"]


def _name_within(parent: Any, child: Any) -> str:
    return next((name for name, module in parent.named_modules() if module is child), type(child).__name__)
