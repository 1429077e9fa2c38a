import csv
import io
import json
import math
import os
import shutil
from pathlib import Path

import pytest
from pydantic import TypeAdapter
from sklearn.metrics import confusion_matrix, roc_auc_score

import mlboard
from mlboard import schema
from mlboard.openapi import schema_text
from mlgym.remote.launch import start_board
from mlgym.remote.links import Board
from mlgym.reports.tables import by_config, by_job, summary
from mlgym.runs.log import LOG_NAME, EventLog
from support.board import Server, lines, scores, sweep, until, write_with_files
from support.events import Log, nested


def listed(server, key):
    return until(lambda: next((run for run in server.get("") if run["id"] == key), None))


def test_the_frontends_copy_of_the_schema_is_current():
    stored = Path(mlboard.__file__).with_name("frontend") / "openapi.json"
    ours, theirs = json.loads(schema_text()), json.loads(stored.read_text())
    for document in (ours, theirs):
        del document["components"]["schemas"]["ValidationError"]  # FastAPI's own, which varies with its version
    assert ours == theirs, "run `python -m mlboard.openapi > openapi.json && npm run types` in mlboard/frontend"


def test_answers_fit_the_schema_and_equal_the_results(server, name):
    log = sweep(name, folds=nested(), seeds=(0, 1))
    write_with_files(log, server.root / name)
    job, state = log.trials[0], log.state()
    shapes = {
        "": schema.RunDetail,
        "/jobs": list[schema.JobRow],
        "/configs": list[schema.ConfigRow],
        "/configs/c0": schema.ConfigDetail,
        "/summary": list[schema.Summary],
        "/files": list[schema.StoredFile],
        f"/jobs/{job}": schema.JobDetail,
        f"/jobs/{job}/predictions": list[schema.SplitReport],
    }
    for path, shape in shapes.items():
        TypeAdapter(shape).validate_python(server.get(f"/{name}{path}"), strict=True)
    TypeAdapter(schema.Curves).validate_python(server.curves(name, metric="val/loss", group="config"), strict=True)
    for path, query, shape in (("analysis", {}, schema.Analysis), ("legend", {"metrics": ["val/loss"]}, schema.Legend)):
        TypeAdapter(shape).validate_python(server.post(f"/{name}/{path}", **query), strict=True)
    TypeAdapter(schema.SideBySide).validate_python(server.http.get(f"/api/compare?run={name}").json(), strict=True)
    assert server.get(f"/{name}/configs") == by_config(state)
    assert summary(state)[0].items() <= server.get(f"/{name}/summary")[0].items()
    assert all(
        stored.items() <= row.items() for stored, row in zip(by_job(state), server.get(f"/{name}/jobs"), strict=True)
    )


def test_progress_and_time_left_follow_the_writer(server, name):
    log = Log([{"lr": 1}, {"lr": 2}], epochs=4, name=name)
    log.train(log.trials[:1], scores)
    with EventLog(server.root / name) as writer:
        writer.extend(lines(log.events))
        run = server.get(f"/{name}")
        assert (run["status"], run["progress"], run["counts"]) == ("running", 0.5, {"done": 1, "queued": 1})
        assert run["seconds_left"] == 2.5  # as long as the first job took
    run = server.get(f"/{name}")
    assert (run["status"], run["seconds_left"]) == ("interrupted", None)


def test_f25_replayed_state_equals_live_state_for_that_sweep_only(server, name):
    sweep("other", epochs=2).write(server.root / f"{name}-other")
    log, live = sweep(name), {}
    with EventLog(server.root / name) as writer:
        for count, line in enumerate(lines(log.events), 1):
            writer.extend([line])
            live[count] = server.get(f"/{name}/jobs"), server.get(f"/{name}/summary")
    for at in (6, 3, 4, 10, 7, 9, 1, 8):
        assert (server.get(f"/{name}/jobs", at=at), server.get(f"/{name}/summary", at=at)) == live[at]
    assert {job["trained"] for job in server.get(f"/{name}/jobs")} == {3}


def test_f20_values_that_are_not_finite_stay_strict_json(server, name):
    log = Log([{"lr": number} for number in range(4)], name=name)
    odd = {"c0": math.nan, "c1": math.inf, "c2": -math.inf, "c3": 0.5}
    log.train(log.trials, lambda job, epoch: {"val/auroc": odd[job["config"]] if epoch > 1 else 0.25})
    log.write(server.root / name)
    rows = json.loads(server.http.get(f"/api/runs/{name}/jobs").text, parse_constant=pytest.fail)
    assert [row["metrics"]["val/auroc"] for row in rows] == ["NaN", "Infinity", "-Infinity", 0.5]
    lines = server.curves(name, metric="val/auroc")["series"]
    assert [line["values"] for line in lines] == [[0.25, 0.5, 0.5], *[[0.25, None, None]] * 3]
    assert server.get(f"/{name}")["best"] == 0.5


