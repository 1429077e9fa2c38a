import csv
import io
import json
import math
import re
import subprocess
import sys
from typing import get_args

import pytest

from mlgym.core.errors import InputError
from mlgym.reports.formats import By, Format, closing_report, render
from mlgym.runs.state import RunState
from support.events import Log, cv, fold, nested

METRICS = [f"{split}/{name}" for split in ("val", "test") for name in ("loss", "auroc", "aupr", "f1")]


def scores(job, epoch):
    return {name: int(job["config"][1:]) / 100 + job["seed"] / 7 + index / 11 for index, name in enumerate(METRICS)}


def finished(configs, **settings):
    log = Log(configs, **settings)
    log.train(log.trials, scores)
    return log


def named(value):
    return finished([{"name": value}]).state()


def test_f20_json_and_csv_keep_nan_and_infinities():
    log = Log([{}])
    log.train(log.trials, lambda job, epoch: {"val/auroc": math.nan, "val/loss": math.inf, "val/f1": -math.inf})
    expected = {"val/auroc": "NaN", "val/loss": "Infinity", "val/f1": "-Infinity"}
    for by in ("job", "epoch"):
        assert json.loads(render(log.state(), by, "json"), parse_constant=pytest.fail)[0]["metrics"] == expected
        assert next(csv.DictReader(io.StringIO(render(log.state(), by, "csv")))).items() >= expected.items()


@pytest.mark.parametrize("value", ["=1+1", "+1", "-1+2", "@SUM(A1)", " =1", "\t=1"])
def test_csv_text_is_never_a_formula(value):
    (row,) = csv.DictReader(io.StringIO(render(finished([{value: value, "shift": -1}]).state(), "job", "csv")))
    assert [(name[0], cell[0]) for name, cell in row.items() if name.endswith(value.strip())] == [("'", "'")]
    assert row["shift"] == "-1"


def test_names_stay_text():
    for format in ("table", "csv", "markdown", "latex"):
        assert render(named("\x1b[2J\r\n\x9b\u202e"), "job", format).replace("\n", "").isprintable()
    assert r"a_b \| \<i\> \_c\_ \*\[x\](y)\`" in render(named("a_b | <i> _c_ *[x](y)`"), "job", "markdown")
    latex = render(named(r"\input{x} 5% a_b & #$^~"), "job", "latex")
    assert r"\textbackslash{}input\{x\} 5\% a\_b \& \#\$\textasciicircum{}\textasciitilde{}" in latex
    lines = render(finished([{"name": "猫猫猫"}, {"name": "abcdef"}]).state(), "job").replace("猫", "xx").splitlines()
    assert len(set(map(len, lines))) == 1


@pytest.mark.parametrize("width", [10, 40, 100])
def test_a_narrow_terminal_loses_no_digits(width):
    state = finished([{"optimizer.lr": 0.000123456}, {"optimizer.lr": 0.1}], seeds=[0, 1]).state()
    narrow, wide = (render(state, "config", width=columns) for columns in (width, 1000))
    assert sorted(re.findall(r"\d+\.\d+", narrow)) == sorted(re.findall(r"\d+\.\d+", wide))
    assert "0.000123456" in narrow
    assert max(map(len, narrow.splitlines())) <= max(width, 40)


def test_top_keeps_the_best():
    log = finished([{"width": index} for index in range(12)])
    state = log.state()

    def top(by, key):
        return [row[key] for row in json.loads(render(state, by, "json", top=2))]

    assert top("config", "config") == top("job", "config") == ["c11", "c10"]
    assert set(top("epoch", "job")) == set(log.trials[-2:])
    best, results = closing_report(state, 100).split("Results of holdout, for width=11")
    assert "The best 10 of 12 configs by val/auroc" in best
    assert "test" not in best
    assert re.search(rf"\ntest +{0.11 + 5 / 11:.4f}", results)
    assert "The positive class is 'ill', base rate 25%. f1 is binary." in results
    assert "Rows: train 60, val 20, test 20." in results
    with pytest.raises(InputError, match="Did you mean 'config'"):
        render(state, "configs")


@pytest.mark.parametrize("format", ["table", "markdown", "latex"])
def test_plain_cv_is_labelled_a_selection_score(format):
    log = Log([{"width": 1}, {"width": 2}], cv(3))
    log.train(log.trials, lambda job, epoch: {"val/auroc": 0.9})
    text = render(log.state(), "summary", format)
    assert "val (selection)" in text
    assert "a selection score, not a test score" in text


