"""The `mlgym` command. Its subcommands are in `commands/`."""

import gc
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from mlgym.cli.commands import project, runs, training
from mlgym.core.errors import MLgymError


class _Commands(TyperGroup):
    """Turns the errors that are meant for the user into a message and an exit status."""

    def invoke(self, context: Any) -> Any:
        try:
            return super().invoke(context)
        except KeyboardInterrupt as interrupt:
            status, message = 130, str(interrupt) or "Stopped."
        except Exception as error:
            from datastack import DatastackError

            if not isinstance(error, MLgymError | DatastackError):
                raise
            status, message = 1 if type(error) is MLgymError else 2, str(error)
        print(message, file=sys.stderr)
        raise typer.Exit(status)


app = typer.Typer(
    cls=_Commands,
    help="Reproducible deep-learning sweeps from one short YAML file.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

for command in (
    training.run,
    training.resume,
    runs.results,
    runs.predict,
    runs.export,
    training.verify,
    project.doctor,
    runs.clean,
    runs.repair,
    runs.push,
    project.components,
    project.schema,
    project.init,
):
    app.command()(command)


def main() -> None:
    # A full collection goes through torch and all jobs, which stay. `Collector` still frees the jobs that end.
    gc.set_threshold(*gc.get_threshold()[:2], 200)
    try:
        app()
    finally:
        gc.freeze()  # else Python goes through all of torch's objects as it exits
