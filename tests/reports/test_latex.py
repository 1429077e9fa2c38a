"""Exports compile with a real TeX, and fit the page."""

import re

import pytest

from mlgym.reports.formats import render
from mlgym.reports.latex import as_latex
from mlgym.reports.typeset import Column, Table
from support.events import Log, nested
from support.latex import compiled

NAMES = ["λ ≥ 0.5", "猫と犬", "Müller żółć ą", "жук 🙂", r"\input{x} 5% a_b & #$^~", "a_long/" * 14]


@pytest.fixture(scope="module")
def exports():
    configs = [{"model": name, "optimizer.weight_decay": 0.000123456, "λ": 1} for name in NAMES]
    log = Log(configs, nested(3, 2), seeds=(0, 1))
    metrics = ["loss", "auroc", "aupr", "f1", "accuracy", "balanced_accuracy"]
    log.train(log.trials, lambda job, _: {f"val/{name}": 0.1234 + job["seed"] / 7 for name in metrics})
    state = log.state()
    titled = as_latex(Table(f"For {', '.join(NAMES)}", [Column("n", ["1"])], NAMES))
    return "\n\n".join([*(render(state, by, "latex") for by in ("summary", "config", "job")), titled])


@pytest.mark.parametrize(
    ("engine", "packages", "options", "shown"),
    [
        ("pdflatex", "booktabs", "", "[U+732B]"),
        ("pdflatex", "booktabs,graphicx,CJKutf8", "twocolumn", "猫"),
        ("lualatex", "booktabs", "", "żółć"),
    ],
)
def test_wide_and_long_tables_in_any_script_compile_and_fit(tmp_path, exports, engine, packages, options, shown):
    text = compiled(tmp_path, exports, engine, packages, options)
    assert all(part in text for part in ["λ", "≥", shown])
    assert len(re.findall(r"0\.1234", text)) == len(re.findall(r"0\.1234", exports)) > 200


def test_no_character_stops_pdflatex(tmp_path):
    codes = [*range(0x20, 0x530), *range(0x1E00, 0x2800), *range(0x3000, 0x3010), 0xFB01, 0x1F642]
    cells = ["".join(map(chr, codes[start : start + 3])) for start in range(0, len(codes), 3)]
    assert "U+1F642" in compiled(tmp_path, as_latex(Table("", [Column("text", cells)])))
