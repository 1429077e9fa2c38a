import os
import shutil
import subprocess
import sys
import zipfile
from importlib.util import find_spec

import pytest

from support.board import Server
from support.outside import ROOT, require


@pytest.fixture
def source(tmp_path):
    """The project with only MLboard in it, and no pages built."""
    require(find_spec("hatchling"), "hatchling is not installed")
    shutil.copytree(ROOT / "mlboard", tmp_path / "mlboard", ignore=shutil.ignore_patterns("node_modules", "static"))
    for name in ("pyproject.toml", "hatch_build.py", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def build(source, **env):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel"]
    done = subprocess.run(command, cwd=source, env=os.environ | env, capture_output=True, text=True, check=True)
    return zipfile.ZipFile(next(source.glob("dist/*.whl"))).namelist(), done.stdout + done.stderr


def test_the_wheel_holds_the_compiled_pages_and_not_their_source(source):
    modules = ROOT / "mlboard/frontend/node_modules"
    require(shutil.which("npm") and modules.is_dir(), "run `npm ci` in mlboard/frontend")
    (source / "mlboard/frontend/node_modules").symlink_to(modules)
    os.utime(source / "mlboard/frontend/package-lock.json", (0, 0))  # so that the hook installs nothing
    names, _ = build(source)
    assert "mlboard/static/index.html" in names
    assert not [name for name in names if "frontend" in name]


def test_without_npm_the_wheel_builds_and_the_board_says_what_is_missing(source, monkeypatch):
    names, output = build(source, PATH="")
    assert "mlboard/cli.py" in names
    assert "npm is not installed" in output
    monkeypatch.chdir(source)
    with Server(source / "runs") as server:
        assert "Install Node.js" in server.http.get("/").text
        assert server.get("") == []
