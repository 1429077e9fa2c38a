"""A real MinIO server on loopback. Import `minio_server` and `bucket` into a test module to use them."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from support.outside import require


class Server:
    """Keeps its address, keys and data when it is stopped and started again."""

    def __init__(self, program, folder):
        self.program, self.folder = program, folder
        self.address = free_address()
        self.user, self.password = "user" + secrets.token_hex(6), secrets.token_hex(16)
        self._process = None

    def client(self):
        from minio import Minio

        return Minio(endpoint=self.address, access_key=self.user, secret_key=self.password, secure=False)

    def start(self):
        """Returns once the server answers. Does nothing if it is running."""
        if self._process:
            return
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": self.user,
            "MINIO_ROOT_PASSWORD": self.password,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = [self.program, "server", str(self.folder / "data"), "--address", self.address]
        log_path = self.folder / "log"
        with log_path.open("ab") as log:
            self._process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        deadline = time.monotonic() + 60
        while not _is_ready(self):
            assert self._process.poll() is None and time.monotonic() < deadline, log_path.read_text()
            time.sleep(0.1)

    def stop(self):
        """Kills the server, as a crash would."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    @contextmanager
    def stopped(self):
        """The server is down inside the block, and up again after it, since other tests share it."""
        self.stop()
        try:
            yield
        finally:
            self.start()


@dataclass(frozen=True)
class Bucket:
    server: Server
    name: str

    def url(self, scheme, prefix="root"):
        if scheme == "s3":
            return f"s3://{self.name}/{prefix}?endpoint=http://{self.server.address}&region=us-east-1"
        return f"minio://{self.server.address}/{self.name}/{prefix}"


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture(scope="session")
def minio_server(tmp_path_factory):
    program = shutil.which("minio") or shutil.which("minio", path=Path(sys.executable).parent)
    require(program, "minio is not on PATH; install conda-forge's minio-server")
    server = Server(program, tmp_path_factory.mktemp("minio"))
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture
def bucket(minio_server, monkeypatch):
    """A new bucket, with its keys in the environment for both clients and for child processes."""
    name = "test-" + secrets.token_hex(6)
    minio_server.client().make_bucket(bucket_name=name)
    for variable in [variable for variable in os.environ if variable.startswith("AWS_")]:
        monkeypatch.delenv(variable)
    for variable, value in {
        "AWS_ACCESS_KEY_ID": minio_server.user,
        "AWS_SECRET_ACCESS_KEY": minio_server.password,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": f"http://{minio_server.address}",
        "MINIO_ACCESS_KEY": minio_server.user,
        "MINIO_SECRET_KEY": minio_server.password,
    }.items():
        monkeypatch.setenv(variable, value)
    return Bucket(minio_server, name)


def _is_ready(server):
    try:
        return httpx.get(f"http://{server.address}/minio/health/cluster", trust_env=False, verify=False).is_success
    except httpx.TransportError:
        return False
