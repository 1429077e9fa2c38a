"""The pages in real Chromium, against a real server."""

import csv
import math
import re

from playwright.sync_api import expect

from mlgym.reports.comparison import comparison
from mlgym.runs.log import EventLog
from support.board import Server, lines, scores, sweep, write_with_files
from support.events import Log, cv, nested
from support.pages import button, column, download, region, visit


def test_an_empty_board_says_what_to_do_and_shows_a_run_when_it_comes(page, tmp_path):
    with Server(tmp_path, token="s3cret") as server:
        visit(page, server, token="s3cret")
        expect(page.get_by_text("No runs yet.")).to_be_visible()
        assert "s3cret" not in page.url
        sweep("arrival").write(tmp_path / "nested" / "arrival")
        page.get_by_role("link", name="arrival").press("Enter")
        expect(region(page, "Verdict")).to_contain_text("optimizer.lr 0.001model.width 16")
        page.go_back()
        expect(page.get_by_role("heading", name="Runs")).to_be_visible()


def test_f25_a_deep_link_and_a_saved_view_open_the_same_view_of_one_sweep(page, server, name):
    sweep(name).write(server.root / name)
    sweep("other", seeds=(0, 1)).write(server.root / f"{name}-other")
    visit(page, server, run=name, page="jobs")
    page.get_by_label("Filter jobs").fill("lr < 0.1")
    button(page, "Sort by val/auroc").press("Enter")
    button(page, "Columns").click()
    page.get_by_role("checkbox", name="device").uncheck()
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile("hide=device"))
    link = page.url
    button(page, "View").click()
    saved = download(page, button(page, "Save to a file"))

    def check():
        expect(column(page, "job")).to_have_text([f"c{number}-f0-s0" for number in (5, 4, 3, 2)])
        expect(column(page, "device")).to_have_count(0)

    page.goto(link)
    check()
    visit(page, server)
    button(page, "View").click()
    page.get_by_label("Open a saved view").set_input_files(saved)
    check()


def test_the_time_slider_replays_the_run(page, server, name):
    sweep(name).write(server.root / name)
    visit(page, server, run=name, page="jobs")
    page.get_by_role("slider", name="Time").fill("6")
    expect(column(page, "progress")).to_have_text(["1/3"] * 6)
    page.get_by_role("slider", name="Time").press("ArrowRight")
    expect(column(page, "progress")).to_have_text(["2/3"] * 6)
    expect(column(page, "status")).to_have_text(["running"] * 6)
    button(page, "Replay").click()
    expect(column(page, "status")).to_have_text(["done"] * 6)


def test_f20_odd_values_sort_export_and_chart_and_names_stay_text(page, server, name):
    markup, odd = "=1+<img src=x onerror=alert(1)>", [math.nan, math.inf, -math.inf, 0.5]
    log = Log([{"label": markup + str(number)} for number in range(5)], name=markup)
    log.train(log.trials[:4], lambda job, epoch: {"val/auroc": odd[int(job["config"][1])] if epoch > 1 else 0.1})
    log.fail(log.trials[4:], f"Traceback\nValueError: {markup}")
    log.write(server.root / name)
    visit(page, server, run=name, page="jobs", sort="-val/auroc")
    expect(column(page, "val/auroc")).to_have_text(["∞", "0.5000", "-∞", "NaN", "–"])
    button(page, "Export").click()
    rows = list(csv.DictReader(download(page, button(page, "This table (CSV)")).read_text().splitlines()))
    assert [row["val/auroc"] for row in rows] == ["Infinity", "0.5", "-Infinity", "NaN", ""]
    assert rows[0]["label"] == f"'{markup}1"
    page.get_by_role("link", name="c4-f0-s0").click()
    expect(region(page, "Error")).to_contain_text(markup)
    page.get_by_role("link", name="Curves").click()
    page.get_by_label("Log scale").check()
    expect(page.locator(".chart")).to_have_attribute("data-lines", "4")
    page.get_by_role("link", name="Analysis").click()
    expect(region(page, "Verdict")).to_contain_text(f"{markup}3")
    assert page.locator("main img").count() == 0


