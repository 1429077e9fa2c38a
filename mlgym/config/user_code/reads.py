"""What user code has read outside Python, and whether it would read the same now.

A read is named `kind:what`, and has a digest of what was found. The kinds are:

- `file`: a file that was opened or imported.
- `text`: a Python file that was opened.
- `named`: a file that native code may have read unseen, or one that was opened to be read and written.
- `exists`, `listing`, `glob`: whether a path is there, a folder's entries, and a pattern's matches.
- `variable`: an environment variable. `variable:*` stands for the names of all of them.
- `untraceable`: something that cannot be checked later, such as a subprocess.
- `changing`: a component and a Python variable that it changes as it trains. This is no input.
- `written`: a path that the code wrote.
- `rewritten`: one that it changed after reading it, such as a log. Reading that does not count.

A path is relative to the working folder if it was opened so, and starts with `<base>` within the config's folder.
"""

import glob
import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from mlgym.config.user_code.sources import file_hash

Reads = dict[str, str]

BASE = "<base>"
MISSING = "missing"
UNKNOWN = "unknown"
MODIFIED = "modified"  # for a `named` file that changed during the run, and so is an output of native code
DIGITS = 16

# Launchers and shells set these, so they differ between the processes of one run.
PROCESS_VARIABLES = {
    *("_", "OLDPWD", "SHLVL", "RANK", "LOCAL_RANK", "GROUP_RANK", "ROLE_RANK", "MASTER_ADDR", "MASTER_PORT"),
    *("PYTHONUNBUFFERED", "GOMP_SPINCOUNT", "OPENBLAS_NUM_THREADS"),
    *("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_", "MALLOC_TOP_PAD_"),
}

# The variables that user code has set while it was observed: the value that it set, and the one that was there.
overwritten: dict[str, tuple[str, str | None]] = {}


def current(name: str) -> str:
    """The digest that a read would have now. Its path must not start with `<base>`."""
    kind, _, what = name.partition(":")
    try:
        if kind in ("file", "text", "named"):
            return file_hash(Path(what))[:DIGITS] if Path(what).is_file() else MISSING
        if kind == "exists":
            return "there" if Path(what).exists() else MISSING
        if kind == "listing":
            return _paths_digest(Path(what), os.listdir(what))  # noqa: PTH208
        if kind == "glob":
            folder = Path(what.partition("*")[0] + "*").parent
            matches = glob.glob(what, recursive=True)  # noqa: PTH207 (pathlib takes no absolute pattern)
            return _paths_digest(folder, [os.path.relpath(match, folder) for match in matches])
    except (OSError, ValueError):
        return MISSING
    if name == "variable:*":
        return _digest(sorted(key for key in os.environ.keys() - PROCESS_VARIABLES if given_value(key) is not None))
    if kind == "variable":
        return MISSING if given_value(what) is None else _digest(given_value(what))
    return UNKNOWN


def given_value(variable: str) -> str | None:
    """An environment variable as it was before user code set it, as with `os.environ.setdefault`."""
    value = os.environ.get(variable)
    if variable in overwritten and overwritten[variable][0] == value:
        return overwritten[variable][1]
    return value


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:DIGITS]


def _paths_digest(folder: Path, names: list[str]) -> str:
    """Without what comes and goes as runs are made: hidden files, bytecode, and the folders of runs."""

    def counts(name: str) -> bool:
        if any(part.startswith((".", "__pycache__")) for part in Path(name).parts):
            return False
        top = folder / Path(name).parts[0]
        return not (top.is_dir() and ((top / "events.jsonl").exists() or any(top.glob("*/events.jsonl"))))

    return _digest(sorted(name for name in names if name != "." and counts(name)))


def portable(reads: Mapping[str, str], base: Path) -> Reads:
    """Named so that they can be checked after the project has moved."""
    return {name.replace(f":{base}/", f":{BASE}/", 1): found for name, found in reads.items()}


def outdated(records: Iterable[Mapping[str, str]], base: Path = Path()) -> Reads:
    """The reads that would find something else now, or cannot be checked, with their present digests."""
    changed = {}
    for name, digests in _inputs(records, base).items():
        now = current(name.replace(BASE, str(base), 1))
        if digests != {now} or now == UNKNOWN:
            changed[name] = now
    return changed


def contradicted(records: Iterable[Mapping[str, str]], reads: Mapping[str, str], base: Path) -> list[str]:
    """Those of the reads that found something else than when they were recorded."""
    inputs = _inputs(records, base) if reads else {}
    return [name for name, found in portable(reads, base).items() if name in inputs and found not in inputs[name]]


def _inputs(records: Iterable[Mapping[str, str]], base: Path) -> dict[str, set[str]]:
    """The digests that each read has had, without the reads of what the code put there itself."""
    reads = sorted({pair for record in records for pair in record.items()})

    def path_of(name: str) -> Path:
        return Path(os.path.abspath(name.partition(":")[2].replace(BASE, str(base), 1)))  # noqa: PTH100

    rewritten = {path_of(name) for name, _ in reads if name.startswith("rewritten:")}
    written = rewritten | {path_of(name) for name, _ in reads if name.startswith("written:")}
    folders_written_to = {path.parent for path in written}
    modified = {name for name, found in reads if found == MODIFIED}

    def is_input(name: str, found: str) -> bool:
        kind, path = name.partition(":")[0], path_of(name)
        if kind in ("variable", "untraceable"):
            return True
        if kind == "changing":
            return False
        in_temporary_folder = any(folder in written and not folder.exists() for folder in path.parents)
        if name in modified or path in rewritten or in_temporary_folder:
            return False
        if path in written:  # a file that is written once and then read, such as default settings, may be edited
            return kind in ("file", "text") and found != MISSING
        if kind == "listing":
            return path not in folders_written_to
        if kind == "glob":
            return not any(output.match(str(path)) for output in written)
        return True

    inputs = defaultdict(set)
    for name, found in reads:
        if is_input(name, found):
            inputs[name].add(found)
    return dict(inputs)


def is_signal(name: str, base: Path) -> bool:
    """Whether it asks after a path that is gone or empty, such as a lock or a file that tells a job to stop."""
    kind, _, what = name.replace(BASE, str(base), 1).partition(":")
    return kind == "exists" and (not Path(what).exists() or Path(what).stat().st_size == 0)


def describe_change(name: str) -> str:
    kind, _, what = name.partition(":")
    what = what.removeprefix(f"{BASE}/")
    if kind == "untraceable":
        return f"{what}, and that cannot be checked"
    if kind == "variable":
        return "the environment has changed" if what == "*" else f"the environment variable {what} has changed"
    if kind == "exists":
        return f"{what} has come or gone"
    return f"the files in {what} have changed" if kind in ("listing", "glob") else f"{what} has changed or is gone"
