"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import shlex

import pytest

from mlgym.config.keys import NODE_LISTS, NODES
from mlgym.core.registry import components
from support.outside import ROOT
from support.runs import cli, invoke

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


WITH_EXAMPLES = ("tutorial", "config", "training", "extending", "search", "callbacks", "notebooks", "pretrained")


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in WITH_EXAMPLES)])
def test_examples_run(page, tmp_path, monkeypatch):
    """A block that starts with a file's name is saved as that file. Other blocks are run, in order."""
    monkeypatch.chdir(tmp_path)
    commands = []
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL):
        if named := re.match(r"# (\S+\.(?:py|yaml))\n", block):
            (tmp_path / named[1]).write_text(block)
        elif language == "python":
            (tmp_path / "example.py").write_text(block)
            commands.append(runpy.run_path("example.py"))
        else:
            for line in block.splitlines():
                program, *arguments = shlex.split(line, comments=True)
                if program == "mlgym":
                    trains = arguments[0] in ("run", "resume", "verify")
                    commands.append(invoke(*arguments, *["--workers", 0] * trains))
                    assert commands[-1].exit_code == 0, f"{line}\n{commands[-1].stderr}"
    assert commands


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_kind_of_component_has_an_example():
    text = "".join((ROOT / "docs" / f"{name}.md").read_text() for name in WITH_EXAMPLES)
    kinds = {component.kind for component in components().values()} | {
        kind for kind, _ in (NODES | NODE_LISTS).values()
    }
    assert kinds <= set(re.findall(r'mlgym.register\("(\w+)"', text))


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", PAGES[0].read_text()))
    assert listed == {page.name for page in PAGES[1:]}


def test_the_component_reference_is_current():
    assert (ROOT / "docs" / "components.md").read_text() == cli("components", "--markdown").stdout, "run `make docs`"
