"""A run folder with damaged files or log lines is mended by the command that its error names."""

import json
import re
import shlex
import shutil

import pytest

import mlgym
from mlgym.runs.failures import headline
from mlgym.runs.repair import repair
from support.outside import ROOT
from support.runs import assert_same_run, events, invoke, small, sweep, train, write_config


def follow_advice(message):
    arguments = shlex.split(re.search(r": mlgym (.*)$", message)[1])
    outcome = invoke(*arguments)
    assert outcome.exit_code == 0, outcome.output
    return outcome


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[-3] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("checkpointing", ["last", "best"])
@pytest.mark.parametrize("harm", [flip_a_byte, lambda path: path.unlink()], ids=["damaged", "deleted"])
@pytest.mark.parametrize(("kind", "method"), [("weights", "model"), ("predictions", "predictions")])
def test_a_lost_file_is_made_again(tmp_path, kind, method, harm, checkpointing):
    config = small(tmp_path, seed=sweep(0, 1), batch_size=sweep(16, 32), checkpointing=checkpointing)
    whole = train(config, tmp_path / "whole")
    folder = shutil.copytree(whole.folder, tmp_path / "a run")
    job = whole.best_job
    harm(folder / getattr(whole.state.jobs[job].result, kind))
    with pytest.raises(mlgym.InputError, match=f"{kind}/.* is (damaged|missing)") as raised:
        getattr(mlgym.load(folder), method)()
    if checkpointing == "last":
        follow_advice(str(raised.value))
    else:
        train(config, folder)
    mended = mlgym.load(folder)
    assert_same_run(whole, mended)
    assert mended.predictions().equals(whole.predictions())
    trained_again = len(events(folder, "epoch")) - len(events(whole.folder, "epoch"))
    assert trained_again == (0 if checkpointing == "last" else 4)  # and never the other stack


def test_a_damaged_copy_does_not_hide_the_file_in_the_storage(tmp_path):
    whole = train(small(tmp_path, storage=str(tmp_path / "storage")), tmp_path / "run")
    shutil.copytree(next((tmp_path / "storage/runs").iterdir()), whole.folder, dirs_exist_ok=True)  # as a pull does
    flip_a_byte(next((whole.folder / "weights").iterdir()))
    with pytest.raises(mlgym.InputError) as raised:
        whole.model()
    follow_advice(str(raised.value))
    assert mlgym.load(whole.folder).model()


def test_a_lost_kept_epoch_is_trained_again(tmp_path):
    results = train(small(tmp_path, checkpointing="every_epoch"), tmp_path / "run")
    before = results.model(epoch=2).state_dict()
    flip_a_byte(results.folder / results.state.jobs[results.best_job].kept[2])
    with pytest.raises(mlgym.InputError) as raised:
        results.model(epoch=2)
    follow_advice(str(raised.value))
    after = mlgym.load(results.folder).model(epoch=2).state_dict()
    assert all(before[name].equal(after[name]) for name in before)


@pytest.mark.parametrize("search", ["grid", {"use": "halving", "factor": 2}], ids=["grid", "halving"])
def test_any_damaged_line_is_mended(tmp_path, search):
    optimizer = {"use": "adam", "lr": sweep(0.001, 0.03)}
    config = small(tmp_path, epochs=2, optimizer=optimizer, search=search, validation={"use": "cv", "folds": 2})
    whole = train(config, tmp_path / "whole")
    lines = (whole.folder / "events.jsonl").read_bytes().splitlines(keepends=True)
    for number, line in enumerate(lines[:-1]):
        kind, folder = json.loads(line)["type"], shutil.copytree(whole.folder, tmp_path / f"run {number}")
        harmed = [line[:20] + b"\0\xff" + line[20:], b"", b"{}\n"][number % 3]
        damaged = b"".join([*lines[:number], harmed, *lines[number + 1 :]])
        (folder / "events.jsonl").write_bytes(damaged)
        refused = invoke("results", folder)
        assert refused.exit_code == 2, kind
        advice = follow_advice(refused.stderr.strip()).stdout.strip()
        assert (folder / "events.damaged-1.jsonl").read_bytes() == damaged
        assert invoke("results", folder).exit_code == 0, kind
        if kind in ("launch", "plan"):
            assert "Run the config again" in advice
            train(config, folder)
        else:
            follow_advice(advice)
        mended = mlgym.load(folder)
        assert mended.best_job == whole.best_job, kind
        assert mended.jobs().filter(regex="job|/").equals(whole.jobs().filter(regex="job|/")), kind
        if kind != "epoch":
            assert_same_run(whole, mended)
        if kind != "epoch" or search == "grid":  # nothing is trained again
            assert len([e for e in events(folder, "epoch") if e["metrics"]]) <= len(events(whole.folder, "epoch")), kind
        assert all(len(job.history) == job.result.trained for job in mended.state.jobs.values())


def test_repair_leaves_a_whole_log_alone_and_keeps_all_else_of_format_1(tmp_path):
    for log in (ROOT / "tests/fixtures/format-1").rglob("events.jsonl"):
        folder = shutil.copytree(log.parent, tmp_path / log.parent.name)
        assert "is whole" in repair(folder)
        lines = log.read_bytes().splitlines(keepends=True)
        (folder / log.name).write_bytes(b"".join([*lines[:3], b"junk\n", *lines[3:]]))
        repair(folder)
        assert (folder / log.name).read_bytes().splitlines(keepends=True)[:-1] == lines
    assert list(tmp_path.iterdir())


EXITS = """
import sys, torch, mlgym

@mlgym.register("model", "exits")
class Exits(torch.nn.Linear):
    def __init__(self, after: int):
        super().__init__(6, 2)
        self.after, self.calls = after, 0

    def forward(self, x):
        self.calls += 1
        if self.calls > self.after >= 0:
            sys.exit(3)
        return super().forward(x)
"""


@pytest.mark.parametrize("workers", [0, 1])
def test_sys_exit_in_a_forward_fails_that_job_only(tmp_path, workers):
    (tmp_path / "exits.py").write_text(EXITS)
    config = small(
        tmp_path, plugins=["exits.py"], seed=sweep(0, 1), model={"use": "exits", "after": sweep(0, 1, 12, -1)}
    )
    outcome = invoke("run", "-c", write_config(tmp_path, config), "--out", tmp_path / "run", "--workers", workers)
    assert outcome.exit_code == 1
    assert "SystemExit: 3" in outcome.stdout
    assert mlgym.load(tmp_path / "run").jobs()["status"].tolist() == ["failed"] * 6 + ["done"] * 2


def test_the_summary_shows_a_long_messages_first_line(tmp_path):
    @mlgym.register("early_stopping", "wordy")
    def wordy(values, higher_is_better):
        try:
            raise KeyError("the cause")
        except KeyError as error:
            raise ValueError("what went wrong\n  a detail\nand an afterthought") from error

    report = repr(mlgym.run(small(tmp_path, early_stopping="wordy"), tmp_path / "run", workers=0, quiet=True))
    assert "ValueError: what went wrong" in report
    assert "afterthought" not in report
    assert headline("The worker exited.\nMore.") == "The worker exited."


def test_a_workers_note_reaches_the_terminal_and_the_closing_report(tmp_path):
    results = train(small(tmp_path), tmp_path / "run")
    for file in (results.folder / "checkpoints").iterdir():
        flip_a_byte(file)
    outcome = invoke("resume", results.folder, "--epochs", 5, "--workers", 1)
    assert "is damaged" in outcome.stderr
    assert "is damaged" in " ".join(outcome.stdout.split())
