import hashlib
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import quote

import httpx
import numpy as np
import orjson
import pytest

import mlgym
from mlgym.core.errors import InputError, MLgymError
from mlgym.remote import push as push_module
from mlgym.remote.launch import start_board
from mlgym.remote.links import Board, board_url
from mlgym.remote.pull import pull
from mlgym.remote.push import push, pushing
from mlgym.runs.log import LOG_NAME, EventLog
from support.board import Server, contents, lines, sweep, until, write_with_files
from support.runs import small, train


def copy_on(server, name):
    return next(server.root.glob(f"*-{name}"), server.root / name / "absent")


def note(folder, text):
    with EventLog(folder) as log:
        log.append({"type": "note", "text": text})


@contextmanager
def session(server, name):
    """A new run's push, past the greeting."""
    with server.board.socket(f"/api/push/{name}?name={name}") as socket:
        assert orjson.loads(socket.recv(30))["next"] == 0
        socket.send(orjson.dumps({"bytes": 0, "sha256": hashlib.sha256().hexdigest()}))
        yield socket, orjson.loads(socket.recv(30))["session"]


def test_a_run_travels_to_the_board_and_on_to_another_machine(server, name, tmp_path, monkeypatch):
    write_with_files(sweep(name), tmp_path / "here")
    link = push(tmp_path / "here", server.url)
    assert push(tmp_path / "here", server.url) == link
    monkeypatch.chdir(tmp_path)
    there = pull(f"{link}&page=curves")
    assert contents(there) == contents(copy_on(server, name)) == contents(tmp_path / "here")
    note(there, "resumed")
    push(there, board_url(link))
    assert contents(pull(link, tmp_path / "here")) == contents(there)


def test_a_copy_predicts_without_the_storage_of_the_original(server, tmp_path):
    config = small(tmp_path, storage=str(tmp_path / "store"), epochs=1)
    original = train(config, tmp_path / "here")
    x = np.load(config["data"]["path"])["x"]
    expected = original.predict(x), original.predictions()
    copy = mlgym.load(pull(push(tmp_path / "here", server.url), tmp_path / "there"))
    shutil.rmtree(tmp_path / "store")
    assert copy.predict(x).equals(expected[0]) and copy.predictions().equals(expected[1])


