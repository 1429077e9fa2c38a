"""A board's address and token, taken from a link as the browser shows it."""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from mlgym.core.errors import InputError

if TYPE_CHECKING:
    import httpx
    from websockets.sync.client import ClientConnection

TOKEN_VARIABLE = "MLBOARD_TOKEN"
TIMEOUT = 60.0
MAX_MESSAGE = 128 << 20


class Refused(InputError):
    """The board said no, and would say so again."""


@dataclass(frozen=True)
class Board:
    url: str  # without the token, so fit for messages
    run: str | None = None  # the run that the link shows
    token: str | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, link: str) -> "Board":
        try:
            parts = urlsplit(link.strip())
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError("A board's URL starts with http:// or https://, as in http://localhost:8765.")
        query = {name: values[-1] for name, values in parse_qs(parts.query).items()}
        url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        in_link = query.get("token", "").replace(" ", "+")  # a query reads a plus as a space
        token = in_link or os.environ.get(TOKEN_VARIABLE)
        if token and not (token.isascii() and token.isprintable()):
            raise InputError("A board's token holds only printable ASCII characters.")
        return cls(url, query.get("run"), token)

    def link(self, run: str) -> str:
        return f"{self.url}/?{urlencode({'run': run})}"

    @property
    def run_path(self) -> str:
        if not self.run:
            raise InputError(f"{self.url} names no run. Open the run on the board, and copy the browser's address.")
        return f"/api/runs/{quote(self.run, safe='')}"

    @property
    def _headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    def http(self) -> "httpx.Client":
        """A client that raises `Refused` for a 4xx answer, and ConnectionError for any other but success."""
        import httpx

        def check(response: httpx.Response) -> None:
            if not response.is_success:
                raise self._failure(response.status_code, response.read())

        return httpx.Client(
            base_url=self.url, headers=self._headers, timeout=TIMEOUT, event_hooks={"response": [check]}
        )

    def socket(self, path: str) -> "ClientConnection":
        from websockets.exceptions import InvalidStatus
        from websockets.sync.client import connect

        address = "ws" + self.url.removeprefix("http") + path
        try:
            return connect(
                address, additional_headers=self._headers, compression=None, max_size=MAX_MESSAGE, close_timeout=1
            )
        except InvalidStatus as error:
            raise self._failure(error.response.status_code, bytes(error.response.body)) from None

    def _failure(self, status: int, body: bytes) -> Exception:
        text = f"{status}: {' '.join(body[:300].decode(errors='replace').split())}"
        return Refused(f"{self.url} answered {text}") if 400 <= status < 500 else ConnectionError(f"status {text}")


def board_url(link: str) -> str:
    """The URL to push to, given a run's link. It keeps the link's token, so it is not for messages."""
    board = Board.parse(link)
    return f"{board.url}/?{urlencode({'token': board.token})}" if board.token else board.url


def describe_outage(error: Exception) -> str:
    from websockets.exceptions import ConnectionClosed, InvalidHandshake

    if isinstance(error, ConnectionClosed):
        return error.rcvd.reason.rstrip(".") if error.rcvd and error.rcvd.reason else "the connection was lost"
    if isinstance(error, InvalidHandshake):
        return "it does not answer as MLboard does"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def outages() -> tuple[type[Exception], ...]:
    """What a connection raises when the board is down or stalled."""
    import httpx
    from websockets.exceptions import WebSocketException

    return OSError, httpx.TransportError, WebSocketException
