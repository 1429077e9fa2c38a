"""What a stored run knows of the user's code: where its folder and its copy are, and what it has read."""

from pathlib import Path

from mlgym.core.errors import InputError
from mlgym.runs.state import RunState


def find_base(folder: Path, state: RunState) -> Path:
    """The config's folder: where it was, else where it is if it has moved with the run, else the working one."""
    launch = state.launches[-1]
    if Path(launch["base"]).is_dir():
        return Path(launch["base"])
    moved = (folder / launch["base_from_here"]).resolve()
    return moved if moved.is_dir() and moved.name == Path(launch["base"]).name else Path.cwd()


def copied_base(folder: Path, state: RunState, trust_code: bool) -> Path:
    """The config's folder within the run's copy of the code. A folder may come from anyone, so this takes consent."""
    code, names = state.launches[-1]["code"], state.plan["study"]["plugins"]
    if names and not trust_code:
        raise InputError(
            f"This run needs code of its own ({', '.join(names)}). The run folder has a copy, under code/. "
            "If you trust it, add --trust-code (in Python, trust_code=True)."
        )
    return (folder / "code" / code["digest"] / code["base"]).resolve()


def current_reads(state: RunState) -> list[dict[str, str]]:
    """Of all launches that had one of the present configs."""
    return [reads for configs, reads in state.reads if not state.configs.keys().isdisjoint(configs)]
