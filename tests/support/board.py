"""A real MLboard process, and run folders for it to serve."""

import os
import re
import subprocess
import sys
from functools import partial

import httpx
import numpy as np
import orjson
from safetensors.numpy import save

from mlgym.remote.links import TOKEN_VARIABLE, Board
from support.events import Log
from support.waiting import wait_until


class Server:
    def __init__(self, root, *options, token=None):
        self.root, self.options, self.token, self.port = root, options, token, 0
        root.mkdir(parents=True, exist_ok=True)

    def start(self):
        """Starts on a free port, and after `kill` on the same one again."""
        env = {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}
        env |= {TOKEN_VARIABLE: self.token} if self.token else {}
        command = [sys.executable, "-m", "mlboard", str(self.root), "--port", str(self.port), *self.options]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env)
        self.banner = self.process.stdout.readline()
        self.port = int(re.search(r":(\d+)/", self.banner)[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.board = Board(self.url, token=self.token)
        self.http = httpx.Client(base_url=self.url, timeout=60, verify=False)  # plain HTTP; skips loading certificates
        return self

    def kill(self):
        self.http.close()
        self.process.kill()
        self.process.communicate()

    def get(self, path, **params):
        return self.http.get(f"/api/runs{path}", params=params).raise_for_status().json()

    def post(self, path, **query):
        return self.http.post(f"/api/runs{path}", json=query).raise_for_status().json()

    def curves(self, run, **query):
        return self.post(f"/{run}/curves", **query)

    __enter__ = start

    def __exit__(self, *_):
        self.kill()


until = partial(wait_until, seconds=30)


def lines(events):
    return [orjson.dumps(event) + b"\n" for event in events]


def scores(job, epoch):
    """Config `cN` has the Nth worst score."""
    number = int(job["config"][1:])
    auroc = 1 - 0.5 / (number + epoch) - job["seed"] / 100
    return {"train/loss": 1 / epoch, "val/loss": 1 / epoch + 1 / (1 + number), "val/auroc": auroc, "test/auroc": 0.5}


def sweep(name="sweep", finish=True, **options):
    """Six configs, of which `c5` wins, trained as one stack."""
    configs = [{"optimizer.lr": lr, "model.width": width} for lr in (0.1, 0.01, 0.001) for width in (8, 16)]
    log = Log(configs, name=name, **options)
    log.events[1]["configs"][0]["blueprint"] |= {"evaluator": None, "loss": {"use": "loss/default"}}  # all share it
    log.train(log.trials, scores, finish)
    if finish:
        log.end()
    return log


def write_with_files(log, folder):
    """The log, with code, weights and predictions. Gives the predictions of each job's `val` split."""
    rng = np.random.default_rng(0)
    target = rng.integers(0, 2, 200)
    score = (target + rng.normal(size=200)).astype(np.float32)
    rows = {"row": np.arange(200), "target": target, "score": score, "label": (score > 0.5).astype(np.int64)}
    files = {"code/0/my models.py": b"WIDTH = 3\n"}
    for event in log.events:
        if event["type"] == "done":
            files[event["weights"]] = rng.bytes(3_000_000)
            files[event["predictions"]] = save({f"{j}/val/{k}": v for j in event["jobs"] for k, v in rows.items()})
    for key, content in files.items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(content)
    log.write(folder)
    return rows


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def exploded(value, name="sweep"):
    """As `sweep`, but every loss of `c0` is `value`."""

    def with_one_exploded(job, epoch):
        return scores(job, epoch) | ({"train/loss": value, "val/loss": value} if job["config"] == "c0" else {})

    log = Log([config["params"] for config in sweep().events[1]["configs"]], name=name)
    log.train(log.trials, with_one_exploded)
    log.end()
    return log
