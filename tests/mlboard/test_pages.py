"""Doing things on the pages, in real Chromium."""

import csv
import math
import re
from itertools import pairwise
from xml.etree import ElementTree

from playwright.sync_api import expect

from mlgym.remote.push import push
from mlgym.reports.formats import render, render_runs
from mlgym.runs.log import EventLog
from support.board import Server, exploded, lines, scores, sweep, write_with_files
from support.events import BINARY, Log
from support.latex import compiled
from support.pages import button, column, download, region, visit


def saved_svg(page, card):
    return ElementTree.parse(download(page, card.get_by_role("button", name="Save as SVG"))).getroot()


def test_the_token_is_typed_or_comes_in_a_link_and_a_changed_one_is_named(page, tmp_path):
    sweep().write(tmp_path / "mine")
    with Server(tmp_path, token="a+b/c=; d") as server:
        assert "?token" not in server.banner
        visit(page, server, run="mine", page="jobs")
        for typed in ("wrong", server.token):
            page.get_by_label("Token").fill(typed)
            page.keyboard.press("Enter")
            expect(
                column(page, "job").first if typed != "wrong" else page.get_by_text("is not this board's")
            ).to_be_visible()
        server.kill()
        server.token = "new+token+"
        server.start()
        expect(page.get_by_text("has changed")).to_be_visible()
        page.goto(f"{server.url}/?token={server.token}")
        expect(page.get_by_role("link", name="mine")).to_be_visible()
        assert push(tmp_path / "mine", f"{server.url}/?token={server.token}")


def test_a_live_page_follows_the_leader_and_keeps_a_ticked_error_column(page, server, name):
    log = sweep(name, finish=False)
    log.fail(log.trials[:1], "Traceback\nValueError: no good\nsecond line")
    with EventLog(server.root / name) as writer:
        writer.extend(lines(log.events[:6]))
        visit(page, server, run=name)
        expect(region(page, "Verdict")).to_contain_text(re.compile("Leading so far.*Provisional.*0.9167"))
        writer.extend(lines(log.events[6:-1]))
        expect(column(page, "val/auroc").first).to_have_text("0.9375")
        expect(region(page, "Each parameter's effect")).to_contain_text("provisional val/auroc after epoch 3")
        page.get_by_role("link", name="Jobs", exact=True).click()
        button(page, "Columns").click()
        page.get_by_role("checkbox", name="error").check()
        writer.extend(lines(log.events[-1:]))
        expect(column(page, "error").first).to_have_text("ValueError: no good")
        button(page, "Export").click()
        rows = list(csv.DictReader(download(page, button(page, "This table (CSV)")).read_text().splitlines()))
        assert (rows[0]["status"], rows[0]["val/auroc"]) == ("failed", "")
        for term, count in (("progress=3/3", 6), ("progress<3", 0), ("lr==1e-2", 2)):
            page.get_by_label("Filter jobs").fill(term)
            expect(column(page, "job")).to_have_count(count)


def test_an_exploded_job_flattens_nothing_and_lines_can_be_zoomed_hidden_and_saved(page, server, name):
    exploded(1e74, name).write(server.root / name)
    visit(page, server, run=name, page="curves", metrics="val/loss")
    chart = page.locator(".chart")
    expect(chart).to_have_attribute("data-ticks", "0.6 0.8 1 1.2 1.4")
    expect(page.get_by_role("complementary")).to_contain_text("diverged")
    svg = saved_svg(page, region(page, "val/loss"))
    assert len(svg.findall(".//{*}path[@class='line']")) == 6 and "lr 0.1 · width 8 · diverged" in svg.itertext()
    button(page, "Fit 1 line off the scale").click()
    expect(chart).to_have_attribute("data-ticks", re.compile("e7"))
    page.get_by_role("checkbox", name=re.compile("diverged")).uncheck()
    expect(chart).to_have_attribute("data-ticks", "0.6 0.8 1 1.2 1.4")
    box = chart.locator(".u-over").bounding_box()
    page.mouse.move(box["x"] + 50, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 50, box["y"] + box["height"] / 2, steps=3)
    page.mouse.up()
    expect(chart).to_have_attribute("data-ticks", re.compile(r"^1 1\.1 .*1\.4"))
    expect(chart).to_have_attribute("data-epochs", "3")


def test_hovering_tells_the_logged_value_and_the_jobs_in_that_epochs_mean(page, server, name):
    log = Log([{}], seeds=(0, 1, 2), name=name)
    log.jobs[log.trials[0]]["epochs"] = 1
    for jobs in (log.trials[:1], log.trials[1:]):
        log.train(jobs, lambda job, epoch: {"val/auroc": epoch - 2})
    log.write(server.root / name)
    visit(page, server, run=name, page="curves", smooth="0.5", last="2.5", at="abc")
    box = page.locator(".u-over").bounding_box()
    page.mouse.move(box["x"] + box["width"] - 2, box["y"] + 20)
    expect(page.locator(".tooltip")).to_contain_text(re.compile("^1.0000 at epoch 3smoothed: 0.4286.*mean of 2 jobs"))
    visit(page, server, run=name, page="curves", log="1")
    expect(page.get_by_text("A log scale leaves out 2 values at or below zero.")).to_be_visible()
    assert server.http.get(f"/api/runs/{name}?at=abc").json() == {"detail": "`at` should be a whole number, not 'abc'."}