def test_diverged_histories_are_refused_both_ways(server, name, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    write_with_files(sweep(name), first)
    link = push(first, server.url)
    pull(link, second)
    note(first, "one")
    note(second, "two")
    push(first, server.url)
    (second / "weights/1.safetensors").write_bytes(b"other weights")
    before = contents(second)
    with pytest.raises(InputError, match="diverged"):
        push(second, server.url)
    with pytest.raises(InputError, match="another history"):
        pull(link, second)
    assert (contents(copy_on(server, name)), contents(second)) == (contents(first), before)


def test_a_second_machine_cannot_join_a_live_push(server, name, tmp_path):
    messages, events = [], lines(sweep(name, finish=False).events)
    with EventLog(tmp_path / "a") as log, pushing(tmp_path / "a", [server.url], messages.append):
        log.extend(events)
        until(lambda: contents(copy_on(server, name)) == contents(tmp_path / "a"))
        with pytest.raises(InputError, match="still running"):
            pull(server.board.link(f"a-{name}"), tmp_path / "b")
        note(sweep(name, finish=False).write(tmp_path / "b"), "elsewhere")
        with pytest.raises(MLgymError, match="another process"):
            push(tmp_path / "b", server.url)
    assert (messages, contents(copy_on(server, name))) == ([], contents(tmp_path / "a"))


def test_pushing_to_the_board_that_serves_the_folder_changes_nothing(server, name):
    messages, log = [], sweep(name)
    with EventLog(server.root / name) as writer:
        writer.extend(lines(log.events))
        with pushing(server.root / name, [server.url], messages.append):
            pass
    assert (messages, copy_on(server, name).exists()) == ([], False)


def test_f24_a_killed_or_stalled_board_catches_up_without_gaps_or_duplicates(server, name, tmp_path, monkeypatch):
    messages, folder = [], tmp_path / "run"
    events = lines(sweep(name, epochs=40, finish=False).events)
    monkeypatch.setattr(push_module, "RETRY_SECONDS", 0.05)
    with Server(tmp_path / "board") as flaky, EventLog(folder) as log:
        with pushing(folder, [flaky.url, server.url], messages.append):
            log.extend(events[:10])
            until(lambda: contents(copy_on(flaky, name)) == contents(folder))
            flaky.kill()
            with (copy_on(flaky, name) / LOG_NAME).open("ab") as torn:
                torn.write(events[10][:30])
            log.extend(events[10:20])
            until(lambda: messages and contents(copy_on(server, name)) == contents(folder))
            flaky.start()
            until(lambda: contents(copy_on(flaky, name)) == contents(folder))
            flaky.process.send_signal(signal.SIGSTOP)
            log.extend(events[20:])
            until(lambda: contents(copy_on(server, name)) == contents(folder))
            monkeypatch.setattr(push_module, "FLUSH_SECONDS", 1.0)
        assert f"mlgym push {folder} {flaky.url}" in messages[-1]
        flaky.kill()
        push(folder, flaky.start().url)
        assert contents(copy_on(flaky, name)) == contents(folder)


def test_the_board_lets_go_of_replaced_checkpoints(server, name, tmp_path):
    log = sweep(name, finish=False)
    (tmp_path / "checkpoints").mkdir()
    for epoch in (1, 2, 3, 4):
        key = f"checkpoints/{epoch}.safetensors"
        for old in (tmp_path / "checkpoints").iterdir():
            old.unlink()
        (tmp_path / key).write_bytes(b"state")
        log.add("checkpoint", stack=1, jobs=log.trials, key="checkpoints/gone.safetensors", epoch=epoch, batch=0)
        log.add("checkpoint", stack=1, jobs=log.trials, key=key, epoch=epoch, batch=0)
        log.end("interrupted")
        push(log.write(tmp_path), server.url)
        assert contents(copy_on(server, name)) == contents(tmp_path)


@pytest.mark.parametrize(
    "change", [{"seq": 7}, {"seq": 4}, {"type": "x"}, {"jobs": ["x"] * 6}, {"metrics": {"a": [1]}}]
)
def test_a_batch_with_a_gap_a_repeat_or_a_malformed_event_is_not_stored(server, name, change):
    events = sweep(name).events
    with session(server, name) as (socket, _):
        socket.send(b"".join(lines(events[:4])))
        assert orjson.loads(socket.recv(30))["next"] == 4
        socket.send(b"".join(lines([events[4], events[5] | change])))
        assert orjson.loads(socket.recv(30))["type"] == "refused"
    assert (copy_on(server, name) / LOG_NAME).read_bytes() == b"".join(lines(events[:4]))
    assert server.get(f"/{name}-{name}")["events"] == 4


def test_uploads_need_a_session_and_stay_in_the_folder(server, name):
    with session(server, name) as (_, ticket):
        for key in ("code/0/../../../out", LOG_NAME):
            assert (
                server.http.put(f"/api/sessions/{ticket}/files/{quote(key, safe='')}", content=b"x").status_code == 400
            )
        assert server.http.put("/api/sessions/none/files/weights/a.safetensors", content=b"x").status_code == 503
    assert contents(copy_on(server, name)) == {LOG_NAME: b""}


def test_mistakes_name_their_cause(server, tmp_path):
    with pytest.raises(InputError, match="starts with http"):
        push(tmp_path, "localhost:8765")
    with pytest.raises(InputError, match="not a run folder"):
        push(tmp_path, server.url)
    with pytest.raises(InputError, match="names no run"):
        pull(server.url, tmp_path)
    with pytest.raises(InputError, match="no run named absent"):
        pull(server.board.link("absent"), tmp_path)


def answers(link):
    board = Board.parse(link)
    try:
        return httpx.get(board.url + board.run_path, timeout=60).status_code == 200
    except httpx.TransportError:
        return False


def test_a_started_board_serves_its_run_and_stops_with_the_block(tmp_path):
    with start_board(tmp_path / "my run~1") as link:
        sweep().write(tmp_path / "my run~1")
        assert answers(link)
    assert not answers(link)


def test_a_started_board_dies_with_its_parent(tmp_path):
    code = (
        "import pathlib, sys\n"
        "from mlgym.remote.launch import start_board\n"
        "with start_board(pathlib.Path(sys.argv[1])) as link: input(link + '\\n')"
    )
    command = [sys.executable, "-c", code, sweep().write(tmp_path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as parent:
        link = parent.stdout.readline()
        assert answers(link)
        parent.kill()
    until(lambda: not answers(link))


def test_a_run_is_pushed_though_only_some_jobs_of_a_stack_track_a_split(server, name, tmp_path):
    log = sweep(name)
    log.events[5]["metrics"]["val/loss"][0] = None
    push(log.write(tmp_path), server.url)
    assert contents(copy_on(server, name)) == contents(tmp_path)
