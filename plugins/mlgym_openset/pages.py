"""The generated parts of the manual: the page of the thesis's tables, and the counts that docs/thesis.md opens with."""

import re
from collections.abc import Mapping
from pathlib import Path

import mlgym
from mlgym_openset import best, figures, tables
from mlgym_openset.figures import Figures
from mlgym_openset.tables import FAR, Cell

FIGURES, TABLES, PROSE = "thesis-figures", "thesis-tables.md", "thesis.md"  # within the manual's folder

_INTRODUCTION = f"""# The thesis's tables

`python -m mlgym_openset pages` generates this page from the figures in [`{FIGURES}`]({FIGURES}).
[The thesis's results]({PROSE}) has the protocol and the findings.

Cells are in per cent: measured ± the deviation over outer folds or seeds (published). A bold figure is over {FAR}
points worse than the published one. A dash marks what was not run, or has no such split. BASE is a random
classifier."""

_BEST = """## Against the thesis's best

The best published figure of any method, beside the ensemble of `configs/thesis/beat` and plain baselines from the same
run."""


def generate(docs: Path) -> dict[Path, str]:
    """What each page should hold, given the recorded figures."""
    if not (docs / PROSE).is_file():
        raise mlgym.InputError(f"There is no {docs / PROSE}. Run this in a clone of the repository, or give --docs.")
    measured = figures.read(docs / FIGURES)
    sections = [_section(name, table, measured) for name, table in tables.published().items()]
    contests = best.contests(measured)
    sections += [_BEST, _protocols(sorted(best.configs() & measured.keys()), measured), best.markdown(contests)]
    prose = (docs / PROSE).read_text("utf-8")
    for name, block in {"counts": _counts(measured), "beat": best.counts(contests)}.items():
        prose = _replace_block(prose, name, block)
    return {docs / TABLES: "\n\n".join([_INTRODUCTION, *filter(None, sections)]) + "\n", docs / PROSE: prose}


def _replace_block(text: str, name: str, content: str) -> str:
    start, end = f"<!-- generated: {name} -->", "<!-- end -->"
    text, found = re.subn(f"{start}.*?{end}", lambda _: f"{start}\n\n{content}\n\n{end}", text, flags=re.DOTALL)
    if not found:
        raise mlgym.InputError(f"{PROSE} needs the lines {start} and {end}.")
    return text


def _label(name: str) -> str:
    return f"Table {name}" if name[0].isdigit() else name.capitalize()


def _section(name: str, table: tables.Table, measured: Mapping[str, Figures]) -> str:
    body = tables.markdown(table, tables.fill(table, measured))
    return f"## {_label(name)}\n\n{table.title}.\n\n{_protocols(table.configs, measured)}\n\n{body}"


def _protocols(configs: list[str], measured: Mapping[str, Figures]) -> str:
    by_protocol: dict[str, list[str]] = {}
    for config in configs:
        by_protocol.setdefault(measured[config].how if config in measured else "Not run", []).append(f"`{config}`")
    return "\n".join(f"- {how}: {', '.join(names)}." for how, names in by_protocol.items())


def tally(cells: list[Cell]) -> list[int]:
    """How many cells have both figures, are within a point, ahead, behind, and far behind."""
    leads = [cell.lead for cell in cells if cell.lead is not None]
    ahead, behind = sum(lead > 1 for lead in leads), sum(lead < -1 for lead in leads)
    return [len(leads), len(leads) - ahead - behind, ahead, behind, sum(lead < -FAR for lead in leads)]


def _counts(measured: Mapping[str, Figures]) -> str:
    lines, everything = [], []
    for name, table in tables.published().items():
        cells = [cell for rows in tables.fill(table, measured).values() for row in rows.values() for cell in row]
        anchor = _label(name).lower().replace(" ", "-").replace(".", "")
        lines.append([f"[{_label(name)}]({TABLES}#{anchor})", table.title, *tally(cells)])
        everything += cells
    total, level, ahead, behind, far = tally(everything)
    header = ["Table", "Subject", "Cells", "Within a point", "Ahead", "Behind", f"Of those, by over {FAR}"]
    return (
        f"**Of {total} published cells that were measured, {level} are within a point, {ahead} are ahead and {behind} "
        f"are behind,**\n{far} of them by over {FAR} points.\n\n{tables.grid(header, lines)}"
    )
