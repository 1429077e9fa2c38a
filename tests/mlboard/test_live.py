"""Real training, a real board and a real browser."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from mlgym.runs.log import LOG_NAME, read_events
from mlgym.runs.state import RunState
from support.board import Server, contents, until
from support.pages import column, region, visit

MLGYM = Path(sys.executable).with_name("mlgym")
SWEEP = """
epochs: 1000000
batch_size: 8
data: {use: digits}
preprocess: [{use: standardize}]
model: {use: mlp, hidden: [16]}
optimizer: {use: adam, lr: {sweep: [1e-2, 1e-3]}}
metrics: [accuracy]
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "sweep.yaml").write_text(SWEEP)
    return tmp_path / "sweep.yaml"


def trained(folder):
    return [len(job.history) for job in RunState.read(folder).jobs.values()]


def first_epochs(folder):
    return sum(event["type"] == "epoch" and event["epoch"] == 1 for event in read_events(folder)[0])


def test_f24_the_browser_watches_a_sweep_through_a_restart_of_the_board(page, config, tmp_path):
    out = tmp_path / "out"
    with Server(tmp_path / "board") as server:
        command = [MLGYM, "run", "--config", config, "--out", out, "--workers", "1", "--log-to", server.url]
        with subprocess.Popen(command) as training:
            try:
                visit(page, server)
                page.get_by_role("link", name="sweep").click(timeout=90_000)
                page.get_by_role("link", name="Curves").click()
                chart = region(page, "val/loss").locator(".chart")
                expect(chart).to_be_visible(timeout=90_000)
                expect(chart).not_to_have_attribute("data-epochs", chart.get_attribute("data-epochs"))

                server.kill()
                expect(page.get_by_role("alert")).to_contain_text("Disconnected")
                missed = int(chart.get_attribute("data-epochs")) + 5
                until(lambda: max(trained(out)) > missed)
                server.start()
                expect(page.get_by_role("alert")).to_have_count(0)
                until(lambda: int(chart.get_attribute("data-epochs")) > missed)
            finally:
                training.send_signal(signal.SIGINT)
        assert training.returncode == 130
        page.get_by_role("link", name="Jobs", exact=True).click()
        expect(column(page, "progress")).to_have_text([f"{epochs}/1000000" for epochs in trained(out)])
        [copy] = server.root.iterdir()
        assert (copy / LOG_NAME).read_bytes() == (out / LOG_NAME).read_bytes()


def test_a_pushed_run_is_resumed_from_its_link_in_another_folder(server, name, config, tmp_path):
    config = config.rename(config.with_stem(name))
    first = [MLGYM, "run", "--config", config, "--set", "epochs=2", "--workers", "1", "--log-to", server.url]
    subprocess.run(first, cwd=tmp_path, check=True)
    [copy] = server.root.glob(f"{name}-*")
    firsts = first_epochs(copy)
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    subprocess.run([MLGYM, "resume", server.board.link(copy.name), "--epochs", "3"], cwd=elsewhere, check=True)
    assert trained(copy) == [3, 3]
    assert first_epochs(copy) == firsts  # nothing was trained anew
    assert contents(elsewhere / "runs" / name)[LOG_NAME] == contents(copy)[LOG_NAME]
