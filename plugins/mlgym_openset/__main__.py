"""`python -m mlgym_openset`: the thesis's tables and pictures, from run folders."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import mlgym
from mlgym_openset import pictures, tables

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.command()
def table(
    name: Annotated[str, typer.Argument(help=", ".join(tables.published()))],
    runs: Annotated[Path, typer.Option(help="Holds a run folder for each config, under its name.")] = Path("runs"),
) -> None:
    """Print one of the thesis's tables in Markdown: measured figures, and published ones in brackets."""
    if name not in tables.published():
        raise mlgym.InputError(f"There is no table '{name}'. Choose from {', '.join(tables.published())}.")
    chosen = tables.published()[name]
    print(f"{chosen.title}. Per cent: measured (published).\n")
    print(tables.markdown(chosen, tables.measure(chosen, runs)))
    for config in chosen.figures:
        if not (runs / config).is_dir():
            print(f"Not run: mlgym run --config configs/thesis/{config}.yaml --out {runs / config}", file=sys.stderr)


@app.command()
def picture(
    kind: Annotated[str, typer.Argument(help=", ".join(pictures.PICTURES))],
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    output: Annotated[Path, typer.Argument(help="The file to write: .png, .pdf or .svg.")],
    algorithm: Annotated[list[str] | None, typer.Option(help="Show only this one. May be repeated.")] = None,
) -> None:
    """Draw the selected model of each algorithm in a run."""
    figure = pictures.picture(mlgym.load(run), kind, algorithm)
    try:
        figure.savefig(output)
    except (OSError, ValueError) as error:
        raise mlgym.InputError(f"Cannot write {output}: {error}") from None


def main() -> None:
    try:
        app(prog_name="python -m mlgym_openset")
    except mlgym.MLgymError as error:
        print(error, file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
