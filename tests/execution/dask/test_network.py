"""A sweep across four hosts with separate folders, while their links are cut. It takes two minutes, and root."""

import os
import shutil
import sys
import time

import psutil
import pytest

import mlgym
from support.gated import Project, notes
from support.hosts import Hosts
from support.runs import assert_same_run, command, events, sweep
from support.waiting import wait_until

pytestmark = pytest.mark.skipif(not os.environ.get("MLGYM_TEST_NETWORK"), reason="set MLGYM_TEST_NETWORK=1, as root")

KEYS = {"MINIO_ACCESS_KEY": "test-user", "MINIO_SECRET_KEY": "test-password"}
NO_DASHBOARD = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def hosts(tmp_path):
    with Hosts(tmp_path, ["hub", "laptop", "first", "second"]) as hosts:
        hub = hosts.addresses["hub"]
        (tmp_path / "hub/data/bucket").mkdir(parents=True)
        root = {"MINIO_ROOT_USER": KEYS["MINIO_ACCESS_KEY"], "MINIO_ROOT_PASSWORD": KEYS["MINIO_SECRET_KEY"]}
        quiet = dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
        minio = shutil.which("minio") or shutil.which("minio", path=os.path.dirname(sys.executable))  # noqa: PTH120
        hosts.start(
            "hub", minio, "server", "data", "--address", f"{hub}:9000", HOME=str(tmp_path / "hub"), **root | quiet
        )
        dask = [sys.executable, "-m", "dask"]
        hosts.start("hub", *dask, "scheduler", "--host", hub, *NO_DASHBOARD)
        for name in ("first", "second"):
            options = ["--host", hosts.addresses[name], "--nthreads", "1", "--no-nanny", *NO_DASHBOARD]
            hosts.start(name, *dask, "worker", f"tcp://{hub}:8786", *options, **KEYS)
        wait_until(lambda: all("Registered to" in hosts.log(name) for name in ("first", "second")))
        yield hosts


@pytest.fixture
def project(hosts, tmp_path):
    project = Project(tmp_path / "laptop", f"minio://{hosts.addresses['hub']}:9000/bucket?secure=false")
    project.gates = tmp_path / "gates"  # the one folder that all hosts see
    project.gates.mkdir()
    project.file = project.config(batch_size=sweep(16, 32))
    project.expected = project.local(project.file)
    return project


def start(hosts, project, *arguments):
    arguments = arguments or ("run", "-c", project.file, "--out", project.out)
    cluster = ["--cluster", f"tcp://{hosts.addresses['hub']}:8786", "--device", "cpu"]
    return hosts.start("laptop", *command(*arguments, *cluster), **KEYS)


def test_short_cuts_are_ridden_out_and_a_host_that_stays_away_is_replaced(hosts, project):
    project.hold(2)
    project.hold(4)
    run = start(hosts, project)
    project.held(2, count=2)
    for name in ("first", "laptop"):
        hosts.cut(name)
    project.release(2)
    time.sleep(8)
    for name in ("first", "laptop"):
        hosts.mend(name)
    trainers = project.held(4, count=2)
    wait_until(lambda: len(events(project.out, "epoch")) == 8)
    assert not notes(project.out)
    hosts.cut("first")
    project.release(4)
    assert run.wait(200) == 0, hosts.log("laptop")
    assert f"tcp://{hosts.addresses['first']}" in notes(project.out)
    assert [event["epoch"] for event in events(project.out, "start")] == [0, 0, 3]
    assert_same_run(project.expected, local_copy(hosts, project))
    wait_until(lambda: not any(map(psutil.pid_exists, trainers)))


def test_a_laptop_that_loses_its_link_stops_and_resumes(hosts, project):
    project.hold(3)
    run = start(hosts, project)
    trainers = project.held(3, count=2)
    wait_until(lambda: len(events(project.out, "epoch")) == 6)
    time.sleep(1)  # for the old checkpoints to be deleted, or else the run would wait for its storage
    hosts.cut("laptop")
    assert run.wait(200) == 1, hosts.log("laptop")
    assert "mlgym resume" in hosts.log("laptop").splitlines()[-1]
    assert "Traceback" not in hosts.log("laptop")
    wait_until(lambda: not any(map(psutil.pid_exists, trainers)))
    project.release(3)
    hosts.mend("laptop")
    assert start(hosts, project, "resume", project.out).wait(100) == 0, hosts.log("laptop")
    assert_same_run(project.expected, local_copy(hosts, project))


def local_copy(hosts, project):
    """This process cannot reach the storage, so the laptop fetches the weights into the run folder."""
    script = """
import pathlib, sys, mlgym
from mlgym.runs.folder import run_storage
results = mlgym.load(sys.argv[1])
storage = run_storage(results.folder, results.state)
(results.folder / "weights").mkdir()
for key in storage.list("weights/"):
    (results.folder / key).write_bytes(storage.get(key).read())
"""
    assert hosts.start("laptop", sys.executable, "-c", script, project.out, **KEYS).wait(60) == 0
    results = mlgym.load(project.out)
    results.state.launches[-1]["storage"] = None
    return results
