"""Servers on loopback that fail on request, and waits that take no time."""

import http.client
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between attempts, which are recorded instead of slept. They still count towards the limits."""
    recorded = []
    clock = SimpleNamespace(sleep=recorded.append, monotonic=lambda: 0.0, time=time.time)
    monkeypatch.setattr("datastack.retries.time", clock)
    monkeypatch.setattr("datastack.storage.objects._live_servers", set())
    monkeypatch.delenv("DATASTACK_RETRY_SECONDS", raising=False)
    return recorded


@dataclass
class Request:
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes = b""
    cut_after: int | None = None  # bytes of the body


@contextmanager
def serve(answer):
    """Yields the address of a server that sends `answer(request)`, or hangs up if that is None."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # answers Expect: 100-continue

        def handle_any(self):
            self.close_connection = True
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = answer(Request(self.command, self.path, self.headers, body))
            if reply is None:
                return
            self.send_response_only(reply.status)
            for name, value in ({"Content-Length": len(reply.body), "Connection": "close"} | reply.headers).items():
                if value is not None:
                    self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                with suppress(ConnectionError):
                    self.wfile.write(reply.body[: reply.cut_after])

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_any

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def forward(request, address):
    """The reply of the server at `address`. The Host header stays, so that the request's signature holds."""
    connection = http.client.HTTPConnection(address)
    try:
        headers = {name: value for name, value in request.headers.items() if name != "Expect"}
        connection.request(request.method, request.path, request.body, headers)
        reply = connection.getresponse()
        headers = {name: value for name, value in reply.getheaders() if name != "Transfer-Encoding"}
        return Reply(reply.status, headers, reply.read())
    finally:
        connection.close()
