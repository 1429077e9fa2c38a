"""Who may talk to the board: checks of Host, Origin, token and size, for requests and websockets alike."""

import hmac
import ipaddress
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mlgym.remote.links import TOKEN_VARIABLE

MAX_BODY = 8 << 20
_SAFETY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def is_loopback(host: str) -> bool:
    address = _ip_address(host)
    return address.is_loopback if address else host == "localhost"


@dataclass(frozen=True)
class Access:
    hosts: frozenset[str] = frozenset()  # besides loopback, each with or without a port
    token: str | None = field(default=None, repr=False)

    def permits(self, netloc: str) -> bool:
        try:
            name = urlsplit(f"//{netloc}").hostname or ""
        except ValueError:
            return False
        # A foreign page can point a name at this board, but not an address.
        by_address = self.token is not None and _ip_address(name) is not None
        return is_loopback(name) or by_address or not self.hosts.isdisjoint([name, netloc])

    def accepts(self, token: str) -> bool:
        """A link reads a plus as a space, so the two count as one."""
        given, expected = (text.replace(" ", "+").encode() for text in (token, self.token or token))
        return hmac.compare_digest(given, expected)


@dataclass(frozen=True)
class Program:
    """What differs between the servers behind a guard."""

    command: str
    without_token: str  # the answer to a request that lacks it
    max_body: int
    asks_for_token: bool = False  # its page does, so that and its assets are served without one


BOARD = Program("mlboard", f"This board needs its token. Set {TOKEN_VARIABLE} to it.", MAX_BODY, asks_for_token=True)
WRONG_TOKEN = "The token is wrong, or has changed."


class Guard:
    def __init__(self, app: ASGIApp, access: Access, program: Program = BOARD) -> None:
        self.app, self.access, self.program = app, access, program

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = None if scope["type"] == "lifespan" else HTTPConnection(scope)
        answer = None if request is None else self._intercept(request)
        is_locked = answer is not None and answer.status_code == 401
        if is_locked and self.program.asks_for_token and scope.get("method") == "GET" and _is_page(scope["path"]):
            answer = None

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SAFETY_HEADERS)
                message["status"] = 401 if is_locked and scope["path"] == "/" else message["status"]
            await send(message)

        await (answer or self.app)(scope, receive, send_safely)

    def _intercept(self, request: HTTPConnection) -> Response | None:
        headers, method = request.headers, request.scope.get("method")
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        remedy = f"Start {self.program.command} with --allow-host for it."
        if not self.access.permits(host):
            return PlainTextResponse(f"The host {host} is not permitted. {remedy}", 403)
        # Another port is another site, even on loopback.
        if origin is not None and origin.lower().partition("://")[2] not in {host, *self.access.hosts}:
            return PlainTextResponse(f"Pages of {origin} are not permitted. {remedy}", 403)
        if self.access.token and (answer := self._authenticate(request, host)):
            return answer
        limit = self.program.max_body
        if method != "PUT" and ("transfer-encoding" in headers or int(headers.get("content-length", 0)) > limit):
            return PlainTextResponse(f"A request's body must state its length, of at most {limit >> 20} MiB.", 413)
        return None

    def _authenticate(self, request: HTTPConnection, host: str) -> Response | None:
        cookie = "mlboard-" + "".join(filter(str.isalnum, host))  # browsers share cookies between ports
        in_link = request.query_params.get("token")
        token = in_link or request.headers.get("authorization", "").removeprefix("Bearer ")
        token = token or unquote(request.cookies.get(cookie, ""))
        if not self.access.accepts(token):
            return PlainTextResponse(" ".join([WRONG_TOKEN] * bool(token) + [self.program.without_token]), 401)
        if request.scope["path"] != "/" or not (in_link or request.scope.get("method") == "POST"):
            return None
        # The token leaves the address bar, so that links can be passed on without it. A page posts a typed one.
        address = f"./?{request.url.remove_query_params('token').query}"
        response = RedirectResponse(address, 303) if in_link else Response(status_code=204)
        is_secure = request.scope["scheme"] == "https"
        response.set_cookie(cookie, quote(token, safe=""), httponly=True, samesite="lax", secure=is_secure)
        return response


def _is_page(path: str) -> bool:
    return path == "/" or path.startswith("/assets/")


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
