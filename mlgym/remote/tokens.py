"""Keeps a token that came in a link until its board has the whole run, so that no printed command needs to show it.

Each board and run has a file, so that a run that ends does not take away the token of one that has stopped.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path


def _file(url: str, run_id: str) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state / "mlgym" / "tokens" / hashlib.sha256(f"{url} {run_id}".encode()).hexdigest()[:16]


def keep_token(url: str, run_id: str, token: str) -> None:
    """Only this user can read it. Where nothing can be written, the board's refusal says what to set."""
    with suppress(OSError, RuntimeError):
        file = _file(url, run_id)
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(mode=0o600)
        file.write_text(token)


def kept_token(url: str, run_id: str) -> str | None:
    with suppress(OSError, RuntimeError):
        return _file(url, run_id).read_text()
    return None


def forget_token(url: str, run_id: str) -> None:
    with suppress(OSError, RuntimeError):
        _file(url, run_id).unlink()
