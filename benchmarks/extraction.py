"""Times `mlgym-extract` against `pdftotext` on the same files and cores, and the service with one worker and with two.

python benchmarks/extraction.py PDFS [--lei FILE]... [--only metadata,blocks,workers] [--every N]
"""

import argparse
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx

from mlgym_extraction.batch import cores

COMMAND = [sys.executable, "-m", "mlgym_extraction"]


def timed(work):
    """Seconds on the clock, and of all child processes' CPU time."""
    used, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    work()
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def pdftotext(files):
    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(lambda file: subprocess.run(["pdftotext", "-q", file, "/dev/null"], check=True), files))


def extract(*arguments):
    subprocess.run([*COMMAND, *arguments], stdout=subprocess.DEVNULL, check=True)


def compare(files, variants):
    peer = timed(lambda: pdftotext(files))
    print(f"pdftotext, {len(files)} files: {peer[0]:.1f} s, {peer[1]:.1f} s of CPU")
    for name, options in variants.items():
        ours = timed(lambda options=options: extract(*files, *options))
        print(f"  {name}: {ours[0]:.1f} s, {peer[0] / ours[0]:.2f}×; {ours[1]:.1f} s of CPU, {peer[1] / ours[1]:.2f}×")


def service_seconds(files, workers):
    """From the first submission to the last result, with Valkey and separate workers."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    with tempfile.TemporaryDirectory() as storage, ExitStack() as stack:

        def start(*command, until):
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(process.terminate)
            return next(line for line in process.stdout if until in line).split()[-1]

        start("valkey-server", "--bind", "127.0.0.1", "--port", port, "--save", "", until="Ready to accept")
        options = ["--storage", storage, "--queue", f"redis://127.0.0.1:{port}", "--no-ocr"]
        url = start(*COMMAND, "serve", "--port", "0", "--workers", "0", *options, until="serves")
        for _ in range(workers):
            start(*COMMAND, "worker", *options, until="works")
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
            began = time.perf_counter()
            ids = [http.post("/documents?blocks=true", content=file.read_bytes()).json()["id"] for file in files]
            for job_id in ids:
                while http.get(f"/documents/{job_id}/result").status_code == 409:
                    time.sleep(0.1)
            return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pdfs", type=Path)
    parser.add_argument("--lei", action="append", default=[])
    parser.add_argument("--only", default="metadata,blocks,workers")
    parser.add_argument("--every", type=int, default=3, help="blocks and workers use every Nth file")
    options = parser.parse_args()
    files = sorted(options.pdfs.glob("*.pdf"))
    some = files[:: options.every]
    if "metadata" in options.only:
        for lei in options.lei:
            first_use = timed(lambda lei=lei: extract(files[0], "--lei", lei, "--fields", "language"))
            print(f"opening {Path(lei).name}, and indexing it if it is new: {first_use[0]:.1f} s")
        variants = {f"metadata, {Path(lei).name}": ["--lei", lei] for lei in options.lei} or {"metadata": []}
        compare(files, variants | {"the last without OCR": [*list(variants.values())[-1], "--no-ocr"]})
    if "blocks" in options.only:
        compare(some, {"metadata and all blocks, without OCR": ["--blocks", "--no-ocr"]})
    if "workers" in options.only:
        if not shutil.which("valkey-server"):
            sys.exit("valkey-server is not on PATH.")
        one, two = (service_seconds(some, workers) for workers in (1, 2))
        print(f"service, {len(some)} files with blocks: one worker {one:.1f} s, two {two:.1f} s, {one / two:.2f}×")


if __name__ == "__main__":
    main()
