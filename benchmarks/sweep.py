"""Times whole commands side by side: MLgym, MLgym with --no-stack, Lightning and a tuned loop.

python benchmarks/sweep.py [small medium single] [--repeats 3] [--share 32] [--against lightning loop no-stack]
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median

import psutil
import torch
from workloads import NAMES, Workload, workload, write_rows

import mlgym
from mlgym.execution.local.fork_server import WORKER_DEFAULTS
from mlgym.planning.capacity import local_capacity

AGREEMENT = 0.01  # of the mean best validation AUROC, over the same jobs


@dataclass
class Outcome:
    seconds: float
    memory: int
    scores: dict[tuple, float]


def timed(commands: list[list], folder: Path, environment: dict | None = None) -> tuple[float, int, list[str]]:
    """The wall time of commands run together, their peak memory with shared pages counted once, and their output."""
    logs = [folder / f"output{index}" for index in range(len(commands))]
    began, peak, look_at = time.perf_counter(), 0, 0.0
    with (folder / "errors").open("w") as errors:
        processes = [
            psutil.Popen(list(map(str, command)), stdout=log.open("w"), stderr=errors, env=environment)
            for command, log in zip(commands, logs, strict=True)
        ]
        while any(process.poll() is None for process in processes):
            time.sleep(0.01)
            if time.perf_counter() > look_at:
                look_at = time.perf_counter() + 1
                with suppress(psutil.Error):
                    family = [own for process in processes for own in (process, *process.children(recursive=True))]
                    peak = max(peak, sum(process.memory_full_info().pss for process in family))
    if any(process.returncode for process in processes):
        raise subprocess.SubprocessError((folder / "errors").read_text())
    return time.perf_counter() - began, peak, [log.read_text() for log in logs]


def ours(work: Workload, folder: Path, *flags: str) -> Outcome:
    (folder / "config.yaml").write_text(json.dumps(work.config(folder / "rows.npz")))
    shutil.rmtree(folder / "run", ignore_errors=True)
    command = [sys.executable, "-m", "mlgym", "run", "--config", folder / "config.yaml", "--out", folder / "run"]
    seconds, memory, _ = timed([[*command, *flags]], folder)
    state, scores = mlgym.load(folder / "run").state, {}
    for job in state.jobs.values():
        params = state.params(job)
        key = params["optimizer.lr"], params["optimizer.weight_decay"], params.get("loss.rest_weight", 0.1), job.seed
        scores[key] = job.result.metrics["val/auroc"]
    return Outcome(seconds, memory, scores)


def peer(name: str, work: Workload, folder: Path, share: int, processes: int) -> Outcome:
    """Runs `share` of the jobs. The others are added at the mean time of those that had no start-up to pay."""
    capacity = local_capacity(None, None)
    jobs = random.Random(0).sample(work.jobs, min(share, len(work.jobs)))
    processes = min(processes or capacity.slots, len(jobs))
    common = vars(work) | {"threads": max(1, capacity.cores // processes), "device": capacity.device}
    script = [sys.executable, Path(__file__).with_name("peers.py"), name, folder]
    commands = [[*script, json.dumps(common | {"jobs": jobs[index::processes]})] for index in range(processes)]
    shutil.rmtree(folder / name, ignore_errors=True)
    seconds, memory, outputs = timed(commands, folder, WORKER_DEFAULTS | dict(os.environ))  # the same allocator tuning
    lines = [[json.loads(line) for line in output.splitlines()] for output in outputs]
    if left := len(work.jobs) - len(jobs):
        seconds += left / processes * fmean(line["seconds"] for own in lines for line in own[1:])
    return Outcome(seconds, memory, {tuple(line["job"]): line["auroc"] for own in lines for line in own})


def report(name: str, work: Workload, rows: int, outcomes: dict[str, list[Outcome]]) -> bool:
    steps = len(work.jobs) * work.epochs * -(-rows // work.batch_size)
    print(f"\n{name}: {len(work.jobs)} jobs × {work.epochs} epochs\n")
    print("| | Seconds | Model-steps/s | MLgym's speed-up | Peak MB | Jobs run | AUROC | MLgym's, same jobs |")
    print("|---" * 8 + "|")
    agree = True
    for who, own in outcomes.items():
        seconds = [outcome.seconds for outcome in own]
        ratios = [theirs / mine.seconds for theirs, mine in zip(seconds, outcomes["mlgym"], strict=True)]
        scores = [fmean(outcome.scores[job] for job in own[0].scores) for outcome in (own[0], outcomes["mlgym"][0])]
        agree &= abs(scores[0] - scores[1]) < AGREEMENT
        cells = [
            who,
            f"{median(seconds):.1f} ({min(seconds):.1f} to {max(seconds):.1f})",
            f"{steps / median(seconds):,.0f}",
            f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
            f"{max(outcome.memory for outcome in own) / 1e6:,.0f}",
            len(own[0].scores),
            *(f"{score:.4f}" for score in scores),
        ]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return agree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(NAMES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--share", type=int, default=32, help="how many of the jobs a peer runs")
    parser.add_argument("--processes", type=int, default=0, help="of a peer; by default one for each core or GPU")
    parser.add_argument(
        "--against", nargs="*", default=["lightning", "loop"], choices=["lightning", "loop", "no-stack"]
    )
    options = parser.parse_args()
    agree = True
    for name in options.workloads:
        work = workload(name, torch.cuda.is_available())
        with tempfile.TemporaryDirectory() as scratch:
            folder = write_rows(name, Path(scratch)).parent
            outcomes: dict[str, list[Outcome]] = {who: [] for who in ("mlgym", *options.against)}
            for _ in range(options.repeats):  # in turns, so that a slow spell of the machine hits all alike
                for who, own in outcomes.items():
                    if who in ("mlgym", "no-stack"):
                        own.append(ours(work, folder, *["--no-stack"] * (who == "no-stack")))
                    else:
                        own.append(peer(who, work, folder, options.share, options.processes))
            (experiment,) = mlgym.load(folder / "run").state.experiments.values()
            agree &= report(name, work, experiment.folds[0]["sizes"]["train"], outcomes)
    if not agree:
        sys.exit(f"The validation scores differ by more than {AGREEMENT}, so the work was not the same.")


if __name__ == "__main__":
    main()