def test_every_view_works_at_every_moment_of_a_run():
    log = Log([{"model": "a"}, {"model": "b"}], nested(3, 2), epochs=1)
    log.train(log.trials, scores)
    log.train(log.queue(["c0", "c1"], [6, 7]), scores)
    log.fail(log.queue(["c0"], [8]), "Traceback:\n  ...\nRuntimeError: out of memory\n")
    for length in range(1, len(log.events) + 1):
        state = RunState(log.events[:length])
        for by in get_args(By):
            texts = {format: render(state, by, format) for format in get_args(Format)}
            assert isinstance(json.loads(texts["json"]), list)
        assert max(map(len, closing_report(state, 100).splitlines())) <= 100
    report = closing_report(state, 100)
    assert "There is no estimate, since 1 of 3 outer folds" in report
    assert "1 job (c0-f8-s0): RuntimeError: out of memory" in report
    assert "±" not in report.partition("Results of")[2].partition("Incomplete")[0]


def test_reports_import_no_heavy_library(tmp_path):
    script = (
        "import pathlib, sys; from mlgym.reports import formats; from mlgym.runs import state;"
        "formats.closing_report(state.RunState.read(pathlib.Path(sys.argv[1])));"
        "print({'torch', 'pandas', 'scipy', 'sklearn', 'rich', 'matplotlib'} & set(sys.modules))"
    )
    folder = finished([{"width": 1}, {"width": 2}]).write(tmp_path)
    assert subprocess.check_output([sys.executable, "-c", script, folder], text=True) == "set()\n"


def test_data_that_failed_to_load_is_reported():
    log = Log([{"model": "a"}, {"model": "b"}], [fold()], data={})
    log.fail(log.trials, "OSError: no such disk")
    report = closing_report(log.state())
    assert "OSError: no such disk" in report
    assert "Rows" not in report


def test_a_column_keeps_to_one_notation():
    log = Log([{"width": 1}, {"width": 2}], seeds=[0, 1])
    values = {"c0": {"val/auroc": 0.5, "val/loss": 0.25}, "c1": {"val/auroc": 0.0002, "val/loss": 5e16}}
    log.train(log.trials, lambda job, _: values[job["config"]])
    for by in ("job", "config", "epoch"):
        assert {"0.5000", "0.0002", "2.500e-01", "5.000e+16"} <= set(render(log.state(), by).split())


def test_a_small_difference_is_written_as_its_interval_is():
    log = Log([{"model": "a"}, {"model": "b"}], cv(3))
    gaps = [0.02, -0.02, 0.0003]
    log.train(log.trials, lambda job, _: {"val/auroc": 0.5 + (job["config"] == "c0") * gaps[job["fold"]]})
    assert re.search(r" 0\.0001 +-0\.0\d{3} to 0\.0\d{3} ", render(log.state()))


@pytest.mark.parametrize(
    "validator, folds, title",
    [
        ("given", None, "the data's own splits"),
        ("by_site", cv(3), "cross-validation (by_site)"),
        ("cv", cv(3), "cross-validation"),
    ],
)
def test_the_title_names_the_validator(validator, folds, title):
    log = finished([{}], folds=folds)
    log.events[1]["experiments"][0]["validator"] = validator
    assert render(log.state()).startswith(f"Results of {title}\n")


@pytest.mark.parametrize(
    "data, by, said",
    [
        ({"group": "patient"}, None, "by group (patient)"),
        ({"time": "day"}, None, "in time order (day)"),
        ({"group": "patient", "time": "day"}, "time", "in time order (day)"),
        ({"group": "patient"}, "random", "at random"),
        ({}, "group", "by group"),
    ],
)
def test_the_notes_say_how_rows_were_divided(data, by, said):
    log = finished([{}])
    log.events[1]["configs"][0]["blueprint"] |= {
        "data": {"use": "data/open_set", "source": {"use": "data/table", **data}},
        "validation": {"use": "validator/holdout", "by": by},
    }
    log.events[1]["experiments"][0]["data"]["default_rule"] = next(iter(data), "stratified")
    assert f"The validator divided rows {said}." in render(log.state())


def test_latex_makes_no_ligatures_of_a_name():
    assert "a-{}-b !{`}" in render(named("a--b !`"), "job", "latex")


def test_a_winner_that_diverged_is_pointed_out():
    log = Log([{}])
    log.train(log.trials, lambda *_: {"val/auroc": 0.5, "val/loss": math.nan})
    assert "its training probably diverged" in render(log.state())
