"""Synthetic event logs, in the format of docs/run-folder.md."""

import orjson

from mlgym.runs.log import FORMAT, LOG_NAME, number
from mlgym.runs.state import RunState

BINARY = {
    "task": "classification",
    "classes": ["healthy", "ill"],
    "positive": "ill",
    "positive_index": 1,
    "base_rate": 0.25,
}


def numbers(values):
    return [number(value) for value in values]


def fold(role="trial", outer=None, **sizes):
    return {"role": role, "outer": outer, "sizes": sizes}


def holdout():
    return [fold(train=60, val=20, test=20)]


def cv(folds=3, **scored):
    return [*(fold(train=80, val=20) for _ in range(folds)), fold("refit", train=90, val=10, **scored)]


def nested(outer=3, inner=2, **scored):
    trials = [fold("trial", number, train=40, val=40) for number in range(outer) for _ in range(inner)]
    outers = [fold("outer", number, train=72, val=8, test=20) for number in range(outer)]
    return [*trials, *outers, fold("refit", train=90, val=10, **scored)]


class Log:
    """A sweep of one experiment, whose trials are queued. Configs are `c0`, `c1`, …; see `job_id` for jobs.

    `configs` lists their params, of which `model` also names the algorithm.
    """

    def __init__(self, configs, folds=None, seeds=(0,), epochs=3, select="val/auroc", data=BINARY, name="sweep"):
        self.events, self.jobs, self.stacks = [], {}, 0
        self.folds, self.seeds, self.epochs = folds or holdout(), list(seeds), epochs
        provenance = {"git": {"commit": None, "diff": ""}, "packages": {}, "hardware": {}}
        code = {"digest": "0", "files": {}}
        launch = {"run": name, "name": name, "config": {}, "base": ".", "storage": None}
        self.add("launch", format=FORMAT, **launch, code=code, provenance=provenance)
        about = {"fingerprint": "0", "rows": 100, "open_set": False, "shape": [4], "columns": [], "reader": {}, **data}
        blueprint = {"epochs": epochs, "metrics": [{"use": "metric/auroc"}, {"use": "metric/f1", "average": None}]}
        trials = [index for index, about in enumerate(self.folds) if about["role"] == "trial"]
        nests = any(about["role"] == "outer" for about in self.folds)
        validator = "nested_cv" if nests else "cv" if len(trials) > 1 else "holdout"
        self.add(
            "plan",
            select=select,
            higher_is_better={"loss": False, "auroc": True, "aupr": True, "f1": True, "accuracy": True},
            seeds=self.seeds,
            total_epochs=len(configs) * len(trials) * len(self.seeds) * epochs,
            experiments=[{"id": "e0", "params": {}, "validator": validator, "data": about, "folds": self.folds}],
            configs=[
                {
                    "id": f"c{i}",
                    "experiment": "e0",
                    "algorithm": params.get("model"),
                    "params": params,
                    "blueprint": blueprint,
                }
                for i, params in enumerate(configs)
            ],
        )
        self.trials = self.queue([f"c{index}" for index in range(len(configs))], trials)

    @staticmethod
    def job_id(config, fold=0, seed=0):
        return f"{config}-f{fold}-s{seed}"

    def add(self, type, **fields):
        self.events.append({"seq": len(self.events), "time": 1e9 + len(self.events) / 2, "type": type, **fields})

    def queue(self, configs, folds, epochs=None):
        """Add a job for each config, fold and seed, and return their ids."""
        jobs = [
            {"id": self.job_id(config, index, seed), "config": config, "seed": seed, "fold": index}
            | {"role": self.folds[index]["role"], "outer": self.folds[index]["outer"], "epochs": epochs or self.epochs}
            for config in configs
            for index in folds
            for seed in self.seeds
        ]
        self.jobs |= {job["id"]: job for job in jobs}
        self.add("jobs", jobs=jobs)
        return [job["id"] for job in jobs]

    def train(self, jobs, scores, finish=True):
        """Train `jobs` as one stack. `scores(job, epoch)` gives the metrics of a job, which is a dict as logged."""
        self.stacks += 1
        epochs, stack = self.jobs[jobs[0]]["epochs"], {"stack": self.stacks, "jobs": jobs}

        def metrics(epoch, splits=None):
            rows = [scores(self.jobs[job], epoch) for job in jobs]
            names = [name for name in rows[0] if splits is None or name.startswith(splits)]
            return {name: numbers(row[name] for row in rows) for name in names}

        self.add("stack", **stack, until=epochs, threads=1, stackable=True, reason=None)
        self.add("start", **stack, device="cpu", epoch=0, epochs=[0] * len(jobs))
        for epoch in range(1, epochs + 1):
            self.add("epoch", **stack, epoch=epoch, seconds=0.5, metrics=metrics(epoch, ("train/", "val/")))
        if finish:
            each = {
                "epoch": [epochs] * len(jobs),
                "trained": [epochs] * len(jobs),
                "stopped_early": [False] * len(jobs),
            }
            files = {kind: f"{kind}/{self.stacks}.safetensors" for kind in ("weights", "predictions")}
            self.add("done", **stack, **each, metrics=metrics(epochs), **files)

    def fail(self, jobs, error="ValueError: no good"):
        self.add("failed", stack=0, jobs=jobs, error=error)

    def end(self, status="done"):
        self.add("end", status=status)

    def state(self, live=False):
        return RunState(self.events, live)

    def write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / LOG_NAME).write_bytes(b"".join(orjson.dumps(event) + b"\n" for event in self.events))
        return folder
