"""The compose file, without an engine: Compose reads it, and its commands run as plain processes on loopback."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from support.minio import free_address
from support.outside import ROOT, require
from support.runs import small, train
from support.waiting import wait_until

PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
SECRETS = {"MINIO_PASSWORD": secrets.token_hex(8), "MLBOARD_TOKEN": secrets.token_hex(8)}


def compose_config(variables):
    program = shutil.which("docker-compose", path=PATH)
    require(program, "docker-compose is not on PATH; install conda-forge's docker-compose")
    command = [program, "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


@pytest.fixture
def services():
    done = compose_config(SECRETS)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing):
    done = compose_config({name: value for name, value in SECRETS.items() if name != missing})
    assert done.returncode and missing in done.stderr


def test_ports_are_on_loopback_and_no_service_is_root(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    stages = dict(re.findall(r"^FROM \S+ AS (\w+)(.*?)(?=^FROM|\Z)", (ROOT / "Dockerfile").read_text(), re.M | re.S))
    for service in services.values():
        assert re.findall(r"^USER (\S+)", stages[service["build"]["target"]], re.M)[-1] != "root"


def test_the_commands_make_a_cluster_that_reports_to_the_board(services, tmp_path, monkeypatch):
    require(shutil.which("minio", path=PATH), "minio is not on PATH; install conda-forge's minio-server")
    ports = {port: free_address().rpartition(":")[2] for port in ("8765", "8786", "9000")}

    def here(text):
        text = re.sub(r"0\.0\.0\.0|(?<=//)(minio|scheduler)(?=:)", "127.0.0.1", text)
        return re.sub(rf"\b({'|'.join(ports)})\b", lambda match: ports[match[0]], text)

    def answers(url):
        with suppress(httpx.TransportError):
            return httpx.get(here(url), trust_env=False).status_code

    services["worker"]["command"] += ["--host", "127.0.0.1"]
    with ExitStack() as stack:
        for name, service in services.items():
            (home := tmp_path / name).mkdir()
            variables = {key: here(value) for key, value in service.get("environment", {}).items()}
            variables |= {"PATH": PATH, "HOME": str(home), "TMPDIR": str(home)}
            process = stack.enter_context(subprocess.Popen(map(here, service["command"]), cwd=home, env=variables))
            stack.callback(process.kill)
        wait_until(lambda: answers("http://127.0.0.1:9000/minio/health/cluster") == 200)
        wait_until(lambda: answers("http://127.0.0.1:8765/api/runs") == 401)

        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in (services["worker"]["environment"] | SECRETS).items():
            monkeypatch.setenv(name, here(value))
        where = {"cluster": here("tcp://127.0.0.1:8786"), "log_to": [here("http://127.0.0.1:8765")], "workers": None}
        results = train(small(tmp_path, storage="s3://mlgym"), tmp_path / "run", **where)

        (job,) = results.state.jobs.values()
        (pushed,) = (tmp_path / "board").rglob("events.jsonl")
        assert pushed.read_bytes() == (tmp_path / "run/events.jsonl").read_bytes()
        assert (pushed.parent / job.result.weights).is_file()
