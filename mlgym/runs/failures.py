"""Shortens a job's error for a note or a summary."""

_FRAMES = ('  File "', "Traceback")


def headline(error: str) -> str:
    """The first line of the last exception's message, without the frames before it."""
    lines = error.strip("\n").splitlines()
    last_frame = max((index for index, line in enumerate(lines) if line.startswith(_FRAMES)), default=-1)
    return next((line for line in lines[last_frame + 1 :] if line[:1].strip()), error.strip().partition("\n")[0])
