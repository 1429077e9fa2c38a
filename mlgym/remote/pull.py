"""Fetching a run from a board, to warm-start it on this machine."""

import hashlib
import json
import re
from pathlib import Path
from urllib.parse import quote

from mlgym.core.errors import InputError, MLgymError
from mlgym.remote.files import log_digest, replacing
from mlgym.remote.links import Board, describe_outage, outages
from mlgym.runs.folder import refuse_url
from mlgym.runs.log import LOG_NAME, EventLog


def pull(url: str, out: Path | None = None) -> Path:
    """Bring the run at a link into `out`, by default `runs/<its name>`. An earlier copy there is brought up to date."""
    refuse_url(out or Path())
    board = Board.parse(url)
    path = board.run_path
    try:
        with board.http() as http:
            run = http.get(path).json()
            if run["status"] == "running":
                raise InputError(f"{run['name']} is still running. Stop it first: two copies could never be merged.")
            folder = out or Path("runs", *map(_folder_name, run["name"].split("/")))
            if folder.is_dir() and any(folder.iterdir()) and not (folder / LOG_NAME).exists():
                raise InputError(f"{folder} holds other files. Choose a new folder with --out.")
            theirs = http.get(f"{path}/log").content
            with EventLog(folder) as log:
                news = _news(folder, theirs)
                if news:
                    # The log comes last, so that a pull that breaks off leaves no event without its file.
                    for file in http.get(f"{path}/files").json():
                        address = f"{path}/files/{quote(file['key'])}"
                        with replacing(folder, file["key"]) as target, http.stream("GET", address) as response:
                            target.writelines(response.iter_bytes())
                    log.extend(news.splitlines(keepends=True))
                    log.sync()
    except json.JSONDecodeError:
        raise InputError(f"{board.url} does not answer as MLboard does.") from None
    except outages() as error:
        raise MLgymError(f"Cannot pull from {board.url}: {describe_outage(error)}.") from None
    return folder


def _folder_name(part: str) -> str:
    return re.sub(r"[^\w .-]+", "-", part).strip(" .-") or "run"


def _news(folder: Path, theirs: bytes) -> bytes:
    """The part of the board's log that the folder lacks."""
    shared = min(len(theirs), (folder / LOG_NAME).stat().st_size)
    if log_digest(folder, shared) != hashlib.sha256(theirs[:shared]).hexdigest():
        raise InputError(f"{folder} holds another run, or another history of this one. Choose a new folder with --out.")
    return theirs[shared:]