def test_ticks_filters_legend_entries_and_restrictions_work_together(page, server, name):
    sweep(name).write(server.root / name)
    visit(page, server, run=name, page="curves", metrics="auroc", pick="c0-f0-s0,c1-f0-s0", filter="width=16")
    expect(page.locator(".chart")).to_have_attribute("data-lines", "1")
    page.get_by_label("Filter jobs").fill("width=7")
    expect(page.get_by_text("No picked job matches the filter.")).to_be_visible()
    visit(page, server, run=name, page="curves", group="param:optimizer.lr")
    page.get_by_role("link", name="lr 0.01", exact=True).click()
    expect(column(page, "job")).to_have_text(["c2-f0-s0", "c3-f0-s0"])
    visit(page, server, run=name, only="optimizer.lr=0.1", compare="c5")
    expect(region(page, "Two configs").locator("thead th")).to_have_text(["#5", "#6"])
    cells = region(page, "Heat map").locator("tbody td")
    assert len(set(cells.evaluate_all("all => all.map((cell) => getComputedStyle(cell).backgroundColor)"))) == 3
    assert "0.8750" in saved_svg(page, region(page, "Heat map")).itertext()


def test_a_run_without_finite_scores_says_so(page, server, name):
    log = Log([{"lr": 1}, {"lr": 2}], name=name)
    log.train(log.trials, lambda *_: {"val/auroc": math.nan})
    log.write(server.root / name)
    visit(page, server, run=name)
    expect(region(page, "Parallel coordinates")).to_contain_text("No config has a finite val/auroc.")


def test_the_leaderboard_exports_as_the_command_line_does_and_compiles(page, server, name, tmp_path):
    log = sweep(name, seeds=(0, 1))
    log.write(server.root / name)
    visit(page, server, run=name)
    button(page, "Export").click()
    for format in ("Markdown", "LaTeX"):
        text = download(page, page.get_by_role("link", name=f"Leaderboard ({format})")).read_text()
        assert text == render(log.state(), "config", format.lower()) + "\n"
    runs = server.http.get("/api/compare/results", params={"run": name, "format": "latex"}).text
    assert "0.9325" in compiled(tmp_path, text + runs)


def test_back_restores_the_scroll_and_a_saved_view_leaves_its_event_behind(page, server, name):
    log = Log([{"weight_decay": number} for number in range(200)], epochs=1, name=name)
    log.train(log.trials, scores)
    log.write(server.root / name)
    sweep().write(server.root / f"{name}-other")
    visit(page, server, run=name, page="jobs", at="6", sort="weight_decay")
    heading = page.locator("th[aria-sort] span")
    assert heading.evaluate("span => span.scrollWidth <= span.clientWidth")
    page.locator(".data-table").evaluate("table => table.scrollTo(0, 3000)")
    page.get_by_role("link", name="c95-f0-s0").click()
    expect(region(page, "Scores")).to_be_visible()
    page.go_back()
    expect(page.locator(".data-table")).to_have_js_property("scrollTop", 3000)
    button(page, "View").click()
    saved = download(page, button(page, "Save to a file"))
    visit(page, server, run=f"{name}-other")
    button(page, "View").click()
    page.get_by_label("Open a saved view").set_input_files(saved)
    expect(column(page, "status")).to_have_text(["done"] * 6)


def test_runs_go_by_their_given_names_and_compare_side_by_side(page, server, name, tmp_path):
    logs = {f"{name}/table2": sweep(f"{name}a"), f"{name} cv": sweep(f"{name}b", epochs=5)}
    for number, (given, log) in enumerate(logs.items()):
        log.events[0] |= {"config": {"epochs": log.epochs, "data": "digits"}}
        log.events[0]["code"] = {"digest": "0", "base": ".", "files": {"my models.py": str(number)}}
        write_with_files(log, folder := tmp_path / "runs" / given)
        (folder / "code/0/my models.py").write_text(f"WIDTH = {number}\n")
        push(folder, server.url)
    visit(page, server)
    for given in logs:
        page.get_by_label("Filter runs").fill(given)
        expect(page.locator(".run strong").first).to_have_text(given)
        page.get_by_role("checkbox", name=f"Pick {given}").check()
    page.get_by_role("link", name="Compare 2 runs").click()
    expect(region(page, "Winners").locator("tbody tr")).to_contain_text(["optimizer.lr=0.001, model.width=16"] * 2)
    expect(region(page, "Configs").locator(".changed")).to_have_text(["epochs35"])
    expect(region(page, "Code")).to_contain_text("-WIDTH = 0+WIDTH = 1")
    expect(region(page, "val/auroc").locator(".key li")).to_contain_text(list(logs))
    button(page, "Export").click()
    exported = download(page, page.get_by_role("link", name="Winners (Markdown)")).read_text()
    assert exported == render_runs({given: log.state() for given, log in logs.items()}, format="markdown") + "\n"


