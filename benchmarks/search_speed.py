"""Times whole searches against their peers, start-up included, on all cores.

python benchmarks/search_speed.py estimators    # against cross_val_score(GridSearchCV(n_jobs=-1))
python benchmarks/search_speed.py tpe           # against Optuna over the tuned loop, one process for each core
"""

import json
import os
import sys
import tempfile
from pathlib import Path

TRIALS = 128
GRIDS = {
    "logistic_regression": {"C": [0.001, 0.01, 0.1, 1, 10, 100]},
    "random_forest": {"n_estimators": [40], "max_depth": [4, 8, 12], "min_samples_leaf": [1, 8]},
    "gradient_boosting": {"max_iter": [30], "learning_rate": [0.05, 0.1, 0.2], "max_leaf_nodes": [7, 15]},
}


def scikit_learn(folder: Path) -> None:
    import numpy as np
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import StandardScaler

    rows = np.load(folder / "rows.npz")
    inner, outer = (StratifiedKFold(count, shuffle=True, random_state=0) for count in (3, 5))
    kinds = LogisticRegression, RandomForestClassifier, HistGradientBoostingClassifier
    for kind, grid in zip(kinds, GRIDS.values(), strict=True):
        pipeline = Pipeline([("scale", StandardScaler()), ("model", kind(random_state=0))])
        settings = {f"model__{name}": values for name, values in grid.items()}
        search = GridSearchCV(pipeline, settings, scoring="neg_log_loss", cv=inner, n_jobs=-1)
        print(-cross_val_score(search, rows["x"].astype(float), rows["y"], scoring="neg_log_loss", cv=outer).mean())


def optuna_worker(folder: Path, number: int, trials: int) -> None:
    import optuna
    import torch
    from peer_data import standardized_splits
    from peers import Batches, build, with_loop

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    x, y, val_x, val_y = map(torch.from_numpy, standardized_splits(folder))

    def objective(trial: optuna.Trial) -> float:
        model = {"use": "mlp", "hidden": [trial.suggest_int("width", 16, 128, log=True)]}
        model["dropout"] = trial.suggest_float("dropout", 0, 0.5)
        settings = {"lr": trial.suggest_float("lr", 3e-4, 3e-2, log=True)}
        settings["weight_decay"] = trial.suggest_float("weight_decay", 1e-6, 1e-3, log=True)
        torch.manual_seed(0)
        (out := folder / f"trial{trial.number}").mkdir()
        batches = Batches(x, y, 32, 0), Batches(val_x, val_y, 1024)
        return with_loop(build({"model": model}, x.shape[1], int(y.max()) + 1), settings, *batches, 10, out)

    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(folder / "journal")))
    sampler = optuna.samplers.TPESampler(seed=number, multivariate=True, constant_liar=True)
    study = optuna.create_study(
        storage=storage, sampler=sampler, study_name="s", direction="maximize", load_if_exists=True
    )
    study.optimize(objective, n_trials=trials)
    print(study.best_value)


def compare(name: str, folder: Path) -> None:
    from sweep import timed
    from workloads import workload, write_rows

    import mlgym
    from mlgym.execution.local.fork_server import WORKER_DEFAULTS
    from mlgym.planning.capacity import local_capacity

    work, cores = workload("search", gpu=False), local_capacity("cpu", None).cores
    config, peer = work.config(write_rows(work, folder)), [sys.executable, __file__, "peer", folder]
    if name == "tpe":
        config["search"] = {"use": "tpe", "trials": TRIALS}
        commands, environment = [[*peer, n, TRIALS // cores] for n in range(cores)], WORKER_DEFAULTS | dict(os.environ)
    else:
        models = [
            {"use": use} | {key: {"sweep": values} for key, values in grid.items()} for use, grid in GRIDS.items()
        ]
        validation = {"use": "nested_cv", "outer_folds": 5, "inner_folds": 3, "refit": False}
        config = {
            "data": config["data"],
            "preprocess": "standardize",
            "model": {"sweep": models},
            "validation": validation,
        }
        commands, environment = [peer], None
    (folder / "config.yaml").write_text(json.dumps(config))
    run = [
        sys.executable,
        "-m",
        "mlgym",
        "run",
        "-c",
        folder / "config.yaml",
        "--out",
        folder / "run",
        "--device",
        "cpu",
    ]
    seconds, cpu = timed([run], folder)[0], sum(os.times()[2:4])
    scores = mlgym.load(folder / "run").summary()["selection/val/auroc" if name == "tpe" else "test/loss"].tolist()
    peer_seconds, _, printed = timed(commands, folder, environment)
    peer_scores = [float(line) for output in printed for line in output.split()]
    peer_scores = [max(peer_scores)] if name == "tpe" else peer_scores
    peer_cpu = sum(os.times()[2:4]) - cpu
    for who, took, used, found in (("MLgym", seconds, cpu, scores), ("peer", peer_seconds, peer_cpu, peer_scores)):
        print(f"{who:6} {took:5.1f} s, {used:5.1f} CPU s, scores {[round(score, 5) for score in found]}")
    print(f"{peer_seconds / seconds:.2f}× the peer's speed")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["peer", path]:
            scikit_learn(Path(path))
        case ["peer", path, number, trials]:
            optuna_worker(Path(path), int(number), int(trials))
        case ["estimators" | "tpe" as name]:
            with tempfile.TemporaryDirectory() as scratch:
                compare(name, Path(scratch))
        case _:
            sys.exit(__doc__)
