"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Folder = Annotated[Path, Argument(metavar="DIR", help="The run folder.")]
Workers = Annotated[
    int | None, Option(min=0, help="Worker processes; by default one per core or GPU. 0 trains in this process.")
]
Device = Annotated[str | None, Option(help="cpu, cuda, or GPUs such as cuda:0,cuda:1. By default all GPUs, if any.")]
Cluster = Annotated[str | None, Option(metavar="ADDR", help="Train on the workers of this Dask scheduler.")]
LogTo = Annotated[list[str] | None, Option(metavar="URL", help="Also send the run to this MLboard. May be repeated.")]
Board = Annotated[bool, Option("--board", help="Start MLboard for the run, and print its link.")]
Plain = Annotated[bool, Option("--plain", help="Train with no stack, replay or replaced kernel.")]
TrustCode = Annotated[bool, Option("--trust-code", help="Import the run folder's copy of the plugin files.")]
