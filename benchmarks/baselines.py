"""Runs baselines.yaml on real tables, beside default LightGBM and CatBoost on the same outer folds.

    python benchmarks/baselines.py FOLDER_OF_TABLES [TABLE …] [--workers N]

A score is the mean test loss over the outer folds: log loss for classes, and for values its root, the RMSE.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from real_tables import SMALL, TABLES, data_node
from sklearn.metrics import log_loss, mean_squared_error

import mlgym
from datastack import default_storage
from mlgym.core.builder import Builder

CONFIG = Path(__file__).with_suffix(".yaml")


def ours(data: dict, folder: Path, flags: list[str]) -> tuple[mlgym.Results, dict[str, float]]:
    """The CPU time includes that of workers only with `--workers 0`."""
    (folder / "config.yaml").write_text(json.dumps(yaml.safe_load(CONFIG.read_text()) | {"data": data}))
    began, cpu = time.perf_counter(), sum(os.times()[2:4])
    command = [sys.executable, "-m", "mlgym", "run", "-c", folder / "config.yaml", "--out", folder / "run"]
    subprocess.run([*command, *flags], check=True, capture_output=True)
    return mlgym.load(folder / "run"), {"wall s": time.perf_counter() - began, "CPU s": sum(os.times()[2:4]) - cpu}


def peers(results: mlgym.Results, threads: int) -> dict[str, float]:
    """They get the columns as read, with categories and gaps as such, and all rows outside the test fold."""
    state = results.state
    config, (experiment,) = next(iter(state.configs.values())), state.experiments.values()
    data = Builder(Path(), storage=default_storage()).root(config.job_config, "data")
    x, y = pd.DataFrame(data.rows.x).add_prefix("x"), data.targets
    categorical = [f"x{index}" for index, column in enumerate(experiment.data["columns"]) if column["categories"]]
    x[categorical] = x[categorical].fillna(-1).astype(int).astype("category")
    classes = list(range(len(experiment.data["classes"])))
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": threads, "cat_features": categorical}
    losses: dict[str, list[float]] = {"LightGBM default": [], "CatBoost default": []}
    for job in state.jobs.values():
        if job.role == "outer" and job.members:
            test = np.isin(np.arange(len(y)), results.predictions(job.id).row)
            lightgbm = (LGBMClassifier if classes else LGBMRegressor)(verbosity=-1, n_jobs=threads)
            catboost = (CatBoostClassifier if classes else CatBoostRegressor)(**quiet)
            for found, model in zip(losses.values(), (lightgbm, catboost), strict=True):
                model.fit(x[~test], y[~test])
                if classes:
                    found.append(log_loss(y[test], model.predict_proba(x[test]), labels=classes))
                else:
                    found.append(mean_squared_error(y[test], model.predict(x[test])))
    return {name: float(np.mean(found)) for name, found in losses.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=SMALL, help=", ".join(TABLES))
    parser.add_argument("--workers")
    options = parser.parse_args()
    flags = [] if options.workers is None else ["--workers", options.workers]
    scores, times = {}, {}
    for name in options.tables:
        with tempfile.TemporaryDirectory() as scratch:
            results, times[name] = ours(data_node(name, options.folder), Path(scratch), flags)
            losses = results.summary().set_index("algorithm")["test/loss"].to_dict()
            losses |= peers(results, 1 if options.workers == "0" else os.cpu_count() or 1)
        (experiment,) = results.state.experiments.values()
        scores[name] = {key: loss if experiment.data["classes"] else loss**0.5 for key, loss in losses.items()}
        print(name, json.dumps(scores[name] | times[name]), flush=True)
    table = pd.DataFrame(scores).T
    table.loc["mean rank"] = table.rank(axis=1).mean()
    print(table.join(pd.DataFrame(times).T).to_string(float_format="{:.4g}".format))


if __name__ == "__main__":
    main()
