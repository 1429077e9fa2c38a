"""How many trials TPE needs to reach the best validation loss of a random search with the same seed.

    python benchmarks/tpe_trials.py FOLDER_OF_TABLES [TABLE …] [--trials 64] [--seeds 10]

No test row is scored. A search that never gets there counts as infinitely many trials.
"""

import argparse
import math
import tempfile
from pathlib import Path
from statistics import median

from real_tables import SMALL, TABLES, data_node

import mlgym

CONFIG = {
    "model": {
        "use": "mlp",
        "hidden": [{"sweep": "log", "start": 16, "stop": 128, "integers": True}],
        "dropout": {"sweep": "linear", "start": 0, "stop": 0.5},
    },
    "optimizer": {
        "use": "adamw",
        "lr": {"sweep": "log", "start": 1e-4, "stop": 1e-1},
        "weight_decay": {"sweep": "log", "start": 1e-4, "stop": 1},
    },
    "epochs": 15,
    "validation": {"use": "holdout", "val": 0.3, "test": 0},
}


def losses(data: dict, search: dict) -> list[float]:
    """In the order of the trials."""
    with tempfile.TemporaryDirectory() as folder:
        results = mlgym.run(CONFIG | {"data": data, "search": search}, folder, workers=0, quiet=True)
        return results.jobs()["val/loss"].fillna(math.inf).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=SMALL, help=", ".join(TABLES))
    parser.add_argument("--trials", type=int, default=64)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    medians = []
    for name in options.tables:
        data, needed, wins = data_node(name, options.folder), [], 0
        for seed in range(options.seeds):
            random, tpe = (
                losses(data, {"use": use, "trials": options.trials, "seed": seed}) for use in ("random", "tpe")
            )
            needed.append(
                next((count for count, loss in enumerate(tpe, 1) if loss <= min(random) * (1 + 1e-5)), math.inf)
            )
            wins += min(tpe) < min(random)
        medians.append(median(needed))
        print(f"{name}: median {medians[-1]} of {sorted(needed)}; TPE ends better with {wins} seeds", flush=True)
    print(f"The median table needs {median(medians)} of {options.trials} trials.")


if __name__ == "__main__":
    main()
