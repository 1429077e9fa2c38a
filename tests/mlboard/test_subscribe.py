import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import orjson
import pytest
from websockets.exceptions import ConnectionClosedError

from mlgym.runs.log import LOG_NAME, EventLog
from support.board import lines, scores, sweep
from support.outside import require


def receive(socket, count):
    events = []
    while len(events) < count:
        events += map(orjson.loads, socket.recv(30).splitlines())
    return events


def test_a_subscriber_gets_replay_from_its_position_and_then_live_events(server, name):
    events = sweep(name).events
    with EventLog(server.root / name) as log:
        log.extend(lines(events[:6]))
        with server.board.socket(f"/api/runs/{name}/events?from=2") as socket:
            assert receive(socket, 4) == events[2:6]
            log.extend(lines(events[6:]))
            assert receive(socket, len(events) - 6) == events[6:]
            sweep("replaced", epochs=9).write(server.root / name)
            with pytest.raises(ConnectionClosedError, match="4400"):
                socket.recv(30)


def test_f23_sixteen_writers_and_a_reader_never_block_and_a_torn_tail_is_tolerated(server, name):
    events = sweep(name, epochs=10).events

    def write(number):
        with EventLog(server.root / name / str(number)) as log:
            for count, line in enumerate(lines(events), 1):
                log.extend([line])
                if count % 4 == 0:
                    assert server.get(f"/{name}~{number}")["events"] == count

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(write, range(16)))
    folder = server.root / name / "0"
    (folder / LOG_NAME).write_bytes((folder / LOG_NAME).read_bytes()[:-9])
    assert server.get(f"/{name}~0")["status"] == "interrupted"
    with server.board.socket(f"/api/runs/{name}~0/events") as socket:
        assert receive(socket, len(events) - 1) == events[:-1]
        with EventLog(folder) as log:
            log.extend(lines(events[-1:]))
        assert receive(socket, 1) == events[-1:]


def test_a_subscriber_that_reads_nothing_holds_up_no_other(server, name):
    log = sweep(name)
    for _ in range(60):
        log.add("note", text="x" * 1_000_000)  # more than all buffers on the way hold
    log.write(server.root / name)
    path = f"/api/runs/{name}/events"
    with server.board.socket(path) as slow, server.board.socket(path) as quick:
        assert receive(quick, len(log.events)) == log.events
        assert receive(slow, len(log.events)) == log.events
    (server.root / name / LOG_NAME).unlink()


def test_tensorboard_reads_the_export_without_the_epochs_that_were_trained_again(server, name, tmp_path):
    require(find_spec("tensorboard"), "the tensorboard extra is not installed")
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    log = sweep(name, finish=False)
    log.add("start", stack=1, jobs=log.trials, device="cpu", epoch=1, epochs=[1] * 6)
    log.add("epoch", stack=1, jobs=log.trials, epoch=2, seconds=1, metrics={"val/auroc": ["Infinity"] * 6})
    log.write(server.root / name)
    subprocess.run([sys.executable, "-m", "mlboard.tensorboard_export", server.board.link(name), tmp_path], check=True)
    assert len(list(tmp_path.iterdir())) == 6
    [folder] = tmp_path.glob("optimizer.lr=0.001,model.width=16,*")
    read = [(point.step, point.value) for point in EventAccumulator(str(folder)).Reload().Scalars("val/auroc")]
    assert read == [(1, pytest.approx(scores(log.jobs["c5-f0-s0"], 1)["val/auroc"])), (2, float("inf"))]