def test_f21_the_table_is_virtual_and_sorts_all_jobs(page, server, name):
    log = Log([{"lr": number} for number in range(5000)], epochs=1, name=name)
    log.train(log.trials, scores)
    log.write(server.root / name)
    visit(page, server, run=name, page="jobs")
    button(page, "Sort by val/auroc").click()
    expect(column(page, "job").first).to_have_text("c4999-f0-s0")
    assert column(page, "job").count() < 60
    page.locator(".data-table").evaluate("table => table.scrollTo(0, table.scrollHeight)")
    expect(column(page, "job").last).to_have_text("c0-f0-s0")


def test_f21_charts_of_3000_metrics_load_only_when_in_view(page, server, name):
    log = Log([{}], name=name)
    log.train(log.trials, lambda _, epoch: {f"val/m{number}": number / epoch for number in range(3000)})
    log.write(server.root / name)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    visit(page, server, run=name, page="curves")
    expect(region(page, "val/m0").locator("canvas")).to_be_visible()
    page.get_by_label("Filter metrics").fill("m2999")
    expect(region(page, "val/m2999").locator("canvas")).to_be_visible()
    assert sum("/curves" in url for url in asked) < 30


def test_curves_group_zoom_and_tell_their_values(page, server, name):
    sweep(name, epochs=20, seeds=(0, 1)).write(server.root / name)
    visit(page, server, run=name, page="curves", metrics="auroc", filter="width=16")
    chart = page.locator(".chart")
    expect(chart).to_have_attribute("data-lines", "3")
    page.get_by_label("A line for each").select_option("job")
    expect(chart).to_have_attribute("data-lines", "6")
    box = chart.locator(".u-over").bounding_box()
    page.mouse.move(box["x"] + 1, box["y"] + 1)
    expect(page.locator(".tooltip")).to_contain_text("0.9167 at epoch 1")
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 1, steps=3)
    page.mouse.up()
    expect(chart).to_have_attribute("data-epochs", "11")
    chart.dblclick()
    expect(chart).to_have_attribute("data-epochs", "20")


def test_the_analysis_shows_nested_choices_effects_and_differences(page, server, name):
    log = sweep(name, folds=nested(outer=2))
    log.train(log.queue(["c5"], [4]) + log.queue(["c4"], [5]), scores)
    for config in log.events[1]["configs"]:
        config["blueprint"] = {"epochs": 3, "model": {"use": "model/mlp", "width": config["params"]["model.width"]}}
    log.write(server.root / name)
    visit(page, server, run=name)
    expect(region(page, "Nested cross-validation").locator("tbody .chips")).to_contain_text(["width 16", "width 8"])
    expect(region(page, "Verdict")).to_contain_text("Nested CV's estimate0.5000")
    expect(page.locator("figcaption b")).to_have_text(["optimizer.lr", "model.width"])
    expect(region(page, "Heat map").locator("tbody td").first).to_have_text("0.9286")
    expect(page.locator(".changed")).to_have_text(["model.width168"])
    region(page, "Parallel coordinates").get_by_role("button", name="0.01", exact=True).press("Enter")
    expect(column(page, "rank")).to_have_text(["3", "4"])


def test_a_jobs_page_gives_its_stacks_files_and_its_card(page, server, name):
    write_with_files(sweep(name), server.root / name)
    visit(page, server, run=name, page="job", job="c5-f0-s0")
    expect(region(page, "Confusion matrix")).to_contain_text("healthy")
    expect(region(page, "Pipeline")).to_contain_text("metrics auroc")
    weights = download(page, page.get_by_role("link", name="Download, ").first)
    assert weights.read_bytes() == (server.root / name / "weights/1.safetensors").read_bytes()
    assert name in download(page, page.get_by_role("link", name="Export model card")).read_text()
    button(page, "Light or dark").click()
    page.reload()
    expect(page.locator("html")).to_have_css("background-color", "rgb(15, 16, 20)")


