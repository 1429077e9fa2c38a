"""Commands that help to set up a machine and write a config."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def doctor(
    device: Annotated[str | None, Option(help="Check only this; by default the CPU and each GPU.")] = None,
) -> None:
    """Check that training on this machine is right and quick. Quote its output in a bug report."""
    from mlgym.cli.doctor import examine

    if not examine(device, typer.echo):
        raise typer.Exit(1)


def components(
    key: Annotated[str | None, Argument(help="A kind, a variant, or kind/variant.")] = None,
    plugin: Annotated[list[Path] | None, Option(exists=True, help="Import this plugin file first.")] = None,
    markdown: Annotated[bool, Option("--markdown", help="Explain all of them, in Markdown.")] = False,
) -> None:
    """List the components that a config can use, or explain one."""
    from mlgym.cli.catalogue import catalogue, reference
    from mlgym.config.plugins import load_plugins
    from mlgym.core.problems import Location

    load_plugins(Path(), plugin or [], Location("--plugin"))
    print(reference() if markdown else catalogue(key))


def schema(
    plugin: Annotated[list[Path] | None, Option(exists=True, help="Include this plugin file's components.")] = None,
) -> None:
    """Print a JSON Schema of configs, with which an editor completes and checks them."""
    import json

    from mlgym.config.json_schema import config_schema
    from mlgym.config.plugins import load_plugins
    from mlgym.core.problems import Location

    load_plugins(Path(), plugin or [], Location("--plugin"))
    print(json.dumps(config_schema()))


def init(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to write it.")] = Path(),
    data: Annotated[Path | None, Option(metavar="FILE", help="Write a config for this table.")] = None,
    target: Annotated[str | None, Option(metavar="COLUMN", help="The column to predict.")] = None,
) -> None:
    """Write a small project with a config and a model of its own, or a config for your table."""
    from mlgym.cli.scaffold import scaffold

    print(scaffold(folder, data, target))
