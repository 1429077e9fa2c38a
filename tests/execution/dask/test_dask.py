import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import distributed
import numpy as np
import psutil
import pytest

import mlgym
from datastack import open_storage
from mlgym.api import prepare
from mlgym.execution.dask.relay import WorkerInfo
from mlgym.execution.dask.worker_pool import WorkerPool
from mlgym.execution.journal import Journal
from mlgym.execution.options import Options
from support.cluster import Cluster
from support.gated import Project, notes
from support.minio import bucket, free_address, minio_server  # noqa: F401
from support.runs import assert_same_run, blobs, command, events, invoke, sweep, train
from support.waiting import wait_until


@pytest.fixture(scope="module")
def servers(tmp_path_factory, minio_server):  # noqa: F811
    keys = {"MINIO_ACCESS_KEY": minio_server.user, "MINIO_SECRET_KEY": minio_server.password}
    cluster = Cluster(tmp_path_factory.mktemp("cluster"), keys)
    yield cluster
    cluster.close()


@pytest.fixture
def project(tmp_path, bucket):  # noqa: F811
    return Project(tmp_path, bucket.url("minio"))


@pytest.fixture
def background(project):
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit
        for gate in project.gates.glob("[0-9]*"):
            gate.unlink()


def host_of(cluster, pid):
    parent = psutil.Process(pid).parent().ppid()  # by way of the fork server
    return next(address for address, process in cluster.workers.items() if process.pid == parent)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_sweep_equals_the_local_one_with_no_shared_files(servers, project, background):
    servers.scale(2)
    config = project.config(batch_size=sweep(16, 32), validation={"use": "cv", "folds": 2}, checkpoint_seconds=None)
    local = project.local(config)
    project.hold(2)
    with prepare(config, project.out, None, Options(cluster=servers.address, device="cpu", quiet=True)) as launch:
        (project.folder / "blobs.npz").unlink()
        running = background(launch.run)
        hosts = {host_of(servers, pid) for pid in project.held(2, count=2)}
        in_transit = [key for key in open_storage(project.storage).list() if "/transit/" in key]
        project.release(2)
        running.result()
    assert hosts == set(servers.workers)
    copies = [Path(file.read_text()) for file in project.gates.glob("held-*")]
    assert all(copy.is_relative_to(servers.folder) for copy in copies)
    assert_same_run(local, mlgym.load(project.out))
    assert in_transit and not set(in_transit) & set(open_storage(project.storage).list())
    wait_until(lambda: not any(copy.exists() for copy in copies))


def test_a_killed_worker_is_followed_by_one_that_joins_at_its_address(servers, project, background):
    servers.scale(1)
    config = project.config()
    local = project.local(config)
    project.hold(3)
    running = background(train, config, project.out, cluster=servers.client, workers=None)
    (pid,) = project.held(3)
    wait_until(lambda: (2, 5) in [(saved["epoch"], saved["batch"]) for saved in events(project.out, "checkpoint")])
    servers.kill(address := host_of(servers, pid))
    wait_until(lambda: is_gone(pid) and "Waiting for a worker" in notes(project.out))
    project.release(3)
    servers.add_worker(address)  # where Dask would run the lost task again
    assert_same_run(local, running.result())
    assert [(start["epoch"], start["batch"]) for start in events(project.out, "start")] == [(0, 0), (2, 5)]
    assert f"The worker {address} is lost" in notes(project.out)
    assert servers.client.status == "running"


def test_a_worker_that_was_presumed_dead_changes_nothing(servers, project, background):
    async def give_up(dask_scheduler, address):
        await dask_scheduler.remove_worker(address, close=False, stimulus_id="test")

    servers.scale(2)
    config = project.config()
    local = project.local(config)
    project.hold(2)
    project.hold(5)
    running = background(train, config, project.out, cluster=servers.client, workers=None)
    (pid,) = project.held(2)
    wait_until(lambda: len(events(project.out, "epoch")) == 1)
    frozen = servers.workers[address := host_of(servers, pid)]
    frozen.send_signal(signal.SIGSTOP)
    servers.client.run_on_scheduler(give_up, address=address)
    project.held(2, count=2)
    project.release(2)
    assert pid in project.held(5, count=2)  # both have trained on, and stored checkpoints
    frozen.send_signal(signal.SIGCONT)
    frozen.wait(120)
    project.release(5)
    assert_same_run(local, running.result())
    assert [event["epoch"] for event in events(project.out, "epoch")] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(("gpus", "devices"), [("A", ["cuda:0"]), ("ABC", ["cuda:0", "cuda:1"])])
def test_workers_that_see_the_same_gpus_use_each_once(servers, monkeypatch, gpus, devices):
    def worker_info(*_):
        return WorkerInfo(distributed.get_worker().id, threads=1, gpus=list(gpus), packages={}, folder=Path())

    servers.scale(2)
    monkeypatch.setattr("mlgym.execution.dask.worker_pool.worker_info", worker_info)
    slots = WorkerPool(servers.client, None, quiet=True).wait_for_slots()
    assert [slot.device for slot in slots] == devices
    assert len({slot.address for slot in slots}) == len(devices)


