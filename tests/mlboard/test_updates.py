"""What an update costs, on the wire and on disk."""

import random

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlboard.changes import patch
from mlgym.remote.push import push
from mlgym.runs.log import LOG_NAME, EventLog, read_events
from mlgym.runs.repair import repair
from mlgym.runs.state import RunState
from support.board import lines
from support.events import Log


def patched(old, change):
    """As docs/board-api.md describes it."""
    if change is None:
        return old
    if isinstance(change, dict):
        return {key: patched(value, change.get(key)) for key, value in old.items()}
    if len(change) == 1:
        return change[0]
    order, changes = change
    sources = range(order) if isinstance(order, int) else order
    return [patched(old[s] if 0 <= s < len(old) else None, changes.get(str(at))) for at, s in enumerate(sources)]


documents = st.recursive(
    st.none() | st.integers(0, 3),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.lists(st.fixed_dictionaries({"job": st.sampled_from("abc"), "x": inner}), max_size=4)
        | st.dictionaries(st.sampled_from("xy"), inner)
    ),
    max_leaves=8,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(documents, documents)
def test_a_patch_gives_the_new_answer(old, new):
    assert patched(old, patch(old, new)) == new


def test_an_update_carries_only_what_changed(server, name):
    values = random.Random(0)
    log = Log([{"lr": number} for number in range(500)], epochs=2, name=name)
    for first in range(0, 500, 10):
        log.train(log.trials[first : first + 10], lambda *_: {"val/auroc": values.random(), "val/loss": 1})
    questions = [("GET", "jobs", None), ("POST", "analysis", {}), ("POST", "curves", {"metric": "val/auroc"})]

    def ask(method, path, query, since):
        return server.http.request(method, f"/api/runs/{name}/{path}", json=query, headers={"MLboard-Since": since})

    with EventLog(server.root / name) as writer:
        writer.extend(lines(log.events[:-2]))
        firsts = [ask(*question, "none") for question in questions]
        writer.extend(lines(log.events[-2:]))
        for question, first in zip(questions, firsts, strict=True):
            update, whole = (ask(*question, first.headers["MLboard-Answer"]) for _ in range(2))
            assert "MLboard-Patches" not in whole.headers  # that answer has been used up
            assert patched(first.json(), update.json()) == whole.json()
            assert len(update.content) < len(whole.content) / 8


def test_a_lone_jobs_points_take_25_bytes_and_read_back_as_whole_events(server, name, tmp_path):
    values, names = random.Random(0), ["train/loss", "val/loss", "val/auroc", "val/aupr", "val/f1"]
    log = Log([{}], epochs=1000, name=name)
    log.train(log.trials, lambda *_: {name: values.random() for name in names})
    log.events[500]["metrics"]["val/f1"] = ["NaN"]
    log.events[600]["metrics"] |= {"logged": [1.0]}
    with EventLog(tmp_path / name) as writer:
        writer.append(*log.events)
    assert (tmp_path / name / LOG_NAME).stat().st_size / (1000 * len(names)) < 25
    assert read_events(tmp_path / name)[0] == log.events
    push(tmp_path / name, server.url)
    with server.board.socket(f"/api/runs/{name}-{name}/events?from=20&follow=false") as socket:
        assert [orjson.loads(line) for message in socket for line in message.splitlines()] == log.events[20:]
    [line] = server.curves(f"{name}-{name}", metric="val/loss")["series"]
    assert line["values"] == [event["metrics"]["val/loss"][0] for event in log.events if event["type"] == "epoch"]
    assert server.get(f"/{name}-{name}/jobs", at=305)[0]["trained"] == 300


def lone_job():
    log = Log([{}], epochs=120)
    log.train(log.trials, lambda _, epoch: {"val/auroc": epoch, "val/loss": -epoch})
    log.events[0] |= {"settings": {}, "base_from_here": "."}  # a repair keeps only events with all their fields
    log.events[1]["study"], log.events[4]["batch"] = {"search": {"use": "search/grid"}}, 0
    return log


@pytest.mark.parametrize("epoch", [1, 2, 50, 102])  # all but the 50th are written whole
def test_a_damaged_line_costs_a_lone_job_only_that_epoch(tmp_path, epoch):
    log = lone_job()
    with EventLog(tmp_path) as writer:
        writer.append(*log.events)
    stored = (tmp_path / LOG_NAME).read_bytes().splitlines(keepends=True)
    stored[next(event["seq"] for event in log.events if event.get("epoch") == epoch)] = b"\0\0\n"
    (tmp_path / LOG_NAME).write_bytes(b"".join(stored))
    repair(tmp_path)
    curve = RunState.read(tmp_path).jobs[log.trials[0]].history.curve("val/loss")
    np.testing.assert_array_equal(curve, [np.nan if at == epoch else -at for at in range(1, 121)])


@pytest.mark.parametrize("torn", [b"", b'{"seq":60,"type":"next","row":[1,5'])
def test_a_log_and_its_board_go_on_after_a_short_line(server, name, torn):
    events, folder = lone_job().events, server.root / name
    with EventLog(folder) as writer:
        writer.append(*events[:60])
    with (folder / LOG_NAME).open("ab") as file:
        file.write(torn)
    assert server.get(f"/{name}/jobs")[0]["trained"] == 55
    with EventLog(folder) as writer:
        assert writer.next_seq == 60
        writer.append(*events[60:])
    assert read_events(folder)[0] == events
    assert server.curves(name, metric="val/auroc")["series"][0]["values"] == list(range(1, 121))
