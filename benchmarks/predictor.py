"""Times a loaded predictor: one row, and a file of a million against pandas plus the forward pass.

python benchmarks/predictor.py [--rows 1000000] [--table FILE --target COLUMN] [--cpu-time]
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import torch

import mlgym


def made_up_table(rows: int = 2000) -> pd.DataFrame:
    """Twelve columns of numbers and eight of categories, with gaps."""
    rng = np.random.default_rng(0)
    numbers = {f"number_{index}": rng.normal(50, 20, rows).round(2) for index in range(12)}
    categories = {f"kind_{index}": rng.choice(["north", "south", "east", "west"], rows) for index in range(8)}
    frame = pd.DataFrame(numbers | categories).mask(rng.random((rows, 20)) < 0.02)
    return frame.assign(target=np.where(numbers["number_0"] + rng.normal(0, 10, rows) > 50, "yes", "no"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--table", type=Path, help="A CSV file to train on and to repeat; by default a made-up one.")
    parser.add_argument("--target", default="target")
    parser.add_argument("--task", choices=["classification", "regression"])
    parser.add_argument("--cpu-time", action="store_true", help="For a busy machine.")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter

    def seconds(work: Callable[[], object]) -> float:
        start = clock()
        work()
        return clock() - start

    warnings.simplefilter("ignore")  # about the gaps
    with tempfile.TemporaryDirectory() as folder:
        table, large = arguments.table or Path(folder, "table.csv"), Path(folder, "large.csv")
        if not arguments.table:
            made_up_table().to_csv(table, index=False)
        data = {"use": "table", "path": str(table), "target": arguments.target, "task": arguments.task}
        config = {"epochs": 1, "model": "mlp", "data": data}
        results = mlgym.run(config, Path(folder, "run"), workers=0, device="cpu", quiet=True)
        predictor, frame = results.predictor(), pd.read_csv(table)

        print(f"One row of {frame.shape[1] - 1} columns, median of 300 different ones:")
        frames = [frame.iloc[[row % len(frame)]] for row in range(300)]
        for name, rows in {"a data frame": frames, "a dict": [row.iloc[0].to_dict() for row in frames]}.items():
            print(f"  {name:<14}{1e3 * median(seconds(lambda row=row: predictor.predict(row)) for row in rows):.2f} ms")

        header, *lines = table.read_text().splitlines(keepends=True)
        repeats = -(-arguments.rows // len(lines))
        large.write_text(header + "".join(lines) * repeats)
        model, x = results.model(), torch.cat([results.batches()["val"].x] * 64)[:4096]

        @torch.no_grad()
        def forward() -> None:
            for _ in range(repeats * len(lines) // len(x)):
                model(x)

        works = {
            "pandas": lambda: pd.read_csv(large),
            "forward pass": forward,
            "predict": lambda: predictor.predict(large),
        }
        turns = [{name: seconds(work) for name, work in works.items()} for _ in range(3)]
        times = {name: median(turn[name] for turn in turns) for name in works}
        print(f"{repeats * len(lines):,} rows ({large.stat().st_size / 1e6:.0f} MB), median of 3:")
        for name, taken in times.items():
            print(f"  {name:<14}{taken:.2f} s")
        print(f"  predict takes {times['predict'] / (times['pandas'] + times['forward pass']):.2f} times the other two")


if __name__ == "__main__":
    main()