def test_algorithms_are_compared_as_in_the_results_and_analysed_one_at_a_time(page, server, name):
    log = Log([{"model": model, "lr": lr} for model in ("ae", "dae") for lr in (1, 2)], folds=cv(3), name=name)
    log.train(log.trials, lambda job, epoch: {"val/auroc": scores(job, epoch + job["fold"])["val/auroc"]})
    log.write(server.root / name)
    [pair] = comparison(log.state())
    visit(page, server, run=name)
    expect(region(page, "Do the algorithms differ?")).to_contain_text(f"{pair['low']:.4f} to {pair['high']:.4f}")
    expect(region(page, "Do the algorithms differ?")).to_contain_text("These are selection scores")
    page.get_by_role("radio", name="dae").check()
    expect(region(page, "Verdict")).to_contain_text("model daelr 2")


def test_charts_survive_the_values_of_diverging_jobs(page, server, name):
    extremes = {"wide": [1e-44, 1, 3e38], "flat": [1e30] * 3, "zero": [0] * 3, "signed": [-3e38, 1e-30, 3e38]}
    extremes |= {"close": [1e9, 1e9 + 1, 1e9], "tiny": [1e-40, 2e-40, 1e-40]}
    log = Log([{}], name=name)
    log.train(log.trials, lambda _, epoch: {f"val/{key}": values[epoch - 1] for key, values in extremes.items()})
    log.write(server.root / name)
    for scale in ("", "1"):
        visit(page, server, run=name, page="curves", log=scale)
        expect(page.locator("canvas")).to_have_count(len(extremes))
        for key in extremes:
            labels = region(page, f"val/{key}").locator(".chart").get_attribute("data-ticks").split()
            assert len(set(labels)) == len(labels) > 1, (key, scale)


def test_a_diverged_job_takes_no_digits_from_the_others(page, server, name):
    log = Log([{"lr": 1}, {"lr": 2}], name=name)
    values = {"c0": {"val/auroc": 0.5703, "val/loss": 0.25}, "c1": {"val/auroc": -4321, "val/loss": 5e16}}
    log.train(log.trials, lambda job, _: values[job["config"]])
    log.write(server.root / name)
    for shown in ("jobs", "analysis"):
        visit(page, server, run=name, page=shown, metric="val/loss")
        expect(column(page, "val/loss")).to_have_text(["0.2500", "5.000e16"])
        expect(column(page, "val/auroc")).to_have_text(["0.5703", "-4321.00"])


def test_comparing_configs_by_test_rows_gets_a_warning(page, server, name):
    sweep(name).write(server.root / name)
    visit(page, server, run=name)
    page.get_by_label("Compare configs by").select_option("test/auroc")
    expect(column(page, "test/auroc")).to_have_text(["0.5000"] * 6)
    expect(page.get_by_text("Choosing a config by these rows")).to_be_visible()


def test_a_jobs_page_says_where_its_files_are_and_reads_its_predictions_once(page, server, name):
    log = sweep(name)
    log.events[0]["storage"] = "/elsewhere"
    log.write(server.root / name)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    visit(page, server, run=name, page="job", job="c5-f0-s0")
    expect(region(page, "Predictions")).to_contain_text("start mlboard with --storage /elsewhere")
    expect(region(page, "Weights and checkpoints")).to_contain_text("in the run's storage, /elsewhere")
    log.end("interrupted")
    with EventLog(server.root / name) as writer:
        writer.extend(lines(log.events[-1:]))
    expect(page.locator(".top .status")).to_have_text("interrupted")
    assert sum(url.endswith("/predictions") for url in asked) == 1
