"""Times `mlgym results`, start-up included, on a synthetic run of 1,000 jobs × 100 epochs.

Run it as `python benchmarks/results.py`. The target for the plain command is 1 s.
"""

import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.events import Log, cv

METRICS = ("train/loss", "val/loss", "val/auroc", "val/aupr", "val/f1")
VIEWS = ("", "--by job", "--by job --format json", "--by config --format csv", "--by epoch --format json")


def write_run(folder: Path, algorithms: list[str], stack_size: int) -> Path:
    configs = [{"model": algorithms[index % len(algorithms)], "optimizer.lr": index / 1000} for index in range(200)]
    log = Log(configs, cv(5), epochs=100)
    for start in range(0, len(log.trials), stack_size):
        log.train(log.trials[start : start + stack_size], lambda *_: {name: random.random() for name in METRICS})
    log.end()
    return log.write(folder)


def measure(folder: Path, options: str) -> str:
    """The median of five runs. CPU time is the steadier figure on a busy machine."""
    walls, cpus = [], []
    for _ in range(5):
        wall, cpu = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [str(Path(sys.executable).with_name("mlgym")), "results", str(folder), *options.split()]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        walls.append(time.perf_counter() - wall)
        cpus.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu)
    return f"{median(walls):5.2f} s wall {median(cpus):5.2f} s CPU  mlgym results {options}"


if __name__ == "__main__":
    random.seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        for title, algorithms, stack_size, views in [
            ("Stacks of 64", ["mlp"], 64, VIEWS),
            ("Stacks of 64, two algorithms to compare", ["mlp", "dae"], 64, VIEWS[:1]),
            ("Every job alone", ["mlp"], 1, VIEWS[:1]),
        ]:
            print(title)
            for options in views:
                print(" ", measure(write_run(Path(scratch), algorithms, stack_size), options))
