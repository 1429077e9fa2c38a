"""MLboard's speed, against a real server and in real Chromium: `python benchmarks/board.py [PART…]`.

The parts are start_up, reading, browsing, watching, updates and storing.

The logs are synthetic, with metrics of ten digits. Each time is the median of five, from the request to the parsed
answer. "First" is the one request for which the server has yet to read the run's log.
"""

import random
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import orjson

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from mlgym.remote.push import push
from mlgym.runs.log import LOG_NAME, EventLog
from support.board import Server
from support.events import Log

METRICS = ["train/loss", "val/loss", "val/auroc", "val/aupr", "val/f1"]
REPEATS = 5

# From the click until a frame with other rows has been painted.
SORT = """async (name) => {
  const first = () => document.querySelector('td[data-column="job"]').textContent;
  const [before, began] = [first(), performance.now()];
  document.querySelector(`[aria-label="Sort by ${name}"]`).click();
  do await new Promise((done) => requestAnimationFrame(() => setTimeout(done))); while (first() === before);
  return (performance.now() - began) / 1000;
}"""
# From the start of navigation until a frame with rows has been painted.
SHOWN = """async () => {
  do await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  while (!document.querySelector('td[data-column="job"]'));
  return performance.now() / 1000;
}"""


def write_run(folder: Path, jobs: int, epochs: int, stack: int = 128, metrics: list[str] = METRICS) -> Path:
    values = random.Random(0)
    configs = [{"optimizer.lr": values.random(), "model.hidden": [n % 7], "loss.weight": n % 5} for n in range(jobs)]
    log = Log(configs, epochs=epochs, name=folder.name)
    log.job_id = lambda config, *_: f"{int(config[1:]):012x}"  # as long as real ids
    log.events.pop()
    trials = log.queue([f"c{number}" for number in range(jobs)], [0])
    for first in range(0, jobs, stack):
        log.train(trials[first : first + stack], lambda *_: {name: values.random() for name in metrics})
    log.end()
    with EventLog(folder) as writer:
        writer.append(*log.events)
    return folder


def timed(action) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def report(what: str, figure: str, target: str) -> None:
    print(f"| {what} | {figure} | {target} |", flush=True)


def start_up(root: Path) -> None:
    times = []
    for _ in range(REPEATS):
        server = Server(root)
        times.append(timed(lambda server=server: server.start().get("")))
        server.kill()
    report("`mlboard` up, to its first answer", f"{median(times):.2f} s", "2 s")


def storing(server: Server, scratch: Path) -> None:
    for jobs, epochs, stack in [(1024, 200, 128), (10, 4000, 1)]:
        folders = [write_run(scratch / f"push-{stack}-{n}", jobs, epochs, stack) for n in range(REPEATS)]
        seconds = median(timed(lambda folder=folder: push(folder, server.url)) for folder in folders)
        points = jobs * epochs * len(METRICS)
        report(f"Points stored over the websocket, stacks of {stack}", f"{points / seconds:,.0f} a second", "200,000")
        size = (folders[0] / LOG_NAME).stat().st_size
        report(f"Disk per point, {len(METRICS)} metrics, stacks of {stack}", f"{size / points:.1f} bytes", "25 bytes")


def reading(server: Server) -> None:
    write_run(server.root / "list", 2000, 10)
    write_run(server.root / "lines", 100, 1000)
    requests = {
        "List 2,000 jobs": lambda: server.http.get("/api/runs/list/jobs"),
        "Curves of 100 jobs × 1,000 epochs": lambda: server.http.post(
            "/api/runs/lines/curves", json={"metric": "val/f1"}
        ),
    }
    for what, request in requests.items():
        first, *later = (
            timed(lambda ask=request: orjson.loads(ask().raise_for_status().content)) for _ in range(REPEATS + 1)
        )
        report(what, f"{median(later):.3f} s (first {first:.3f} s)", "0.2 s")


