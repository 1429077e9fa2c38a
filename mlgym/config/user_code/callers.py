"""Tells from the call stack whether something is done for the user's code."""

import sys
from dataclasses import dataclass
from types import FrameType

from mlgym.config.user_code.sources import is_users, is_users_module

# These look at files in order to import or to show source code.
_SOURCE_READERS = ("importlib._bootstrap", "_frozen_importlib", "zipimport", "linecache", "importlib.metadata")
# These ask the environment or the file system only what their caller wants to know.
_MESSENGERS = frozenset({"os", "posixpath", "genericpath", "pathlib", "collections", "_collections_abc", "string"})
_FILE_READERS = {"numpy", "pandas", "torch", "PIL", "yaml", *sys.stdlib_module_names}


@dataclass(frozen=True)
class Caller:
    files: list[str]  # the user's source files that are running
    direct: bool  # only the standard library lies between
    asks: bool  # nothing lies between that has questions of its own, as `tempfile` has about TMPDIR
    globbing: bool  # the pattern is noted, so the folders that are gone through need not be


def find_caller(innermost: FrameType) -> Caller | None:
    """None for what MLgym does itself, and for what a library does while it is imported."""
    files: list[str] = []
    between: list[tuple[str, str]] = []  # the package and function of each frame below the user's innermost
    frame: FrameType | None = innermost
    while frame:
        module, code = str(frame.f_globals.get("__name__")), frame.f_code
        package = module.partition(".")[0]
        if package == "mlgym" and code.co_name != "wrapper":
            break
        if is_users(code.co_filename) and is_users_module(frame.f_globals):
            files.append(code.co_filename)
        elif not files and package != "mlgym":
            if code.co_name == "<module>" or module.startswith(_SOURCE_READERS):
                return None
            between.append((package, code.co_name))
        frame = frame.f_back
    packages = {package for package, _ in between}
    # A pool's thread has no frame of whoever gave it the work, as in `pool.map(np.load, paths)`.
    in_users_pool = frame is None and "concurrent" in packages and packages <= _FILE_READERS
    if not files and not in_users_pool:
        return None
    functions = {function for _, function in between}
    return Caller(
        files,
        direct=packages <= sys.stdlib_module_names - {"platform", "ctypes", "uuid", "logging"},
        asks=packages <= _MESSENGERS and not functions & {"makedirs", "mkdir", "get_exec_path"},
        globbing="glob" in packages or bool(functions & {"glob", "rglob"}),
    )
