"""Times whole commands side by side: MLgym, a tuned loop, Lightning and JAX.

python benchmarks/sweep.py [WORKLOAD ...] [--repeats 3] [--share 16] [--against loop no-stack]
    [--shape 1] [--one-job]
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
from workloads import NAMES, SHAPES, Workload, workload, write_rows

import mlgym
from mlgym.execution.local.fork_server import WORKER_DEFAULTS
from mlgym.planning.capacity import local_capacity
from mlgym.runs.log import read_events

AGREEMENT = 0.01  # of the mean best validation AUROC, over the same jobs


@dataclass
class Outcome:
    seconds: float
    memory: int
    scores: dict[str, float]  # by job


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
                    family = [one for process in processes for one in (process, *process.children(recursive=True))]
                    peak = max(peak, sum(process.memory_full_info().pss for process in family))
    if any(process.returncode for process in processes):
        raise subprocess.SubprocessError((folder / "errors").read_text())
    return time.perf_counter() - began, peak, [log.read_text() for log in logs]


def ours(work: Workload, folder: Path, one_job: bool, *flags: str) -> Outcome:
    (folder / "config.yaml").write_text(json.dumps(work.config(folder / "rows.npz")))
    shutil.rmtree(folder / "run", ignore_errors=True)
    command = [sys.executable, "-m", "mlgym", "run", "--config", folder / "config.yaml", "--out", folder / "run"]
    seconds, memory, _ = timed([[*command, *flags]], folder)
    state = mlgym.load(folder / "run").state
    if one_job:
        seconds = sum(event["seconds"] for event in read_events(folder / "run")[0] if event["type"] == "epoch")
    return Outcome(seconds, memory, {job.id: job.result.metrics["val/auroc"] for job in state.jobs.values()})


def jobs_of(folder: Path) -> list[dict]:
    """The settings of the jobs that MLgym has run, so that the peers get the same random trials."""
    state, jobs = mlgym.load(folder / "run").state, []
    for job in state.jobs.values():
        config = state.configs[job.config].job_config
        numbers = {name: config["optimizer"][0][name] for name in ("lr", "weight_decay")}
        numbers["rest_weight"] = config["loss"].get("rest_weight")
        jobs.append({"id": job.id, "seed": job.seed, "model": config["model"], **numbers})
    return jobs


def peer(name: str, work: Workload, folder: Path, share: int, processes: int, one_job: bool) -> Outcome:
    """Runs `share` of the jobs, and JAX all. The others are added at the mean time of those that paid no start-up."""
    capacity, all_jobs = local_capacity(None, None), jobs_of(folder)
    jobs = random.Random(0).sample(all_jobs, len(all_jobs) if name == "jax" else min(share, len(all_jobs)))
    processes = min(processes or capacity.slots, len(jobs))
    common = {key: work.settings[key] for key in ("epochs", "batch_size")} | {"device": capacity.device}
    # One thread is quicker for a small model.
    common["threads"] = max(1, capacity.cores // processes) if work.name in ("medium", "single") else 1
    script = ["peer_jax.py"] if name == "jax" else ["peers.py", name]
    script = [sys.executable, Path(__file__).with_name(script[0]), *script[1:], folder]
    jobs.sort(key=lambda job: job["seed"])
    shares = [jobs[index * len(jobs) // processes : (index + 1) * len(jobs) // processes] for index in range(processes)]
    commands = [[*script, json.dumps(common | {"jobs": part, "process": index})] for index, part in enumerate(shares)]
    shutil.rmtree(folder / name, ignore_errors=True)
    seconds, memory, outputs = timed(commands, folder, WORKER_DEFAULTS | dict(os.environ))  # the same allocator tuning
    printed = [[json.loads(line) for line in output.splitlines()] for output in outputs]
    if left := len(all_jobs) - len(jobs):
        seconds += left / processes * fmean(line["seconds"] for lines in printed for line in lines[1:])
    if one_job:
        seconds = float((folder / name / jobs[0]["id"] / "epoch_seconds").read_text())
    return Outcome(seconds, memory, {line["job"]: line["auroc"] for lines in printed for line in lines})


def report(work: Workload, rows: int, outcomes: dict[str, list[Outcome]]) -> bool:
    jobs, epochs = len(outcomes["mlgym"][0].scores), work.settings["epochs"]
    steps = jobs * epochs * -(-rows // work.settings["batch_size"])
    print(f"\n{work.name}: {jobs} jobs × {epochs} epochs\n")
    print("| | Seconds | Model-steps/s | MLgym's speed-up | Peak MB | Jobs run | AUROC | MLgym's, same jobs |")
    print("|---" * 8 + "|")
    agree = True
    for who, runs in outcomes.items():
        seconds = [outcome.seconds for outcome in runs]
        ratios = [theirs / mine.seconds for theirs, mine in zip(seconds, outcomes["mlgym"], strict=True)]
        scores = [fmean(outcome.scores[job] for job in runs[0].scores) for outcome in (runs[0], outcomes["mlgym"][0])]
        agree &= abs(scores[0] - scores[1]) < AGREEMENT
        cells = [
            who,
            f"{median(seconds):.1f} ({min(seconds):.1f} to {max(seconds):.1f})",
            f"{steps / median(seconds):,.0f}",
            f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
            f"{max(outcome.memory for outcome in runs) / 1e6:,.0f}",
            len(runs[0].scores),
            *(f"{score:.4f}" for score in scores),
        ]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return agree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(NAMES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--share", type=int, default=16, help="how many of the jobs a peer runs")
    parser.add_argument("--processes", type=int, default=0, help="of a peer; by default one for each core or GPU")
    parser.add_argument("--against", nargs="*", choices=["lightning", "loop", "jax", "no-stack"])
    parser.add_argument("--shape", type=int, default=0, choices=range(len(SHAPES)), help="of the models and batches")
    parser.add_argument("--one-job", action="store_true", help="times the epochs of one job, without start-up")
    options = parser.parse_args()
    agree = True
    for name in options.workloads:
        work = workload(name, torch.cuda.is_available(), SHAPES[options.shape])
        work = work.one_job() if options.one_job else work
        with tempfile.TemporaryDirectory() as scratch:
            folder = write_rows(work, Path(scratch)).parent
            peers = work.peers if options.against is None else options.against
            outcomes: dict[str, list[Outcome]] = {who: [] for who in ("mlgym", *peers)}
            for _ in range(options.repeats):  # in turns, so that a slow spell of the machine hits all alike
                for who, runs in outcomes.items():
                    if who in ("mlgym", "no-stack"):
                        runs.append(ours(work, folder, options.one_job, *["--no-stack"] * (who == "no-stack")))
                    else:
                        runs.append(peer(who, work, folder, options.share, options.processes, options.one_job))
            (experiment,) = mlgym.load(folder / "run").state.experiments.values()
            agree &= report(work, experiment.folds[0]["sizes"]["train"], outcomes)
    if not agree:
        sys.exit(f"The validation scores differ by more than {AGREEMENT}, so the work was not the same.")


if __name__ == "__main__":
    main()