def test_logged_images_text_and_files_follow_the_epoch_slider(page, server, trained):
    trained("network")
    visit(page, server, run="network")
    page.get_by_role("link", name="Logs").click()
    images = region(page, "Logged").get_by_role("img")
    expect(images).to_have_count(2)
    expect(images.first).to_have_js_property("naturalHeight", 4)
    page.get_by_role("slider", name="Epoch").fill("0")
    expect(images.last).to_have_js_property("naturalHeight", 2)
    page.get_by_label("Name").select_option("diary")
    expect(page.locator("pre", has_text="seed 4")).to_have_text("<b>epoch 1</b> of seed 4")
    page.get_by_label("Name").select_option("seed.json")
    link = page.locator("figure", has_text="seed 3").get_by_role("link", name="Download seed.json")
    assert download(page, link).read_text() == "3"


def test_a_networks_page_has_its_loss_terms_mistakes_fast_paths_and_downloads(page, server, trained):
    job = next(iter(trained("network").state.jobs.values()))
    visit(page, server, run="network", page="job", job=job.id)
    expect(region(page, "Loss terms").locator(".key li")).to_have_text(["train/loss", "train/error", "train/size"])
    expect(region(page, "Fast paths").locator("th")).to_have_text(list(job.result.fast_paths))
    cell = page.get_by_role("button", name="of 0 predicted as 0")
    cell.click()
    expect(region(page, "The cell's rows").locator("tbody tr")).to_have_count(int(cell.inner_text()))
    assert saved_svg(page, region(page, "Calibration")).findall(".//{*}circle")
    assert "seed: 3" in download(page, page.get_by_role("link", name="Download config")).read_text()
    assert b"layers.0.weight" in download(page, page.get_by_role("link", name="Download weights")).read_bytes()


def test_a_search_its_ensemble_and_a_regressions_errors(page, server, trained):
    [ensemble] = [job for job in trained("regression").state.jobs.values() if job.members]
    [search] = server.post("/regression/analysis")["searches"]
    assert search["best"] == [max(search["scores"][: number + 1]) for number in range(5)]
    visit(page, server, run="regression")
    expect(region(page, "The search").get_by_role("img")).to_be_visible()
    page.get_by_role("radio", name="ensemble").check()
    weights = [f"{member['weight']:.1%}" for member in ensemble.members]
    expect(region(page, "Members").locator("td.number")).to_have_text(weights)
    page.get_by_role("link", name=ensemble.members[0]["job"]).click()
    expect(region(page, "Scores")).to_contain_text("r2")
    expect(region(page, "Residuals").get_by_role("img")).to_be_visible()
    expect(region(page, "Largest errors").locator("tbody tr")).to_have_count(20)


def test_ranges_long_class_names_and_a_nested_pipeline_fit_1280_pixels(page, server, name):
    classes = ["a healthy volunteer of the control group", "a patient with a confirmed diagnosis"]
    configs = [{"lr": 1e-4 * 1.2345**n, "decay": 1e-5 * 1.4**n, "dropout": n * 7 % 30 / 61} for n in range(30)]
    log = Log(configs, data=BINARY | {"classes": classes}, name=name)
    source = {"use": "data/subset", "source": {"use": "data/joined", "source": {"use": "data/digits"}}}
    log.events[1]["configs"][0]["blueprint"]["data"] = {"use": "data/open_set", "source": source}
    log.train(log.trials, scores)
    write_with_files(log, server.root / name)
    visit(page, server, run=name)
    labels = page.locator(".effects text", has_text="…")
    expect(labels).to_have_count(18)
    boxes = labels.evaluate_all("all => all.map((text) => text.getBoundingClientRect().toJSON())")
    assert all(a["right"] < b["left"] for a, b in pairwise(boxes) if a["top"] == b["top"])
    is_whole = "all => all.length > 0 && all.every((part) => part.scrollWidth <= part.clientWidth)"
    assert page.locator(".data-table, .matrix th").evaluate_all(is_whole)
    visit(page, server, run=name, page="job", job=log.trials[0])
    expect(region(page, "Confusion matrix")).to_contain_text(classes[0])
    assert page.locator(".card .scroll, .matrix th").evaluate_all(is_whole)


def test_back_restores_the_scroll_of_the_runs_and_a_run_among_others_hides_none(page, server, name):
    sweep().write(server.root / name)
    for number in range(30):
        sweep().write(server.root / name / f"v{number:02}")
    visit(page, server, filter=name)
    expect(page.locator(".run")).to_have_count(31)
    link = page.get_by_role("link", name=f"{name}/v20")
    link.hover()
    top = page.locator("main").evaluate("main => main.scrollTop")
    link.click()
    expect(region(page, "Verdict")).to_be_visible()
    page.go_back()
    expect(link).to_be_in_viewport()
    assert top > 0
