"""A real MinIO server on loopback. Import `minio_server` and `bucket` into a test module to use them."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from support.outside import require


@dataclass(frozen=True)
class Server:
    address: str
    user: str
    password: str

    def client(self):
        from minio import Minio

        return Minio(self.address, access_key=self.user, secret_key=self.password, secure=False)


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
    server = Server(free_address(), "user" + secrets.token_hex(6), secrets.token_hex(16))
    folder = tmp_path_factory.mktemp("minio")
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "MINIO_ROOT_USER": server.user,
        "MINIO_ROOT_PASSWORD": server.password,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    command = [program, "server", str(folder / "data"), "--address", server.address]
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 60
        while not _is_ready(server):
            assert process.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.1)
        yield server
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def bucket(minio_server, monkeypatch):
    """A new bucket, with its keys in the environment for both clients and for child processes."""
    name = "test-" + secrets.token_hex(6)
    minio_server.client().make_bucket(name)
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
