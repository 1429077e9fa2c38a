"""What a run costs besides training: start-up, planning, reading a large table, resuming and predicting.

python benchmarks/overheads.py [--repeats 3] [NAME …]

With GLOVE set to a file of word vectors, `other_inputs` also times text.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from table import write

import mlgym
from mlgym.api import prepare
from mlgym.core.registry import components
from mlgym.execution.options import Options
from mlgym.runs.log import read_events

TINY = {"epochs": 1, "data": "digits", "preprocess": ["standardize"], "model": {"use": "mlp", "hidden": [16]}}


def rates(count: int) -> dict:
    return {"optimizer": {"use": "adam", "lr": {"sweep": "log", "start": 1e-4, "stop": 1e-1, "num": count}}}


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def command(*arguments: object) -> float:
    line = [sys.executable, "-m", "mlgym", *map(str, arguments)]
    return seconds(lambda: subprocess.run(line, check=True, capture_output=True))


def run(folder: Path, config: dict, *flags: str) -> float:
    (folder / "config.yaml").write_text(json.dumps(config))
    shutil.rmtree(folder / "run", ignore_errors=True)
    return command("run", "--config", folder / "config.yaml", "--out", folder / "run", *flags)


def planning(folder: Path) -> dict[str, float]:
    def plan(config: dict) -> None:
        with prepare(config, folder / "none", None, Options(), dry_run=True) as launch:
            assert len(launch.jobs) == 10_000

    nested = {"seed": {"sweep": list(range(5))}, "validation": "nested_cv"}
    return {
        "Planning 10,000 configs, beyond imports": seconds(lambda: plan(TINY | rates(10_000))),
        "Planning 200 configs × 5 seeds × 10 folds": seconds(lambda: plan(TINY | rates(200) | nested)),
    }


def start_up(folder: Path) -> dict[str, float]:
    return {
        "mlgym --help": command("--help"),
        "Importing torch": seconds(lambda: subprocess.run([sys.executable, "-c", "import torch"], check=True)),
        "One tiny job": run(folder, TINY),
        "Running it again": command("run", "--config", folder / "config.yaml", "--out", folder / "run"),
    }


def many_jobs(folder: Path) -> dict[str, float]:
    np.save(folder / "new.npy", np.zeros((100_000, 64), dtype=np.float32))
    return {
        "1,000 tiny jobs": run(folder, TINY | rates(1_000)),
        "10,000 tiny jobs": run(folder, TINY | rates(10_000)),
        "Extending them by an epoch": command("resume", folder / "run", "--epochs", 2),
        "Their results": command("results", folder / "run"),
        "Predicting 100,000 rows": command("predict", folder / "run", "--input", folder / "new.npy"),
    }


def large_table(folder: Path) -> dict[str, float]:
    if not (path := folder / "table.csv").exists():
        write(path, 1_000_000, 50, 0)
    config = TINY | {"data": {"use": "table", "path": path, "target": "label"}, "batches_per_epoch": 1}

    def until_training(workers: int | None) -> float:
        shutil.rmtree(folder / "run", ignore_errors=True)
        began = time.time()
        mlgym.run(config, folder / "run", workers=workers, quiet=True)
        return next(event["time"] for event in read_events(folder / "run")[0] if event["type"] == "start") - began

    return {
        "pandas reads 1,000,000 × 50": seconds(lambda: pd.read_csv(path)),
        "From that file to training, beyond imports (--workers 0)": until_training(0),
        "The same while a worker imports torch (the default)": until_training(None),
    }


def other_inputs(folder: Path) -> dict[str, float]:
    write(folder / "wide.csv", 2_000, 5_000, 0)
    wide = TINY | rates(8) | {"data": {"use": "table", "path": "wide.csv", "target": "label"}}
    classic = Path(__file__).parents[1] / "configs" / "classic" / "run_config.yml"
    times = {
        "8 jobs on a table of 2,000 × 5,000": run(folder, wide),
        "A dry run of a classic config on MNIST": command("run", "--config", classic, "--dry-run"),
    }
    if vectors := os.environ.get("GLOVE"):
        shutil.rmtree(folder / "store", ignore_errors=True)
        text = TINY | {
            "storage": "store",
            "data": {"use": "newsgroups", "embedding": {"use": "glove", "path": vectors}},
        }
        times["Preparing and embedding 20 Newsgroups, and one job"] = run(folder, text)
        times["The same once it is stored"] = run(folder, text)
    return times


def stacking(folder: Path) -> dict[str, float]:
    """Shapes that the stack sizes were not tuned on. Each is timed stacked and with --no-stack."""
    base = TINY | {"epochs": 5, "batch_size": 32}
    images = {
        "data": {"use": "digits", "images": True},
        "model": {"use": "conv_net", "channels": [8, 8], "hidden": [32]},
    }
    open_set = {"use": "open_set", "source": {"use": "digits"}, "inliers": [0, 1, 2, 3], "rest": [4, 5, 6]}
    known = {"data": open_set | {"multi_class": True}}
    shapes = {
        "Nested CV, 24 configs": base | rates(24) | {"validation": "nested_cv", "epochs": 2},
        "Dropout and BatchNorm": base | rates(64) | {"model": {"use": "mlp", "dropout": 0.2, "batch_norm": True}},
        "A small convolutional net": base | rates(32) | images,
        "Width 512, 16 jobs": base | rates(16) | {"model": {"use": "mlp", "hidden": [512, 256]}},
        "NAdam, one-cycle": base
        | {"seed": {"sweep": list(range(32))}, "optimizer": "nadam", "scheduler": "one_cycle_lr"},
        "Informer, 32 jobs": base | rates(32) | known | {"model": {"use": "informer", "hidden": [32, 16]}},
        "Early stopping, 64 jobs": base
        | rates(64)
        | {"epochs": 30, "early_stopping": {"use": "patience", "epochs": 3}},
        "Two jobs": base | rates(2) | {"epochs": 100},
    }
    return {
        f"{name}{', --no-stack' * len(flags)}": run(folder, config, *flags)
        for name, config in shapes.items()
        for flags in ([], ["--no-stack"])
    }


def main() -> None:
    parts = {part.__name__: part for part in (start_up, planning, large_table, many_jobs, other_inputs, stacking)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    components()
    print("| | Seconds |\n|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names:
            rounds = [parts[name](Path(scratch)) for _ in range(options.repeats)]
            for row in rounds[0]:
                times = [measured[row] for measured in rounds]
                print(f"| {row} | {median(times):.2f} ({min(times):.2f} to {max(times):.2f}) |", flush=True)


if __name__ == "__main__":
    main()
