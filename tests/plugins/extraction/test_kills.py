"""Nothing accepted is lost. MLGYM_TEST_SUBMISSIONS=200 makes the test of random kills long."""

import json
import os
import random
import re
import secrets
import shutil
import subprocess
import time
from contextlib import ExitStack

import redis

from support.extraction import PATH, Process, receiver, result_of, valkey
from support.minio import free_address
from support.outside import ROOT, require
from support.pdfs import annual_report
from support.waiting import wait_until

SUBMISSIONS = int(os.environ.get("MLGYM_TEST_SUBMISSIONS", 12))


def submit(server, number, **options):
    with server.client() as http:
        return http.post("/documents", content=annual_report(name=f"Firm{number} Inc."), params=options).json()["id"]


def issuers(server, job_ids):
    with server.client() as http:
        return [result_of(http, job_id)["fields"]["issuer"]["value"] for job_id in job_ids]


def test_a_server_alone_goes_on_after_a_kill(tmp_path, trouble):
    options = ["--port", 0, "--workers", 1, "--storage", tmp_path, "--plugin", trouble]
    with Process("serve", *options, READING_TIME="1") as server:
        job_ids = [submit(server, number) for number in range(3)]
    assert len(list(tmp_path.glob("results/*"))) < 3
    with Process("serve", *options) as server:
        assert issuers(server, job_ids) == ["Firm0 Inc.", "Firm1 Inc.", "Firm2 Inc."]


def test_random_kills_lose_no_result_and_no_callback(tmp_path, trouble):
    rng = random.Random(0)
    with ExitStack() as stack:
        queue, client = stack.enter_context(valkey()), stack.enter_context(receiver())
        options = ["--storage", tmp_path, "--queue", queue, "--plugin", trouble]
        serve = ["serve", "--port", 0, "--workers", 0, "--callback-host", client.host]
        server = stack.enter_context(Process(*serve, *options, MLGYM_EXTRACT_SECRET="secret"))
        workers = [stack.enter_context(Process("worker", *options, READING_TIME="0.3")) for _ in range(2)]
        job_ids, victims = [], []
        for number in range(SUBMISSIONS):
            job_ids.append(submit(server, number, callback=f"http://{client.host}/"))
            if number % 4 == 3:
                time.sleep(rng.uniform(0, 0.2))
                victims = victims or rng.sample([server, *workers], 3)
                (victim := victims.pop()).kill()
                if number % 40 == 7:
                    redis.Redis.from_url(queue).flushall()  # as when Valkey starts again
                victim.start()
        assert issuers(server, job_ids) == [f"Firm{number} Inc." for number in range(SUBMISSIONS)]
        # A server that is killed while it sends may leave half a body.
        bodies = lambda: [json.loads(body) for _, body in client.requests if body.endswith(b"}}}")]  # noqa: E731
        wait_until(lambda: {body["id"] for body in bodies()} == set(job_ids))


def test_the_compose_files_commands_make_a_service(tmp_path):
    require(compose := shutil.which("docker-compose", path=PATH), "install conda-forge's docker-compose")
    require(shutil.which("valkey-server", path=PATH), "install conda-forge's valkey-server")
    variables = {name: secrets.token_hex(8) for name in ("MINIO_PASSWORD", "MLBOARD_TOKEN", "MLGYM_EXTRACT_TOKEN")}
    command = [compose, "--env-file", os.devnull, "--profile", "extraction", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, cwd=ROOT, env=variables))["services"]
    assert "ports" not in services["valkey"] and services["extraction"]["ports"][0]["host_ip"] == "127.0.0.1"
    local = {"0.0.0.0": "127.0.0.1", "//valkey": "//127.0.0.1", "8766": "0", "/documents": str(tmp_path)}
    local["6379"] = free_address().rpartition(":")[2]

    def here(text):
        return re.sub("|".join(map(re.escape, local)), lambda match: local[match[0]], text)

    def start(name):
        environment = {key: here(value) for key, value in services[name]["environment"].items()}
        return Process(*map(here, services[name]["command"][1:]), **environment)

    with ExitStack() as stack:
        command = map(here, services["valkey"]["command"])
        queue = stack.enter_context(subprocess.Popen(command, env={"PATH": PATH}, stdout=subprocess.PIPE, text=True))
        stack.callback(queue.kill)
        assert any("Ready to accept" in line for line in queue.stdout)
        server = stack.enter_context(start("extraction"))
        stack.enter_context(start("extraction-worker"))
        with server.client(headers={"Authorization": f"Bearer {variables['MLGYM_EXTRACT_TOKEN']}"}) as http:
            assert result_of(http, http.post("/documents", content=annual_report()).json()["id"])["pages"] == 1
