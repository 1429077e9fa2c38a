"""Opens a server's port, and decides which names and token it accepts there."""

import os
import secrets
import socket
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from mlgym.core.errors import InputError

if TYPE_CHECKING:
    from mlboard.guard import Access


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port.") from None


def access_and_link(listener: socket.socket, host: str, allowed: list[str], variable: str) -> tuple["Access", str]:
    """The token is the environment's `variable`. Beyond loopback one is made up without it, and shown in the link."""
    from mlboard.guard import Access, is_loopback  # slow to import, and the port should open first

    address, port = listener.getsockname()[:2]
    name = socket.gethostname() if address in ("0.0.0.0", "::") else host
    given = os.environ.get(variable) or None
    made_up = None if given or is_loopback(address) else secrets.token_urlsafe(24)
    link = f"http://{f'[{name}]' if ':' in name else name}:{port}/"
    if given or made_up:
        link += f"?{urlencode({'token': made_up})}" if made_up else f"?token=${variable}"
    return Access(frozenset(host.lower() for host in [name, *allowed]), given or made_up), link
