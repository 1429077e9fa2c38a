"""How long a CSV takes from the file to fitted preprocessing, beside pandas' `read_csv` alone.

python benchmarks/table.py [--repeats 3]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import torch

from mlgym.components.preprocess import Standardize
from mlgym.data.description import describe
from mlgym.data.prepare import as_data
from mlgym.data.table import table

TABLES = {"long": (1_000_000, 50, 0), "mixed": (1_000_000, 40, 10), "wide": (2_000, 5_000, 0), "tiny": (500, 30, 0)}


def write(path: Path, rows: int, numbers: int, categories: int) -> None:
    rng = np.random.default_rng(0)
    words = pa.array(["north", "south", "east", "west"])
    columns = {f"n{index}": pa.array(rng.normal(size=rows).round(6)) for index in range(numbers)}
    columns |= {f"c{index}": words.take(rng.integers(0, 4, rows)) for index in range(categories)}
    columns["label"] = words.take(rng.integers(0, 2, rows))
    pyarrow.csv.write_csv(pa.table(columns), path)


def read(path: Path) -> None:
    as_data(table(path, "label"))


def prepare(path: Path) -> None:
    data = as_data(table(path, "label"))
    Standardize(describe(data)[0]).fit(map(torch.from_numpy, data.rows.chunks()))


def best(work: Callable[[], object], repeats: int) -> str:
    times = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return "{:.3f} ({:.3f})".format(*np.min(times, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    print("Seconds beyond imports, wall (CPU)\n| Table | pandas | read | read, hash and fit |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, (rows, numbers, categories) in TABLES.items():
            write(path, rows, numbers, categories)
            cells = [best(partial(work, path), repeats) for work in (pd.read_csv, read, prepare)]
            print(f"| {name}, {rows:,} × {numbers + categories:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
