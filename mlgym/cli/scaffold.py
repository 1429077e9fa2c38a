"""What `mlgym init` writes."""

import shlex
from pathlib import Path

from mlgym.core.errors import InputError

CONFIG = "config.yaml"
TEMPLATE = Path(__file__).parent / "template"


def scaffold(folder: Path, data: Path | None = None, target: str | None = None) -> str:
    """A config for the table `data` or, without one, a small project with a model of its own."""
    if (data is None) != (target is None):
        raise InputError("--data and --target go together: mlgym init DIR --data FILE --target COLUMN")
    names = [CONFIG] if data else [CONFIG, "my_models.py"]
    if present := [name for name in names if (folder / name).exists()]:
        raise InputError(f"{folder / present[0]} is already there. Name a new folder: mlgym init DIR")
    if data is not None and target is not None:
        from mlgym.cli.init import config_for

        files = {CONFIG: config_for(data, target, folder)}
    else:
        files = {name: (TEMPLATE / name).read_text(encoding="utf-8") for name in names}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    return f"Wrote {' and '.join(names)}. Next:\n  mlgym run --config {shlex.quote(str(folder / CONFIG))}"
