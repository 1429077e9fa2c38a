"""What a callback costs that logs one number an epoch: CPU time of whole runs in this process, in turns."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from workloads import NAMES, workload, write_rows

import mlgym


class WeightNorm:
    def on_epoch_end(self, job: mlgym.Job) -> None:
        job.log("weight_norm", next(job.model.parameters()).norm())


def cpu_seconds(config: dict) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        results = mlgym.run(config, folder, workers=0, quiet=True)
        seconds = time.process_time() - began
    assert not results.failed and all(job.result.fast_paths["stack"] == "yes" for job in results.state.jobs.values())
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", choices=NAMES, default="small")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seeds", type=int, help="in place of the workload's")
    arguments = parser.parse_args()
    work = workload(arguments.workload, gpu=False)
    with tempfile.TemporaryDirectory() as folder:
        config = work.config(write_rows(work, Path(folder)))
        config |= {"seed": {"sweep": list(range(arguments.seeds))}} if arguments.seeds else {}
        cpu_seconds(config | {"epochs": 1})  # for the imports
        costs = []
        for _ in range(arguments.repeats):
            without, with_one = cpu_seconds(config), cpu_seconds(config | {"callbacks": [WeightNorm]})
            print(f"{without:.2f} s without, {with_one:.2f} s with", flush=True)
            costs.append(with_one / without - 1)
    print(f"median cost: {statistics.median(costs):.1%}")


if __name__ == "__main__":
    main()
