"""Real processes, real signals."""

import os
import random
import resource
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import torch

import mlgym
from mlgym.execution.local.fork_server import WORKER_DEFAULTS
from mlgym.runs.state import RunState
from support.gpu import DEVICES
from support.runs import assert_same_run, blobs, cli, command, events, invoke, small, sweep, train, write_config
from support.waiting import wait_until

ROUNDS = int(os.environ.get("MLGYM_KILL_ROUNDS", "4"))

PLUGIN = """
import os, signal, subprocess, sys
import torch
import mlgym

def measure(fault):
    if fault == 1:
        raise ZeroDivisionError("no good")
    if fault == 2:
        torch.empty(2**50)
    if fault == 3:
        os.kill(os.getpid(), signal.SIGKILL)

@mlgym.register("early_stopping", "faulty")
def faulty(values, higher_is_better, fault: int):
    print("chatter")
    if len(values) == 2:
        measure(fault)
    return False

@mlgym.register("early_stopping", "with_child")
def with_child(values, higher_is_better):
    if len(values) == 1:
        subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    return False
"""


def logged(folder):
    log = folder / "events.jsonl"
    return log.read_bytes().count(b"\n") if log.exists() else 0


@contextmanager
def started(*arguments):
    with subprocess.Popen(command(*arguments), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_f12_a_fault_in_one_job_fails_that_job_alone(tmp_path):
    (tmp_path / "faults.py").write_text(PLUGIN)
    config = small(tmp_path, plugins=["faults.py"], early_stopping={"use": "faulty", "fault": sweep(0, 1, 2, -1, 3)})
    outcome = cli("run", "--config", write_config(tmp_path, config), "--out", tmp_path / "run", "--workers", 1)
    assert outcome.returncode == 1
    assert "chatter" not in outcome.stdout
    results = mlgym.load(tmp_path / "run")
    assert results.jobs()["status"].tolist() == ["done", "failed", "failed", "done", "failed"]
    raised, memory, killed = results.failed.values()
    assert raised in outcome.stderr
    assert [line.split(", in ")[1] for line in raised.splitlines() if "File" in line] == ["faulty", "measure"]
    assert raised.endswith("ZeroDivisionError: no good")
    assert memory.startswith("Out of memory")
    assert "SIGKILL" in killed


@pytest.mark.parametrize("device", DEVICES)
def test_a_stack_that_runs_out_of_memory_splits(tmp_path, monkeypatch, device):
    from mlgym.backends.torch.loop import Loop

    config = small(tmp_path, seed=sweep(*range(7)), precision="float64", checkpoint_seconds=0)
    expected, train_epoch = train(config, tmp_path / "roomy"), Loop._train_epoch

    def cramped(self, members):
        if len(members) > 2 and self.epoch == 2:
            torch.empty(2**50, device=device)
        return train_epoch(self, members)

    monkeypatch.setattr(Loop, "_train_epoch", cramped)
    assert_same_run(expected, train(config, tmp_path / "run", device=device), 1e-8)
    assert sorted(len(event["jobs"]) for event in events(tmp_path / "run", "done")) == [1, 2, 2, 2]
    assert {event["epoch"] for event in events(tmp_path / "run", "start")[1:]} == {2}


def test_a_component_that_cannot_be_built_fails_only_its_jobs(tmp_path):
    @mlgym.register("model", "picky")
    def picky(data, width: int):
        return torch.nn.Sequential(torch.nn.Linear(6, 12 // width), torch.nn.Linear(12 // width, 2))

    config = write_config(tmp_path, small(tmp_path, model={"use": "picky", "width": sweep(0, 2)}))
    outcome = invoke("run", "--config", config, "--out", tmp_path / "run", "--workers", 0)
    assert outcome.exit_code == 1
    assert "in picky" in outcome.stderr
    assert "mlgym/" not in outcome.stderr
    assert mlgym.load(tmp_path / "run").jobs()["status"].tolist() == ["failed", "done"]


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_f11_f13_no_process_outlives_a_signal_and_the_run_goes_on(tmp_path, sent):
    (tmp_path / "faults.py").write_text(PLUGIN)
    config = write_config(tmp_path, small(tmp_path, plugins=["faults.py"], early_stopping="with_child", epochs=10**6))
    folder = tmp_path / "run"
    with started("run", "--config", config, "--out", folder) as process:
        wait_until(lambda: logged(folder) > 10)
        assert mlgym.load(folder).jobs()["status"].tolist() == ["running"]
        descendants = psutil.Process(process.pid).children(recursive=True)
        assert len(descendants) == 3  # the fork server, its worker, and the plugin's child
        process.send_signal(sent)
        message = process.communicate(timeout=60)[1]
        wait_until(lambda: all(map(is_gone, descendants)), 30)
    state = RunState.read(folder)
    (job,) = state.jobs.values()
    assert state.status(job) == "interrupted"
    if sent != signal.SIGKILL:
        assert process.returncode == 130
        assert f"mlgym resume {folder}" in message
        assert job.checkpoints[-1]["epoch"] == len(job.history) > 0


@pytest.mark.parametrize("workers", [0, 1])
def test_f6_a_full_disk_names_the_path_and_leaves_the_run_resumable(tmp_path, workers):
    config = write_config(tmp_path, small(tmp_path, model={"use": "mlp", "hidden": [100, 100]}))
    outcome = subprocess.run(
        command("run", "--config", config, "--out", tmp_path / "run", "--workers", workers),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        capture_output=True,
        text=True,
    )
    assert outcome.returncode == 1
    assert str(tmp_path / "run" / "checkpoints") in outcome.stderr
    assert "mlgym resume" in outcome.stderr
    assert "Traceback" not in outcome.stderr
    assert_same_run(train(config, tmp_path / "straight"), mlgym.resume(tmp_path / "run", workers=0, quiet=True))


def test_f6_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()  # permissions would not stop root
    config = write_config(tmp_path, small(tmp_path))
    outcome = invoke("run", "--config", config, "--out", tmp_path / "file" / "run", "--workers", 0)
    assert outcome.exit_code == 2
    assert f"Cannot write to the run folder {tmp_path / 'file' / 'run'}" in outcome.stderr


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    config = small(
        folder,
        epochs=8,
        checkpoint_seconds=0.01,
        model={"use": "mlp", "hidden": sweep([8], [6, 4]), "dropout": 0.2},
        optimizer={"use": "adam", "lr": sweep(0.1, 0.01)},
        scheduler={"use": "step_lr", "step_size": 2, "gamma": 0.5},
        early_stopping={"use": "patience", "epochs": 2},
        validation={"use": "cv", "folds": 3},
    )
    run = ("run", "--config", write_config(folder, config), "--workers", 2, "--device", "cpu", "--out")
    assert cli(*run, folder / "run").returncode == 0
    return run, mlgym.load(folder / "run")


@pytest.mark.parametrize("number", range(ROUNDS))
def test_kills_at_random_moments_change_no_bit(tmp_path, unbroken, number):
    """Even rounds kill the command, and odd ones its workers or their fork server."""
    (run, straight), generator, folder = unbroken, random.Random(number), tmp_path / "run"
    epoch = generator.randrange(len(events(straight.folder, "epoch")) - 2)
    with started(*run, folder) as process:
        wait_until(lambda: logged(folder) > 3 and len(events(folder, "epoch")) >= epoch)
        time.sleep(generator.uniform(0, 0.01))
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(process.pid)
            servers = parent.children()
            workers = [worker for server in servers for worker in server.children()]
            for victim in [[parent], workers, [parent], servers][number % 4]:
                victim.kill()
        process.communicate(timeout=120)
    assert (process if number % 2 else cli("resume", folder)).returncode == 0
    assert_same_run(straight, mlgym.load(folder))
    print(
        f"round {number}: {len(events(folder, 'start')) - len(events(straight.folder, 'start'))} stacks started again"
    )


def test_the_fork_server_uses_neither_cuda_nor_threads_before_it_forks():
    script = """
import os, torch
torch.cuda.is_available = torch.cuda.device_count = torch.cuda._lazy_init = None
from mlgym.execution.local import worker
worker.serve = lambda _: os._exit(len(os.listdir("/proc/self/task")) - 1)
worker.main()
"""
    outcome = subprocess.run(
        [sys.executable, "-c", script, "1", "server"], env=WORKER_DEFAULTS | os.environ, capture_output=True
    )
    assert outcome.returncode == 0, outcome.stderr


def test_a_default_timeout_for_sockets_does_not_disturb_the_workers(tmp_path):
    socket.setdefaulttimeout(60)
    try:
        assert train(small(tmp_path), tmp_path / "run", workers=1).jobs()["status"].tolist() == ["done"]
    finally:
        socket.setdefaulttimeout(None)


def test_a_death_is_seen_while_a_fork_holds_the_connection_and_others_keep_reporting(tmp_path):
    died, back = str(tmp_path / "died"), str(tmp_path / "back")

    @mlgym.register("early_stopping", "waits_for_the_other")
    def waits_for_the_other(values, higher_is_better, dies: bool):
        if not dies:
            return Path(back).exists()
        if not Path(died).exists():
            Path(died).touch()
            if not os.fork():
                time.sleep(600)
            os._exit(1)
        Path(back).touch()
        return True

    stopping = {"use": "waits_for_the_other", "dies": sweep(False, True)}
    config = small(tmp_path, epochs=5000, early_stopping=stopping, checkpoint_seconds=600)
    results = train(config, tmp_path / "run", workers=2, stack=False)
    assert all(job.result.stopped_early for job in results.state.jobs.values())


def test_spawned_workers_are_not_forked_and_give_the_same_bits_after_a_death(tmp_path, monkeypatch):
    """This is how workers start on macOS. The data is large enough to be mapped from the shared file."""
    died, coordinator = str(tmp_path / "died"), os.getpid()

    @mlgym.register("early_stopping", "dies_once")
    def dies_once(values, higher_is_better):
        if os.getpid() != coordinator and len(values) == 2:
            assert os.getppid() == coordinator
            if not Path(died).exists():
                Path(died).touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return False

    config = small(tmp_path, data=blobs(tmp_path, features=2000), early_stopping="dies_once", checkpoint_seconds=0)
    inline = train(config, tmp_path / "inline")
    monkeypatch.setenv("MLGYM_START_METHOD", "spawn")
    before = psutil.Process().children()
    assert_same_run(inline, train(config, tmp_path / "run", workers=1))
    assert "SIGKILL" in events(tmp_path / "run", "note")[0]["text"]
    assert set(psutil.Process().children()) <= set(before)
