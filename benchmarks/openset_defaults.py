"""Scores `dae`, `ata` and `informer` as a user first writes them: no loss, sampler, optimizer or preprocessing.

Three fifths of the rows train. One fifth picks the epoch and the threshold, and the defaults were chosen on it.
The last fifth is scored, as the mean of three seeds.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from openset_cases import cases

import mlgym

EPOCHS = 15
SMALL, EPOCHS_IF_SMALL = ("Arrhythmia", "Glass"), 100  # two or three batches an epoch


def scores(model: str, name: str, data: dict[str, Any], metrics: list[str]) -> dict[str, float]:
    config = {
        "seed": {"sweep": [0, 1, 2]},
        "data": data,
        "model": model,
        "epochs": EPOCHS_IF_SMALL if name in SMALL else EPOCHS,
        "metrics": metrics,
        "validation": {"use": "holdout", "val": 0.2, "test": 0.2},
    }
    with tempfile.TemporaryDirectory() as folder:
        return mlgym.run(config, folder, workers=0, quiet=True).summary().iloc[0].to_dict()


def cell(found: dict[str, float], *names: str) -> str:
    return " / ".join(f"{100 * found[name]:.0f}" if name in found else "–" for name in names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("glove", type=Path, help="a file of word vectors")
    parser.add_argument("tables", type=Path, help="the folder with the files of real_tables.py")
    arguments = parser.parse_args()
    one_class, several = cases(arguments.glove, arguments.tables)
    print("| Data | `dae` | `ata` | `informer` |\n|---|---|---|---|")
    for name in one_class | several:
        cells = ["", "", ""]
        for position, model in enumerate(["dae", "ata"] if name in one_class else []):
            found = scores(model, name, one_class[name], ["auroc", "f1"])
            cells[position] = cell(found, "test/f1", "test/auroc", "outliers/auroc")
        if name in several:
            cells[2] = cell(scores("informer", name, several[name], ["f1"]), "test/f1")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