def test_the_command_stops_resumes_and_verifies(servers, project):
    servers.scale(1)
    config, on_cluster = project.config(), ["--cluster", servers.address, "--device", "cpu"]
    local = project.local(config)
    project.hold(2)
    run = subprocess.Popen(command("run", "-c", config, "--out", project.out, *on_cluster), stderr=-1, text=True)
    project.held(2)
    run.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        run.wait(2)  # for a checkpoint
    project.release(2)
    assert f"mlgym resume {project.out} --cluster {servers.address}" in run.communicate(timeout=60)[1]
    assert run.returncode == 130
    assert invoke("resume", project.out, *on_cluster).exit_code == 0
    assert events(project.out, "start")[-1]["epoch"] >= 2
    assert_same_run(local, mlgym.load(project.out))
    stored = open_storage(project.storage).list()
    assert "matches bit for bit" in invoke("verify", project.out, *on_cluster).stdout
    assert open_storage(project.storage).list() == stored


def test_no_training_outlives_a_killed_coordinator(servers, project):
    servers.scale(1)
    project.hold(1)
    arguments = ["run", "-c", project.config(), "--out", project.out, "--cluster", servers.address, "--device", "cpu"]
    run = subprocess.Popen(command(*arguments))
    (pid,) = project.held(1)
    run.kill()
    run.wait()
    wait_until(lambda: is_gone(pid))


def test_data_on_disk_travels_as_files_and_a_failing_job_fails_alone(servers, project):
    @mlgym.register("loss", "brittle")  # as in a notebook: it has no file to send
    def brittle(predictions, batch, breaks: bool):
        if breaks and "mlgym.execution.local.worker" in sys.orig_argv:
            raise ValueError("as planned")
        return (predictions["logits"][:, 1] - batch.y) ** 2

    servers.scale(1)
    (project.folder / "mapped").mkdir()
    for name, array in np.load(blobs(project.folder)["path"]).items():
        np.save(project.folder / "mapped" / name, array)
    loss = {"use": "brittle", "breaks": sweep(False, True)}
    data = {"use": "arrays", "path": "mapped"}
    config = project.config(data=data, loss=loss, optimizer="adam", select="val/auroc", checkpoint_seconds=None)
    results = mlgym.run(config, project.out, cluster=servers.client, quiet=True)
    assert ["as planned" in error for error in results.failed.values()] == [True]
    (job,) = [job for job in results.state.jobs.values() if job.result]
    assert job.result.metrics == project.local(config).state.jobs[job.id].result.metrics


def test_other_packages_are_reported_and_a_worker_without_the_storage_is_left_out(servers, project, tmp_path):
    (tmp_path / "site/pandas-0.1.dist-info").mkdir(parents=True)
    (tmp_path / "site/pandas-0.1.dist-info/METADATA").write_text("Name: pandas\nVersion: 0.1\n")
    servers.scale(0)
    address = servers.add_worker(PYTHONPATH=str(tmp_path / "site"), MINIO_SECRET_KEY="not the right one")
    with pytest.raises(mlgym.MLgymError, match=r"No worker of the cluster can train.*access is denied"):
        mlgym.run(project.config(), project.out, cluster=servers.client, device="cpu", quiet=True)
    assert "and 0.1 on a worker" in notes(project.out)
    with pytest.raises(mlgym.MLgymError, match="It has no GPU"):
        mlgym.run(project.config(), project.out, cluster=servers.client, device="cuda", quiet=True)
    servers.kill(address)


def test_mistakes_are_refused_before_anything_is_written(servers, project, monkeypatch):
    monkeypatch.setattr("mlgym.execution.dask.worker_pool.CONNECT_SECONDS", 0.3)
    run = ["run", "-c", project.config(), "--out", project.out, "--cluster"]
    for arguments, message in [
        ([servers.address, "--set", "storage=null"], "needs `storage`"),
        ([servers.address, "--workers", "0"], "cannot be 0"),
        ([servers.address, "--device", "cuda:1"], "CUDA_VISIBLE_DEVICES"),
        ([f"tcp://{free_address()}"], "Cannot reach a Dask scheduler"),
        (["nonsense://127.0.0.1:1"], "Cannot reach a Dask scheduler"),
    ]:
        result = invoke(*run, *arguments)
        assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert not project.out.exists()


def test_a_lost_scheduler_leaves_a_run_that_goes_on_here(servers, project, background, tmp_path):
    config = project.config()
    local = project.local(config)
    doomed = Cluster(tmp_path, servers.variables)
    try:
        doomed.scale(1)
        project.hold(3)
        running = background(train, config, project.out, cluster=doomed.address, workers=None)
        (pid,) = project.held(3)
        doomed.client.close()
        doomed.scheduler.kill()
        with pytest.raises(mlgym.MLgymError, match=r"(?s)scheduler at .* is lost.*mlgym resume"):
            running.result()
        wait_until(lambda: is_gone(pid))
    finally:
        doomed.close()
    project.release(3)
    assert_same_run(local, mlgym.resume(project.out, workers=0, quiet=True))


def test_a_client_that_closed_while_the_coordinator_was_busy_ends_the_run_clearly(servers, project, monkeypatch):
    servers.scale(1)
    client, delete = distributed.Client(servers.address, set_as_default=False), Journal._delete

    def after_an_outage(self, keys):
        if keys:
            client.close()
        delete(self, keys)

    monkeypatch.setattr(Journal, "_delete", after_an_outage)
    project.hold(3)
    with pytest.raises(mlgym.MLgymError, match=r"(?s)scheduler at .* is lost.*mlgym resume"):
        mlgym.run(project.config(), project.out, cluster=client, device="cpu", quiet=True)
