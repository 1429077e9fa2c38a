"""Compiles MLboard's frontend into the package, so that a wheel's user needs no Node.js."""

import shutil
import subprocess
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class FrontendHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        source, built = Path(self.root, "mlboard", "frontend"), Path(self.root, "mlboard", "static")
        if problem := compile_frontend(source):
            outcome = "keeps the pages built earlier" if built.is_dir() else "will have no pages; training needs none"
            self.app.display_warning(f"{problem}, so MLboard {outcome}.")
        build_data["artifacts"].append("/mlboard/static")


def compile_frontend(source: Path) -> str | None:
    """Gives what went wrong, if anything did."""
    npm = shutil.which("npm")
    if npm is None:
        return "npm is not installed"
    installed = source / "node_modules" / ".package-lock.json"
    current = installed.exists() and installed.stat().st_mtime >= (source / "package-lock.json").stat().st_mtime
    for step in ([] if current else [["ci", "--no-audit", "--no-fund"]]) + [["run", "build"]]:
        if subprocess.run([npm, *step], cwd=source).returncode:
            return f"`npm {' '.join(step)}` failed"
    return None