def test_f22_the_export_is_complete_and_the_chart_keeps_the_spike(server, name):
    log = Log([{}], epochs=14_000, name=name)
    log.train(log.trials, lambda _, epoch: {"val/loss": {7_777: 50.0, 9_001: -3.0}.get(epoch, 1.0)})
    log.write(server.root / name)
    export = server.http.get(f"/api/runs/{name}/results", params={"by": "epoch"}).text
    values = [float(row["val/loss"]) for row in csv.DictReader(io.StringIO(export))]
    assert (len(values), values[7_776]) == (14_000, 50)
    [line] = server.curves(name, metric="val/loss")["series"]
    assert len(line["values"]) <= 1000
    assert (min(line["values"]), max(line["values"])) == (-3, 50)
    zoomed = server.curves(name, metric="val/loss", first=7_776, last=7_778)
    assert (zoomed["epochs"], zoomed["series"][0]["values"]) == ([7_776, 7_777, 7_778], [1, 50, 1])


def test_a_damaged_run_is_named_and_harms_no_other(server, name):
    sweep(name).write(server.root / name / "good")
    bad = sweep(name).write(server.root / name / "bad")
    (bad / LOG_NAME).write_text('{"what": 1}\n')
    assert "damaged" in listed(server, f"{name}~bad")["error"]
    assert listed(server, f"{name}~good")["status"] == "done"
    assert server.http.get(f"/api/runs/{name}~bad/jobs").status_code == 400


def test_a_folder_that_is_used_again_shows_the_new_run(server, name):
    folder = sweep("first").write(server.root / name)
    assert server.get(f"/{name}")["config_name"] == "first"
    shutil.rmtree(folder)
    assert server.http.get(f"/api/runs/{name}").status_code == 404
    sweep("first").write(folder)
    server.get(f"/{name}")
    sweep("later", epochs=9).write(folder)
    assert {job["trained"] for job in server.get(f"/{name}/jobs")} == {9}


def test_confusion_and_roc_match_scikit_learn(server, name):
    rows = write_with_files(sweep(name), server.root / name)
    [report] = server.get(f"/{name}/jobs/c0-f0-s0/predictions")
    assert report["confusion"] == confusion_matrix(rows["target"], rows["label"]).tolist()
    assert report["roc"][0]["area"] == pytest.approx(roc_auc_score(rows["target"], rows["score"]))


def test_the_model_card_keeps_names_as_text_and_test_scores_apart(server, name):
    sweep().write(server.root / name / "<img src=x> [a](b)")
    card = server.http.get(f"/api/runs/{name}~<img src=x> [a](b)/jobs/c5-f0-s0/card").text
    assert card.startswith(rf"# Model card: {name}/\<img src=x\> \[a\](b)")
    untouched = card.split("## Scores on rows that decided nothing")[1].split("##")[0]
    assert "| test/auroc | 0.5 |" in untouched
    assert "val/" not in untouched


def test_a_folder_whose_name_is_not_unicode_harms_no_other(tmp_path):
    sweep().write(tmp_path / os.fsdecode(b"caf\xe9"))
    sweep().write(tmp_path / "plain")
    with Server(tmp_path) as server:
        assert [server.get(f"/{run['id']}")["status"] for run in server.get("")] == ["done", "done"]


def test_the_leaderboard_can_keep_to_some_metrics(server, name):
    log = sweep(name)
    log.write(server.root / name)
    best = by_config(log.state())[0]
    assert server.get(f"/{name}")["trial_metrics"] == list(best["metrics"])
    few = {"val/loss": best["metrics"]["val/loss"]}
    assert server.get(f"/{name}/configs", metric=["val/loss", "absent"])[0] == best | {"metrics": few}
    assert server.get(f"/{name}/configs/c5")["metrics"] == best["metrics"]


def stored_apart(root, store, run="sweep"):
    """A run with `storage` in its config, and the address of a job's predictions."""
    log = sweep(run)
    write_with_files(log, store / "runs" / run)
    log.events[0]["storage"] = str(store)
    return f"/api/runs/{log.write(root / 'apart').name}/jobs/c0-f0-s0/predictions"


def test_predictions_come_from_a_runs_storage_only_if_the_board_was_given_it(tmp_path):
    root, trusted, other = tmp_path / "root", tmp_path / "trusted", tmp_path / "other"
    with Server(root, "--storage", f"{trusted}/") as server:
        assert server.http.get(path := stored_apart(root, trusted)).json()[0]["rows"] == 200
        shutil.rmtree(trusted / "runs/sweep/predictions")
        assert "predictions/1.safetensors is missing" in server.http.get(path).json()["detail"]
        assert f"--storage {other}" in server.http.get(stored_apart(root, other)).json()["detail"]
        assert server.http.get(stored_apart(root, trusted, "../../other/runs/sweep")).status_code == 400


def test_the_board_that_a_run_starts_reads_that_runs_storage(tmp_path):
    path = stored_apart(tmp_path, tmp_path / "store")
    with start_board(tmp_path / "apart") as link, Board.parse(link).http() as http:
        assert http.get(path).json()[0]["rows"] == 200


def test_the_model_card_spells_out_control_characters_and_keeps_all_digits_of_a_setting(server, name):
    log = Log([{"lr": 0.123456789}], name=name)
    log.fail(log.trials, "ValueError: a\x1b[2J\u202e")
    log.write(server.root / name)
    card = server.http.get(f"/api/runs/{name}/jobs/c0-f0-s0/card").text
    assert card.replace("\n", "").isprintable()
    assert "| lr | 0.123456789 |" in card
    assert "## Error\n\n```text\nValueError: a" in card
