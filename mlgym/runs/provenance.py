"""What a launch ran on: the commit, the user's uncommitted edits, the packages and the machine."""

import os
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

ALWAYS_LISTED = ("mlgym", "torch", "numpy", "scikit-learn", "pandas", "pyarrow", "safetensors")


def git(base: Path, sources: list[Path]) -> dict[str, Any] | None:
    """The diff covers the imported source files alone: anything else in the repository may be private."""

    def ask(*arguments: str) -> str:
        command = ["git", "--literal-pathspecs", "-C", str(base), *arguments]
        return subprocess.run(command, capture_output=True, check=True, text=True, errors="replace", timeout=30).stdout

    try:
        top, commit = ask("rev-parse", "--show-toplevel", "HEAD").splitlines()
        inside = [str(file) for file in sources if file.is_relative_to(top)]
        diff = ask("diff", "--no-ext-diff", "HEAD", "--", *inside) if inside else ""
        listed = ask("ls-files", "-z", "--full-name", "--", *inside) if inside else ""
    except (OSError, subprocess.SubprocessError):
        return None
    tracked = {Path(top, name) for name in listed.split("\0")}
    untracked = [os.path.relpath(file, base) for file in sources if file not in tracked]
    return {"commit": commit, "diff": diff, "untracked": untracked}


def packages() -> dict[str, str]:
    """Python, the packages that results depend on, and any other that the user's code has imported."""
    versions = {"python": platform.python_version()}
    for name in sorted({*ALWAYS_LISTED, *(name for name in sys.modules if "." not in name)} - sys.stdlib_module_names):
        if distribution := next(iter(metadata.distributions(name=name)), None):
            versions[name] = distribution.version
    return versions


def processor() -> str:
    description = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    return next((line.partition(": ")[2] for line in description if line.startswith("model name")), platform.machine())


def nvidia_smi(fields: str) -> list[str]:
    """A line for each GPU. Asking torch would claim memory on a GPU for this process, which trains nothing."""
    try:
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        return subprocess.run(command, capture_output=True, check=True, text=True, timeout=30).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return []


def hardware(cores: int) -> dict[str, Any]:
    cpu, gpus = processor(), nvidia_smi("name")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return {"system": platform.platform(), "cpu": cpu, "cores": cores, "memory_gb": round(memory / 2**30), "gpus": gpus}
