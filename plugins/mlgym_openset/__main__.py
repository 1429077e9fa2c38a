"""`python -m mlgym_openset`: the thesis's tables and pictures, from run folders."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import mlgym
from mlgym_openset import best, figures, pages, pictures, tables

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

Docs = Annotated[Path, typer.Option(help="The manual's folder.")]


@app.command()
def table(
    name: Annotated[str, typer.Argument(help=", ".join(tables.published()))],
    runs: Annotated[Path, typer.Option(help="Holds a run folder for each config, under its name.")] = Path("runs"),
) -> None:
    """Print one of the thesis's tables in Markdown: measured figures, and published ones in brackets."""
    if name not in tables.published():
        raise mlgym.InputError(f"There is no table '{name}'. Choose from {', '.join(tables.published())}.")
    chosen = tables.published()[name]
    measured = {one: figures.measure(mlgym.load(runs / one)) for one in chosen.configs if (runs / one).is_dir()}
    print(f"{chosen.title}. Per cent: measured (published).\n")
    print(tables.markdown(chosen, tables.fill(chosen, measured)))
    for config in chosen.configs:
        if config not in measured:
            print(f"Not run: mlgym run --config configs/thesis/{config}.yaml --out {runs / config}", file=sys.stderr)


@app.command()
def record(
    runs: Annotated[list[Path], typer.Argument(help="Finished run folders, each under its config's name.")],
    note: Annotated[str, typer.Option(help="What a reader must know of how they were run.")] = "",
    docs: Docs = Path("docs"),
) -> None:
    """Store the runs' figures in the manual, one file for each config, and generate its tables again."""
    pages.generate(docs)  # refuses a wrong folder before anything is written
    measured = {}
    for run in runs:
        results, name = mlgym.load(run), run.resolve().name
        if results.failed or not all(results.selected_jobs()):
            raise mlgym.InputError(f"{run} has unfinished or failed jobs, or no test rows. See `mlgym results {run}`.")
        if name not in best.configs().union(*(table.configs for table in tables.published().values())):
            raise mlgym.InputError(f"No table has a config '{name}'. A run folder must have its config's name.")
        found = figures.measure(results)
        measured[name] = replace(found, how=f"{found.how}; {note}") if note else found
    (docs / pages.FIGURES).mkdir(exist_ok=True)
    for name, found in measured.items():
        figures.write(found, docs / pages.FIGURES / f"{name}.yaml")
    write_pages(docs)


@app.command("pages")
def write_pages(docs: Docs = Path("docs")) -> None:
    """Generate the manual's tables and their counts from the recorded figures."""
    for path, text in pages.generate(docs).items():
        path.write_text(text, "utf-8")
        print(f"Wrote {path}.")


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
