"""A real MinIO server is killed and started again while a sweep trains."""

import signal
import subprocess
import time

import pytest

import mlgym
from support.gated import Project, notes
from support.minio import bucket, minio_server  # noqa: F401
from support.runs import assert_same_run, command, events

AWAY_SECONDS = 8  # past the wait for a storage that has never answered


def started(project, config):
    arguments = "run", "-c", config, "--out", project.out, "--workers", 1, "--device", "cpu"
    return subprocess.Popen(command(*arguments), stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("scheme", ["s3", "minio"])
def test_a_storage_that_is_away_does_not_end_a_sweep(tmp_path, bucket, scheme):  # noqa: F811
    project = Project(tmp_path, bucket.url(scheme))
    config = project.config()
    local = project.local(config)
    project.hold(2)
    with started(project, config) as run:
        project.held(2)
        with bucket.server.stopped():
            project.release(2)
            time.sleep(AWAY_SECONDS)
            assert not events(project.out, "done")
        assert run.wait(120) == 0, run.stderr.read()
    assert_same_run(local, mlgym.load(project.out))
    assert len(events(project.out, "start")) == 1, notes(project.out)


def test_ctrl_c_twice_ends_a_run_that_waits_for_its_storage(tmp_path, bucket):  # noqa: F811
    project = Project(tmp_path, bucket.url("minio"))
    config = project.config()
    local = project.local(config)
    project.hold(2)
    with started(project, config) as run:
        project.held(2)
        with bucket.server.stopped():
            project.release(2)
            for _ in range(2):
                time.sleep(0.5)
                run.send_signal(signal.SIGINT)
            assert run.wait(30) == 130
        assert "Traceback" not in run.stderr.read()
    assert_same_run(local, mlgym.resume(project.out, workers=0, quiet=True))
