"""Each feature through the command, Python and HTTP, at a usual size and at ten times that.

python benchmarks/features.py [--cpu-time] [--keep FOLDER] [NAME …]

A command's time includes its start. Python is timed after its imports, and HTTP on a server that is up, with the first
request for each run. Training uses `--workers 0`.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psutil
from overheads import command, rates
from predictor import made_up_table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import mlgym
from mlgym_extraction import Pipeline
from support import pdfs
from support.board import Server
from support.extraction import Process, extract, result_of

Calls = dict[str, Callable[[], object]]  # by interface
Cases = Iterator[tuple[str, Calls]]

CALLBACK = """import mlgym

@mlgym.register("callback", "watch")
class Watch:
    def on_epoch_end(self, job):
        job.log("norm", job.model.layers[0].weight.norm())
        job.log_image("weights", job.model.layers[0].weight)
"""
SMALL = {"epochs": 3, "model": {"use": "mlp", "hidden": [16]}, "metrics": ["accuracy", "auroc"]}


class Features:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.stack = folder, stack
        self.board = stack.enter_context(Server(folder))
        (folder / "watch.py").write_text(CALLBACK)

    def table(self, rows: int) -> Path:
        if not (path := self.folder / f"{rows}.csv").exists():
            made_up_table(rows).to_csv(path, index=False)
        return path

    def config(self, name: str, settings: dict, rows: int = 1000) -> Path:
        data = {"use": "table", "path": str(self.table(rows)), "target": "target"}
        (path := self.folder / f"{name}.yaml").write_text(json.dumps(SMALL | {"data": data} | settings))
        return path

    def train(self, config: Path, out: Path | None = None) -> mlgym.Results:
        return mlgym.run(config, out or tempfile.mkdtemp(dir=self.folder), workers=0, quiet=True)

    def trained(self, name: str, settings: dict) -> mlgym.Results:
        if (out := self.folder / name).exists():
            return mlgym.load(out)
        return self.train(self.config(name, settings), out)

    def sweep(self, scale: int) -> mlgym.Results:
        return self.trained(f"sweep-{scale}", rates(100 * scale) | {"epochs": 1})

    def running(self, name: str, settings: dict, rows: int = 1000) -> Calls:
        config, out = self.config(name, settings, rows), tempfile.mkdtemp(dir=self.folder)
        return {
            "CLI": partial(command, "run", "--config", config, "--out", out, "--workers", 0),
            "Python": partial(self.train, config),
        }

    def request(self, path: str, body: dict | None = None) -> Callable[[], object]:
        method = "GET" if body is None else "POST"
        return lambda: self.board.http.request(method, f"/api/{path}", json=body).raise_for_status()

    def init(self, scale: int) -> Cases:
        table, out = self.table(10_000 * scale), tempfile.mkdtemp(dir=self.folder)
        yield "`init`, 10,000 rows", {"CLI": partial(command, "init", out, "--data", table, "--target", "target")}

    def estimators(self, scale: int) -> Cases:
        models = ["logistic_regression", {"use": "random_forest", "n_estimators": 20}, "lightgbm"]
        yield "Three estimators, 1,000 rows", self.running("estimators", {"model": {"sweep": models}}, 1000 * scale)

    def tpe(self, scale: int) -> Cases:
        optimizer = {"use": "adam", "lr": {"sweep": "log", "start": 1e-4, "stop": 1e-1}}
        search = {"use": "tpe", "trials": 16 * scale}
        yield "TPE, 16 trials", self.running("tpe", {"optimizer": optimizer, "search": search})

    def ensemble(self, scale: int) -> Cases:
        settings = rates(2) | {"ensemble": "greedy", "validation": {"use": "cv", "folds": 3}}
        settings |= {"seed": {"sweep": list(range(scale))}}
        yield "An ensemble, 6 trials", self.running("ensemble", settings)
        run = self.trained(f"ensemble-{scale}", settings | {"ensemble": "folds"}).folder
        yield "`predict`, an ensemble of 3", self.predicting(run, 10_000)
        yield "`export` to ONNX, an ensemble of 3", self.exporting(run, self.folder / "out.onnx")

    def callbacks(self, scale: int) -> Cases:
        settings = rates(16 * scale) | {"plugins": ["watch.py"], "callbacks": ["watch"]}
        yield "A callback that logs images, 16 jobs", self.running("callbacks", settings)

    def predicting(self, run: Path, rows: int) -> Calls:
        table = self.table(rows)
        cli = partial(command, "predict", run, "--input", table, "--output", self.folder / "out.csv")
        return {"CLI": cli, "Python": lambda: mlgym.load(run).predict(table)}

    def exporting(self, run: Path, file: Path) -> Calls:
        return {
            "CLI": partial(command, "export", run, "--output", file),
            "Python": lambda: mlgym.load(run).export(file),
        }

    def predict(self, scale: int) -> Cases:
        yield "`predict`, 10,000 rows", self.predicting(self.sweep(1).folder, 10_000 * scale)

    def results(self, scale: int) -> Cases:
        runs = [self.folder / f"runs-{scale}" / str(number) for number in range(5 * scale)]
        if not runs[0].exists():
            for run in runs:
                shutil.copytree(self.sweep(1).folder, run, ignore=shutil.ignore_patterns("*.safetensors"))
        query = "&".join(f"run=runs-{scale}~{run.name}" for run in runs)
        calls = {"CLI": partial(command, "results", *runs), "Python": lambda: str(mlgym.compare(*runs))}
        yield "`results` of 5 runs", calls | {"HTTP": self.request(f"compare?{query}")}

    def job_files(self, scale: int) -> Cases:
        results = self.sweep(scale)
        run, job = results.folder, results.best_job
        for name in ("config.yaml", "weights.safetensors"):
            http = {"HTTP": self.request(f"runs/{run.name}/jobs/{job}/{name}")}
            yield f"A job's {name}, 100 jobs", self.exporting(run, self.folder / f"job-{name}") | http
        for path, body in {f"jobs/{job}/predictions": None, f"jobs/{job}/card": None, "analysis": {}}.items():
            yield f"`{path.rpartition('/')[2]}`, 100 jobs", {"HTTP": self.request(f"runs/{run.name}/{path}", body)}

    def verify(self, scale: int) -> Cases:
        run = self.sweep(scale).folder
        cli = partial(command, "verify", run, "--workers", 0)
        yield "`verify`, 100 jobs", {"CLI": cli, "Python": partial(mlgym.verify, run, workers=0, quiet=True)}

    def clean(self, scale: int) -> Cases:
        run = shutil.copytree(self.sweep(scale).folder, Path(tempfile.mkdtemp(dir=self.folder), "run"))
        yield "`clean --losers`, 100 jobs", {"CLI": partial(command, "clean", run, "--losers", "--yes")}

    def extraction(self, scale: int) -> Cases:
        files = [self.folder / f"{scale}-{number}.pdf" for number in range(10 * scale)]
        for number, file in enumerate(files):
            cover = pdfs.sec_cover("10-K", f"For the fiscal year ended December 31, {1920 + number}")
            file.write_bytes(pdfs.pdf(cover, *[pdfs.PROSE * 12] * 19))
        storage = tempfile.mkdtemp(dir=self.folder)
        http = self.stack.enter_context(Process("serve", "--port", 0, "--storage", storage)).client()

        def submit() -> None:
            for answer in [http.post("/documents", content=file.read_bytes()) for file in files]:
                assert result_of(http, answer.json()["id"])["fields"]

        calls = {"CLI": lambda: extract(*files).check_returncode(), "Python": lambda: [*map(Pipeline().extract, files)]}
        yield "Extraction, 10 PDFs of 20 pages", calls | {"HTTP": submit}


def cpu_time() -> float:
    """Of this process, its servers, and the commands that have ended."""
    return sum(sum(process.cpu_times()[:4]) for process in (psutil.Process(), *psutil.Process().children(True)))


def main() -> None:
    names = ["init", "estimators", "tpe", "ensemble", "callbacks", "predict", "results", "job_files", "verify"]
    names += ["clean", "extraction"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--cpu-time", action="store_true", help="For a busy machine.")
    parser.add_argument("--keep", type=Path, help="Keep the tables and runs here, and use them again.")
    options = parser.parse_args()
    clock = cpu_time if options.cpu_time else time.perf_counter
    warnings.simplefilter("ignore")  # about the tables' gaps
    print("| Seconds: as named; at ten times the size | CLI | Python | HTTP |\n|---|---|---|---|")
    with ExitStack() as stack:
        features = Features((options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))).resolve(), stack)
        for name in options.names:
            times: dict[str, dict[str, list[str]]] = {}
            for scale in (1, 10):
                for what, calls in getattr(features, name)(scale):
                    for interface, call in calls.items():
                        if interface == "Python" and scale == 1:
                            call()  # for its imports
                        began = clock()
                        call()
                        times.setdefault(what, {}).setdefault(interface, []).append(f"{clock() - began:.2f}")
            for what, found in times.items():
                cells = ["; ".join(found.get(interface, ())) for interface in ("CLI", "Python", "HTTP")]
                print(f"| {what} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
