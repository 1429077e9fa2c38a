"""The extraction service's processes on loopback, and receivers for its callbacks."""

import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import redis

from support.minio import free_address
from support.outside import require
from support.waiting import wait_until

COMMAND = [sys.executable, "-m", "mlgym_extraction"]
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def extract(*arguments, **variables):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


class Process:
    """`serve` or `worker`, which has started when this returns."""

    def __init__(self, *arguments, **variables):
        self.command, self.variables = [*COMMAND, *map(str, arguments)], os.environ | variables
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, env=self.variables, stdout=subprocess.PIPE, text=True)
        self.url = self.process.stdout.readline().split()[-1].partition("?")[0]

    def kill(self):
        with self.process:
            self.process.kill()

    def client(self, **options):
        return httpx.Client(base_url=self.url, trust_env=False, timeout=60, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


def result_of(http, job_id):
    wait_until(lambda: http.get(f"/documents/{job_id}").json()["status"] != "pending")
    return http.get(f"/documents/{job_id}/result").json()


@contextmanager
def valkey():
    program = shutil.which("valkey-server", path=PATH)
    require(program, "valkey-server is not on PATH; install conda-forge's valkey-server")
    address = free_address()
    command = [program, "--bind", "127.0.0.1", "--port", address.rpartition(":")[2], "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: _answers(f"redis://{address}"))
            yield f"redis://{address}"
        finally:
            server.kill()


def _answers(url):
    try:
        return redis.Redis.from_url(url).ping()
    except redis.ConnectionError:
        return False


@contextmanager
def receiver():
    """A server with `host`, the `requests` that it got, and `answers` to give before it answers 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.requests.append((self.headers, self.rfile.read(int(self.headers.get("Content-Length", 0)))))
            status, location = server.answers.pop(0) if server.answers else (200, "")
            self.send_response(status)
            self.send_header("Location", location)
            self.end_headers()

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answers, server.host = [], [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()
