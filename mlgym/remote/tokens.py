"""Keeps a token that came in a link until its board has the whole run, so that no printed command needs to show it."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path


def _file(url: str) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state / "mlgym" / "tokens" / hashlib.sha256(url.encode()).hexdigest()[:16]


def keep_token(url: str, token: str) -> None:
    """Only this user can read it. Where nothing can be written, the board's refusal says what to set."""
    with suppress(OSError, RuntimeError):
        _file(url).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _file(url).touch(mode=0o600)
        _file(url).write_text(token)


def kept_token(url: str) -> str | None:
    with suppress(OSError, RuntimeError):
        return _file(url).read_text()
    return None


def forget_token(url: str) -> None:
    with suppress(OSError, RuntimeError):
        _file(url).unlink()