def browsing(server: Server) -> None:
    from playwright.sync_api import sync_playwright

    write_run(server.root / "table", 10_000, 10)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        times = []
        for _ in range(REPEATS + 1):
            page.goto(f"{server.url}/?run=table&page=jobs", wait_until="commit")
            times.append(page.evaluate(SHOWN))
        report("The table of 10,000 jobs shows", f"{median(times[1:]):.2f} s (first {times[0]:.2f} s)", "1 s")
        sorts = [page.evaluate(SORT, name) for name in ["val/f1", "model.hidden", "optimizer.lr", "job", "val/loss"]]
        report("It sorts", f"{median(sorts):.3f} s (slowest {max(sorts):.3f} s)", "0.2 s")


def watching(server: Server, scratch: Path) -> None:
    """A run of 10,000 jobs and 50 metrics gains four events a second, while a page follows it."""
    import psutil
    from playwright.sync_api import sync_playwright

    folder = write_run(scratch / "wide", 10_000, 5, metrics=[*METRICS, *(f"val/m{n}" for n in range(45))])
    events = (folder / LOG_NAME).read_bytes().splitlines(keepends=True)
    process = psutil.Process(server.process.pid)
    pages = {"jobs": 'td[data-column="job"]', "analysis": 'td[data-column="rank"]', "curves": "canvas"}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        for name, content in pages.items():
            with EventLog(server.root / name) as log, browser.new_page(viewport={"width": 1440, "height": 900}) as page:
                log.extend(events[:-70])
                server.get(f"/{name}")
                began = time.perf_counter()
                page.goto(f"{server.url}/?run={name}&page={name}")
                page.wait_for_selector(content)
                shown, used = time.perf_counter(), sum(process.cpu_times()[:2])
                for event in events[-70:-10]:
                    log.extend([event])
                    time.sleep(0.25)
                share = (sum(process.cpu_times()[:2]) - used) / (time.perf_counter() - shown)
                figures = f"shows in {shown - began:.1f} s, then the server uses {share:.0%} of a core"
                report(f"The {name} page of a live run, 10,000 jobs × 50 metrics", figures, "")


def updates(server: Server, scratch: Path) -> None:
    """The bytes that a page gets when a stack of 128 jobs ends an epoch, and when it finishes."""
    names = [*METRICS, *(f"val/m{n}" for n in range(45))]
    events = (write_run(scratch / "changes", 10_000 + 112, 2, metrics=names) / LOG_NAME).read_bytes().splitlines(True)
    run, choice = "/api/runs/changes", {"group": "config", "limit": 8}
    pages = {
        "jobs, with all 50 metrics": [(f"{run}/jobs", None)],
        "analysis": [(f"{run}/summary", None), (f"{run}/analysis", {})],
        "curves": [(f"{run}/curves", choice | {"metric": name}) for name in names[:6]],
    }
    since: dict[object, str] = {}

    def update(page: str) -> int:
        size = 0
        for number, (path, query) in enumerate([(run, None), *pages[page]]):
            headers = {"MLboard-Since": since.get((page, number), "none")}
            answer = server.http.request("GET" if query is None else "POST", path, json=query, headers=headers)
            since[page, number] = answer.raise_for_status().headers["MLboard-Answer"]
            size += len(answer.content)
        return size

    with EventLog(server.root / "changes") as log:
        sizes: dict[str, list[int]] = {page: [] for page in pages}
        for part in (events[:-3], events[-3:-2], events[-2:-1]):
            log.extend(part)
            for page in pages:
                sizes[page].append(update(page))
    for page, (first, *later) in sizes.items():
        figures = f"{max(later) / 1e3:,.0f} kB (at first {first / 1e3:,.0f} kB)"
        report(f"An update of {page}, 10,000 jobs × 50 metrics", figures, "1 MB")


def main() -> None:
    print("| What | Measured | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "board")) as server:
        scratch = Path(folder)
        parts = {
            "start_up": lambda: start_up(scratch / "empty"),
            "reading": lambda: reading(server),
            "browsing": lambda: browsing(server),
            "watching": lambda: watching(server, scratch),
            "updates": lambda: updates(server, scratch),
            "storing": lambda: storing(server, scratch),
        }
        for name in sys.argv[1:] or parts:
            parts[name]()


if __name__ == "__main__":
    main()
