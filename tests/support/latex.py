"""Compiles LaTeX with a real TeX."""

import re
import shutil
import subprocess

from support.outside import require


def compiled(folder, body, engine="pdflatex", packages="booktabs", options=""):
    """The text on the pages."""
    require(shutil.which(engine) and shutil.which("pdftotext"), f"{engine} or pdftotext is not installed")
    start = rf"\documentclass[{options}]{{article}}\usepackage{{{packages}}}\begin{{document}}\listoftables"
    (folder / "paper.tex").write_text(f"{start}\n{body}\n\\end{{document}}\n", encoding="utf-8")
    for _ in range(1 + (engine == "pdflatex")):  # the second pass reads the list of tables
        command = [engine, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
        outcome = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        assert outcome.returncode == 0, outcome.stdout[-2000:]
    assert not re.findall("Overfull.*|Float too large.*", outcome.stdout)
    return subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=folder, text=True)
