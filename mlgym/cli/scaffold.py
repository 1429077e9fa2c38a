"""What `mlgym init` writes."""

import shlex
import shutil
from pathlib import Path

from mlgym.core.errors import InputError

FILES = ("config.yaml", "my_models.py")


def scaffold(folder: Path) -> str:
    if present := [name for name in FILES if (folder / name).exists()]:
        raise InputError(f"{folder / present[0]} is already there. Name a new folder: mlgym init DIR")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in FILES:
            shutil.copyfile(Path(__file__).parent / "template" / name, folder / name)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    return f"Wrote {' and '.join(FILES)}. Next:\n  mlgym run --config {shlex.quote(str(folder / FILES[0]))}"
