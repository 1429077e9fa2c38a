"""An exception as the user needs to see it."""

import traceback

from mlgym.config.user_code.sources import is_users
from mlgym.core.errors import InputError


def describe_failure(error: BaseException) -> str:
    """The error after those that led to it, as Python prints them, but without the frames of libraries."""
    parts, seen = [_describe(error)], [error]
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


def _describe(error: BaseException) -> str:
    frames = _users_frames(error)
    if not frames and not isinstance(error, InputError):
        frames = traceback.extract_tb(error.__traceback__)[-3:]
    return "".join([*traceback.format_list(frames), *traceback.format_exception_only(error)]).rstrip()
